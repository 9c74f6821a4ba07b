"""The report's columns, captions and notes."""

from vinn_cli.reporting.choosing import lacks_validation
from vinn_cli.reporting.comparison import Comparison
from vinn_cli.reporting.summary import Record, records_of
from vinn_cli.reporting.table import Column, Table

_PAIRING_COLUMNS = [
    Column("posterior", "Posterior", math=True),
    Column("prior", "Prior", math=True),
]
_CHOICE_COLUMNS = [Column("chosen_text", "Chosen"), Column("tried", "Tried", "d")]
_ERROR_COLUMNS = [
    Column("valid_error", "Valid", ".1f", least="valid_error"),
    Column("error_text", "Error", "", least="error"),
    Column("epochs_text", "Epochs", ""),
    Column("seeds_text", "Seeds", ""),
    Column("difference_text", "Against ML", ""),
    Column("paper_error", "Paper's error", ".1f", least="paper_error"),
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


def flat_table(comparisons: list[Comparison]) -> Table:
    return Table("", [], [record for each in comparisons for record in records_of(each)])


def as_tables(comparisons: list[Comparison], best: bool) -> list[Table]:
    tables = []
    for comparison in comparisons:
        records = records_of(comparison)
        shown = [record | _texts(record) for record in records]
        columns = [
            Column("name", "Name"),
            *(_CHOICE_COLUMNS if best else _PAIRING_COLUMNS),
            *_ERROR_COLUMNS,
        ]
        tables.append(Table(_caption(comparison), columns, shown, _note(comparison, records, best)))
        if coded := [record for record in records if record["ratio"] is not None]:
            has_groups = any(record["groups_off"] is not None for record in coded)
            tables.append(
                Table(
                    f"{comparison.heading}: description length, unweighted.",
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
            line.example.complexity_weight
            for line in comparison.lines
            if line.runs and "trainer.complexity_weight" not in line.variant
        }
    )
    parts = [comparison.heading]
    parts += [f"complexity weight {' or '.join(f'{w:.3g}' for w in weights)}"] * bool(weights)
    parts += [f"{key}={value}" for key, value in comparison.changes.items()]
    return f"{', '.join(parts)}: test phone error, %."


def _note(comparison: Comparison, records: list[Record], best: bool) -> str:
    sentences = ["Valid: the validation error."]
    if best:
        sentences = [
            "Chosen: of the variants tried, the one with the least validation error (Valid)."
        ]
    if any(map(lacks_validation, comparison.lines)):
        sentences.append(
            "A line without one has no validation set" + ", so nothing is chosen" * best + "."
        )
    if any(record["capped"] for record in records):
        sentences.append("†: stopped by the cap on epochs.")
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


def error_texts(record: Record) -> dict[str, str]:
    error = record["status"] if record["error"] is None else f"{record['error']:.1f}"
    if record["error_low"] is not None:
        error += f" ± {record['error'] - record['error_low']:.1f}"
    difference = "" if record["difference"] is None else f"{record['difference']:+.1f}"
    if record["difference_low"] is not None:
        difference += f" ({record['difference_low']:+.1f}, {record['difference_high']:+.1f})"
    return {"error_text": error, "difference_text": difference}


def _texts(record: Record) -> dict[str, str]:
    others = [f"{record[state]} {state}" for state in ("unfinished", "failed") if record[state]]
    seeds = ", ".join([str(record["seeds"])] * bool(record["seeds"]) + others)
    epochs = (
        "" if record["epochs"] is None else f"{record['epochs']:.0f}" + "†" * bool(record["capped"])
    )
    chosen = (record["variant"] or "the defaults") if record["tried"] else ""
    if record["error"] is not None and record["valid_error"] is None:
        chosen = "no validation set"
    return error_texts(record) | {"epochs_text": epochs, "seeds_text": seeds, "chosen_text": chosen}
