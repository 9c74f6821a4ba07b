"""The files of one run."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import yaml

from vinn_cli.config import Settings, parse_settings
from vinn_cli.errors import UserError, first_line
from vinn_cli.files import replace_file

FORMAT = 1

RESULT = "result.json"
CONFIG = "config.yaml"
HISTORY = "history.csv"
TEST = "test.tsv"
LOG = "train.log"
CHECKPOINT = "checkpoint.safetensors"  # all that resuming needs
MODEL = "model.safetensors"  # the best posterior, and all that transcribing needs

History = list[dict[str, Any]]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def write_result(self, result: Mapping[str, Any]) -> None:
        text = json.dumps(_strict({"format": FORMAT, **result}), indent=1, ensure_ascii=False)
        replace_file(self.path / RESULT, text + "\n")

    def read_result(self) -> dict[str, Any]:
        try:
            result = json.loads((self.path / RESULT).read_bytes())
            self._check_format(result["format"])
            if result["status"] not in ("running", "finished", "failed"):
                raise ValueError(f"unknown status {result['status']!r}")
        except NewerFormat:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self._damaged(RESULT, error) from None
        return result

    def finished_result(self) -> dict[str, Any]:
        if not self.has(RESULT):
            raise UserError(f"{self.path} is not a run folder: it has no {RESULT}")
        result = self.read_result()
        if result["status"] != "finished":
            state = result.get("reason") or "repeat its `vinn train` command to finish it"
            raise UserError(f"{self.path} is not a finished run: {state}")
        return result

    def write_settings(self, settings: Settings) -> None:
        values = settings.model_dump(mode="json")
        replace_file(
            self.path / CONFIG, yaml.safe_dump(values, sort_keys=False, allow_unicode=True)
        )

    def read_settings(self) -> Settings:
        try:
            return parse_settings(yaml.safe_load((self.path / CONFIG).read_bytes()))
        except (OSError, yaml.YAMLError, UserError) as error:
            raise self._damaged(CONFIG, error) from None

    def write_history(self, history: History) -> None:
        replace_file(self.path / HISTORY, table_text(history, ","))

    def write_test(self, rows: Sequence[Mapping[str, Any]]) -> None:
        replace_file(self.path / TEST, table_text(rows, "\t"))

    def read_test_errors(self) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
        """Each test utterance's name, number of errors and number of reference phones."""
        try:
            with (self.path / TEST).open(encoding="utf-8", newline="") as file:
                header, *rows = csv.reader(file, delimiter="\t")
            columns = dict(zip(header, zip(*rows, strict=True), strict=True))
            errors, labels = (np.array(columns[name], np.int64) for name in ("errors", "labels"))
            return columns["id"], errors, labels
        except (OSError, ValueError, KeyError, csv.Error) as error:
            raise self._damaged(TEST, error) from None

    def write_arrays(self, name: str, arrays: dict[str, np.ndarray], notes: dict[str, Any]) -> None:
        metadata = {"vinn": json.dumps({"format": FORMAT, **notes})}
        replace_file(self.path / name, safetensors.numpy.save(arrays, metadata))

    def read_arrays(self, name: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        try:
            with safetensors.safe_open(self.path / name, "numpy") as file:
                notes = json.loads(file.metadata()["vinn"])
                self._check_format(notes["format"])
                return {key: file.get_tensor(key) for key in list(file.keys())}, notes
        except NewerFormat:
            raise
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise self._damaged(name, error) from None

    def clear(self) -> None:
        """Remove only what a run writes. The result goes first, so no step looks finished."""
        for name in (RESULT, CHECKPOINT, MODEL, HISTORY, TEST, LOG, CONFIG):
            (self.path / name).unlink(missing_ok=True)

    def _check_format(self, version: int) -> None:
        if version > FORMAT:
            raise NewerFormat(f"{self.path} has format {version}, from a newer vinn: upgrade vinn")

    def _damaged(self, name: str, error: Exception) -> UserError:
        reason = f"no {error}" if isinstance(error, KeyError) else first_line(error)
        return UserError(f"{self.path / name} is missing or damaged ({reason})")


class NewerFormat(UserError):
    pass


def table_text(rows: Sequence[Mapping[str, Any]], delimiter: str) -> str:
    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    writer = csv.DictWriter(text, columns, delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _strict(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
