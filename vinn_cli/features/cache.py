"""The feature cache, which is computed once for each recording and shared by memory mapping.

Each kind of features has a folder of shards. A shard is a matrix of frames and an index into it.
"""

import hashlib
import json
import logging
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.audio.formats import examine
from vinn_cli.audio.formats.audio_file import BadAudio
from vinn_cli.audio.reading import Sound, SpanReader, iter_pieces
from vinn_cli.audio.source import Source
from vinn_cli.config.features import FeaturesConfig
from vinn_cli.config.trainer import ONE_CORE, Machine
from vinn_cli.features.extractor import compute_features, extractor_of
from vinn_cli.utils import source_edits
from vinn_cli.utils.console import progress
from vinn_cli.utils.cores import in_parallel
from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.files import (
    cache_root,
    file_digest,
    is_leftover,
    locked,
    replace_file,
    replacing,
)

log = logging.getLogger(__name__)

_FEATURES_VERSION = 1  # raise it when the same audio and settings give other features
_SHARD = 2000  # recordings; an interruption loses at most so many
_WITHOUT_SEEKING = "in turn"
_DESCRIPTIONS = f"features/audio-{_FEATURES_VERSION:016}"  # indexes with no matrices
_WHOLE_DIGESTS = f"features/audio-f{_FEATURES_VERSION:015}"
_NO_FEATURES = np.zeros((0, 0), np.float32)

_Metadata = tuple[float, str, int, str | None]  # the fields of a `Recording` that an index holds


class Recording(NamedTuple):
    features: np.ndarray  # a read-only view of the cache
    file_digest: str
    seconds: float
    digest: str  # of the samples, so the same in any lossless container
    rate: int
    oddity: str | None
    whole_digest: str = ""  # of all the samples of its file, unless that is lossy


def cached_recordings(
    sources: Sequence[Source], settings: FeaturesConfig, machine: Machine = ONE_CORE
) -> list[Recording]:
    files = {path: file_digest(path) for path in {source.path for source in sources}}
    keys = [_key(files[source.path], source) for source in sources]
    wanted, folder = dict(zip(keys, sources, strict=True)), features_folder(settings)
    extractor = extractor_of(settings)
    frame = np.dtype((extractor.dtype, (extractor.width,)))
    found, _ = _look_up(folder, frame, wanted)
    if len(found) < len(wanted):
        try:
            with locked(folder):
                found, damaged = _look_up(folder, frame, wanted)
                _tidy(folder, damaged)
                missing = {key: source for key, source in wanted.items() if key not in found}
                _fill(folder, missing, settings, machine)
                found |= _look_up(folder, frame, wanted.keys() - found.keys())[0]
        except OSError as error:
            raise UserError(
                f"cannot write the feature cache in {folder}: {error.strerror}. "
                "VINN_CACHE_DIR moves it."
            ) from None
    return _with_whole_digests(sources, [found[key] for key in keys])


def described_recordings(sources: Sequence[Source], settings: FeaturesConfig) -> list[Recording]:
    """Return the recordings' metadata without computing features, from the cache if possible."""
    files = {path: file_digest(path) for path in {source.path for source in sources}}
    keys = [_key(files[source.path], source) for source in sources]
    wanted, own_folder = dict(zip(keys, sources, strict=True)), cache_root() / _DESCRIPTIONS
    metadata: dict[str, Sequence[Any]] = {}
    for index in [*own_folder.glob("*.json"), *features_folder(settings).glob("*.json")]:
        with suppress(OSError, ValueError):
            metadata |= {entry[0]: entry[-4:] for entry in _entries(index) if entry[0] in wanted}
    missing = {key: source for key, source in wanted.items() if key not in metadata}
    if described := _described(missing):
        _remember(own_folder, [[key, *values] for key, values in described.items()])
    metadata |= described
    described_ones = [
        Recording(_NO_FEATURES, key.partition(" ")[0], *metadata[key]) for key in keys
    ]
    return _with_whole_digests(sources, described_ones)


