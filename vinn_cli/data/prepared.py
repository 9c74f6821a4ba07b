"""Reading a corpus, checking it, joining it with its features and splitting it."""

import hashlib
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from vinn_cli.audio.formats.audio_file import BadAudio
from vinn_cli.audio.reading import check_audio
from vinn_cli.audio.seen_audio import NO_AUDIO, AudioFingerprint, HeldOutBy, SeenAudio
from vinn_cli.config.data import DataConfig
from vinn_cli.config.features import FeaturesConfig, PrecomputedConfig
from vinn_cli.config.settings import ModelSettings
from vinn_cli.config.trainer import ONE_CORE, Machine
from vinn_cli.data.checks import warn_of_odd_audio, warn_of_shared_audio
from vinn_cli.data.corpora.registry import read_corpus
from vinn_cli.data.corpus import SPLITS, Corpus, Utterance
from vinn_cli.data.splitting import splits_of
from vinn_cli.features.cache import Recording, cached_recordings, described_recordings
from vinn_cli.features.precomputed.reading import BadFrames, FrameReader
from vinn_cli.utils.console import silenced
from vinn_cli.utils.errors import UserError, listed

log = logging.getLogger(__name__)

_FILES_FOR_THE_WIDTH = 25


class Example(NamedTuple):
    utterance: Utterance
    recording: Recording

    @property
    def fingerprint(self) -> AudioFingerprint:
        source, recording = self.utterance.source, self.recording
        times = recording.start, recording.start + recording.seconds
        digests = recording.digest, recording.file_digest
        return AudioFingerprint.of(*digests, source.channel, *times, recording.whole_digest)


@dataclass(frozen=True)
class PreparedCorpus:
    corpus: Corpus
    splits: dict[str, list[Example]]
    digest: str  # of each split's audio and phones; no name or path is part of it
    held_out_by: HeldOutBy | None  # set if a split had to be made
    earlier: SeenAudio  # the speech of the runs that this one starts from

    def alphabet(self, train: Sequence[Example]) -> Sequence[str]:
        """Return the corpus's fixed phone set, or else the phones seen in training."""
        return self.corpus.alphabet or sorted(_phone_set(train))

    def train_and_valid(self, trains_on_valid: bool) -> tuple[list[Example], list[Example]]:
        train, valid = self.splits["train"], self.splits["valid"]
        return (train + valid, []) if trains_on_valid else (train, valid)

    def seen_audio(self, trains_on_valid: bool) -> SeenAudio:
        """Return the record of the speech that a run on this corpus sees, with its splits."""
        own = [
            ("train" if split == "valid" and trains_on_valid else split, example.fingerprint)
            for split, examples in self.splits.items()
            for example in examples
        ]
        return SeenAudio([*own, *self.earlier.entries])


@dataclass(frozen=True)
class UnsplitCorpus:
    """A corpus before any split is made. An example with no split of its own is in train."""

    corpus: Corpus
    examples: list[Example]

    @property
    def named(self) -> set[str]:
        return {utterance.split for utterance in self.corpus.utterances}

    def split(self, earlier: SeenAudio = NO_AUDIO, trains_on_valid: bool = False) -> PreparedCorpus:
        pairs = [(example.utterance, example.fingerprint) for example in self.examples]
        names, held_out_by = splits_of(pairs, earlier, trains_on_valid)
        examples = [
            Example(replace(utterance, split=name), recording)
            for (utterance, recording), name in zip(self.examples, names, strict=True)
            if name
        ]
        warn_of_shared_audio(examples)
        content = [(e.utterance.split, e.recording.digest, e.utterance.phones) for e in examples]
        corpus = self.corpus if all(names) else replace(self.corpus, standard_timit=False)
        digest = hashlib.sha256(json.dumps([corpus.alphabet, sorted(content)]).encode()).hexdigest()
        splits = {split: [e for e in examples if e.utterance.split == split] for split in SPLITS}
        return PreparedCorpus(corpus, splits, digest, held_out_by, earlier)


