"""The files of the feature cache. A shard is a matrix of frames, and an index into it."""

import hashlib
import json
import zlib
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.utils.files import is_leftover, replace_file, replacing


class Entry(NamedTuple):
    features: np.ndarray
    metadata: Sequence[Any]  # plain values, which the index holds


def look_up(
    folder: Path, frame: np.dtype, keys: Collection[str]
) -> tuple[dict[str, Entry], list[Path]]:
    """Return the entries that are cached, and the indexes of any damaged shards."""
    found: dict[str, Entry] = {}
    damaged = []
    for index in folder.glob("*.json"):
        try:
            found |= _in_shard(index, frame, keys)
        except (OSError, ValueError):
            damaged.append(index)
    return found, damaged


def tidy(folder: Path, damaged: Iterable[Path]) -> None:
    for index in damaged:
        index.unlink(missing_ok=True)
    for path in folder.iterdir():
        if not (is_leftover(path) or path.with_suffix(".json").exists()):
            path.unlink()


def write_shard(folder: Path, frame: np.dtype, entries: Iterable[tuple[str, Entry]]) -> None:
    """Write the entries, each under its key. The caller must hold the folder's lock."""
    lines, first, matrix = [], 0, folder / "new"
    with replacing(matrix) as file:
        for key, (features, metadata) in entries:
            file.write(content := features.tobytes())
            lines.append((key, first, len(features), zlib.crc32(content), *metadata))
            first += len(features)
    content = json.dumps(lines).encode()
    index = _index_for(folder, content)
    matrix.replace(_matrix_of(index, frame.base))
    replace_file(index, content)


def write_index(folder: Path, lines: Sequence[Sequence[Any]]) -> None:
    """Write an index that has no matrix. The caller must hold the folder's lock."""
    content = json.dumps(lines).encode()
    replace_file(_index_for(folder, content), content)


def read_index(index: Path) -> list[list[Any]]:
    content = index.read_bytes()
    if index != _index_for(index.parent, content):
        raise ValueError("the index is damaged")
    return json.loads(content)


def _index_for(folder: Path, content: bytes) -> Path:
    return folder / f"{hashlib.sha256(content).hexdigest()[:24]}.json"


def _matrix_of(index: Path, number: np.dtype) -> Path:
    return index.with_suffix(f".f{8 * number.itemsize}")


def _in_shard(index: Path, frame: np.dtype, keys: Collection[str]) -> dict[str, Entry]:
    lines = [line for line in read_index(index) if line[0] in keys]
    if not lines:
        return {}
    found = {}
    with _matrix_of(index, frame.base).open("rb") as file:
        matrix = np.asarray(np.memmap(file, frame.base, "r")).reshape(-1, *frame.shape)
        for key, first, frames, checksum, *metadata in lines:
            found[key] = Entry(matrix[first : first + frames], metadata)
            file.seek(first * matrix.strides[0])  # through the map, it would all stay in memory
            if zlib.crc32(file.read(frames * matrix.strides[0])) != checksum:
                raise ValueError("the features are damaged")
    return found
