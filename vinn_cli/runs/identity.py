"""What makes two runs the same run."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from vinn_cli.config import Settings, recognise_row

# Raise it when a fix changes results, so that old runs are neither resumed nor averaged with new.
METHOD_VERSION = 1

# Raising either of these extends a run, so they are no part of its identity.
LIMITS = ("max_epochs", "patience")


def deciding_settings(settings: Settings) -> dict[str, Any]:
    """All that bears on a result. The corpus enters by its content instead of by `data`."""
    values = settings.model_dump(
        mode="json",
        exclude_defaults=True,
        exclude={
            "data": True,
            "runs_dir": True,
            "protocol": True,
            "trainer": {"threads", "device", "kernels"},
        },
    )
    return values | {"protocol": settings.protocol.name}


def run_id(settings: Settings, corpus_digest: str) -> str:
    values = deciding_settings(settings)
    for limit in LIMITS:
        del values["trainer"][limit]
    content = json.dumps([METHOD_VERSION, corpus_digest, values], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:10]


def run_path(settings: Settings, corpus_name: str, corpus_digest: str) -> Path:
    identity = run_id(settings, corpus_digest)
    # A corpus that has been renamed still finds its runs.
    for existing in sorted(settings.runs_dir.glob(f"*-{identity}")):
        return existing
    row = recognise_row(settings) or f"{settings.posterior.name}_{settings.prior.name}"
    corpus = re.sub(r"\W+", "_", corpus_name).strip("_")[:40]
    name = f"{corpus or 'corpus'}-{settings.model.name}-{row}-seed{settings.seed}-{identity}"
    return settings.runs_dir / name
