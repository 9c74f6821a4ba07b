"""Figures of the test errors."""

import logging
from collections import Counter

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vinn_cli.errors import UserError
from vinn_cli.reporting.comparison import Line
from vinn_cli.reporting.figures.style import FIRST, GREY, GUIDE, WIDTH, single, wrapped
from vinn_cli.reporting.paper import BASELINE
from vinn_cli.reporting.summary import error_figures, papers_row
from vinn_cli.runs.folder import TEST
from vinn_cli.speech.scoring import edits
from vinn_cli.spreadsheet import as_typed

log = logging.getLogger(__name__)

_CONFUSIONS = 15


def beside_the_papers(lines: list[Line]) -> Figure:
    labels = [wrapped(line.name, 26) for line in lines]
    height = 0.12 * max(label.count("\n") + 1.6 for label in labels) * len(lines)
    figure = Figure((WIDTH, height + 1.3), layout="constrained")
    ours, papers = figure.subplots(1, 2, sharex=True, sharey=True)
    has_interval, has_baseline, largest = False, False, 1.0
    for place, line in enumerate(lines):
        figures, paper = error_figures(line), papers_row(line)
        half = None if figures["error_low"] is None else figures["error"] - figures["error_low"]
        is_baseline = line.method.key == BASELINE and line.name == line.method.name
        has_interval, has_baseline = has_interval or half is not None, has_baseline or is_baseline
        bars = [(ours, figures["error"], half, FIRST["color"], "white")]
        bars += [(papers, paper.error, None, GREY, "black")] if paper else []
        for axes, value, spread, colour, ink in bars:
            largest = max(largest, value)
            axes.barh(place, value, 0.8, xerr=spread, color=colour, error_kw={"linewidth": 0.8})
            box = {"facecolor": colour, "linewidth": 0, "pad": 0.5}
            axes.annotate(
                f"{value:.1f}",
                (0, place),
                (2, 0),
                textcoords="offset points",
                va="center_baseline",
                color=ink,
                bbox=box,
                fontsize=6,
            )
            if is_baseline:
                axes.axvline(value, **GUIDE)
    ours.set_yticks(range(len(lines)), labels)
    ours.set(ylim=(len(lines) - 0.4, -0.6), xlim=(0, 1.15 * largest))
    ours.set_title("These runs" + ", with\n95% intervals" * has_interval)
    papers.set_title("Graves (2011),\non TIMIT")
    papers.tick_params(left=False)
    figure.supxlabel("Test phone error, %" + ". Dotted: maximum likelihood" * has_baseline)
    return figure


def confusions(line: Line) -> Figure | None:
    counts: Counter[tuple[str, str]] = Counter()
    try:
        for run in line.finished:
            columns = run.folder.read_columns(TEST)
            for texts in zip(columns["reference"], columns["hypothesis"], strict=True):
                said, heard = (as_typed(text).split() for text in texts)
                swaps = (edit for edit in edits(said, heard) if edit.tag == "replace")
                counts.update((said[edit.src_pos], heard[edit.dest_pos]) for edit in swaps)
    except (UserError, KeyError) as error:
        log.warning("no confusions for %s: %s", line.name, error)
        return None
    if not (commonest := counts.most_common(_CONFUSIONS)):
        return None
    figure, axes = single(0.13 * len(commonest) + 1.2)
    places = range(len(commonest))
    axes.barh(places, [count / len(line.finished) for _, count in commonest], **FIRST)
    axes.set_yticks(places, [wrapped(f"{said} → {heard}", 24) for (said, heard), _ in commonest])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.invert_yaxis()
    axes.set(
        title=wrapped(line.name, 40), xlabel="Substitutions in the test set", ylabel="Said → heard"
    )
    return figure
