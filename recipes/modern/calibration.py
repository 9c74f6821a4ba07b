"""Add to results/NAME the test calibration of each finished run whose weights are at hand.

Usage: python -m recipes.modern.calibration NAME [data.root=DIR]
"""

import csv
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from recipes.runs_table import rounded
from vinn_cli.runs.folder import RunFolder
from vinn_cli.spreadsheet import table_text

DRAWS = 16
FIGURES = ("error", "nll", "ece")


def evaluated(run: Path, *words: str) -> dict[str, Any]:
    command = ["vinn", "evaluate", str(run), *words, "--format", "json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def line_of(run: Path, has_draws: bool, words: tuple[str, ...]) -> dict[str, Any]:
    by_mean = evaluated(run, *words)
    by_draws = evaluated(run, *words, "--samples", str(DRAWS)) if has_draws else {}
    line = {"run": run.name} | {name: by_mean[name] for name in FIGURES}
    line |= {f"drawn_{name}": by_draws.get(name) for name in (*FIGURES, "confidence_correlation")}
    return rounded(line, 4)


def stored_lines(file: Path) -> dict[str, dict[str, Any]]:
    """With numbers as numbers: as text, a negative one would be written back escaped."""
    lines: dict[str, dict[str, Any]] = {}
    for cells in csv.DictReader(file.read_text().splitlines() if file.exists() else []):
        run = cells.pop("run")
        lines[run] = {"run": run} | {name: text and float(text) for name, text in cells.items()}
    return lines


def main(name: str, *words: str) -> None:
    output = Path("results", name, "calibration.csv")
    lines = stored_lines(output)
    folders = Path("results/runs", name), output.parent
    for run in (file.parent for folder in folders for file in folder.glob("*/model.safetensors")):
        result = RunFolder(run).read_result()
        if result.status == "finished" and run.name not in lines:
            lines[run.name] = line_of(run, result.posterior != "delta", words)
            output.write_text(table_text([lines[key] for key in sorted(lines)], ","))


if __name__ == "__main__":
    main(*sys.argv[1:])
