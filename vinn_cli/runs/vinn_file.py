"""A .vinn file: all that transcribing needs. docs/recogniser/export.md describes its bytes.

People send these to each other, so nothing in one is trusted, even under a right checksum.
"""

import hashlib
import json
import lzma
import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field

from vinn_cli.audio.seen_audio import SHORT_DIGITS, AudioFingerprint, SeenAudio
from vinn_cli.config.base import MOST_WEIGHTS, Count, Positive
from vinn_cli.config.settings import ModelSettings
from vinn_cli.config.trainer import ONE_CORE
from vinn_cli.config.validation import parse_settings
from vinn_cli.runs import migrate, weight_code
from vinn_cli.runs.decoded_weights import remembered
from vinn_cli.runs.folder import Arrays, NewerFormat, RunFolder
from vinn_cli.runs.packaged import MODELS, packaged_model
from vinn_cli.runs.weight_code import Grid
from vinn_cli.utils.errors import UserError, first_line
from vinn_cli.utils.files import absolute

SUFFIX, FORMAT = ".vinn", 3
_MAGIC, _CHECKSUM_BYTES = b"VINN", 8
# Both limits keep a small file from claiming much memory; a writer pads its file to meet them.
_MOST_WEIGHTS_A_BYTE = _MOST_UNPACKED_A_BYTE = 256
_LARGEST_FILE = 2**30
_LZMA = [{"id": lzma.FILTER_LZMA2, "preset": 9, "dict_size": 2**20, "lc": 0, "pb": 0}]
_SPLITS = ("train", "valid", "test", "earlier_train")
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, AssertionError, RecursionError)


class _Header(BaseModel):
    settings: dict[str, Any]
    corpus_digest: str
    alphabet: Annotated[list[str], Field(min_length=1)]
    shapes: list[tuple[Count, Count]]
    steps: list[Positive]
    lm_weight: Annotated[float, Field(ge=0, le=10)] | None = None
    temperature: Positive | None = None  # the logits are divided by it
    seed: Annotated[int, Field(ge=0)] | None = None  # of a run with a user-defined network
    run_id: str
    knows_recordings: bool  # whether the array `heard` identifies all training audio by its samples


class Contents(NamedTuple):
    settings: ModelSettings
    corpus_digest: str
    model: Arrays  # as in a run's model file, less the weights
    grids: list[Grid]
    code: np.ndarray
    run_id: str
    seen_audio: SeenAudio | None


