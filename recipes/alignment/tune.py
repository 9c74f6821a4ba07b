"""The trials behind the constants of `speech/boundaries.py`, on minilibri's validation speakers.

Each changes one constant, and is scored against pocketsphinx's times.

Usage: python -m recipes.alignment.tune [LIBRISPEECH_DIR] >results/alignment/tuning.csv
"""

import itertools
import sys
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import vinn_cli
from recipes.alignment.sphinx import Timed, minilibri_times
from vinn_cli.alignment import boundaries
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.inference.windows import WindowReader
from vinn_cli.utils.spreadsheet import table_text

TRIALS = {
    "_SPREAD": (0.02, 0.03, 0.045, 0.06),
    "_SPREAD_OF_A_GAP": (0, 0.15, 0.25, 0.4),
    "_TRUST": (0, 0.5, 1, 1.5),
    "_LEAST_PAUSE": (0.03, 0.06, 0.1, 0.15),
}


class Case(NamedTuple):
    path: Path
    truth: list[Timed]
    spikes: boundaries.Spikes
    speech: Any


def cases_of(name: str, times: dict[Path, list[Timed]]) -> list[Case]:
    """The model hears each recording once, and the trials start from its spikes."""
    model, cases = vinn_cli.load(name), []
    for path, truth in times.items():
        with mock.patch("vinn_cli.inference.outputs.phone_times") as placing:
            placing.side_effect = boundaries.phone_times
            model.align(path, phones=[one.phone for one in truth])
        cases.append(Case(path, truth, *placing.call_args.args[:2]))
    return cases


def figures_of(cases: list[Case]) -> dict[str, float]:
    distances, pauses = [], list[tuple[bool, bool]]()
    for path, truth, spikes, speech in cases:
        ours = boundaries.phone_times(spikes, speech, WindowReader([read_audio(Source(path))]))
        theirs = np.array([one[1:] for one in truth])
        distances.append(np.abs(ours - theirs).ravel())
        pauses += zip(
            *(times[1:, 0] - times[:-1, 1] > 0.001 for times in (ours, theirs)), strict=True
        )
    found, true = np.array(pauses).T
    return {
        "milliseconds": round(1000 * np.concatenate(distances).mean(), 2),
        "pause_f1": round(2 * (found & true).sum() / (found.sum() + true.sum()), 3),
    }


def main(root: str = "") -> None:
    times, rows = minilibri_times(Path(root) if root else None, "valid"), []
    times = dict(itertools.islice(times.items(), 0, None, 2))
    for name in ("english", "english-small"):
        cases = cases_of(name, times)
        for constant, values in TRIALS.items():
            for value in values:
                with mock.patch.object(boundaries, constant, value):
                    trial = {"model": name, "constant": constant.strip("_"), "value": value}
                    rows.append(trial | figures_of(cases))
    print(table_text(rows, ","), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
