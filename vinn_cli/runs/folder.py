"""Reads and writes the files in a run's folder."""

import csv
import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
import yaml
from pydantic import ValidationError

from vinn_cli.audio.seen_audio import AudioFingerprint, SeenAudio
from vinn_cli.config.settings import Settings
from vinn_cli.config.validation import parse_settings
from vinn_cli.runs import migrate
from vinn_cli.runs.records import FORMAT, Epoch, History, Result
from vinn_cli.utils.errors import UserError, first_line
from vinn_cli.utils.files import replace_file, replace_files, walk
from vinn_cli.utils.spreadsheet import as_typed, table_text

RESULT = "result.json"
CONFIG = "config.yaml"
HISTORY = "history.csv"
TEST = "test.tsv"
SEEN_AUDIO = "heard.tsv"
LOG = "train.log"
CHECKPOINT = "checkpoint.safetensors"  # all that resuming needs
MODEL = "model.safetensors"  # the best posterior, and all that transcribing needs
TENSORBOARD = "tensorboard"
SCORINGS = "scorings"
COMMAND = "command.txt"
CODE = "code"  # the source of the run's custom classes, as Python would import it
_FILES = (RESULT, CHECKPOINT, MODEL, HISTORY, TEST, SEEN_AUDIO, LOG, CONFIG, COMMAND)
_CLEARED_BY = ".cleared-by"
_BAD_SYNTAX = (csv.Error, yaml.YAMLError, safetensors.SafetensorError)


class Arrays(NamedTuple):
    values: dict[str, np.ndarray]
    notes: dict[str, Any]

    def checksum(self) -> str:
        digest = hashlib.sha256(json.dumps(self.notes, sort_keys=True).encode())
        for name, array in sorted(self.values.items()):
            digest.update(name.encode())
            digest.update(array.ravel().data)  # without a copy, as every epoch pays for it
        return digest.hexdigest()


class UtteranceErrors(NamedTuple):
    names: tuple[str, ...]
    errors: np.ndarray
    labels: np.ndarray  # how many phones each reference has
    speakers: tuple[str, ...]  # empty where unknown


