"""The report's columns, captions and notes."""

from typing import Any

from vinn_cli.reporting.comparison import Comparison
from vinn_cli.reporting.tables import Column, Table

_ERROR_COLUMNS = [
    Column("name", "Name"),
    Column("posterior", "Posterior"),
    Column("prior", "Prior"),
    Column("error_text", "Error", ""),
    Column("epochs", "Epochs", ".0f"),
    Column("seeds_text", "Seeds", ""),
    Column("difference_text", "Against ML", ""),
    Column("paper_error", "Paper's error", ".1f"),
    Column("paper_epochs", "Paper's epochs", "d"),
]
_LENGTH_COLUMNS = [
    Column("name", "Name"),
    Column("error_bits", "L^E, bits", ",.0f"),
    Column("complexity_bits", "L^C, bits", ",.0f"),
    Column("bits_per_weight", "Bits a weight", ".2f"),
    Column("ratio", "Ratio", ".2f"),
]
_GROUPS_OFF = Column("groups_off", "Groups off", ".1%")


def heading(comparison: Comparison) -> str:
    example = comparison.example
    return f"{comparison.corpus}, {example.model}, protocol {example.protocol}"


def flat_table(comparisons: list[Comparison]) -> Table:
    return Table("", [], [line.record for each in comparisons for line in each.lines])


def as_tables(comparisons: list[Comparison]) -> list[Table]:
    tables = []
    for comparison in comparisons:
        records = [line.record for line in comparison.lines]
        shown = [record | _texts(record) for record in records]
        tables.append(Table(_caption(comparison), _ERROR_COLUMNS, shown, _note(comparison)))
        if coded := [record for record in records if record["ratio"] is not None]:
            has_groups = any(record["groups_off"] is not None for record in coded)
            tables.append(
                Table(
                    f"{heading(comparison)}: description length, unweighted.",
                    _LENGTH_COLUMNS + [_GROUPS_OFF] * has_groups,
                    coded,
                    "Ratio: L^E + L^C over the cost of the training phones in a uniform code.",
                )
            )
    return tables


def _caption(comparison: Comparison) -> str:
    # Under `auto`, rows that train on the validation set too have a weight of their own.
    weights = sorted(
        {
            line.runs[0].complexity_weight
            for line in comparison.lines
            if line.runs and "trainer.complexity_weight" not in line.variant
        }
    )
    parts = [heading(comparison), f"complexity weight {' or '.join(f'{w:.3g}' for w in weights)}"]
    parts += [f"{key}={value}" for key, value in comparison.changes.items()]
    return f"{', '.join(parts)}: test phone error, %."


def _note(comparison: Comparison) -> str:
    records = [line.record for line in comparison.lines]
    sentences = []
    if any(record["error_low"] is not None for record in records):
        sentences.append("±: the 95% interval of the mean over seeds.")
    if any(record["difference"] is not None for record in records):
        sentences.append(
            "Against ML: the difference from maximum likelihood, with a 95% paired bootstrap "
            "interval over test utterances."
        )
    sentences.append("The paper's figures are from Graves (2011), on TIMIT's core test set.")
    if not comparison.example.standard_timit:
        sentences.append("These runs used other test data, and are not comparable with the paper.")
    return " ".join(sentences)


def _texts(record: dict[str, Any]) -> dict[str, str]:
    error = record["status"] if record["error"] is None else f"{record['error']:.1f}"
    if record["error_low"] is not None:
        error += f" ± {record['error'] - record['error_low']:.1f}"
    difference = "" if record["difference"] is None else f"{record['difference']:+.1f}"
    if record["difference_low"] is not None:
        difference += f" ({record['difference_low']:+.1f}, {record['difference_high']:+.1f})"
    others = [f"{record[state]} {state}" for state in ("unfinished", "failed") if record[state]]
    seeds = ", ".join([str(record["seeds"])] * bool(record["seeds"]) + others)
    return {"error_text": error, "difference_text": difference, "seeds_text": seeds}
