"""The columns and captions of the report's tables."""

from vinn_cli.reporting.comparison import Comparison
from vinn_cli.reporting.notes import against_title, error_note, not_run_note
from vinn_cli.reporting.summary import Record, records_of, speaker_records
from vinn_cli.reporting.table import Column, Table

_TEXT_WIDTH = 120  # in characters; the table on TIMIT has no limit
_PAIRING_COLUMNS = [
    Column("posterior", "Posterior", math=True, is_detail=True),
    Column("prior", "Prior", math=True, is_detail=True),
]
_CHOICE_COLUMNS = [
    Column("chosen_text", "Chosen", is_detail=True),
    Column("tried", "Tried", "d", is_detail=True),
]
_PAPER_COLUMNS = [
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


def as_tables(comparison: Comparison, best: bool, for_programs: bool) -> list[Table]:
    """Return the table of errors, and that of description lengths if any line has one.

    Args:
        comparison: The lines to show.
        best: Whether each line is its method's best variant, as under `--best`.
        for_programs: Whether to return only the records, for JSON or CSV.
    """
    records = records_of(comparison)
    if for_programs:
        return [Table("", [], records)]
    tables = [_error_table(comparison, records, best)]
    if coded := [record for record in records if record["ratio"] is not None]:
        tables.append(_length_table(comparison, coded))
    if comparison.is_on_timit:
        return tables
    return [table._replace(max_width=_TEXT_WIDTH) for table in tables]


def _error_table(comparison: Comparison, records: list[Record], best: bool) -> Table:
    # On TIMIT the aim is the paper's whole table, so a row that was not run keeps its line.
    not_run = [] if comparison.is_on_timit else [r for r in records if r["status"] == "missing"]
    return Table(
        _caption(comparison),
        _error_columns(comparison, records, best),
        [record | _texts(record) for record in records if record not in not_run],
        note=error_note(comparison, records, best),
        footer=not_run_note(not_run),
    )


def _length_table(comparison: Comparison, records: list[Record]) -> Table:
    columns = list(_LENGTH_COLUMNS)
    if any(record["groups_off"] is not None for record in records):
        columns.append(_GROUPS_OFF)
    note = "Ratio is L^E + L^C, divided by the cost of the training phones in a uniform code."
    if any("pruning" in line.settings for line in comparison.lines):
        note += " As in the paper, a pruned run is not charged for saying which weights are left."
    return Table(f"{comparison.heading}: description length, unweighted.", columns, records, note)


def speaker_table(comparison: Comparison) -> Table:
    columns = [
        Column("name", "Name"),
        Column("speaker", "Speaker"),
        Column("labels", "Phones", "d"),
        Column("error", "Error", ".1f"),
        Column("difference", against_title(comparison), "+.1f"),
    ]
    note = "Each figure is the mean over a line's seeds, for one test speaker."
    return Table(_caption(comparison), columns, speaker_records(comparison), note)


def _error_columns(comparison: Comparison, records: list[Record], best: bool) -> list[Column]:
    columns = [Column("name", "Name")] + (_CHOICE_COLUMNS if best else _PAIRING_COLUMNS)
    columns.append(Column("valid_error", "Valid", ".1f", least="valid_error"))
    columns.append(Column("error_text", "Error", "", least="error"))
    if any(record["ngram_error"] is not None for record in records):
        columns.append(Column("ngram_error", "With n-gram", ".1f", least="ngram_error"))
    columns += [Column("epochs_text", "Epochs", ""), Column("seeds_text", "Seeds", "")]
    columns.append(Column("difference_text", against_title(comparison), ""))
    if len({record["interval_over"] for record in records} - {None}) > 1:
        columns.append(Column("interval_over", "Interval over", is_detail=True))
    if comparison.shows_paper:
        columns += _PAPER_COLUMNS
    return columns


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
    is_among_changes = comparison.changes.get("trainer.complexity_weight", "auto") != "auto"
    if weights and not is_among_changes:
        parts.append(f"complexity weight {' or '.join(f'{w:.3g}' for w in weights)}")
    parts += [f"{key}={value}" for key, value in comparison.changes.items()]
    return f"{', '.join(parts)}: test phone error, %."


def _error_texts(record: Record) -> dict[str, str]:
    error = record["status"] if record["error"] is None else f"{record['error']:.1f}"
    if record["error_low"] is not None:
        error += f" ± {record['error'] - record['error_low']:.1f}"
    difference = "" if record["difference"] is None else f"{record['difference']:+.1f}"
    if record["interval_over"]:
        difference += f" ({record['interval_low']:+.1f}, {record['interval_high']:+.1f})"
    return {"error_text": error, "difference_text": difference}


def _texts(record: Record) -> dict[str, str]:
    seeds = [str(record["seeds"])] if record["seeds"] else []
    seeds += [f"{record[state]} {state}" for state in ("unfinished", "failed") if record[state]]
    epochs = "" if record["epochs"] is None else f"{record['epochs']:.0f}"
    if epochs and record["capped"]:
        epochs += "†"
    chosen = (record["variant"] or "the defaults") if record["tried"] else ""
    if record["error"] is not None and record["valid_error"] is None:
        chosen = "no validation set"
    return _error_texts(record) | {
        "epochs_text": epochs,
        "seeds_text": ", ".join(seeds),
        "chosen_text": chosen,
    }
