"""A pruned model saved as a run of its own."""

import hashlib
import json
from typing import Any

from vinn_cli.experiments.pruning import Pruned
from vinn_cli.experiments.results import score_and_save
from vinn_cli.files import locked
from vinn_cli.runs.folder import RunFolder
from vinn_cli.training.dataset import Dataset


def save_pruned(
    pruned: Pruned, dataset: Dataset, source: dict[str, Any], folder: RunFolder
) -> None:
    """`source` is the original's result. The pruning joins the settings, so that the report never
    averages the two."""
    step = {"threshold": pruned.line["threshold"], "retrained": bool(pruned.history)}
    settings = source["settings"] | {"pruning": [*source["settings"].get("pruning", []), step]}
    result = source | {
        "id": hashlib.sha256(json.dumps([source["id"], step]).encode()).hexdigest()[:10],
        "pruned_from": source["id"],
        "settings": settings,
        "changed": [*source["changed"], "pruning"],
        "weights": pruned.line["weights"],
        "valid_error": pruned.final_valid_error,
    }
    with locked(folder.path):
        folder.write_settings(pruned.recogniser.settings)
        if pruned.history:
            folder.write_history(pruned.history)
            result |= {"epochs": pruned.line["retrained_epochs"], "epochs_run": len(pruned.history)}
        folder.write_result(result | score_and_save(pruned.recogniser, dataset, folder))
