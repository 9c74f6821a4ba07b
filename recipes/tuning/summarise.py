"""Tabulate the tuning runs' validation errors. Their test errors are never read."""

import json
import sys
from pathlib import Path

import pandas as pd

SETTINGS = ["features", "lr", "batch_size", "schedule_epochs"]


def main(runs_dir: Path, output: Path) -> None:
    results = [json.loads(path.read_text()) for path in sorted(runs_dir.glob("*/result.json"))]
    runs = pd.DataFrame(
        {
            **{key: result[key] for key in ("corpus", "row", "seed")},
            "features": result["settings"]["features"]["name"],
            "lr": result["settings"]["optimizer"]["lr"],
            **{key: result["settings"]["trainer"][key] for key in SETTINGS[2:]},
            "sigma_lr_share": result["settings"]["posterior"].get("sigma_lr_share"),
            "valid_error": result["valid_error"],
        }
        for result in results
    )
    runs.sort_values(list(runs.columns)).round(3).to_csv(output / "runs.csv", index=False)
    table = runs.pivot_table("valid_error", SETTINGS, ["corpus", "row"])
    table["mean", ""] = table.mean(axis=1, skipna=False)
    spike_slab = runs.pivot_table("valid_error", "sigma_lr_share", "corpus")
    texts = [each.round(1).to_string() for each in (table.sort_values(("mean", "")), spike_slab)]
    (output / "table.txt").write_text("\n\nSpike and slab\n".join(texts) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
