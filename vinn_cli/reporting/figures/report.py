"""The choice of which figures a report draws, and of their files' names."""

import logging
import re

from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.figures import errors, shift, training, weights
from vinn_cli.reporting.figures.style import Gallery
from vinn_cli.reporting.scored import Scored

log = logging.getLogger(__name__)

_MOST_LINES = 40


def draw_shift(comparisons: list[Comparison], scored: list[list[Scored]], gallery: Gallery) -> None:
    with gallery:
        figures = list(map(shift.against_noise, comparisons, scored))
        for comparison, stem, figure in zip(comparisons, _stems(comparisons), figures, strict=True):
            gallery.save(f"{stem}-noise", comparison.heading, figure)
    if not any(figures):
        log.warning("nothing is drawn: --scored needs scorings at two levels of noise, or clean")


def _stems(comparisons: list[Comparison]) -> list[str]:
    stems: list[str] = []
    for comparison in comparisons:
        words = f"{comparison.corpus[:60]} {comparison.example.model} {comparison.example.protocol}"
        stem = re.sub(r"\W+", "-", words).strip("-")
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
