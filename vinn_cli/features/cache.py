"""The feature cache, which is computed once for each recording and shared by memory mapping.

Each kind of features has a folder of shards. Precomputed frames are copied into it too, because a
process cannot map a file for each utterance of a large corpus.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.audio.formats import examine
from vinn_cli.audio.formats.audio_file import BadAudio
from vinn_cli.audio.reading import Sound, SpanReader, iter_pieces
from vinn_cli.audio.source import Source
from vinn_cli.config.features import FeaturesConfig, PrecomputedConfig
from vinn_cli.config.trainer import ONE_CORE, Machine
from vinn_cli.features.extractor import compute_features, extractor_of
from vinn_cli.features.precomputed.reading import BadFrames, FrameReader
from vinn_cli.features.shards import Entry, look_up, read_index, tidy, write_index, write_shard
from vinn_cli.utils import source_edits
from vinn_cli.utils.console import progress
from vinn_cli.utils.cores import in_parallel
from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.files import cache_root, file_digest, locked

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
    rate: int  # 0 for precomputed frames
    oddity: str | None
    whole_digest: str = ""  # of all the samples of its file, unless that is lossy
    start: float = 0.0  # in seconds, within its file


# It yields the entries of some sources, and adds any source's fault to a list of problems.
_Extract = Callable[[Iterable[tuple[str, Source]], list[str]], Iterable[tuple[str, Entry]]]


def cached_recordings(
    sources: Sequence[Source], settings: FeaturesConfig, machine: Machine = ONE_CORE
) -> list[Recording]:
    if isinstance(settings, PrecomputedConfig):
        keys = _keys(sources, _key_of_frames)
        entries = _cached(keys, sources, settings, partial(_from_frames, settings))
        return [Recording(features, *metadata) for features, metadata in entries]
    keys = _keys(sources, _key_of_audio)
    entries = _cached(keys, sources, settings, partial(_from_audio, settings, machine))
    recordings = [
        Recording(features, key.partition(" ")[0], *metadata)
        for key, (features, metadata) in zip(keys, entries, strict=True)
    ]
    return _placed_in_files(sources, recordings)


def described_recordings(sources: Sequence[Source], settings: FeaturesConfig) -> list[Recording]:
    """Return the recordings' metadata without computing features, from the cache if possible."""
    if not settings.reads_audio:  # copying frames to the cache costs little more than reading them
        return cached_recordings(sources, settings)
    keys = _keys(sources, _key_of_audio)
    wanted, own_folder = dict(zip(keys, sources, strict=True)), cache_root() / _DESCRIPTIONS
    metadata: dict[str, Sequence[Any]] = {}
    for index in [*own_folder.glob("*.json"), *features_folder(settings).glob("*.json")]:
        with suppress(OSError, ValueError):
            metadata |= {entry[0]: entry[-4:] for entry in read_index(index) if entry[0] in wanted}
    missing = {key: source for key, source in wanted.items() if key not in metadata}
    if described := _described(missing):
        _remember(own_folder, [[key, *values] for key, values in described.items()])
    metadata |= described
    described_ones = [
        Recording(_NO_FEATURES, key.partition(" ")[0], *metadata[key]) for key in keys
    ]
    return _placed_in_files(sources, described_ones)


def _placed_in_files(sources: Sequence[Source], recordings: list[Recording]) -> list[Recording]:
    """Add each recording's start, and its whole file's digest, which is read once and cached."""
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
            known |= {file: digest for file, digest in read_index(index) if file in wanted}
    missing = [(file, path) for file, path in wanted.items() if file not in known]
    if new := [(file, _whole_digest(path)) for file, path in progress(missing, "reading")]:
        _remember(folder, new)
    known |= new
    return [
        one._replace(whole_digest=known.get(one.file_digest, ""), start=source.start)
        for source, one in zip(sources, recordings, strict=True)
    ]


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
    with suppress(OSError), locked(folder, quietly=True):  # it only saves time
        write_index(folder, entries)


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
    """Sort the sources so that each file is read forwards."""

    def place(source: Source) -> tuple[str, int, float]:
        return str(source.path), (source.entry and source.entry.offset) or 0, source.start

    return sorted(sources.items(), key=lambda item: place(item[1]))


