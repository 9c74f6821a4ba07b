"""A run's identity, which decides whether a command matches a stored run."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.config.base import flattened, in_usual_order
from vinn_cli.config.settings import Settings
from vinn_cli.runs.folder import NewerFormat, RunFolder
from vinn_cli.runs.records import Result
from vinn_cli.utils.errors import UserError

# Raise this when a fix changes results, so that older runs are neither resumed nor averaged with
# new ones.
METHOD_VERSION = 1

# Raising either of these extends a run, so they are no part of its identity.
LIMITS = ("max_epochs", "patience")
MACHINE_KEYS = ("threads", "device", "kernels", "tensorboard")
_NOT_IN_IDENTITY: dict[str, Any] = {
    **dict.fromkeys(["data", "runs_dir", "protocol", "config_dir", "own_row"], True),
    "trainer": {*MACHINE_KEYS, "init_from"},
}


def deciding_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that affect a result.

    The corpus, the initial model and custom code are identified by their digests, not their paths.
    """
    values = in_usual_order(settings.model_dump(mode="json", exclude=_NOT_IN_IDENTITY))
    if encoder := settings.features.encoder:
        folder = Path(encoder)
        label = folder.name if folder.is_absolute() else encoder
        values["features"]["model"] = settings.references.get("features.model", label)
    return values | {"protocol": settings.protocol.name}


class Identity(NamedTuple):
    method: int
    corpus_digest: str
    training: dict[str, Any]
    features_trial: list[float] | None  # the output of custom features on a fixed test signal

    @classmethod
    def of(cls, settings: Settings, digest: str, trial: list[float] | None = None) -> "Identity":
        return cls(METHOD_VERSION, digest, _of_training(deciding_settings(settings)), trial)

    def is_that_of(self, result: Result) -> bool:
        if self[:3] != (result.method, result.corpus_digest, _of_training(result.settings)):
            return False
        ours, theirs = self.features_trial, result.features_trial
        return not (ours and theirs) or np.allclose(ours, theirs, atol=1e-3 * np.abs(ours).max())


def _of_training(deciding: dict[str, Any]) -> dict[str, Any]:
    values = flattened({key: value for key, value in deciding.items() if key != "decoding"})
    for limit in LIMITS:
        values.pop(f"trainer.{limit}", None)
    if "features.digest" in values and "features._target_" not in values:  # a pretrained encoder
        del values["features.model"]  # a label for reports; the digest decides
    return values


def short_digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


def find_run(settings: Settings, corpus_name: str, identity: Identity) -> tuple[RunFolder, str]:
    """Return the run's folder and id, whether it is stored or new.

    A stored run is also matched by its identity, so its name need not hold the current digest.
    """
    is_named = settings.row and not settings.row.startswith("later/")
    method = settings.row if is_named else f"{settings.posterior.name}_{settings.prior.name}"
    words = [_as_word(text) for text in (corpus_name, settings.model.name, str(method))]
    new_id = short_digest(identity)
    new = RunFolder(settings.runs_dir / "-".join([*words, f"seed{settings.seed}", new_id]))
    if new.path.exists():
        if (result := _result_in(new)) and result.id != new_id:
            raise UserError(f"{new.path} holds another run than its name says: move it elsewhere")
        return new, new_id
    stored = []
    for path in sorted(settings.runs_dir.glob(f"*-{words[1]}-*-seed{settings.seed}-*")):
        result = _result_in(RunFolder(path))
        # A copy, such as backup-RUN, no longer has the name that it was trained under.
        if result and result.folder == path.name and identity.is_that_of(result):
            has_our_decoder = result.settings["decoding"] == settings.decoding.model_dump()
            stored.append((has_our_decoder, RunFolder(path), result.id))
    return max(stored, key=lambda run: run[0])[1:] if stored else (new, new_id)


def _as_word(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_")[:40] or "corpus"


def _result_in(folder: RunFolder) -> Result | None:
    try:
        return folder.read_result()
    except NewerFormat:
        raise
    except UserError:
        return None
