"""Write sizes.csv and sizes.png: test error against a .vinn file's size without its n-gram.

Usage: python -m recipes.export.sizes OUTPUT_DIR RUN... [data.root=DIR]
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from vinn_cli.audio.seen_audio import NO_AUDIO
from vinn_cli.compose.overrides import amend
from vinn_cli.data.prepared import prepare
from vinn_cli.decoding.error_rate import error_rate
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.export.compact import compact_bytes
from vinn_cli.export.quantising import quantise
from vinn_cli.model.scoring import evaluate
from vinn_cli.reporting.figures import style
from vinn_cli.reporting.paper import ROWS
from vinn_cli.runs.folder import RunFolder

COARSENESSES = (0.7, 1, 1.4, 2, 2.8, 4, 5.6, 8)
MOST_DRAWN = 6  # points above the run's own error


def points(folder: RunFolder, words: list[str]) -> Iterator[dict[str, Any]]:
    result, settings = folder.finished_result(), amend(folder.read_settings(), words)
    with StoredRun(folder, settings, trusted=False).loaded() as loaded:
        learner, model = loaded.learner_for("this"), replace(loaded.model, language_model=None)
        test = prepare(settings.data, settings.features).splits["test"]
        for coarseness in COARSENESSES:
            quantised = quantise(learner, coarseness)
            content = compact_bytes(model, folder, NO_AUDIO, quantised)
            error = error_rate(evaluate(replace(model, weights=quantised.weights), test))
            yield {
                "protocol": result.protocol,
                "row": result.row,
                "coarseness": coarseness,
                "bytes": len(content),
                "error": error,
                "float32_error": result.error,
            }
            if error > (result.error or 0) + MOST_DRAWN:
                return


def figure_of(frame: pd.DataFrame) -> Figure:
    figure, grid = style.panels([f"protocol={name}" for name in frame["protocol"].unique()])
    for axes, (_, runs) in zip(grid, frame.groupby("protocol", sort=False), strict=True):
        for marks, (row, run) in zip(style.MARKED, runs.groupby("row"), strict=False):
            axes.plot(run["bytes"] / 1000, run["error"], label=ROWS[str(row)].name, **marks)
            axes.axhline(run["float32_error"].iloc[0], **style.GUIDE | {"color": marks["color"]})
        errors = runs["float32_error"]
        axes.set(xlim=(0, None), ylim=(errors.min() - 1, errors.max() + MOST_DRAWN / 2))
    figure.set_figheight(2.5)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    for axes in grid:
        axes.set_xlabel("File, kB")
    grid[0].set_ylabel("Test phone error, %")
    return figure


def main(output: str, *arguments: str) -> None:
    words = [word for word in arguments if "=" in word]
    folders = [RunFolder(Path(run)) for run in arguments if run not in words]
    frame = pd.DataFrame([point for folder in folders for point in points(folder, words)]).round(2)
    with style.Gallery(Path(output), "png", source="sizes", force=True) as gallery:
        frame.to_csv(Path(output) / "sizes.csv", index=False)
        gallery.save("sizes", "minilibri; dotted: in float32", figure_of(frame))


if __name__ == "__main__":
    main(*sys.argv[1:])
