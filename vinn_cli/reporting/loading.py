"""Reading run folders. A damaged one costs a warning."""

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
_OF_A_COPY = {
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
    """From any depth. True copies, with the same settings and figures, count once."""
    if runs_dir.is_file():
        raise UserError(f"{runs_dir} is a file, not a folder of runs")
    runs: dict[str, Run] = {}
    for folder in run_folders(runs_dir):
        try:
            result = folder.read_result()
        except UserError as error:
            log.warning("left out: %s", error)
            continue
        content = json.dumps(result.model_dump(include=_OF_A_COPY), sort_keys=True)
        runs.setdefault(content, Run(folder, result))
    return list(runs.values())


def frame_of(runs: list[Run]) -> pd.DataFrame:
    """A line for each run: its result's plain fields, its path, and its settings by typed key."""
    fields = pd.DataFrame([dict(run.result) for run in runs], columns=_FIELDS)
    fields["path"] = [str(run.folder.path) for run in runs]
    settings = pd.DataFrame([flattened(run.result.settings) for run in runs])
    return fields.join(settings.drop(columns=fields.columns, errors="ignore"))


def saved_scorings(run: Run, name: str) -> list[Scoring]:
    """The run's own by that name, and those of the ensembles that it is in."""
    found = []
    for path in scoring_paths(run.folder, name):
        try:
            found.append(read_scoring(run.folder, run.result, path))
        except UserError as error:
            log.warning("left out: %s", error)
    return [scoring for scoring in found if scoring]


def scorings_frame(runs: list[Run]) -> pd.DataFrame:
    """A line for each saved scoring: what was asked, its figures, and then what its run has."""
    numbers, records = [], []
    for number, run in enumerate(runs):
        for name in scoring_names(run.folder):
            for scoring in saved_scorings(run, name):
                asked = scoring.question.model_dump(exclude={"phone_map"})
                asked |= {"scored_corpus": asked.pop("corpus"), "scored_split": asked.pop("split")}
                about = {"scored": name, "members": len(scoring.models), **flattened(asked)}
                numbers.append(number)
                records.append(about | scoring.figures)
    scorings = pd.DataFrame(records, columns=None if records else ["scored"])
    of_runs = frame_of(runs).iloc[numbers].reset_index(drop=True)
    return scorings.join(of_runs.drop(columns=scorings.columns, errors="ignore"))
