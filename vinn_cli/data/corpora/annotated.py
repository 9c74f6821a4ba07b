"""The reader for a folder of recordings with their TextGrid or ELAN files."""

import logging
from pathlib import Path
from typing import NamedTuple

from vinn_cli.annotations import is_annotation, read_annotation, seal
from vinn_cli.annotations.in_recording import in_recording
from vinn_cli.annotations.tiers import Annotation, Tier, chosen_tiers, utterances_in
from vinn_cli.audio.file_names import is_named_as_audio
from vinn_cli.audio.reading import duration, unless_whole
from vinn_cli.audio.source import Source, Span
from vinn_cli.config.data import AnnotationsConfig
from vinn_cli.data.corpora.disk import contents, walk
from vinn_cli.data.corpora.pairing import Folders, Recordings, speaker_in, speakers_level
from vinn_cli.data.corpus import SPLIT_NAMES, Corpus, Utterance
from vinn_cli.data.labels import as_typed_phones, gives_labels, labelled
from vinn_cli.utils.errors import UserError, listed

log = logging.getLogger(__name__)


class _CheckedFile(NamedTuple):
    """The tiers of a file that a person has made or corrected, with times in its recording."""

    path: Path
    recording: Path
    folders: Folders
    tiers: list[tuple[Tier, str]]  # each with its speaker, if the file names one
    corrections: list[seal.Corrections]


def read_annotated(data: AnnotationsConfig) -> Corpus:
    files = [folder / name for folder, names in walk(data.root) for name in names]
    annotations = list(filter(is_annotation, files))
    if not annotations:
        raise UserError(
            f"no .TextGrid or .eaf under {data.root}, which holds {contents(data.root)}"
        )
    recordings = Recordings(data.root, list(filter(is_named_as_audio, files)), annotations)
    checked, problems = [], []
    unedited, empty = list[str](), list[str]()
    for path in annotations:
        try:
            annotation = read_annotation(path)
            offered, tiers = _tiers_in(path, annotation, data)
            if tiers:
                recording = recordings.of(path, annotation)
                checked.append(_checked(path, annotation, tiers, recording, data.root))
            else:
                (unedited if offered else empty).append(str(path))
        except UserError as error:
            problems.append(str(error))
    unnamed = [one.folders for one in checked if not all(speaker for _, speaker in one.tiers)]
    level = data.speaker_folder or speakers_level(unnamed)
    utterances, read_from = [], dict[Path, Path]()
    for one in checked:
        try:
            found = _utterances(one, data.root, level)
        except UserError as error:
            problems.append(str(error))
            continue
        if not found:
            empty.append(str(one.path))
        elif (other := read_from.setdefault(one.recording.resolve(), one.path)) != one.path:
            problems.append(f"{other} and {one.path} both annotate {one.recording.name}: keep one")
        utterances += found
    _report_left_out(unedited, empty, has_more=bool(utterances or problems))
    _report_corrections(checked)
    corpus = Corpus(data.title or data.root.name, utterances, problems)
    return labelled(corpus, data) if gives_labels(data) and utterances else as_typed_phones(corpus)


def _tiers_in(
    path: Path, annotation: Annotation, data: AnnotationsConfig
) -> tuple[list[tuple[Tier, str]], list[tuple[Tier, str]]]:
    """Return the tiers that the settings choose, and those of them that are to be read."""
    usual = "words" if data.lexicon or data.units == "characters" else "phones"
    try:
        offered = chosen_tiers(seal.without_seal(annotation.tiers), data.tier, [usual])
    except UserError as error:
        raise UserError(f"{path}: {error}. data.tier=NAME chooses one") from None
    accepted = (None, "aligned") if data.aligned else (None,)
    try:
        origins = [seal.origin_of(tier, annotation.tiers) for tier, _ in offered]
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return offered, [
        one for one, origin in zip(offered, origins, strict=True) if origin in accepted
    ]


def _checked(
    path: Path, annotation: Annotation, tiers: list[tuple[Tier, str]], recording: Path, root: Path
) -> _CheckedFile:
    where = recording.parent.resolve()
    folders = (where if where.is_relative_to(root) else path.parent).relative_to(root).parts
    edited = [tier for tier, _ in tiers if not seal.origin_of(tier, annotation.tiers)]
    corrections = [seal.corrections_in(tier, annotation.tiers) for tier in edited]
    timed = [(in_recording(tier, annotation, path, recording), speaker) for tier, speaker in tiers]
    return _CheckedFile(path, recording, folders, timed, list(filter(None, corrections)))


def _utterances(checked: _CheckedFile, root: Path, speaker_level: int) -> list[Utterance]:
    path, recording, folders, tiers, _ = checked
    seconds, utterances = duration(Source(recording)), []
    split = next((SPLIT_NAMES[f.lower()] for f in folders if f.lower() in SPLIT_NAMES), "train")
    for tier, speaker in tiers:
        try:
            labels = utterances_in(tier, seconds)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        for start, end, text in labels:
            place = f"{path}, tier {tier.name}, at {start:g} s"
            if start < 0:
                raise UserError(f"{place}: that is before the recording starts")
            name = f"{path.relative_to(root).with_suffix('').as_posix()}@{start:g}"
            utterances.append(
                Utterance(
                    id=f"{name}#{tier.name}" if len(tiers) > 1 else name,
                    path=recording,
                    speaker=speaker or speaker_in(folders, speaker_level),
                    phones=tuple(text.split()),
                    split=split,
                    span=unless_whole(recording, Span(start, end)),
                    place=place,
                )
            )
    return utterances


def _report_left_out(unedited: list[str], empty: list[str], has_more: bool) -> None:
    reasons = []
    if unedited:
        reasons.append(
            f"left out {len(unedited)} file(s) that a model wrote and in which nobody has changed "
            f"a label; correct one, or delete its tier {seal.NAME} if it is right. "
            f"data.aligned=true reads those of `vinn align`:{listed(unedited, most=3)}"
        )
    if empty:
        reasons.append(f"left out {len(empty)} file(s) with no labels:{listed(empty, most=3)}")
    if not has_more:
        raise UserError("no annotation is left: " + "\n".join(reasons))
    for reason in reasons:
        log.warning("%s", reason)


def _report_corrections(checked: list[_CheckedFile]) -> None:
    counts = [counts for one in checked for counts in one.corrections]
    if labels := sum(one.labels for one in counts):
        changed = sum(one.changed for one in counts)
        log.info(
            "In %d corrected tier(s), %d of %d labels (%.1f%%) differ from the model's guess. "
            "All of them count as a person's.",
            *(len(counts), changed, labels, 100 * changed / labels),
        )
