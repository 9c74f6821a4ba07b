"""Finding the text to align: on the command line, in a file beside a recording, or in a corpus."""

import logging
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from vinn_cli.alignment.text.reader import Kind, TranscriptReader
from vinn_cli.annotations import fave, is_annotation, read_annotation, seal
from vinn_cli.annotations.in_recording import Clock, clock_of, in_recording
from vinn_cli.annotations.original import Original, original_of
from vinn_cli.annotations.tiers import (
    Annotation,
    Tier,
    chosen_tiers,
    tiers_called,
    tiers_with_intervals,
    utterances_in,
)
from vinn_cli.audio.reading import duration
from vinn_cli.audio.source import Source, Span
from vinn_cli.config.data import DataConfig
from vinn_cli.data.corpora.registry import read_corpus
from vinn_cli.data.labels import WordsWithoutPhones
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.text_files import read_text

log = logging.getLogger(__name__)

_TEXT_SUFFIXES = (".txt", ".lab")
_KINDS: tuple[Kind, ...] = ("words", "phones")


class Passage(NamedTuple):
    source: Source
    text: str
    kind: Kind | None = None  # None if it must be inferred from the text
    speaker: str = ""
    is_a_guess: bool = False  # a model transcribed it, and nobody has checked that
    tier: str = ""


class Script(NamedTuple):
    """All that is to be aligned with one recording."""

    passages: list[Passage]  # tier after tier
    original: Original | None = None  # the annotation file that they came from
    may_be_notes: bool = False  # nobody chose these tiers, so some may not transcribe the speech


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


def script_beside(source: Source, tier: str | None, neighbours: Neighbours) -> Script:
    """Read the text file, or else the annotation file, beside a recording.

    With a `tier`, a text file is read only if it is a table of speakers and there is no other file.
    """
    duration(source)  # a missing recording is the first thing to report
    files = neighbours.of(source.path)
    texts = [file for file in files if file.suffix.lower() in _TEXT_SUFFIXES]
    annotations = list(filter(is_annotation, files))
    candidates = (annotations or texts) if tier else (texts or annotations)
    if len(candidates) > 1:
        raise UserError(f"both {candidates[0].name} and {candidates[1].name} could transcribe it")
    for path in candidates:
        if is_annotation(path):
            annotation = read_annotation(path)
            clock = clock_of(annotation, path, source.path)
            return _script_in(annotation, path, clock, source, tier)
        if table := fave.table_in(text := read_text(path), path):
            return _script_in(table, path, Clock(), source, tier)
        if not tier:
            return Script([Passage(source, text)])
    suffixes = ".TextGrid or .eaf" if tier else ".txt, .lab, .TextGrid or .eaf"
    raise UserError(f"no {suffixes} of its name lies beside it; or add --phones or --words")


def _script_in(
    annotation: Annotation, path: Path, clock: Clock, source: Source, names: str | None
) -> Script:
    tiers, is_table = seal.without_seal(annotation.tiers), not is_annotation(path)
    has_usual_names = any(tiers_called(kind, tiers) for kind in _KINDS)
    timed = tiers_with_intervals(tiers)
    are_speakers = not (names or has_usual_names) and len(timed) > 1
    if are_speakers:
        chosen = [(one, one.participant or one.name.rpartition("@")[2].strip()) for one in timed]
    else:
        try:
            chosen = chosen_tiers(tiers, names, _KINDS)
        except UserError as error:
            raise UserError(f"{path.name}: {error}. --tier NAME chooses one") from None
    passages = []
    for one, speaker in chosen:
        kind = kind_named_by(one.name)
        is_a_guess = seal.origin_of(one, annotation.tiers) == "transcribed"
        labels = one.labels  # each row of a table is an utterance
        if not is_table:
            moved = in_recording(one, annotation, path, source.path)
            labels = utterances_in(moved, duration(source))
        for start, end, text in labels:
            part = source._replace(span=Span(max(0, start), end))
            passages.append(Passage(part, text, kind, speaker, is_a_guess, one.name))
    if not passages:
        raise UserError(f"{path.name} has no labels to align")
    return Script(passages, original_of(annotation, clock), are_speakers and not is_table)


def kind_named_by(tier: str) -> Kind | None:
    """Return what a tier holds, if it has a name such as words, phone or `Ann - phones`."""
    names = {kind: f"{kind},{kind.removesuffix('s')}" for kind in _KINDS}
    return next((kind for kind in _KINDS if tiers_called(names[kind], [Tier(tier, [])])), None)


def kind_of_all(name: str, passages: list[Passage], reader: TranscriptReader) -> Kind | None:
    """Return one reading for all passages that have no kind, or None if there are none."""
    if not (texts := [passage.text for passage in passages if not passage.kind]):
        return None
    kind, *others = reader.readings_of("\n".join(texts))
    for other in others:
        log.warning("%s: read as %s; if it is %s, add --as %s", name, kind, other, other)
    return kind


def with_kinds(
    script: Script, kind: Kind | None, overrides: bool, reader: TranscriptReader
) -> Script:
    """Give `kind` to the passages that have none, or to all of them if it `overrides`."""

    def own_kind(passage: Passage) -> Kind | None:
        if passage.tier and not reader.reads_words:  # its words can only be in phonetic writing
            return "phones"
        return passage.kind or kind

    passages = [one._replace(kind=kind if overrides else own_kind(one)) for one in script.passages]
    return script._replace(passages=passages)


def passages_of_corpus(data: DataConfig) -> tuple[dict[str, list[Passage]], list[str]]:
    """Return each recording's passages, and the corpus's problems.

    Words stay words, so that they get a tier.
    """
    as_characters = data.model_copy(update={"units": "characters", "lexicon": None})
    try:  # reading them as characters keeps every word, even one that the lexicon lacks
        corpus = read_corpus(as_characters if getattr(data, "lexicon", None) else data)
    except WordsWithoutPhones:
        corpus = read_corpus(as_characters)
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
