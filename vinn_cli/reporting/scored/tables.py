"""The tables of saved evaluations: a column for each evaluation, or one for each metric."""

from vinn_cli.reporting.naming import eval_spec_text
from vinn_cli.reporting.notes import SEED_INTERVAL_NOTE, against_title, baseline_name
from vinn_cli.reporting.scored import notes
from vinn_cli.reporting.scored.cells import difference_text, rank_of, significance_mark, value_text
from vinn_cli.reporting.scored.lines import ScoredLine, lines_in
from vinn_cli.reporting.scored.metrics import METRICS
from vinn_cli.reporting.scored.records import Measures
from vinn_cli.reporting.summary import Record
from vinn_cli.reporting.table import Column, Table

_NAME = Column("name", "Name")

Intervals = dict[tuple[ScoredLine, str], Record]  # for each line and column


def records_table(measures: Measures, metrics: list[str]) -> Table:
    return Table("", [], [measures.record(line, metrics) for line in measures.scored.by_line])


def tables_of_metric(all_measures: list[Measures], metric: str) -> list[Table]:
    """Return one metric's table, with a column for each evaluation, and its differences."""
    shown = [one for one in all_measures if metric != "auroc" or one.reference]
    if not shown:
        return []
    comparison, title = shown[0].scored.comparison, METRICS[metric].title
    # A ratio shows how its seeds vary, as the main table does.
    low_key = "seed_low" if METRICS[metric].ratio else "value_low"
    rows: dict[ScoredLine, Record] = {
        line: {"name": line.name} for line in lines_in([one.scored for one in shown])
    }
    intervals: Intervals = {}
    for measures in shown:
        for line in measures.scored.by_line:
            name, value = measures.scored.name, measures.mean(line, metric)
            intervals[line, name] = own = measures.intervals(line, metric)
            rows[line] |= _cells(name, value_text(value, own[low_key], metric), value, own, metric)
    sentences = [f"{one.scored.name} is {_meaning(one)}." for one in all_measures]
    sentences += [text for one in shown for text in notes.about_other_draws(one.scored)]
    if not METRICS[metric].ratio:
        sentences += _about_values(intervals)
    elif any(own["seed_low"] is not None for own in intervals.values()):
        sentences.append(SEED_INTERVAL_NOTE)
    sentences += notes.about_auroc(shown) if metric == "auroc" else []
    sentences += notes.about_nll(shown) if metric == "nll" else []
    sentences += notes.about_dashes(shown, [metric])
    headings = {one.scored.name: one.scored.name for one in shown}
    columns = [_NAME, *_value_columns(headings)]
    table = Table(f"{comparison.heading}: {title}.", columns, [*rows.values()], " ".join(sentences))
    caption = f"{comparison.heading}: {title}, less that of {baseline_name(comparison)}."
    return [table, *_difference_tables(caption, headings, rows, intervals, shown)]


def tables_of_scoring(measures: Measures, metrics: list[str]) -> list[Table]:
    """Return one evaluation's table, with a column for each metric.

    The differences have a table of their own only if a baseline was named.
    """
    scored, comparison = measures.scored, measures.scored.comparison
    metrics = [metric for metric in metrics if metric != "auroc" or measures.reference]
    rows = {line: measures.record(line, metrics) for line in scored.by_line}
    intervals: Intervals = {}
    for line, row in rows.items():
        for metric in metrics:
            intervals[line, METRICS[metric].heading] = own = measures.intervals(line, metric)
            text = value_text(row[metric], own["value_low"], metric) + significance_mark(own)
            row |= _cells(metric, text, row[metric], own, metric)
    headings = {metric: METRICS[metric].heading for metric in metrics}
    columns = [_NAME, Column("seeds", "Seeds", "d")]
    sentences = notes.about_other_draws(scored) + _about_values(intervals)
    if any(own["interval_over"] for own in intervals.values()):
        sentences.append(
            f"A † marks a difference from {baseline_name(comparison)} that is significant at 95%, "
            f"in a paired comparison. {notes.SIGNIFICANCE_NOTE}"
        )
        sentences += notes.about_ensemble_baselines([measures])
    if any(row["passes"] for row in rows.values()):
        columns.append(Column("passes", "Passes", "d"))
        sentences.append("Passes is how often a network is run on each utterance.")
    sentences += notes.about_auroc([measures]) if "auroc" in metrics else []
    sentences += notes.about_nll([measures]) if "nll" in metrics else []
    sentences += notes.about_dashes([measures], metrics)
    subject = f"{comparison.heading}: {scored.name}"
    caption = f"{subject}, which is {eval_spec_text(scored.question)}."
    table = Table(
        caption, columns + _value_columns(headings), [*rows.values()], " ".join(sentences)
    )
    if not comparison.against:
        return [table]
    caption = f"{subject}, less the figures of {baseline_name(comparison)}."
    return [table, *_difference_tables(caption, headings, rows, intervals, [measures])]


def speaker_table(measures: Measures, metric: str) -> Table:
    scored, title, decimals = measures.scored, METRICS[metric].title, METRICS[metric].decimals
    columns = [
        _NAME,
        Column("speaker", "Speaker"),
        Column("labels", "Phones", "d"),
        Column(metric, title.capitalize(), f".{decimals}f"),
        Column("difference", against_title(scored.comparison), f"+.{decimals}f"),
    ]
    caption = f"{scored.comparison.heading}: {scored.name} ({eval_spec_text(scored.question)})."
    note = "Each figure is the mean over a line's seeds, for one speaker."
    if metric == "ece":
        note += " It is the speaker's gap, in the direction that each bin's gap has for all."
    return Table(caption, columns, measures.speaker_records(metric), note)


def _cells(key: str, text: str, value: float | None, intervals: Record, metric: str) -> Record:
    return {
        f"text of {key}": text,
        f"rank of {key}": rank_of(value, metric),
        f"difference of {key}": difference_text(intervals, metric),
    }


def _value_columns(headings: dict[str, str]) -> list[Column]:
    return [
        Column(f"text of {key}", heading, "", least=f"rank of {key}")
        for key, heading in headings.items()
    ]


def _difference_tables(
    caption: str,
    headings: dict[str, str],
    rows: dict[ScoredLine, Record],
    intervals: Intervals,
    all_measures: list[Measures],
) -> list[Table]:
    """Return the table of differences, if any line is compared with a baseline."""
    compared = {line for (line, _), own in intervals.items() if own["difference"] is not None}
    if not compared:
        return []
    columns = [Column(f"difference of {key}", heading, "") for key, heading in headings.items()]
    sentences = notes.about_differences(notes.sources_in(_labelled(intervals, "interval_over")))
    note = " ".join(sentences + notes.about_ensemble_baselines(all_measures))
    return [Table(caption, [_NAME, *columns], [rows[x] for x in rows if x in compared], note)]


def _labelled(intervals: Intervals, key: str) -> list[tuple[str, str | None]]:
    return [(column, own[key]) for (_, column), own in intervals.items()]


def _about_values(intervals: Intervals) -> list[str]:
    sources = notes.sources_of_values(_labelled(intervals, "value_over"))
    return [f"The figure after ± gives the 95% interval over {sources}."] if sources else []


def _meaning(measures: Measures) -> str:
    by_line = measures.scored.by_line
    seeds = sorted({len(scorings) for line, scorings in by_line.items() if not line.ensemble})
    over = f", over {' or '.join(map(str, seeds))} seed(s)" if seeds else ""
    return eval_spec_text(measures.scored.question) + over
