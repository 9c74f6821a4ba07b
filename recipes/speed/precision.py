"""Print each run's precision and validation error. Usage: python -m recipes.speed.precision DIR"""

import sys
from pathlib import Path

from vinn_cli.reporting.loading import load_runs
from vinn_cli.utils.spreadsheet import table_text


def main(runs_dir: str) -> None:
    results = [run.result for run in load_runs(Path(runs_dir))]
    lines = [
        {
            "precision": result.hardware["precision"],
            "seed": result.seed,
            "valid_error": round(result.valid_error, 2),
        }
        for result in results
        if result.valid_error is not None
    ]
    if not any(line["precision"] == "bfloat16" for line in lines):
        sys.exit("no run trained in bfloat16; this processor may lack it")
    print(table_text(lines, ","), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
