"""Features computed once for a set of recordings, and shared between jobs by memory mapping."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from vinn_cli.config import Features
from vinn_cli.errors import UserError, listed
from vinn_cli.files import cache_root, locked, replace_file, replacing
from vinn_cli.speech.audio import BadAudio, read_audio
from vinn_cli.speech.corpus import Span
from vinn_cli.speech.features import compute_features, feature_width

log = logging.getLogger(__name__)

_FEATURES_VERSION = 1  # raise it when the same audio and settings give other features


class Recording(NamedTuple):
    features: np.ndarray  # a read-only view of the cache
    seconds: float
    digest: str  # of the samples, so the same in any lossless container


Source = tuple[Path, Span | None]


def cached_recordings(sources: Sequence[Source], settings: Features) -> list[Recording]:
    files = {path: _file_digest(path) for path in {path for path, _ in sources}}
    digests = [f"{files[path]}{span or ''}" for path, span in sources]
    distinct = dict(sorted(zip(digests, sources, strict=True), key=lambda item: item[0]))
    key = json.dumps([_FEATURES_VERSION, settings.model_dump(), list(distinct)], sort_keys=True)
    folder = cache_root() / f"{settings.name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"
    width = feature_width(settings)
    recordings = _open(folder, width, list(distinct))
    if recordings is None:
        try:
            with locked(folder):
                if _open(folder, width, list(distinct)) is None:
                    _fill(folder, distinct, settings)
                recordings = _open(folder, width, list(distinct))
        except OSError as error:
            raise UserError(
                f"cannot write the feature cache in {folder}: {error.strerror}. "
                "VINN_CACHE_DIR moves it."
            ) from None
    assert recordings is not None
    return [recordings[digest] for digest in digests]


def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _open(folder: Path, width: int, digests: list[str]) -> dict[str, Recording] | None:
    """None if the entry is absent, unfinished or damaged."""
    try:
        index = json.loads((folder / "index.json").read_bytes())
        ends = np.cumsum([frames for frames, _, _ in index])
        matrix = np.asarray(np.memmap(folder / "features.f32", np.float32, "r"))
        matrix = matrix.reshape(ends[-1], width)
        return {
            digest: Recording(matrix[end - frames : end], seconds, samples_digest)
            for digest, end, (frames, seconds, samples_digest) in zip(
                digests, ends, index, strict=True
            )
        }
    except (OSError, ValueError, TypeError, IndexError):
        return None


def _fill(folder: Path, paths: dict[str, Source], settings: Features) -> None:
    log.info("Computing %s features for %d recordings", settings.name, len(paths))
    index, problems = [], []
    with replacing(folder / "features.f32") as file:
        for digest, source in tqdm(
            paths.items(), "features", unit="file", leave=False, disable=None
        ):
            try:
                samples, rate, exact = read_audio(*source)
            except BadAudio as error:
                problems.append(str(error))
                continue
            features = compute_features(samples, rate, settings)
            file.write(features.tobytes())
            if exact:
                digest = hashlib.sha256(samples.tobytes() + str(rate).encode()).hexdigest()
            index.append((len(features), len(samples) / rate, digest))
        if problems:
            raise UserError(f"{len(problems)} bad file(s):{listed(problems)}")
    replace_file(folder / "index.json", json.dumps(index))
