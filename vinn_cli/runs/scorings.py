"""A scoring that is kept in its run's folder, under a name."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from vinn_cli.errors import UserError
from vinn_cli.files import locked, replace_files
from vinn_cli.runs.folder import SCORINGS, RunFolder
from vinn_cli.runs.identity import short_digest
from vinn_cli.runs.records import FORMAT, Result
from vinn_cli.spreadsheet import table_text


class Scoring(BaseModel):
    format: int = FORMAT
    model: str  # which training of the run it scored
    settings: dict[str, Any]
    figures: dict[str, Any]


def stamp_of(result: Result) -> str:
    return short_digest([result.id, result.epochs_run, result.seconds, result.error])


def checked_name(name: str) -> str:
    """It names files, on any system."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]{0,59}", name):
        raise UserError(f"a scoring's name takes small letters, digits and _.+-, unlike {name!r}")
    return name


def write_scoring(
    folder: RunFolder, name: str, scoring: Scoring, lines: Sequence[Mapping[str, Any]]
) -> None:
    with locked(place := folder.path / SCORINGS):
        about = json.dumps(scoring.model_dump(), indent=1, ensure_ascii=False, allow_nan=False)
        replace_files(
            {place / f"{name}.tsv": table_text(lines, "\t"), place / f"{name}.json": about}
        )


def read_scoring(folder: RunFolder, result: Result, name: str) -> Scoring | None:
    """None if it has none by that name for the model that it now holds."""
    if not folder.has(file := f"{SCORINGS}/{name}.json"):
        return None
    with folder.reading(file):
        fields = json.loads((folder.path / file).read_bytes())
        folder.check_format(fields["format"])
        scoring = Scoring.model_validate(fields)
    return scoring if scoring.model == stamp_of(result) else None
