"""Rewrite the packaged models' fingerprints of the audio seen in training. No weight changes.

Usage: python -m recipes.assets.seen_audio [data.root=DIR]
"""

import sys

from vinn_cli.audio.seen_audio import SeenAudio
from vinn_cli.compose.overrides import amend
from vinn_cli.data.prepared import read_without_features
from vinn_cli.evaluation.provenance import as_trained
from vinn_cli.runs.folder import SEEN_AUDIO, RunFolder, seen_audio_text
from vinn_cli.runs.packaged import MODELS
from vinn_cli.runs.vinn_file import ExportedFile, Stored, file_bytes
from vinn_cli.utils.files import write_output


def record_of(model: Stored, words: list[str]) -> SeenAudio:
    corpus = as_trained(model, read_without_features(amend(model.read_settings(), words)))
    if corpus is None:
        raise SystemExit(f"that is not the corpus that trained {model.path}")
    return corpus.seen_audio(trains_on_valid=False)


def main(words: list[str]) -> None:
    run, file = RunFolder(MODELS["english"]), ExportedFile(MODELS["english-small"])
    write_output(run.path / SEEN_AUDIO, seen_audio_text(record_of(run, words)))
    write_output(file.path, file_bytes(file.contents._replace(seen_audio=record_of(file, words))))


if __name__ == "__main__":
    main(sys.argv[1:])
