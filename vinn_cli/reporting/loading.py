"""Reading of run folders. A damaged folder is skipped with a warning."""

import json
import logging
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from vinn_cli.config.base import flattened
from vinn_cli.runs.folder import RunFolder, run_folders
from vinn_cli.runs.records import Result
from vinn_cli.runs.scorings import Scoring, read_scoring, scoring_names, scoring_paths
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

_NESTED = (
    "utterances",
    "settings",
    "versions",
    "hardware",
    "changed",
    "departures",
    "snr_histogram",
    "features_trial",
)
_FIELDS = [name for name in Result.model_fields if name not in _NESTED]
_IDENTIFYING_FIELDS = {
    "id",
    "status",
    "settings",
    "error",
    "valid_error",
    "error_nats",
    "epochs",
    "epochs_run",
}


class Run(NamedTuple):
    folder: RunFolder
    result: Result


def load_runs(runs_dir: Path) -> list[Run]:
    """Load the runs at any depth. Copies with the same settings and figures count once."""
    if runs_dir.is_file():
        raise UserError(f"{runs_dir} is a file, not a folder of runs")
    runs: dict[str, Run] = {}
    for folder in run_folders(runs_dir):
        try:
            result = folder.read_result()
        except UserError as error:
            log.warning("left out: %s", error)
            continue
        content = json.dumps(result.model_dump(include=_IDENTIFYING_FIELDS), sort_keys=True)
        runs.setdefault(content, Run(folder, result))
    return list(runs.values())


def frame_of(runs: list[Run]) -> pd.DataFrame:
    """Return a row for each run, with its result's scalar fields, its path and its settings."""
    fields = pd.DataFrame([dict(run.result) for run in runs], columns=_FIELDS)
    fields["path"] = [str(run.folder.path) for run in runs]
    settings = pd.DataFrame([flattened(run.result.settings) for run in runs])
    return fields.join(settings.drop(columns=fields.columns, errors="ignore"))


def saved_scorings(run: Run, name: str) -> list[Scoring]:
    """Return the run's saved evaluations of this name, including those of its ensembles."""
    found = []
    for path in scoring_paths(run.folder, name):
        try:
            found.append(read_scoring(run.folder, run.result, path))
        except UserError as error:
            log.warning("left out: %s", error)
    return [scoring for scoring in found if scoring]


def scorings_frame(runs: list[Run]) -> pd.DataFrame:
    """Return a row for each saved evaluation, with its spec, its figures and its run's fields."""
    numbers, records = [], []
    for number, run in enumerate(runs):
        for name in scoring_names(run.folder):
            for scoring in saved_scorings(run, name):
                spec = scoring.question.model_dump(exclude={"phone_map"})
                spec |= {"scored_corpus": spec.pop("corpus"), "scored_split": spec.pop("split")}
                about = {"scored": name, "members": len(scoring.models), **flattened(spec)}
                numbers.append(number)
                records.append(about | scoring.figures)
    scorings = pd.DataFrame(records, columns=None if records else ["scored"])
    of_runs = frame_of(runs).iloc[numbers].reset_index(drop=True)
    return scorings.join(of_runs.drop(columns=scorings.columns, errors="ignore"))
