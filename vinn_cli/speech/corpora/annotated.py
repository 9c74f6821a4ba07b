"""A folder of recordings with their TextGrid or ELAN files."""

import logging
from collections import defaultdict
from pathlib import Path

from vinn_cli import config
from vinn_cli.errors import UserError, listed
from vinn_cli.speech.annotations import is_annotation, read_annotation, seal
from vinn_cli.speech.annotations.tiers import Annotation, Tier, chosen_tiers, utterances_in
from vinn_cli.speech.audio import duration, unless_whole
from vinn_cli.speech.audio_names import is_named_as_audio
from vinn_cli.speech.corpora.disk import contents, walk
from vinn_cli.speech.corpora.labels import as_typed_phones, gives_labels, labelled
from vinn_cli.speech.corpora.spelling import look_of
from vinn_cli.speech.corpus import SPLIT_NAMES, Corpus, Source, Span, Utterance

log = logging.getLogger(__name__)


def read_annotated(data: config.Annotations) -> Corpus:
    files = [folder / name for folder, names in walk(data.root) for name in names]
    annotations = list(filter(is_annotation, files))
    if not annotations:
        raise UserError(
            f"no .TextGrid or .eaf under {data.root}, which holds {contents(data.root)}"
        )
    recordings = defaultdict(list)
    for file in filter(is_named_as_audio, files):
        recordings[_name(file)].append(file)
    utterances, problems = [], []
    unedited, empty = list[str](), list[str]()
    read_from: dict[Path, Path] = {}
    for path in annotations:
        try:
            annotation = read_annotation(path)
            tiers = _tiers_in(path, annotation, data)
            if not (checked := [one for one in tiers if _is_checked(one[0], annotation, data)]):
                (unedited if tiers else empty).append(str(path))
                continue
            recording = _recording_of(path, annotation, recordings[_name(path)])
            found = _utterances(path, recording, checked, data.root)
        except UserError as error:
            problems.append(str(error))
            continue
        if not found:
            empty.append(str(path))
        elif (other := read_from.setdefault(recording.resolve(), path)) != path:
            problems.append(f"{other} and {path} both annotate {recording.name}: keep one")
        utterances += found
    _report_left_out(unedited, empty, has_more=bool(utterances or problems))
    corpus = Corpus(data.title or data.root.name, utterances, problems)
    return labelled(corpus, data) if gives_labels(data) and utterances else as_typed_phones(corpus)


def _name(file: Path) -> str:
    return look_of(file.stem).casefold()


def _tiers_in(
    path: Path, annotation: Annotation, data: config.Annotations
) -> list[tuple[Tier, str]]:
    usual = "words" if data.lexicon or data.units == "characters" else "phones"
    try:
        return chosen_tiers(seal.without_seal(annotation.tiers), data.tier, [usual])
    except UserError as error:
        raise UserError(f"{path}: {error}. data.tier=NAME chooses one") from None


def _is_checked(tier: Tier, annotation: Annotation, data: config.Annotations) -> bool:
    origin = seal.origin_of(tier, annotation.tiers)
    return origin is None or (origin == "aligned" and data.aligned)


def _recording_of(path: Path, annotation: Annotation, namesakes: list[Path]) -> Path:
    """The one that it names, or the one of its name: beside it, or else in the likest folder."""
    if named := next(filter(Path.is_file, annotation.media), None):
        return named

    def likeness(file: Path) -> tuple[bool, int, bool]:
        shared = len({*file.parent.parts} & {*path.parent.parts})
        return file.parent == path.parent, shared, file.suffix.lower() in (".wav", ".flac")

    best = [file for file in namesakes if likeness(file) == max(map(likeness, namesakes))]
    if len({file.parent for file in best}) > 1:
        raise UserError(
            f"{path} could be of {best[0]} or of {best[-1]}: put it beside its recording"
        )
    if not best:
        raise UserError(f"{path}: no recording under data.root is called {path.stem}")
    return best[0]


def _utterances(
    path: Path, recording: Path, tiers: list[tuple[Tier, str]], root: Path
) -> list[Utterance]:
    seconds, utterances = duration(Source(recording)), []
    inner = path.relative_to(root)
    where = recording.parent.resolve()
    folders = where.relative_to(root).parts if where.is_relative_to(root) else inner.parts[:-1]
    split = next((SPLIT_NAMES[f.lower()] for f in folders if f.lower() in SPLIT_NAMES), "train")
    by_folder = next((folder for folder in folders if folder.lower() not in SPLIT_NAMES), "")
    for tier, speaker in tiers:
        try:
            labels = utterances_in(tier, seconds)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        for start, end, text in labels:
            place = f"{path}, tier {tier.name}, at {start:g} s"
            if start < 0:
                raise UserError(f"{place}: that is before the recording starts")
            name = f"{inner.with_suffix('').as_posix()}@{start:g}"
            utterances.append(
                Utterance(
                    id=f"{name}#{tier.name}" if len(tiers) > 1 else name,
                    path=recording,
                    speaker=speaker or by_folder,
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
            f"left out {len(unedited)} file(s) that a model wrote and nobody has changed; correct "
            f"one, or delete its tier {seal.NAME} if it is right. data.aligned=true reads those "
            f"of `vinn align`:{listed(unedited, most=3)}"
        )
    if empty:
        reasons.append(f"left out {len(empty)} file(s) with no labels:{listed(empty, most=3)}")
    if not has_more:
        raise UserError("no annotation is left: " + "\n".join(reasons))
    for reason in reasons:
        log.warning("%s", reason)
