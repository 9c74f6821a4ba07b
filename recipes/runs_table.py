"""Print a CSV line for each finished run. Usage: python -m recipes.runs_table RUNS_DIR"""

import sys
from pathlib import Path
from typing import Any

from vinn_cli.reporting.loading import Run, load_runs
from vinn_cli.runs.folder import HISTORY
from vinn_cli.utils.spreadsheet import table_text

FIELDS = (
    *("corpus", "row", "posterior", "prior", "seed", "id", "complexity_weight", "valid_error"),
    *("error", "epochs", "epochs_run", "stop_reason", "error_nats", "complexity_nats", "ratio"),
)


def overfitting(run: Run) -> float | None:
    """How far the last validation loss lies above the least, in percent."""
    losses = [float(cell) for cell in run.folder.read_columns(HISTORY)["valid_loss"] if cell]
    return 100 * (losses[-1] / min(losses) - 1) if losses else None


def rounded(values: dict[str, Any], digits: int) -> dict[str, Any]:
    return {key: round(x, digits) if isinstance(x, float) else x for key, x in values.items()}


def line(run: Run) -> dict[str, Any]:
    values = {name: getattr(run.result, name) for name in FIELDS}
    return rounded(values | {"overfitting": overfitting(run)}, 3)


if __name__ == "__main__":
    runs = [run for run in load_runs(Path(sys.argv[1])) if run.result.status == "finished"]
    print(table_text([line(run) for run in runs], ","), end="")
