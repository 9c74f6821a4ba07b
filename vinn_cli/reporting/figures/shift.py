"""The figure of error and calibration against the level of noise."""

import numpy as np
from matplotlib.figure import Figure

from vinn_cli.reporting.figures.style import WIDTH, add_legend, line_styles
from vinn_cli.reporting.scored.lines import Scored, lines_in
from vinn_cli.reporting.scored.metrics import METRICS
from vinn_cli.reporting.scored.records import Measures


def against_noise(all_measures: list[Measures]) -> Figure | None:
    by_name = {measures.scored.name: measures for measures in all_measures}
    series = [by_name[scored.name] for scored in _series([one.scored for one in all_measures])]
    if len(series) < 2:
        return None
    lines = lines_in([measures.scored for measures in series])
    styles = line_styles([line.method for line in lines])
    figure = Figure((WIDTH, 4.2), layout="constrained")
    panels = figure.subplots(2, sharex=True)
    for axes, metric in zip(panels, ("error", "ece"), strict=True):
        for line, style in zip(lines, styles, strict=True):
            values = [
                one.mean(line, metric) if line in one.scored.by_line else None for one in series
            ]
            axes.plot(range(len(series)), np.array(values, float), **style)
        axes.set_ylabel(METRICS[metric].title.capitalize())
        axes.set_ylim(bottom=0)
    levels = [measures.scored.question.condition.get("snr") for measures in series]
    panels[1].set_xticks(range(len(series)), ["clean" if x is None else f"{x:g}" for x in levels])
    panels[1].set_xlabel("Speech over noise, dB")
    add_legend(figure, panels[0].get_lines(), [line.name for line in lines])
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
