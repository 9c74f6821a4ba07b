"""Figures of the weights."""

import itertools
import logging
import math
from collections import defaultdict

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from vinn_cli.reporting.comparison import Line
from vinn_cli.reporting.figures.style import FIRST, GUIDE, MARKED, WIDTH, panels, wrapped
from vinn_cli.runs.folder import MODEL
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

_MOST_BLOCKS = 200


def signal_to_noise(lines: list[Line]) -> Figure | None:
    noisy = {line: found for line in lines if (found := line.values("snr_histogram"))}
    if not noisy:
        return None
    figure, grid = panels([line.name for line in noisy], sharey=True)
    for axes, histograms in zip(grid, noisy.values(), strict=True):
        counts = np.sum([histogram.counts for histogram in histograms], axis=0)
        axes.stairs(100 * counts / max(1, counts.sum()), histograms[0].edges, fill=True, **FIRST)
        axes.axvline(0.83, **GUIDE)
    meaning = (
        "$|\\mu/\\sigma|$; the last bin holds all above it.\nDotted: the paper's safe threshold"
    )
    figure.supxlabel(meaning, parse_math=True)
    figure.supylabel("Weights, %")
    return figure


def cost_in_bits(lines: list[Line]) -> Figure | None:
    """Draw each weight's cost, for the first line whose model file stores those costs."""
    for line in lines:
        folder = line.finished[0].folder
        try:
            if line.means.get("ratio") is not None and folder.has(MODEL):
                values, notes = folder.read_arrays(MODEL)
                if "cost_nats" in values:
                    bits = values["cost_nats"].astype(np.float32) / math.log(2)
                    return _cost_map(line.name, bits, dict(notes["blocks"]))
        except UserError as error:
            log.warning("no costs for %s: %s", line.name, error)
    return None


def _cost_map(name: str, bits: np.ndarray, shapes: dict[str, list[int]]) -> Figure:
    if len(shapes) > _MOST_BLOCKS:
        shapes = {f"{len(shapes)} blocks, end to end": [len(bits)]}
    ends = list(itertools.accumulate(map(math.prod, shapes.values())))
    blocks = list(zip(shapes.items(), np.split(bits, ends[:-1]), strict=True))
    columns = 2 if len(blocks) <= 12 else 4
    rows = math.ceil(len(blocks) / columns)
    figure = Figure((WIDTH, (0.72 if columns == 2 else 0.55) * rows + 1.1), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    scale = Normalize(0, max(1e-3, float(np.quantile(bits, 0.995))))
    for axes in grid:
        axes.set_axis_off()
    for axes, ((block, shape), block_bits) in zip(grid, blocks, strict=False):
        matrix = block_bits.reshape(-1, shape[-1] if shape else 1)
        image = axes.imshow(matrix, aspect="auto", norm=scale, cmap="gray")
        title = wrapped(f"{block}: {block_bits.mean():.2g}", 30 if columns == 2 else 19)
        axes.set_title(title, fontsize=6 if columns == 2 else 5, pad=2)
    meaning = f"{wrapped(name, 50)}\nBits for each weight; beside a block's name, its mean"
    figure.colorbar(
        image,
        ax=grid,
        label=meaning,
        location="bottom",
        extend="max",
        aspect=40,
        fraction=0.15 / rows,
        pad=0.02,
    )
    return figure


def error_against_weights(lines: list[Line]) -> Figure | None:
    """Draw error against weights left, for each method with runs from `vinn prune --save`."""
    methods = defaultdict(list)
    sources = {run.result.pruned_from for line in lines for run in line.finished}
    for line in lines:
        if "pruning" in line.variant or sources.intersection(line.values("id")):
            methods[line.method.name].append(line)
    if not methods:
        return None
    figure, grid = panels(list(methods), sharey=True)
    for axes, method_lines in zip(grid, methods.values(), strict=True):
        for retrained, style in zip((False, True), MARKED, strict=False):
            if alike := [line for line in method_lines if _is_retrained(line) == retrained]:
                points = sorted(
                    (line.means.get("weights"), line.means.get("error")) for line in alike
                )
                axes.plot(
                    *zip(*points, strict=True),
                    label="retrained" if retrained else "pruned",
                    **style,
                )
        axes.set_xlim(left=0)
        axes.legend()
    figure.supxlabel("Weights left")
    figure.supylabel("Test phone error, %")
    return figure


def _is_retrained(line: Line) -> bool:
    return any(step["retrained"] for step in line.example.settings.get("pruning", []))
