"""Finding the text to align: on the command line, in a file beside a recording, or in a corpus."""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from vinn_cli.alignment.transcript import Kind
from vinn_cli.annotations import is_annotation, read_annotation, seal
from vinn_cli.annotations.in_recording import in_recording
from vinn_cli.annotations.tiers import chosen_tiers, utterances_in
from vinn_cli.audio.reading import duration
from vinn_cli.audio.source import Source, Span
from vinn_cli.config.data import DataConfig
from vinn_cli.data.corpora.registry import read_corpus
from vinn_cli.data.labels import WordsWithoutPhones
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.text_files import read_text

_TEXT_SUFFIXES = (".txt", ".lab")


class Passage(NamedTuple):
    source: Source
    text: str
    kind: Kind | None = None  # None if it must be inferred from the text
    speaker: str = ""
    is_a_guess: bool = False  # a model transcribed it, and nobody has checked that


class Neighbours:
    """The files that share a recording's name, in any case of their suffix."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def of(self, recording: Path) -> list[Path]:
        if (folder := recording.parent) not in self._folders:
            self._folders[folder] = defaultdict(list)
            for file in sorted(folder.iterdir()):
                self._folders[folder][file.stem].append(file)
        return self._folders[folder][recording.stem]


def passages_beside(source: Source, tier: str | None, neighbours: Neighbours) -> list[Passage]:
    """Return the passages in the text file, or else the annotation file, beside a recording.

    With a `tier`, only a TextGrid or an ELAN file is read.
    """
    seconds, files = duration(source), neighbours.of(source.path)
    texts = [file for file in files if file.suffix.lower() in _TEXT_SUFFIXES and not tier]
    candidates = texts or list(filter(is_annotation, files))
    if not candidates:
        suffixes = ".TextGrid or .eaf" if tier else ".txt, .lab, .TextGrid or .eaf"
        raise UserError(f"no {suffixes} of its name lies beside it; or add --phones or --words")
    if len(candidates) > 1:
        raise UserError(f"both {candidates[0].name} and {candidates[1].name} could transcribe it")
    if texts:
        return [Passage(source, read_text(texts[0]))]
    annotation, passages = read_annotation(candidates[0]), []
    tiers = annotation.tiers
    try:
        chosen = chosen_tiers(seal.without_seal(tiers), tier, ["words", "phones"])
    except UserError as error:
        raise UserError(f"{candidates[0].name}: {error}. --tier NAME chooses one") from None
    for one, speaker in chosen:
        is_a_guess = seal.origin_of(one, tiers) == "transcribed"
        timed = in_recording(one, annotation, candidates[0], source.path)
        passages += [
            Passage(source._replace(span=Span(max(0, start), end)), text, None, speaker, is_a_guess)
            for start, end, text in utterances_in(timed, seconds)
        ]
    if not passages:
        raise UserError(f"{candidates[0].name} has no labels to align")
    return passages


def passages_of_corpus(data: DataConfig) -> tuple[dict[str, list[Passage]], list[str]]:
    """Return each recording's passages, and the corpus's problems.

    Words stay words, so that they get a tier.
    """
    try:
        corpus = read_corpus(data)
    except WordsWithoutPhones:  # reading them as characters keeps every word
        corpus = read_corpus(data.model_copy(update={"units": "characters"}))
    is_ipa, by_recording = getattr(data, "units", None) == "ipa", defaultdict(list)
    for one in sorted(corpus.utterances, key=lambda one: (one.path, one.source.start)):
        kind: Kind | None = None
        if is_ipa:
            kind = "phones"
        elif one.words:
            kind = "words"
        passage = Passage(one.source, " ".join(one.words or one.phones), kind, one.speaker)
        by_recording[str(one.path)].append(passage)
    lacking = [
        f"{name}: no pronunciation of {', '.join(words)}"
        for name, words in corpus.unpronounced.items()
    ]
    return dict(by_recording), corpus.problems + lacking


def relative_to_corpus(names: list[str], data: DataConfig) -> dict[str, Path]:
    """Return each recording's path relative to the corpus's folder, or else their common one.

    A file can then be written beside each recording.
    """
    folders = [Path(name).parent.resolve() for name in names]
    own = getattr(data, "root", None) or getattr(data, "path", None)
    own = own and (own if own.is_dir() else own.parent)
    is_inside = own and all(folder.is_relative_to(own) for folder in folders)
    top = own if own and is_inside else Path(os.path.commonpath(folders))
    pairs = zip(names, folders, strict=True)
    return {name: folder.relative_to(top) / Path(name).name for name, folder in pairs}
