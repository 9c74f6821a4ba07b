"""The trials behind the detector's margins and the windows' lengths, on validation speech alone.

Usage: python -m recipes.models.tune AN4_DIR LIBRISPEECH_DIR SPEECHOCEAN_MANIFEST
"""

import logging
import sys
from contextlib import ExitStack
from unittest import mock

import vinn_cli
from recipes.models import clips
from recipes.models.clips import Clip
from vinn_cli.inference import vad, windows
from vinn_cli.utils.spreadsheet import table_text

_LONGEST_WORD = 6  # phones; AN4's longer utterances are spelt or counted

SHORT = ["minilibri", "in faint noise", "speechocean762", "single words"]
WIDE = {"_MARGIN_BEFORE": 0.2, "_MARGIN_AFTER": 0.2}
NARROW = {"_MARGIN_BEFORE": 0.15, "_MARGIN_AFTER": 0.05}
# A model, the constants that it is tried with, and the sets that they bear on.
TRIALS: list[tuple[str, dict[str, float], list[str]]] = [
    ("english", WIDE | {"_CONTEXT_OF_AN_ENCODER": 0.5}, SHORT),
    ("english", NARROW | {"_CONTEXT_OF_AN_ENCODER": 0.5}, SHORT),
    ("english", {"_LONGEST_UNCUT": 10, "_LONGEST_CUT": 8}, ["joined"]),
    ("english", {"_LONGEST_UNCUT": 30, "_LONGEST_CUT": 28}, ["joined"]),
    ("english", {"_LONGEST_UNCUT": 6, "_LONGEST_CUT": 4}, ["joined"]),
    ("english-small", WIDE, SHORT),
    ("english-small", NARROW, SHORT),
]


def validation_sets(an4: str, librispeech: str, speechocean: str) -> dict[str, list[Clip]]:
    minilibri, learners = (
        clips.clips_of(one for one in clips.utterances_of(data) if one.split == "valid")
        for data in (
            {"data": "minilibri", "data.root": librispeech},
            {"data": "manifest", "data.path": speechocean},
        )
    )
    spoken = [
        one for one in clips.utterances_of({"data": "an4", "data.root": an4}) if one.split != "test"
    ]
    words = [one for one in spoken if one.id.startswith("an") and len(one.phones) <= _LONGEST_WORD]
    return {
        "minilibri": minilibri[::2],
        "in faint noise": clips.in_faint_noise(minilibri[::2]),
        "speechocean762": learners[::4],
        "single words": clips.clips_of(words),
        "joined": clips.joined(minilibri[::2]),
    }


def main(an4: str, librispeech: str, speechocean: str) -> None:
    logging.disable(logging.WARNING)
    sets, lines = validation_sets(an4, librispeech, speechocean), []
    for name, constants, wanted in TRIALS:
        model = vinn_cli.load(name)
        with ExitStack() as changes:
            for constant, value in constants.items():
                module = vad if hasattr(vad, constant) else windows
                changes.enter_context(mock.patch.object(module, constant, value))
            errors = {one: round(clips.error_on(model, sets[one]), 2) for one in wanted}
        label = " ".join(f"{key.strip('_').lower()}={value}" for key, value in constants.items())
        lines.append({"model": name, "trial": label} | dict.fromkeys(sets, "") | errors)
        print(lines[-1], file=sys.stderr)
    print(table_text(lines, ","), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
