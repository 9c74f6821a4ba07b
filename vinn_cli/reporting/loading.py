"""Reading run folders. A damaged one costs a warning."""

import logging
import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from vinn_cli.errors import UserError
from vinn_cli.runs.folder import CONFIG, RESULT, RunFolder

log = logging.getLogger(__name__)


class Histogram(BaseModel):
    edges: list[float]
    counts: list[int]


class Run(BaseModel):
    """The fields of result.json that the report reads."""

    model_config = ConfigDict(allow_inf_nan=False)

    path: Path
    id: str
    status: Literal["running", "finished", "failed"]
    reason: str | None
    method: int
    row: str | None
    posterior: str
    prior: str
    corpus: str
    corpus_digest: str
    split: str | None
    standard_timit: bool
    model: str
    protocol: str
    seed: int
    weights: int
    train_labels: int
    valid_labels: int
    error: float | None
    epochs: int | None
    error_nats: float | None
    complexity_nats: float | None
    complexity_weight: float
    ratio: float | None
    groups_off: float | None = None
    snr_histogram: Histogram | None = None
    changed: list[str]
    settings: dict[str, Any] = Field(min_length=1)

    @model_validator(mode="after")
    def _finished_has_figures(self) -> Self:
        if self.status == "finished" and None in (
            self.error,
            self.epochs,
            self.error_nats,
            self.complexity_nats,
        ):
            raise ValueError("a finished run lacks its figures")
        if not all(isinstance(self.settings.get(key), dict) for key in ("posterior", "prior")):
            raise ValueError("the settings lack a posterior or a prior")
        return self


def load_runs(runs_dir: Path) -> list[Run]:
    """From any depth. Copies of one run count once."""
    if runs_dir.is_file():
        raise UserError(f"{runs_dir} is a file, not a folder of runs")
    runs: dict[str, Run] = {}
    for folder, subfolders, files in os.walk(runs_dir, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if RESULT not in files and CONFIG not in files:
            continue
        try:
            run = _load(Path(folder))
        except UserError as error:
            log.warning("left out: %s", error)
            continue
        runs[run.id] = max(
            runs.get(run.id, run), run, key=lambda r: (r.status == "finished", r.epochs or 0)
        )
    return list(runs.values())


def _load(path: Path) -> Run:
    try:
        return Run.model_validate(RunFolder(path).read_result() | {"path": path})
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        raise UserError(f"{path / RESULT} is damaged ({field}: {problem['msg']})") from None