def file_bytes(contents: Contents) -> bytes:
    (values, notes), grids = contents.model, contents.grids
    header = _Header(
        settings={k: v for k, v in contents.settings.as_plain().items() if k != "trainer"},
        corpus_digest=contents.corpus_digest,
        alphabet=notes["alphabet"],
        shapes=[grid.shape for grid in grids],
        steps=[grid.step for grid in grids],
        lm_weight=notes.get("lm_weight"),
        temperature=notes.get("temperature"),
        seed=notes.get("seed"),
        run_id=contents.run_id,
        knows_recordings=bool(contents.seen_audio and contents.seen_audio.knows_recordings),
    )
    levels = [levels for grid in grids for levels in (grid.row_levels, grid.column_levels)]
    arrays = values | {
        "header": np.frombuffer(header.model_dump_json().encode(), np.uint8),
        "levels": np.concatenate(levels).astype(np.int8),
    }
    if "ngram" in values:
        arrays["ngram"] = _packed_table(values["ngram"])
    if contents.seen_audio and contents.seen_audio.entries:
        arrays["heard"] = _packed_seen_audio(contents.seen_audio)
    unpacked = safetensors.numpy.save(arrays)
    body = (
        lzma.compress(unpacked, lzma.FORMAT_RAW, filters=_LZMA)
        + contents.code.astype("<u4").tobytes()
    )
    weights = sum(math.prod(grid.shape) for grid in grids)
    least = max(weights // _MOST_WEIGHTS_A_BYTE, len(unpacked) // _MOST_UNPACKED_A_BYTE)
    body += bytes(4 * max(0, (least - len(body)) // 4 + 1))
    return _MAGIC + bytes([FORMAT]) + _checksum(body) + body


@dataclass(frozen=True)
class ExportedFile:
    """A .vinn file, with the same methods for reading a model as `RunFolder`."""

    path: Path

    def corpus_digest(self) -> str:
        return self.contents.corpus_digest

    def run_id(self) -> str:
        return self.contents.run_id

    def read_seen_audio(self) -> SeenAudio | None:
        return self.contents.seen_audio

    def read_settings(self) -> ModelSettings:
        return self.contents.settings

    def read_model(self) -> Arrays:
        values, notes = self.contents.model
        is_packaged = self.path in MODELS.values()
        weights = remembered(self.contents.code, self._weights) if is_packaged else self._weights()
        return Arrays(values | {"weights": weights}, notes)

    def _weights(self) -> np.ndarray:
        grids = self.contents.grids
        try:
            multiples = weight_code.decode(self.contents.code, [grid.shape for grid in grids])
        except AssertionError as error:
            raise self._damaged(first_line(error)) from None
        weights = on_grids(multiples, grids)
        if not np.isfinite(weights).all():
            raise self._damaged("some weights are not finite")
        return weights

    @cached_property
    def contents(self) -> Contents:
        with self.path.open("rb") as file:
            magic, version, checksum = (file.read(n) for n in (len(_MAGIC), 1, _CHECKSUM_BYTES))
            if not _MAGIC.startswith(magic) or self.path.stat().st_size > _LARGEST_FILE:
                raise UserError(f"{self.path} is neither a run's folder nor a {SUFFIX} file")
            body = file.read()
        if version > bytes([FORMAT]):
            raise NewerFormat(
                f"{self.path} has format {version[0]}, from a newer vinn: upgrade vinn"
            )
        if version < bytes([1]) or checksum != _checksum(body):
            raise self._damaged("its checksum does not match")
        try:
            return _parsed(body)
        except (*_DAMAGE, lzma.LZMAError, safetensors.SafetensorError) as error:
            raise self._damaged(first_line(error)) from None

    def _damaged(self, reason: str) -> UserError:
        return UserError(f"{self.path} is truncated or altered ({reason})")


Stored = RunFolder | ExportedFile


def lacks_posterior(purpose: str) -> UserError:
    return UserError(f"{purpose} needs the posterior, which a {SUFFIX} file lacks: use its run")


def folder_for(purpose: str, source: Stored) -> RunFolder:
    if not isinstance(source, RunFolder):
        raise lacks_posterior(purpose)
    return source


def open_stored(name: str | os.PathLike[str]) -> Stored:
    """Open a run's folder, a .vinn file, or a packaged model by its name."""
    path = packaged_model(os.fspath(name)) or absolute(os.fspath(name))
    is_file = path.is_file() or (path.suffix.lower() == SUFFIX and not path.is_dir())
    return ExportedFile(path) if is_file else RunFolder(path)


def on_grids(multiples: list[np.ndarray], grids: list[Grid]) -> np.ndarray:
    """Return the flat weight vector, from each weight's multiple of its quantisation step."""
    with np.errstate(all="ignore"):
        matrices = [(q * grid.steps()).ravel() for q, grid in zip(multiples, grids, strict=True)]
        return np.concatenate(matrices).astype(np.float32)


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:_CHECKSUM_BYTES]


def _parsed(body: bytes) -> Contents:
    unpacker = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_LZMA)
    unpacked = unpacker.decompress(body, max_length=_MOST_UNPACKED_A_BYTE * (len(body) + 1))
    if not unpacker.eof:
        raise ValueError("it unpacks to more than a file of its size can hold")
    values = safetensors.numpy.load(unpacked)
    fields = json.loads(values.pop("header").tobytes())
    header = _Header.model_validate(migrate.file_header(fields, _checksum(body).hex()))
    weights = sum(map(math.prod, header.shapes))
    if weights > min(MOST_WEIGHTS, _MOST_WEIGHTS_A_BYTE * (len(body) + 1)):
        raise ValueError(f"it claims {weights:,} weights, more than a file of its size can hold")
    sides, levels = [side for shape in header.shapes for side in shape], values.pop("levels")
    if levels.shape != (sum(sides),) or levels.dtype != np.int8:
        raise ValueError("its steps do not match its matrices")
    each = np.split(levels, np.cumsum(sides)[:-1])
    grids = [Grid(*parts) for parts in zip(header.steps, each[::2], each[1::2], strict=True)]
    notes: dict[str, Any] = {"alphabet": header.alphabet}
    if header.seed is not None:
        notes["seed"] = header.seed
    if header.temperature:
        notes["temperature"] = header.temperature
    if "ngram" in values:
        values["ngram"] = _unpacked_table(values["ngram"], classes=len(header.alphabet) + 1)
        notes["lm_weight"] = header.lm_weight or 0.0
    settings = parse_settings(header.settings | {"trainer": ONE_CORE.model_dump()}, ModelSettings)
    code = np.frombuffer(unpacker.unused_data, "<u4").astype(np.uint32)
    seen_audio = (
        _unpacked_seen_audio(values.pop("heard"), header.knows_recordings)
        if "heard" in values
        else None
    )
    model = Arrays(values, notes)
    return Contents(settings, header.corpus_digest, model, grids, code, header.run_id, seen_audio)


def _packed_seen_audio(seen_audio: SeenAudio) -> np.ndarray:
    """Pack the fingerprints as [bytes, columns, rows], which compresses well.

    Times are in milliseconds. A channel or an end of 0 means that there is none.
    """
    rows = [
        (
            _SPLITS.index(split),
            int(fingerprint.file, 16),
            0 if fingerprint.channel is None else fingerprint.channel + 1,
            round(1000 * fingerprint.start),
            0 if fingerprint.end == math.inf else max(1, round(1000 * fingerprint.end)),
        )
        for split, fingerprint in seen_audio.shortened().entries
    ]
    return np.ascontiguousarray(np.array(sorted(rows), "<u4")[..., None].view(np.uint8).T)


def _unpacked_seen_audio(packed: np.ndarray, knows_recordings: bool) -> SeenAudio:
    entries = []
    for split, file, channel, start, end in (
        np.ascontiguousarray(packed.T).view("<u4")[..., 0].tolist()
    ):
        times = start / 1000, end / 1000 or math.inf
        name = f"{file:0{SHORT_DIGITS}x}"
        recording = name if knows_recordings else ""
        fingerprint = AudioFingerprint(
            "", name, channel - 1 if channel else None, *times, recording
        )
        entries.append((_SPLITS[split], fingerprint))
    return SeenAudio(entries)


def _packed_table(table: np.ndarray) -> np.ndarray:
    """Pack a sorted n-gram table as [bytes, columns, rows] of differences, mostly zero."""
    changes = np.c_[np.diff(table[:, :-1], axis=0, prepend=0), table[:, -1]]
    # Zigzag encoding keeps small numbers of either sign within their first byte.
    folded = np.where(changes < 0, -2 * changes - 1, 2 * changes).astype("<u4")
    return np.ascontiguousarray(folded[..., None].view(np.uint8).T)


def _unpacked_table(packed: np.ndarray, classes: int) -> np.ndarray:
    folded = np.ascontiguousarray(packed.T).view("<u4")[..., 0].astype(np.int64)
    changes = np.where(folded % 2, -(folded + 1) // 2, folded // 2)
    grams, counts = changes[:, :-1].cumsum(axis=0), changes[:, -1]
    if not (grams.shape[1] <= 8 and 0 <= grams.min() <= grams.max() < classes and counts.min() > 0):
        raise ValueError("its n-gram is not one of its phones")
    return np.c_[grams, counts].astype(np.int32)
