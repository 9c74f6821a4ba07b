"""A corpus read, checked and joined with its features."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vinn_cli import config
from vinn_cli.errors import UserError, listed
from vinn_cli.speech.audio import BadAudio, check_audio
from vinn_cli.speech.cache import Recording, cached_recordings
from vinn_cli.speech.corpora import read_corpus
from vinn_cli.speech.corpus import SPLITS, Corpus, Utterance, with_all_splits
from vinn_cli.speech.oddities import warn_of_odd_audio, warn_of_shared_audio

log = logging.getLogger(__name__)


class Example(NamedTuple):
    utterance: Utterance
    recording: Recording


@dataclass(frozen=True)
class PreparedCorpus:
    corpus: Corpus
    splits: dict[str, list[Example]]
    digest: str  # of each split's audio and phones; no name or path is part of it

    def alphabet(self, train: Sequence[Example]) -> Sequence[str]:
        """The corpus's own phone set, or else the phones that training sees."""
        return self.corpus.alphabet or sorted(_phone_set(train))


def checked_corpus(data: config.Data) -> Corpus:
    corpus = read_corpus(data)
    problems = list(corpus.problems)
    parts = defaultdict(list)
    for utterance in corpus.utterances:
        parts[utterance.path].append(utterance.source)
    for path, sources in parts.items():
        try:
            check_audio(path, sources)
        except BadAudio as error:
            problems.append(str(error))
    if problems:
        raise UserError(f"{len(problems)} problem(s) in the corpus:{listed(problems)}")
    return corpus


def with_features(
    corpus: Corpus, utterances: list[Utterance], features: config.Features, device: str
) -> PreparedCorpus:
    recordings = cached_recordings([u.source for u in utterances], features, device)
    # Ordered by content, so that renaming files or sorting a manifest changes no result.
    examples = sorted(
        map(Example, utterances, recordings),
        key=lambda example: (example.recording.digest, example.utterance.phones),
    )
    warn_of_odd_audio(examples, features.sample_rate)
    warn_of_shared_audio(examples)
    content = [(e.utterance.split, e.recording.digest, e.utterance.phones) for e in examples]
    digest = hashlib.sha256(json.dumps([corpus.alphabet, sorted(content)]).encode()).hexdigest()
    splits = {split: [e for e in examples if e.utterance.split == split] for split in SPLITS}
    return PreparedCorpus(corpus, splits, digest)


def prepare(data: config.Data, features: config.Features, device: str = "cpu") -> PreparedCorpus:
    corpus = checked_corpus(data)
    return with_features(corpus, with_all_splits(corpus.utterances), features, device)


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
