"""The figure of error and calibration against the level of noise."""

import itertools

from matplotlib.figure import Figure

from vinn_cli.reporting.comparison import Comparison
from vinn_cli.reporting.figures.style import COLOURS, WIDTH, wrapped
from vinn_cli.reporting.scored import METRICS, Scored, names_in, scored_records


def against_noise(comparison: Comparison, all_scored: list[Scored]) -> Figure | None:
    if len(series := _series(all_scored)) < 2:
        return None
    records = [
        {record["name"]: record for record in scored_records(comparison, scored, "error")}
        for scored in series
    ]
    names = names_in(comparison, series)
    figure = Figure((WIDTH, 4.2 + 0.1 * len(names)), layout="constrained")
    panels = figure.subplots(2, sharex=True)
    styles = itertools.cycle(itertools.product(("-o", "--s", ":^"), COLOURS))
    for name, (marks, colour) in zip(names, styles, strict=False):
        for axes, metric in zip(panels, ("error", "ece"), strict=True):
            values = [one.get(name, {}).get(metric) for one in records]
            axes.plot(range(len(series)), values, marks, color=colour, label=wrapped(name, 28))
            axes.set_ylabel(METRICS[metric].title.capitalize())
    levels = [scored.question.condition.get("snr") for scored in series]
    panels[1].set_xticks(range(len(series)), ["clean" if x is None else f"{x:g}" for x in levels])
    panels[1].set_xlabel("Speech over noise, dB")
    for axes in panels:
        axes.set_ylim(bottom=0)
    labelled = panels[0].get_lines()  # by default, a legend omits names that begin with _
    labels = [wrapped(name, 28) for name in names]
    figure.legend(labelled, labels, loc="outside lower center", ncols=2, fontsize=6)
    return figure


def _series(all_scored: list[Scored]) -> list[Scored]:
    """Return the evaluations that differ from the first noisy one only in the level of noise.

    They are ordered from clean to noisiest.
    """
    noisy = [scored for scored in all_scored if scored.question.condition["name"] == "noise"]
    if not noisy:
        return []

    def kind(scored: Scored) -> tuple[object, ...]:
        has_only_ensembles = all(line.ensemble for line in scored.by_line)
        return scored.question.model_dump(exclude={"condition"}), has_only_ensembles

    noise = noisy[0].question.condition.get("recordings")
    noisy = [scored for scored in noisy if scored.question.condition.get("recordings") == noise]
    clean = [scored for scored in all_scored if scored.question.condition["name"] == "clean"]
    in_order = clean + sorted(noisy, key=lambda scored: -scored.question.condition["snr"])
    return [scored for scored in in_order if kind(scored) == kind(noisy[0])]
