"""The tables of `vinn report --scored`, which have a column for each saved evaluation."""

from collections import defaultdict

from vinn_cli.reporting.comparison import Comparison
from vinn_cli.reporting.naming import eval_spec_text
from vinn_cli.reporting.notes import SEED_INTERVAL_NOTE, against_title, baseline_name
from vinn_cli.reporting.scored import (
    METRICS,
    Scored,
    names_in,
    scored_records,
    scored_speaker_records,
)
from vinn_cli.reporting.summary import Record
from vinn_cli.reporting.table import Column, Table

_NAME = Column("name", "Name")


def scored_tables(
    comparison: Comparison, all_scored: list[Scored], metric: str, for_programs: bool
) -> list[Table]:
    records = [one for scored in all_scored for one in scored_records(comparison, scored, metric)]
    if for_programs or not records:
        return [Table("", [], records)] if records else []
    title, decimals = METRICS[metric][:2]
    rows: dict[str, Record] = defaultdict(dict)
    for record in records:
        rows[record["name"]] |= _cells(record, decimals)
    lines = [{"name": name} | rows[name] for name in names_in(comparison, all_scored)]
    names = [scored.name for scored in all_scored]
    columns = [Column(f"text of {name}", name, "", least=f"value of {name}") for name in names]
    note = " ".join(f"{one.name} is {_meaning(one, records)}." for one in all_scored)
    if any(record["seed_low"] is not None for record in records):
        note += f" {SEED_INTERVAL_NOTE}"
    tables = [Table(f"{comparison.heading}: {title}.", [_NAME, *columns], lines, note)]
    if compared := {record["name"] for record in records if record["difference"] is not None}:
        caption = f"{comparison.heading}: {title}, less that of {baseline_name(comparison)}."
        columns = [Column(f"difference of {name}", name, "") for name in names]
        lines = [line for line in lines if line["name"] in compared]
        note = " ".join([_about_intervals(records), *_about_ensembles(records)]).strip()
        tables.append(Table(caption, [_NAME, *columns], lines, note))
    return tables


def scored_speaker_table(comparison: Comparison, scored: Scored, metric: str) -> Table:
    title, decimals = METRICS[metric][:2]
    columns = [
        _NAME,
        Column("speaker", "Speaker"),
        Column("labels", "Phones", "d"),
        Column(metric, title.capitalize(), f".{decimals}f"),
        Column("difference", against_title(comparison), f"+.{decimals}f"),
    ]
    caption = f"{comparison.heading}: {scored.name} ({eval_spec_text(scored.question)})."
    note = "Each figure is the mean over a line's seeds, for one speaker."
    if metric == "ece":
        note += " It is the speaker's gap, in the direction that each bin's gap has for all."
    return Table(caption, columns, scored_speaker_records(comparison, scored, metric), note)


def _cells(record: Record, decimals: int) -> Record:
    name, value, difference = record["scored"], record[record["metric"]], record["difference"]
    text = "" if value is None else f"{value:.{decimals}f}"
    if record["seed_low"] is not None:
        text += f" ± {value - record['seed_low']:.{decimals}f}"
    versus = "" if difference is None else f"{difference:+.{decimals}f}"
    if record["interval_over"]:
        low, high = record["interval_low"], record["interval_high"]
        versus += f" ({low:+.{decimals}f}, {high:+.{decimals}f})"
        if "seeds" in record["interval_over"] and (low > 0 or high < 0):
            versus += " †"
    return {f"value of {name}": value, f"text of {name}": text, f"difference of {name}": versus}


def _meaning(scored: Scored, records: list[Record]) -> str:
    matching = [record for record in records if record["scored"] == scored.name]
    seeds = sorted({record["seeds"] for record in matching if not record["ensemble"]})
    parts = [eval_spec_text(scored.question)]
    if seeds:
        parts.append(f"over {' or '.join(map(str, seeds))} seed(s)")
    return ", ".join(parts)


def _about_ensembles(records: list[Record]) -> list[str]:
    ensembles = {record["name"] for record in records if record["ensemble"]}
    pairs = [(r["scored"], r["against"]) for r in records if r["against"] in ensembles]
    return [f"Under {name}, the baseline is {against}." for name, against in dict.fromkeys(pairs)]


def _about_intervals(records: list[Record]) -> str:
    names_by_kind = defaultdict(list)
    for record in records:
        if record["interval_over"]:
            names_by_kind[record["interval_over"]].append(record["scored"])
    kinds = [f"{kind} ({', '.join(dict.fromkeys(names))})" for kind, names in names_by_kind.items()]
    if len(kinds) == 1:
        kinds = list(names_by_kind)
    if not kinds:
        return ""
    return (
        f"In brackets is the 95% interval over {', or over '.join(kinds)}. "
        "A † marks a difference that is significant at 95%. "
        "Significance is not tested where an interval leaves out the seeds."
    )
