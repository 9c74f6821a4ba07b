"""What makes two runs the same run."""

import functools
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from vinn_cli import config
from vinn_cli.config import Flat, Settings, flattened
from vinn_cli.errors import UserError
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.records import Result

# Raise it when a fix changes results, so that old runs are neither resumed nor averaged with new.
METHOD_VERSION = 1

# Raising either of these extends a run, so they are no part of its identity.
LIMITS = ("max_epochs", "patience")
OF_THE_MACHINE = ("threads", "device", "kernels", "tensorboard")
_UNDECIDING: dict[str, Any] = {
    **dict.fromkeys(["data", "runs_dir", "protocol", "config_dir", "own_row"], True),
    "trainer": {*OF_THE_MACHINE, "init_from"},
}
_WITH_LATER_KEYS: dict[str, type[config.Section]] = {
    "trainer": config.Trainer,
    "decoding": config.Decoding,
    "lstm": config.SequenceModel,
    "rnn": config.SequenceModel,
    "fbank": config.Fbank,
    "mfcc": config.Mfcc,
    "spectrogram": config.Spectrogram,
}


def deciding_settings(settings: Settings) -> dict[str, Any]:
    """All that bears on a result. A corpus, a first model and code enter by their content.

    A later key is left out while it has its old behaviour, so that stored runs keep their hash.
    """
    values = settings.model_dump(mode="json", exclude_defaults=True, exclude=_UNDECIDING)
    if isinstance(features := settings.features, config.Whisper):
        folder = Path(features.model)
        label = folder.name if folder.is_absolute() else features.model
        values["features"]["model"] = settings.references.get("features.model", label)
    return values | {"protocol": settings.protocol.name}


def filled_in(deciding: dict[str, Any]) -> Flat:
    """With the later keys that were left out."""
    whole = deciding | {"augment": deciding.get("augment", {"name": "none"})}
    for section in ("trainer", "decoding", "model", "features"):
        values = whole.get(section, {})
        whole[section] = _later_keys(values.get("name", section)) | values
    return flattened(whole)


@functools.cache
def _later_keys(name: str) -> dict[str, Any]:
    fields = _WITH_LATER_KEYS[name].model_fields if name in _WITH_LATER_KEYS else {}
    return {
        key: field.default
        for key, field in fields.items()
        if not field.is_required() and key not in _UNDECIDING["trainer"]
    }


def run_id(settings: Settings, corpus_digest: str, decoding: dict[str, Any] | None = None) -> str:
    """Released hashes hold a decoder. One for each protocol stands in, so that none decides."""
    values = deciding_settings(settings)
    for limit in LIMITS:
        del values["trainer"][limit]
    if isinstance(settings.features, config.Whisper):
        del values["features"]["model"]  # a label for reports; the digest decides
    usual = "prefix_search" if settings.protocol.name == "paper" else "best_path"
    values["decoding"] = decoding or {"method": usual, "blank_threshold": 0.995}
    return short_digest([METHOD_VERSION, corpus_digest, values])


def short_digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


def find_run(settings: Settings, corpus_name: str, corpus_digest: str) -> tuple[RunFolder, str]:
    """Its folder, new or stored, and its hash. A release may have stored it under its decoder's."""
    decoding = deciding_settings(settings)["decoding"]
    for identity in (run_id(settings, corpus_digest, decoding), run_id(settings, corpus_digest)):
        is_named = settings.row and not settings.row.startswith("later/")
        method = settings.row if is_named else f"{settings.posterior.name}_{settings.prior.name}"
        name = _name(corpus_name, settings.model.name, str(method), settings.seed, identity)
        path = settings.runs_dir / name
        if path.exists():
            if (result := _result_in(path)) and result.id != identity:
                raise UserError(f"{path} holds another run than its name says: move it elsewhere")
            return RunFolder(path), identity
        # A corpus or a row that has been renamed still finds its runs.
        for other in sorted(settings.runs_dir.glob(f"*-seed{settings.seed}-{identity}")):
            if _is_the_original(other, identity):
                return RunFolder(other), identity
    return RunFolder(path), identity


def _name(corpus: str, model: str, method: str, seed: int, identity: str) -> str:
    words = [re.sub(r"\W+", "_", t).strip("_")[:40] or "corpus" for t in (corpus, model, method)]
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
    method = result.row or f"{result.posterior}_{result.prior}"
    usual = _name(result.corpus, result.model, method, result.seed, identity)
    has_same_tail = path.name.partition("-")[2] == usual.partition("-")[2]
    return path.name == usual or (has_same_tail and not path.name.endswith(usual))
