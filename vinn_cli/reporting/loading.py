"""Reading run folders. A damaged one costs a warning."""

import json
import logging
import os
from pathlib import Path
from typing import NamedTuple

from vinn_cli.errors import UserError
from vinn_cli.runs.folder import CONFIG, RESULT, RunFolder
from vinn_cli.runs.records import Result

log = logging.getLogger(__name__)


class Run(NamedTuple):
    folder: RunFolder
    result: Result


def load_runs(runs_dir: Path) -> list[Run]:
    """From any depth. True copies, with the same settings and figures, count once."""
    if runs_dir.is_file():
        raise UserError(f"{runs_dir} is a file, not a folder of runs")
    runs: dict[str, Run] = {}
    for path, subfolders, files in os.walk(runs_dir, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if RESULT not in files and CONFIG not in files:
            continue
        try:
            result = (folder := RunFolder(Path(path))).read_result()
        except UserError as error:
            log.warning("left out: %s", error)
            continue
        figures = (
            result.error,
            result.valid_error,
            result.error_nats,
            result.epochs,
            result.epochs_run,
        )
        content = json.dumps([result.id, result.status, result.settings, figures], sort_keys=True)
        runs.setdefault(content, Run(folder, result))
    return list(runs.values())