def _with_whole_digests(sources: Sequence[Source], recordings: list[Recording]) -> list[Recording]:
    """Add the digest of each recording's whole file. For a span, it is read once and cached."""
    known: dict[str, str] = {}
    wanted: dict[str, Path] = {}
    for source, recording in zip(sources, recordings, strict=True):
        file = examine(source.path)
        if file.is_lossless and source == Source(source.path):
            known[recording.file_digest] = recording.digest
        elif file.is_lossless or file.seeks_exactly:  # the latter has floats, or mu-law
            wanted[recording.file_digest] = source.path
    folder = cache_root() / _WHOLE_DIGESTS
    for index in folder.glob("*.json") if wanted else ():
        with suppress(OSError, ValueError):
            known |= {file: digest for file, digest in _entries(index) if file in wanted}
    missing = [(file, path) for file, path in wanted.items() if file not in known]
    if new := [(file, _whole_digest(path)) for file, path in progress(missing, "reading")]:
        _remember(folder, new)
    known |= new
    return [one._replace(whole_digest=known.get(one.file_digest, "")) for one in recordings]


def _whole_digest(path: Path) -> str:
    """Return `_digest_of` the whole file, or an empty string if any part of it is damaged."""
    digest = hashlib.sha256()
    try:
        for piece in iter_pieces(Source(path), seconds=60):
            digest.update(piece.samples.data)
    except BadAudio:
        return ""
    digest.update(str(examine(path).rate).encode())
    return digest.hexdigest()


def _remember(folder: Path, entries: Sequence[Sequence[Any]]) -> None:
    index = json.dumps(entries).encode()
    with suppress(OSError), locked(folder, quietly=True):  # it only saves time
        replace_file(folder / f"{_digest(index)[:24]}.json", index)


def _described(sources: dict[str, Source]) -> dict[str, _Metadata]:
    metadata, problems, read = {}, [], SpanReader()
    for key, source in progress(_in_order(sources), "reading"):
        try:
            metadata[key] = _metadata_of(read(source), source, key)
        except BadAudio as error:
            problems.append(str(error))
    _refuse(problems)
    return metadata


def _metadata_of(sound: Sound, source: Source, key: str) -> _Metadata:
    return sound.seconds, _digest_of(sound, source, key), sound.rate, sound.oddity


def _in_order(sources: dict[str, Source]) -> list[tuple[str, Source]]:
    return sorted(sources.items(), key=lambda item: (str(item[1].path), item[1].start))


def _refuse(problems: list[str]) -> None:
    if problems:
        raise UserError(f"{len(problems)} bad file(s):{listed(problems)}")


def features_folder(settings: FeaturesConfig) -> Path:
    name, values, code = extractor_of(settings).cache_key
    code += "".join(source_edits.edits_to(source_edits.FEATURES).values())
    kind = json.dumps([_FEATURES_VERSION, values], sort_keys=True) + code
    return cache_root() / "features" / f"{name}-{_digest(kind.encode())[:16]}"


def _matrix_of(index: Path, number: np.dtype) -> Path:
    return index.with_suffix(f".f{8 * number.itemsize}")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _key(of_the_file: str, source: Source) -> str:
    """Return a source's cache key. It includes how the file is read, which affects the samples."""
    file, words = examine(source.path), [of_the_file]
    if source.span:
        words.append("{}-{}".format(*source.span))
    if source.channel is not None:
        words.append(f"channel {source.channel}")
    if file.ffmpeg_parts:
        words.append("by FFmpeg")
    if file.has_gaps:
        words.append("with its gaps")
    if source.span and not file.seeks_exactly:
        words.append(_WITHOUT_SEEKING)
    return " ".join(words)