class NewerFormat(UserError):
    pass


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def publish(
        self,
        settings: Settings,
        result: Result,
        history: History | None = None,
        model: Arrays | None = None,
        test: Sequence[Mapping[str, Any]] = (),
        seen_audio: SeenAudio | None = None,
    ) -> None:
        """Replace the run's files together, with the result last."""
        fields = result.model_dump(exclude=set() if result.pruned_from else {"pruned_from"})
        contents = {
            CONFIG: yaml.safe_dump(settings.as_plain(), sort_keys=False, allow_unicode=True),
            HISTORY: _history_text(history) if history else None,
            MODEL: _array_bytes(model) if model else None,
            TEST: table_text(test, "\t") if test else None,
            SEEN_AUDIO: seen_audio_text(seen_audio) if seen_audio else None,
            RESULT: json.dumps(fields, indent=1, ensure_ascii=False) + "\n",
        }
        replace_files({self.path / name: data for name, data in contents.items() if data})

    def write_recipe(self, command: str, code: Mapping[str, bytes]) -> None:
        """Write the command that trains the run, and its code, keyed by path under `code/`."""
        files: dict[Path, bytes | str] = {self.path / CODE / name: code[name] for name in code}
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
        replace_files(files | {self.path / COMMAND: f"{command}\n"})

    def copy_code_from(self, other: "RunFolder") -> None:
        if (other.path / CODE).is_dir():
            shutil.copytree(other.path / CODE, self.path / CODE, dirs_exist_ok=True)

    def write_history(self, history: History) -> None:
        """Write the history, unless a spreadsheet holds the file open, as it may on Windows.

        Nothing is lost then, because the checkpoint holds the history too.
        """
        with suppress(PermissionError):
            replace_file(self.path / HISTORY, _history_text(history))

    def write_arrays(self, name: str, arrays: Arrays) -> None:
        replace_file(self.path / name, _array_bytes(arrays))

    def read_result(self) -> Result:
        with self.reading(RESULT):
            fields = json.loads((self.path / RESULT).read_bytes())
            self.check_format(fields["format"])
            return Result.model_validate(migrate.result(fields, self.path.name))

    def finished_result(self) -> Result:
        if not self.has(RESULT):
            raise UserError(f"{self.path} is not a run folder: it has no {RESULT}")
        result = self.read_result()
        if result.status != "finished":
            state = result.reason or "repeat its `vinn train` command to finish it"
            raise UserError(f"{self.path} is not a finished run: {state}")
        return result

    def is_unfinished(self) -> bool:
        """Return whether the run is known to be unfinished. A damaged result gives False."""
        with suppress(UserError):
            return self.read_result().status != "finished"
        return False

    def corpus_digest(self) -> str:
        return self.finished_result().corpus_digest

    def run_id(self) -> str:
        return self.finished_result().id

    def read_seen_audio(self) -> SeenAudio | None:
        if not self.has(SEEN_AUDIO):
            return None
        columns, expected = self.read_columns(SEEN_AUDIO), self.read_result().heard_lines
        with self.reading(SEEN_AUDIO):
            channels = [int(channel) - 1 if channel else None for channel in columns["channel"]]
            times = (map(float, columns[edge]) for edge in ("start", "end"))
            recordings = columns.get("recording", [""] * len(channels))
            fingerprints = map(
                AudioFingerprint, columns["samples"], columns["file"], channels, *times, recordings
            )
            if expected not in (None, len(channels)):
                raise ValueError(f"it has {len(channels)} of {expected} lines")
            return SeenAudio(zip(columns["split"], fingerprints, strict=True))

    def seen_audio_digest(self) -> str | None:
        if not self.has(SEEN_AUDIO):
            return None
        return hashlib.sha256((self.path / SEEN_AUDIO).read_bytes()).hexdigest()

    def read_references(self) -> dict[str, str]:
        """Return the reference phones of each test utterance, by its id."""
        columns = self.read_columns(TEST)
        with self.reading(TEST):
            pairs = zip(columns["id"], columns["reference"], strict=True)
            return {as_typed(name): as_typed(phones) for name, phones in pairs}

    def read_model(self) -> Arrays:
        return self.read_arrays(MODEL)

    def read_settings(self) -> Settings:
        with self.reading(CONFIG):
            values = yaml.safe_load((self.path / CONFIG).read_bytes())
            return parse_settings(migrate.config(values), Settings)

    def read_columns(self, name: str) -> dict[str, tuple[str, ...]]:
        with self.reading(name), (self.path / name).open(encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file, delimiter="\t" if name.endswith(".tsv") else ",")
            return dict(zip(header, zip(*rows, strict=True), strict=True))

    def read_history(self) -> History:
        columns = self.read_columns(HISTORY)
        with self.reading(HISTORY):
            numbers = {k: [float(x) if x else None for x in cells] for k, cells in columns.items()}
            lines = [
                dict(zip(numbers, row, strict=True)) for row in zip(*numbers.values(), strict=True)
            ]
            return [Epoch.from_flat(line | {"epoch": n}) for n, line in enumerate(lines, start=1)]

    def read_test_errors(self) -> UtteranceErrors:
        columns = self.read_columns(TEST)
        with self.reading(TEST):
            columns = migrate.test_columns(columns)
            return UtteranceErrors(
                names=tuple(map(as_typed, columns["id"])),
                errors=np.array(columns["errors"], np.int64),
                labels=np.array(columns["labels"], np.int64),
                speakers=tuple(map(as_typed, columns["speaker"])),
            )

    def read_arrays(self, name: str) -> Arrays:
        with self.reading(name), safetensors.safe_open(self.path / name, "numpy") as file:
            notes = migrate.array_notes(json.loads(file.metadata()["vinn"]))
            self.check_format(notes.pop("format"))
            checksum = notes.pop("checksum")
            arrays = Arrays({key: file.get_tensor(key) for key in list(file.keys())}, notes)
            if checksum and checksum != arrays.checksum():
                raise ValueError("its checksum does not match")
            return arrays

    def is_whole(self, result: Result) -> bool:
        """Return whether the files of this finished run are all present and undamaged."""
        try:
            self.read_settings()
            self.read_arrays(MODEL)
            if result.heard_lines and not self.read_seen_audio():
                return False
            lines = len(self.read_columns(HISTORY)["epoch"]), len(self.read_test_errors().names)
            texts = [(self.path / name).read_bytes() for name in (HISTORY, TEST)]
        except NewerFormat:
            raise
        except (UserError, KeyError):
            return False
        ends_well = all(text.endswith(b"\n") and b"\0" not in text for text in texts)
        return ends_well and lines == (result.epochs_run, result.utterances["test"])

    def clear_once(self, submission: str) -> None:
        """Remove the run's files once for each submission, so that a requeued job resumes."""
        marker = self.path / _CLEARED_BY
        if marker.is_file() and marker.read_text(errors="replace") == submission:
            return
        # The result is removed first, so that a half-cleared run never looks finished.
        for name in _FILES:
            (self.path / name).unlink(missing_ok=True)
        self.remove_folders(TENSORBOARD)
        self.remove_scorings()
        replace_file(marker, submission)

    def remove_scorings(self) -> None:
        self.remove_folders(SCORINGS, *migrate.OTHER_SCORINGS)

    def remove_folders(self, *names: str) -> None:
        for name in names:
            shutil.rmtree(self.path / name, ignore_errors=True)

    def check_format(self, version: int) -> None:
        if version > FORMAT:
            raise NewerFormat(f"{self.path} has format {version}, from a newer vinn: upgrade vinn")

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except NewerFormat:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError, *_BAD_SYNTAX) as error:
            reason = f"no {error}" if isinstance(error, KeyError) else first_line(error)
            if isinstance(error, ValidationError):
                problem = error.errors()[0]
                reason = " ".join([*map(str, problem["loc"]), problem["msg"]])
            raise UserError(f"{self.path / name} is missing or damaged ({reason})") from None


def is_a_run(folder: Path) -> bool:
    return (folder / RESULT).exists() or (folder / CONFIG).exists()


def run_folders(root: Path) -> Iterator[RunFolder]:
    """Yield the run folders under `root`, at any depth."""
    return (RunFolder(path) for path, files in walk(root) if RESULT in files or CONFIG in files)


def is_a_runs_file(path: Path) -> bool:
    """Return whether a run owns this path, even if no file is there yet.

    Case is ignored, as it is by some file systems.
    """
    is_in_a_run = any((path.parent / name).exists() for name in (RESULT, CHECKPOINT))
    is_a_scoring = path.parent.name == SCORINGS and (path.parents[1] / RESULT).exists()
    return is_a_scoring or (is_in_a_run and path.name.lower() in _FILES)


def seen_audio_text(seen_audio: SeenAudio) -> str:
    rows = []
    for split, fingerprint in seen_audio.entries:
        channel = None if fingerprint.channel is None else fingerprint.channel + 1
        rows.append({"split": split} | fingerprint._asdict() | {"channel": channel})
    return table_text(rows, "\t")


def _history_text(history: History) -> str:
    return table_text([line.flat() for line in history], ",")


def _array_bytes(arrays: Arrays) -> bytes:
    notes = {"format": FORMAT, "checksum": arrays.checksum(), **arrays.notes}
    return safetensors.numpy.save(arrays.values, {"vinn": json.dumps(notes)})