def _refuse(problems: list[str]) -> None:
    if problems:
        raise UserError(f"{len(problems)} bad file(s):{listed(problems)}")


def features_folder(settings: FeaturesConfig) -> Path:
    name, values, code = extractor_of(settings).cache_key
    code += "".join(source_edits.edits_to(source_edits.FEATURES).values())
    kind = json.dumps([_FEATURES_VERSION, values], sort_keys=True) + code
    return cache_root() / "features" / f"{name}-{hashlib.sha256(kind.encode()).hexdigest()[:16]}"


def _keys(sources: Sequence[Source], key_of: Callable[[str, Source], str]) -> list[str]:
    files = {path: file_digest(path) for path in {source.path for source in sources}}
    return [key_of(files[source.path], source) for source in sources]


def _key_of_frames(of_the_file: str, source: Source) -> str:
    span = " {}-{}".format(*source.span) if source.span else ""
    return f"{of_the_file}{source.entry or ''}{span}"


def _key_of_audio(of_the_file: str, source: Source) -> str:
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


def _cached(
    keys: list[str], sources: Sequence[Source], settings: FeaturesConfig, extract: _Extract
) -> list[Entry]:
    """Return each key's entry, after extracting those that the cache lacks."""
    wanted, folder = dict(zip(keys, sources, strict=True)), features_folder(settings)
    extractor = extractor_of(settings)
    frame = np.dtype((extractor.dtype, (extractor.width,)))
    found, _ = look_up(folder, frame, wanted)
    if len(found) < len(wanted):
        try:
            with locked(folder):
                found, damaged = look_up(folder, frame, wanted)
                tidy(folder, damaged)
                if missing := {key: source for key, source in wanted.items() if key not in found}:
                    verb = "Computing" if settings.reads_audio else "Reading"
                    log.info("%s %s features for %d recordings", verb, settings.name, len(missing))
                    _fill(folder, frame, missing, extract)
                    found |= look_up(folder, frame, missing)[0]
        except OSError as error:
            raise UserError(
                f"cannot write the feature cache in {folder}: {error.strerror}. "
                "VINN_CACHE_DIR moves it."
            ) from None
    return [found[key] for key in keys]


def _fill(folder: Path, frame: np.dtype, sources: dict[str, Source], extract: _Extract) -> None:
    problems: list[str] = []
    waiting = iter(progress(_in_order(sources), "features"))
    for _ in range(0, len(sources), _SHARD):
        write_shard(folder, frame, extract(islice(waiting, _SHARD), problems))
    _refuse(problems)


def _from_audio(
    settings: FeaturesConfig,
    machine: Machine,
    sources: Iterable[tuple[str, Source]],
    problems: list[str],
) -> Iterator[tuple[str, Entry]]:
    def sounds() -> Iterator[tuple[str, Source, Sound]]:
        read = SpanReader()
        for key, source in sources:
            try:
                yield key, source, read(source)
            except BadAudio as error:
                problems.append(str(error))

    def computed(item: tuple[str, Source, Sound]) -> tuple[str, Entry] | None:
        key, source, sound = item
        try:
            features = compute_features(sound.samples, sound.rate, settings, machine)
        except UserError as error:
            if not extractor_of(settings).may_reject_a_recording:
                raise
            problems.append(f"{source}: {error}")
            return None
        return key, Entry(features, _metadata_of(sound, source, key))

    threads = extractor_of(settings, machine).start_threads()
    return filter(None, in_parallel(computed, sounds(), threads))


def _from_frames(
    settings: PrecomputedConfig, sources: Iterable[tuple[str, Source]], problems: list[str]
) -> Iterator[tuple[str, Entry]]:
    read, extractor = FrameReader(settings), extractor_of(settings)
    for key, source in sources:
        try:
            frames = read(source)
        except BadFrames as error:
            problems.append(str(error))
            continue
        recording = Recording(
            extractor(frames.values),
            file_digest=frames.matrix_digest,  # as one archive holds many recordings
            seconds=len(frames.values) * settings.frame_seconds,
            digest=frames.digest,
            rate=0,
            oddity=None,
            whole_digest=frames.matrix_digest if frames.is_lossless else "",
            start=frames.first_row * settings.frame_seconds,
        )
        yield key, Entry(recording.features, metadata=recording[1:])
