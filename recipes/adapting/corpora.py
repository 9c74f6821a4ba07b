"""Write manifests of ten minutes of training speech, with whole validation and test sets.

Usage: python -m recipes.adapting.corpora AN4_DIR OUTPUT_DIR
"""

import re
import sys
from pathlib import Path

from vinn_cli.compose.overrides import resolve
from vinn_cli.config.base import Flat
from vinn_cli.data.prepared import prepare
from vinn_cli.phones.ipa import OF_ARPABET
from vinn_cli.utils.files import replace_file
from vinn_cli.utils.spreadsheet import table_text

Row = dict[str, str]


def shortened(data: Flat, minutes: float = 10) -> list[Row]:
    settings, seconds, rows = resolve(data), 0.0, []
    # Each split is in the order of its recordings' digests, which mixes the speakers.
    for split, examples in prepare(settings.data, settings.features).splits.items():
        for utterance, recording in examples:
            span = utterance.span
            seconds += recording.seconds * (split == "train")
            if split != "train" or seconds <= 60 * minutes:
                rows.append(
                    {
                        "path": str(utterance.path.resolve()),
                        "phones": " ".join(utterance.phones),
                        "speaker": utterance.speaker,
                        "split": split,
                    }
                    | ({key: str(time) for key, time in span._asdict().items()} if span else {})
                )
    return rows


def in_ipa(row: Row) -> Row:
    return row | {"phones": " ".join(OF_ARPABET[phone] for phone in row["phones"].split())}


def in_words(rows: list[Row], an4: Path) -> list[Row]:
    transcriptions = "".join(path.read_text() for path in an4.rglob("an4_*.transcription"))
    lines = re.findall(r"(.*) \((\S+)\)", re.sub(r"</?s>", "", transcriptions))
    texts = {name: text.strip() for text, name in lines}
    return [
        {key: row[key] for key in ("path", "speaker", "split")}
        | {"text": texts[Path(row["path"]).stem]}
        for row in rows
    ]


def main(an4: str, output: str) -> None:
    an4_rows = shortened({"data": "an4", "data.root": an4})
    manifests = {
        "an4": an4_rows,
        "an4-ipa": [in_ipa(row) for row in an4_rows],
        "an4-characters": in_words(an4_rows, Path(an4)),
        "prompts": shortened({"data": "prompts"}),
    }
    Path(output).mkdir(parents=True, exist_ok=True)
    for name, rows in manifests.items():
        replace_file(Path(output) / f"{name}-10min.tsv", table_text(rows, "\t"))


if __name__ == "__main__":
    main(*sys.argv[1:])
