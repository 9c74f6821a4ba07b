"""Saved evaluations, called scorings, which a run keeps by name in its scorings/ folder."""

import glob
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from vinn_cli.runs.folder import SCORINGS, RunFolder
from vinn_cli.runs.identity import short_digest
from vinn_cli.runs.records import FORMAT, Result
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import locked, replace_files
from vinn_cli.utils.spreadsheet import table_text

LEAST_SPEAKERS = 3  # with fewer, utterances are the units of an interval


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Unit(_Record):
    """The totals for one speaker, or for one utterance if there are too few speakers."""

    name: str
    speaker: str
    labels: int = Field(gt=0)
    errors: int
    nats: float
    nll_labels: int
    decoded: int
    # Its share of the calibration error: the confidences less the phones that are right, summed
    # with the sign that each bin's gap has in the whole scoring.
    miscalibration: float


class Utterances(_Record):
    """Each utterance's confidence and errors, as parallel lists in the order of the units."""

    per_unit: list[PositiveInt]  # how many of the utterances each unit has
    confidences: list[float]
    errors: list[NonNegativeInt]
    labels: list[PositiveInt]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not sum(self.per_unit) == len(self.confidences) == len(self.errors) == len(self.labels):
            raise ValueError("the lists of utterances differ in length")
        return self

    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.array(self.confidences), np.array(self.errors), np.array(self.labels)


class EvalSpec(_Record):
    """The specification of an evaluation. Evaluations with equal ones can be compared."""

    corpus: str
    split: str
    speech: str  # a digest of the samples and the phones
    condition: dict[str, Any]
    phone_map: dict[str, tuple[str, ...]]
    decoding: dict[str, Any]
    samples: int | None


class Scoring(_Record):
    format: int = FORMAT
    models: list[str]  # the stamp of each model that was scored; an ensemble has several
    question: EvalSpec
    figures: dict[str, int | float | None]
    reliability: list[dict[str, Any]]
    units: list[Unit] = Field(min_length=1)
    utterances: Utterances | None = None  # earlier releases did not store them

    @model_validator(mode="after")
    def _check_units(self) -> Self:
        if self.utterances and len(self.utterances.per_unit) != len(self.units):
            raise ValueError("the utterances do not match the units")
        return self


def stamp_of(result: Result) -> str:
    """Return a digest that changes whenever the run is trained again or extended."""
    return short_digest([result.id, result.epochs_run, result.seconds, result.error])


def checked_name(name: str) -> str:
    """Return the name, after checking that it is a valid file name on every system."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]{0,59}", name):
        raise UserError(
            f"a saved evaluation's name takes lower-case letters, digits and _.+-, unlike {name!r}"
        )
    return name


def write_scoring(
    folder: RunFolder,
    name: str,
    scoring: Scoring,
    lines: Sequence[Mapping[str, Any]],
    keep_table: bool = False,
) -> None:
    """Write a scoring's JSON and its table. With `keep_table`, a table that exists is left."""
    with locked(place := folder.path / SCORINGS):
        stem = _stem(name, scoring.models)
        contents = {".tsv": table_text(lines, "\t"), ".json": scoring.model_dump_json() + "\n"}
        if keep_table and (place / f"{stem}.tsv").exists():
            del contents[".tsv"]
        replace_files({place / f"{stem}{suffix}": text for suffix, text in contents.items()})


def scoring_path(folder: RunFolder, name: str, models: Sequence[str]) -> Path:
    return folder.path / SCORINGS / f"{_stem(name, models)}.json"


def _stem(name: str, models: Sequence[str]) -> str:
    """Return the file's stem. An ensemble's has an "@", which no name can contain."""
    return f"{name}@{short_digest(sorted(models))}" if len(models) > 1 else name


def scoring_names(folder: RunFolder) -> list[str]:
    files = (folder.path / SCORINGS).glob("[!.]*.json")
    return sorted({file.stem.partition("@")[0] for file in files})


def scoring_paths(folder: RunFolder, name: str) -> list[Path]:
    """Return the paths of the run's evaluation of this name, and of its ensembles'."""
    single = folder.path / SCORINGS / f"{name}.json"
    of_ensembles = sorted(single.parent.glob(f"{glob.escape(name)}@*.json"))
    return [single, *of_ensembles] if single.is_file() else of_ensembles


def read_scoring(folder: RunFolder, result: Result, path: Path) -> Scoring | None:
    """Read a saved evaluation. Return None if the folder's model has changed since."""
    with folder.reading(f"{SCORINGS}/{path.name}"):
        fields = json.loads(path.read_bytes())
        folder.check_format(fields["format"])
        scoring = Scoring.model_validate(fields)
    return scoring if stamp_of(result) in scoring.models else None
