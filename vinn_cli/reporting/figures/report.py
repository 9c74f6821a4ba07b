"""The choice of which figures a report draws, and of their files' names."""

import logging
import re
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

from matplotlib.figure import Figure

from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.figures import coverage, errors, shift, sweeps, training, weights
from vinn_cli.reporting.figures.style import Gallery
from vinn_cli.reporting.scored.metrics import METRICS
from vinn_cli.reporting.scored.notes import sources_of_values
from vinn_cli.reporting.scored.records import Measures
from vinn_cli.reporting.summary import records_of

log = logging.getLogger(__name__)

_MOST_LINES = 40
_ERROR_AND_INTERVAL = itemgetter("error", "error_low", "error_high")


def draw_scored(
    comparisons: list[Comparison],
    measures: list[list[Measures]],
    metrics: list[str],
    gallery: Gallery,
) -> None:
    is_drawn = False
    with gallery:
        for comparison, stem, own in zip(comparisons, _stems(comparisons), measures, strict=True):
            noise = shift.against_noise(own)
            gallery.save(f"{stem}-noise", comparison.heading, noise)
            is_drawn |= noise is not None
            for one in own:
                for name, figure in _figures_of_scoring(one, metrics):
                    title = f"{comparison.heading}: {one.scored.name}"
                    gallery.save(f"{stem}-{one.scored.name}-{name}", title, figure)
                    is_drawn = True
    if not is_drawn:
        log.warning(
            "nothing is drawn: that needs scorings with confidences, a swept number, or two levels "
            "of noise"
        )


def _figures_of_scoring(measures: Measures, metrics: list[str]) -> Iterator[tuple[str, Figure]]:
    by_line = dict(islice(measures.scored.by_line.items(), _MOST_LINES))
    curves = [
        coverage.Curve(line.name, stored, line.method)
        for line, scorings in by_line.items()
        if len(stored := [one.utterances for one in scorings if one.utterances]) == len(scorings)
    ]
    if figure := coverage.risk_against_coverage(curves):
        yield "risk-coverage", figure
    yield from _swept_metrics(measures, metrics)


def _swept_metrics(measures: Measures, metrics: list[str]) -> Iterator[tuple[str, Figure]]:
    lines = [line for line in measures.scored.by_line if not line.is_mixed]
    metrics = [m for m in metrics if any(measures.mean(line, m) is not None for line in lines)]
    points, sources = [], []
    for line in lines if metrics else []:
        figures = {}
        for metric in metrics:
            heading, own = METRICS[metric].heading, measures.intervals(line, metric)
            high = own["value_high"] and min(own["value_high"], METRICS[metric].most)
            figures[heading] = measures.mean(line, metric), own["value_low"], high
            sources.append((heading, own["value_over"]))
        points.append(sweeps.Point(line.members[0], line.ensemble, figures))
    return _against_swept(points, sources_of_values(sources))


def _against_swept(points: list[sweeps.Point], sources: str) -> Iterator[tuple[str, Figure]]:
    for key, figure in sweeps.against_swept(points, f"Bars: 95% intervals over {sources}."):
        yield f"against-{_as_stem(key[:80])}", figure


def _swept_errors(comparison: Comparison) -> Iterator[tuple[str, Figure]]:
    points = [
        sweeps.Point(line, None, {"Test phone error, %": _ERROR_AND_INTERVAL(record)})
        for line, record in zip(comparison.lines, records_of(comparison), strict=True)
        if line.finished
    ]
    return _against_swept(points, "seeds")


def _as_stem(words: str) -> str:
    return re.sub(r"\W+", "-", words).strip("-")


def _stems(comparisons: list[Comparison]) -> list[str]:
    stems: list[str] = []
    for comparison in comparisons:
        words = f"{comparison.corpus[:60]} {comparison.example.model} {comparison.example.protocol}"
        stem = _as_stem(words)
        stems.append(f"{stem}-{len(stems) + 1}" if stem in stems else stem)
    return stems


def draw_all(comparisons: list[Comparison], gallery: Gallery) -> None:
    with gallery:
        for comparison, stem in zip(comparisons, _stems(comparisons), strict=True):
            if not (lines := _drawn(comparison)):
                continue
            histories = training.read_histories(lines)
            # Figures of a single line show the paper's best row, or else the best in validation.
            leading = sorted(lines, key=_prominence)
            for name, figure in {
                "errors": errors.differences(comparison, lines),
                "curves": training.curves(histories),
                "description-length": training.description_length(histories),
                "signal-to-noise": weights.signal_to_noise(lines),
                "cost-in-bits": weights.cost_in_bits(leading),
                "weights-left": weights.error_against_weights(lines),
                "confusions": errors.confusions(leading[0]),
                **dict(_swept_errors(comparison)),
            }.items():
                gallery.save(f"{stem}-{name}", comparison.heading, figure)


def _drawn(comparison: Comparison) -> list[Line]:
    lines = [line for line in comparison.lines if line.finished]
    if len(lines) > _MOST_LINES:
        log.warning("drawing %d of %d lines, variants last", _MOST_LINES, len(lines))
        return sorted(lines, key=lambda line: bool(line.variant))[:_MOST_LINES]
    return lines


def _prominence(line: Line) -> tuple[bool, bool, float]:
    is_headline = line.method.key == "adaptive_weight_noise"
    return "pruning" in line.variant, not is_headline, line.means.get("valid_error") or 0
