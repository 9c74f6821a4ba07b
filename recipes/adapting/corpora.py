"""Manifests of ten minutes of training speech, with a corpus's whole validation and test sets.

Usage: python -m recipes.adapting.corpora AN4_DIR OUTPUT_DIR
"""

import sys
from pathlib import Path

from vinn_cli.resolving.overrides import resolve
from vinn_cli.speech.prepared import prepare
from vinn_cli.spreadsheet import table_text

SECONDS = 600


def main(an4: str, output: str) -> None:
    for data in ({"data": "an4", "data.root": an4}, {"data": "prompts"}):
        settings, seconds, rows = resolve(data), 0.0, []
        # Each split is in the order of its recordings' digests, which mixes the speakers.
        for split, examples in prepare(settings.data, settings.features).splits.items():
            for utterance, recording in examples:
                seconds += recording.seconds * (split == "train")
                if split != "train" or seconds <= SECONDS:
                    path, phones = utterance.path.resolve(), " ".join(utterance.phones)
                    rows.append(
                        {
                            "path": str(path),
                            "phones": phones,
                            "speaker": utterance.speaker,
                            "split": split,
                        }
                    )
        Path(output).mkdir(parents=True, exist_ok=True)
        (Path(output) / f"{data['data']}-10min.tsv").write_text(table_text(rows, "\t"))


if __name__ == "__main__":
    main(*sys.argv[1:])
