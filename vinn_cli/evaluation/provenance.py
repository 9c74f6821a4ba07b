"""Finds which speech a stored model has seen, and the corpus that it was trained on."""

import functools
import logging
import math
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path

from vinn_cli.audio.seen_audio import EARLIER, NO_AUDIO, AudioFingerprint, SeenAudio
from vinn_cli.config.data import DataConfig, MinilibriConfig, TextCorpusConfig
from vinn_cli.config.features import FeaturesConfig
from vinn_cli.config.settings import ModelSettings, Settings
from vinn_cli.data.corpora.minilibri import is_downloaded
from vinn_cli.data.corpora.registry import read_corpus
from vinn_cli.data.corpus import Utterance
from vinn_cli.data.prepared import Example, PreparedCorpus, UnsplitCorpus, read_examples
from vinn_cli.features.cache import cached_recordings
from vinn_cli.phones.spelling import appearance_key
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.vinn_file import Stored, open_stored
from vinn_cli.utils.console import silenced
from vinn_cli.utils.errors import UserError, explain
from vinn_cli.utils.files import file_digest

log = logging.getLogger(__name__)


def split_for(settings: Settings, corpus: UnsplitCorpus) -> PreparedCorpus:
    """Split a new run's corpus, respecting the splits of `init_from` and `data.splits_from`."""
    entries = []
    if path := settings.trainer.init_from:
        entries += _audio_seen_by_path("trainer.init_from", path, corpus).as_earlier().entries
    if isinstance(settings.data, TextCorpusConfig) and (path := settings.data.splits_from):
        held_out = _audio_seen_by_path("data.splits_from", path, corpus).only("valid", "test")
        if not any(held_out.splits_with(example.fingerprint) for example in corpus.examples):
            raise UserError(f"data.splits_from: this corpus has nothing that {path} held out")
        entries += held_out.as_earlier().entries
    return corpus.split(SeenAudio(entries), settings.trains_on_valid)


def training_corpus(source: Stored, settings: ModelSettings) -> PreparedCorpus:
    """Return the corpus that `settings` name, which must be the one that trained `source`."""
    corpus = read_examples(settings.data, settings.features, settings.trainer)
    if prepared := as_trained(source, corpus):
        return prepared
    raise UserError("this is not the corpus that the run was trained on, or it has changed")


def as_trained(source: Stored, corpus: UnsplitCorpus) -> PreparedCorpus | None:
    """Return the corpus in the splits that `source` used, or None if it is another corpus."""
    earlier = (source.read_seen_audio() or NO_AUDIO).only(*EARLIER.values())
    with suppress(UserError), silenced():  # a corpus that cannot be split has trained no run
        prepared = corpus.split(earlier, _may_have_trained_on_valid(source))
        if prepared.digest == source.corpus_digest():
            return prepared
    return None


def audio_seen_by(
    source: Stored, corpus: UnsplitCorpus | None, later: tuple[Path, ...] = ()
) -> SeenAudio:
    """Return the model's record of seen audio, or a cautious estimate if it has none.

    `corpus` may improve the estimate. `later` holds the runs already visited, to stop a cycle.
    """
    if recorded := source.read_seen_audio():
        return recorded
    if corpus and (prepared := as_trained(source, corpus)):
        own = prepared.seen_audio(_may_have_trained_on_valid(source))
    else:
        own = _estimated_seen_audio(source, corpus)
    start = source.read_settings().trainer.init_from if isinstance(source, RunFolder) else None
    inherited = NO_AUDIO
    if start and start not in later:
        with suppress(UserError, OSError):
            inherited = audio_seen_by(open_stored(start), corpus, (*later, start)).as_earlier()
    return SeenAudio(own.entries + inherited.entries)


def seen_audio_key(source: Stored) -> Hashable:
    """Return a key that is equal only for models that have seen the same speech.

    It is cheaper to compute than `audio_seen_by`.
    """
    if not isinstance(source, RunFolder):
        return source.path
    if record := source.seen_audio_digest():
        return source.corpus_digest(), record
    settings = source.read_settings()
    start = settings.trainer.init_from
    return source.corpus_digest(), settings.data, settings.trains_on_valid, start


def _may_have_trained_on_valid(source: Stored) -> bool:
    if isinstance(source, RunFolder):
        return source.read_settings().trains_on_valid
    return not (recorded := source.read_seen_audio()) or not recorded.only("valid").entries


def _audio_seen_by_path(key: str, path: Path, corpus: UnsplitCorpus) -> SeenAudio:
    try:
        return audio_seen_by(open_stored(path), corpus)
    except (UserError, OSError) as error:
        raise UserError(f"{key}: {explain(error)}") from None


def _estimated_seen_audio(source: Stored, corpus: UnsplitCorpus | None) -> SeenAudio:
    """Assume that the model trained on its whole corpus, except the utterances in test.tsv."""
    tested = source.read_references() if isinstance(source, RunFolder) else {}

    def was_tested(utterance: Utterance) -> bool:
        return appearance_key(tested.get(utterance.id, "")) == appearance_key(
            " ".join(utterance.phones)
        )

    settings = source.read_settings()
    utterances = _utterances_at(settings.data, settings.features.reads_audio)
    offered = corpus.corpus.utterances if corpus else []
    if any(map(was_tested, offered)) and not any(map(was_tested, utterances)):  # it has moved
        utterances += offered
    if not utterances:
        log.warning(
            "%s has no record of the speech that it has seen, and its corpus is not available: "
            "check for yourself that none of that speech is held out here",
            source.path,
        )
    return SeenAudio(
        ("test" if was_tested(utterance) else "train", fingerprint)
        for utterance, fingerprint in _fingerprinted(utterances, settings.features)
    )


def _fingerprinted(
    utterances: list[Utterance], features: FeaturesConfig
) -> Iterator[tuple[Utterance, AudioFingerprint]]:
    """Yield the utterances whose files are there. Audio is known by its file, and not decoded."""
    if not features.reads_audio:
        present = [utterance for utterance in utterances if utterance.path.is_file()]
        recordings = cached_recordings([utterance.source for utterance in present], features)
        for example in map(Example, present, recordings):
            yield example.utterance, example.fingerprint
        return
    digest_of = functools.cache(file_digest)
    for utterance in utterances:
        start, end = utterance.span or (0, None)
        with suppress(OSError):
            file, times = digest_of(utterance.path), (start, end or math.inf)
            yield utterance, AudioFingerprint.of("", file, utterance.channel, *times, recording="")


def _utterances_at(data: DataConfig, reads_audio: bool) -> list[Utterance]:
    with suppress(UserError, OSError), silenced():
        if not isinstance(data, MinilibriConfig) or is_downloaded(data.root):
            return list(read_corpus(data, reads_audio).utterances)
    return []
