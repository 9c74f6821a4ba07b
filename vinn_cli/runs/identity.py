"""What makes two runs the same run."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from vinn_cli.config import Settings
from vinn_cli.errors import UserError
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.records import Result
from vinn_cli.runs.rows import recognise_row

# Raise it when a fix changes results, so that old runs are neither resumed nor averaged with new.
METHOD_VERSION = 1

# Raising either of these extends a run, so they are no part of its identity.
LIMITS = ("max_epochs", "patience")
UNDECIDING = {"threads", "device", "kernels", "tensorboard", "init_from"}


def deciding_settings(settings: Settings) -> dict[str, Any]:
    """All that bears on a result. A corpus, a first model and code enter by their content."""
    values = settings.model_dump(
        mode="json",
        exclude_defaults=True,
        exclude={
            "data": True,
            "runs_dir": True,
            "protocol": True,
            "config_dir": True,
            "own_row": True,
            "trainer": UNDECIDING,
        },
    )
    return values | {"protocol": settings.protocol.name}


def run_id(settings: Settings, corpus_digest: str) -> str:
    values = deciding_settings(settings)
    for limit in LIMITS:
        del values["trainer"][limit]
    return short_digest([METHOD_VERSION, corpus_digest, values])


def short_digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


def run_path(settings: Settings, corpus_name: str, corpus_digest: str) -> Path:
    identity = run_id(settings, corpus_digest)
    pairing = recognise_row(settings), settings.posterior.name, settings.prior.name
    path = settings.runs_dir / _name(
        corpus_name, settings.model.name, *pairing, settings.seed, identity
    )
    if path.exists():
        if (result := _result_in(path)) and result.id != identity:
            raise UserError(f"{path} holds another run than its name says: move it elsewhere")
        return path
    # A corpus or a row that has been renamed still finds its runs.
    others = sorted(settings.runs_dir.glob(f"*-seed{settings.seed}-{identity}"))
    return next((other for other in others if _is_the_original(other, identity)), path)


def _name(
    corpus: str, model: str, row: str | None, posterior: str, prior: str, seed: int, identity: str
) -> str:
    texts = corpus, model, row or f"{posterior}_{prior}"
    words = [re.sub(r"\W+", "_", text).strip("_")[:40] or "corpus" for text in texts]
    return "-".join([*words, f"seed{seed}", identity])


def _result_in(path: Path) -> Result | None:
    try:
        return RunFolder(path).read_result()
    except UserError:
        return None


def _is_the_original(path: Path, identity: str) -> bool:
    """A copy, such as backup-RUN, no longer has the name that its run was trained under."""
    result = _result_in(path)
    if result is None or result.id != identity:
        return False
    if result.folder:
        return path.name == result.folder
    # Without that field, the name is the usual one, or that of a corpus since renamed.
    pairing = result.row, result.posterior, result.prior
    usual = _name(result.corpus, result.model, *pairing, result.seed, identity)
    renamed = path.name.partition("-")[2] == usual.partition("-")[2] and not path.name.endswith(
        usual
    )
    return path.name == usual or renamed