def _digest_of(sound: Sound, source: Source, key: str) -> str:
    """Return a digest of the samples, or the file's key if it is lossy, as decoders differ."""
    if examine(source.path).is_lossless:
        digest = hashlib.sha256(sound.samples.data)
        digest.update(str(sound.rate).encode())
        return digest.hexdigest()
    return key.removesuffix(f" {_WITHOUT_SEEKING}")


def _look_up(
    folder: Path, frame: np.dtype, keys: Collection[str]
) -> tuple[dict[str, Recording], list[Path]]:
    """Return the recordings that are cached, and the indexes of any damaged shards."""
    found: dict[str, Recording] = {}
    damaged = []
    for index in folder.glob("*.json"):
        try:
            found |= _in_shard(index, frame, keys)
        except (OSError, ValueError):
            damaged.append(index)
    return found, damaged


def _entries(index: Path) -> list[list[Any]]:
    content = index.read_bytes()
    if not _digest(content).startswith(index.stem):
        raise ValueError("the index is damaged")
    return json.loads(content)


def _in_shard(index: Path, frame: np.dtype, keys: Collection[str]) -> dict[str, Recording]:
    entries = [entry for entry in _entries(index) if entry[0] in keys]
    if not entries:
        return {}
    found = {}
    with _matrix_of(index, frame.base).open("rb") as file:
        matrix = np.asarray(np.memmap(file, frame.base, "r")).reshape(-1, *frame.shape)
        for key, first, frames, checksum, *metadata in entries:
            found[key] = Recording(matrix[first : first + frames], key.partition(" ")[0], *metadata)
            file.seek(first * matrix.strides[0])  # through the map, it would all stay in memory
            if zlib.crc32(file.read(frames * matrix.strides[0])) != checksum:
                raise ValueError("the features are damaged")
    return found


def _tidy(folder: Path, damaged: Iterable[Path]) -> None:
    for index in damaged:
        index.unlink(missing_ok=True)
    for path in folder.iterdir():
        if not (is_leftover(path) or path.with_suffix(".json").exists()):
            path.unlink()


def _fill(
    folder: Path, sources: dict[str, Source], settings: FeaturesConfig, machine: Machine
) -> None:
    if not sources:
        return
    log.info("Computing %s features for %d recordings", settings.name, len(sources))
    problems: list[str] = []
    waiting = iter(progress(_in_order(sources), "features"))
    for _ in range(0, len(sources), _SHARD):
        _write_shard(folder, islice(waiting, _SHARD), settings, machine, problems)
    _refuse(problems)


def _write_shard(
    folder: Path,
    sources: Iterable[tuple[str, Source]],
    settings: FeaturesConfig,
    machine: Machine,
    problems: list[str],
) -> None:
    def sounds() -> Iterator[tuple[str, Source, Sound]]:
        read = SpanReader()
        for key, source in sources:
            try:
                yield key, source, read(source)
            except BadAudio as error:
                problems.append(str(error))

    def computed(item: tuple[str, Source, Sound]) -> tuple[str, np.ndarray, _Metadata] | None:
        key, source, sound = item
        try:
            features = compute_features(sound.samples, sound.rate, settings, machine)
        except UserError as error:
            if not extractor_of(settings).may_reject_a_recording:
                raise
            problems.append(f"{source}: {error}")
            return None
        return key, features, _metadata_of(sound, source, key)

    entries, first, matrix = [], 0, folder / "new"
    each = in_parallel(computed, sounds(), extractor_of(settings, machine).start_threads())
    with replacing(matrix) as file:
        for key, features, metadata in filter(None, each):
            file.write(content := features.tobytes())
            entries.append((key, first, len(features), zlib.crc32(content), *metadata))
            first += len(features)
    index = json.dumps(entries).encode()
    name = folder / _digest(index)[:24]
    matrix.replace(_matrix_of(name, np.dtype(extractor_of(settings).dtype)))
    replace_file(name.with_suffix(".json"), index)
