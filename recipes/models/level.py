"""The share of a prompts run's phones, %, that change when its held-out speech is 20 dB softer.

Usage: python -m recipes.models.level RUN...
"""

import sys
from pathlib import Path

import vinn_cli
from recipes.models import clips
from vinn_cli.utils.spreadsheet import table_text


def main(*runs: str) -> None:
    prompts = clips.utterances_of({"data": "prompts"})
    held_out = clips.clips_of(one for one in prompts if one.split != "train")
    scaled = [clip._replace(samples=0.1 * clip.samples) for clip in held_out]
    rounded, lines = clips.at_level(held_out, -20), []
    for run in runs:
        model = vinn_cli.load(run)
        figures = {
            "changed": clips.phones_changed(model, held_out, scaled),
            "changed_in_16_bits": clips.phones_changed(model, held_out, rounded),
            "error": clips.error_on(model, held_out),
            "error_in_16_bits": clips.error_on(model, rounded),
        }
        lines.append({"run": Path(run).name} | {k: round(v, 2) for k, v in figures.items()})
    print(table_text(lines, ","), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