def checked_corpus(data: DataConfig, reads_audio: bool = True) -> Corpus:
    """Read a corpus, and refuse it for all the faults that show without decoding its files."""
    corpus = read_corpus(data, reads_audio)
    problems = list(corpus.problems)
    parts = defaultdict(list)
    for utterance in corpus.utterances:
        parts[utterance.path].append(utterance.source)
    for path, sources in parts.items():
        try:
            if reads_audio:
                check_audio(path, sources)
            elif not path.is_file():
                problems.append(f"{path}: no such file")
        except BadAudio as error:
            problems.append(str(error))
    if problems:
        raise UserError(f"{len(problems)} problem(s) in the corpus:{listed(problems)}")
    return corpus


def with_width(features: FeaturesConfig, data: DataConfig) -> FeaturesConfig:
    """Replace `features.width=auto` by the commonest width among some of the corpus's files.

    One odd file is then the one that gets named, wherever it is listed.
    """
    if not isinstance(features, PrecomputedConfig) or features.width != "auto":
        return features
    with silenced():  # its warnings come when it is read for its examples
        utterances = checked_corpus(data, reads_audio=False).utterances
    reader, widths, problems = FrameReader(features), Counter[int](), []
    for utterance in utterances[:: max(1, len(utterances) // _FILES_FOR_THE_WIDTH)]:
        try:
            widths[reader.width_of(utterance.source)] += 1
        except BadFrames as error:
            problems.append(str(error))
    if not widths:
        raise UserError(f"no frames to take features.width from:{listed(problems, most=5)}")
    ((width, count),) = widths.most_common(1)
    if 2 * count < widths.total():
        some = ", ".join(map(str, list(widths)[:5]))
        raise UserError(
            f"the files have many widths, such as {some}. Each frame must be a row: transpose any "
            "array of [width, frames], or set features.width to have the odd files named"
        )
    return features.model_copy(update={"width": width})


def read_examples(
    data: DataConfig, features: FeaturesConfig, machine: Machine = ONE_CORE
) -> UnsplitCorpus:
    corpus = checked_corpus(data, features.reads_audio)
    recordings = cached_recordings([u.source for u in corpus.utterances], features, machine)
    return _joined(corpus, recordings, features)


def read_without_features(settings: ModelSettings) -> UnsplitCorpus:
    features = settings.features
    corpus = checked_corpus(settings.data, features.reads_audio)
    recordings = described_recordings([u.source for u in corpus.utterances], features)
    return _joined(corpus, recordings, features)


def _joined(corpus: Corpus, recordings: list[Recording], features: FeaturesConfig) -> UnsplitCorpus:
    examples = sorted(map(Example, corpus.utterances, recordings), key=_by_content)
    if not isinstance(features, PrecomputedConfig):
        warn_of_odd_audio(examples, features.sample_rate)
    return UnsplitCorpus(corpus, examples)


def _by_content(example: Example) -> tuple[str, tuple[str, ...]]:
    """Give the examples an order that renaming files or sorting a manifest cannot change."""
    return example.recording.digest, example.utterance.phones


def prepare(
    data: DataConfig, features: FeaturesConfig, machine: Machine = ONE_CORE
) -> PreparedCorpus:
    return read_examples(data, features, machine).split()


def count_phones(examples: Sequence[Example]) -> int:
    return sum(len(example.utterance.phones) for example in examples)


def count_hours(examples: Sequence[Example]) -> float:
    return sum(example.recording.seconds for example in examples) / 3600


def _phone_set(examples: Sequence[Example]) -> set[str]:
    return {phone for example in examples for phone in example.utterance.phones}


def warn_of_unknown_phones(
    alphabet: Sequence[str], split: str, examples: Sequence[Example]
) -> None:
    if unknown := sorted(_phone_set(examples) - set(alphabet)):
        phones = " ".join(unknown)
        log.warning(
            "the %s set has phones that training lacks, scored as errors: %s", split, phones
        )
