"""Where `transcribe` and `align` write TextGrid and ELAN files, and when they may replace one."""

import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from vinn_cli import annotations
from vinn_cli.annotations import praat, seal
from vinn_cli.annotations.in_recording import Clock, clock_of
from vinn_cli.annotations.original import Original
from vinn_cli.annotations.released_seal import has_released_seal, is_untouched_guess
from vinn_cli.annotations.seal import Part, Seal, SealedTier
from vinn_cli.annotations.tiers import Tier, later_by
from vinn_cli.audio.reading import duration, iter_pieces
from vinn_cli.audio.source import Source
from vinn_cli.utils.console import printable
from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.files import absolute, file_digest, write_output
from vinn_cli.utils.replacing import Found, reason_to_keep
from vinn_cli.utils.spreadsheet import line_text

log = logging.getLogger(__name__)


class _Contents(NamedTuple):
    """What a file of ours holds: a person's tiers, and then those that each command wrote."""

    original: Original
    parts: list[tuple[Part, list[Tier]]]


_NOTHING = _Contents(Original([], Clock()), [])


class Target(NamedTuple):
    """A recording, and what is about to be written for it."""

    name: str  # as it was typed
    path: Path
    digest: str
    part: Part
    title: str  # tells this part's tiers from those of the file's other parts
    original: Original | None  # the annotation file that gave the transcription


class AnnotationFiles:
    """Writes a file for each recording. Even `force` keeps a file that a person has changed."""

    def __init__(
        self, format_name: str, output: str | None, recordings: dict[str, Path], force: bool
    ) -> None:
        self._folder = absolute(output) if output else None
        if not self._folder and len(recordings) > 1:
            raise UserError(f"--format {format_name} makes a file for each: add --output DIR")
        if self._folder and self._folder.exists() and not self._folder.is_dir():
            raise UserError(f"--output names {self._folder}, which is a file and not a folder")
        if self._folder and annotations.is_annotation(self._folder):
            raise UserError("--output takes a folder, in which each file gets its recording's name")
        self._places = _places_of(recordings, annotations.SUFFIXES[format_name])
        self._force = force
        self._kept: dict[Found, list[str]] = defaultdict(list)

    def target(
        self, name: str, part: Part, title: str, original: Original | None = None
    ) -> Target | None:
        """Return what to write for a recording, or None if its file must be kept or is current."""
        recording = Path(name).expanduser()
        duration(Source(recording))  # refuses a file that is missing, or is not audio
        target = Target(name, recording, file_digest(recording)[:12], part, title, original)
        if (earlier := self._earlier_contents(target)) is None:
            return None
        if not self._force and any(part.job == other.job for other, _ in earlier.parts):
            self._print_path(target)
            return None
        return target

    def write(self, target: Target, tiers: list[Tier], seconds: float) -> None:
        # Check again, as a person may have saved the file in the meantime.
        if (earlier := self._earlier_contents(target)) is None:
            return
        path = self._path_of(target)
        content = _content(path, target, tiers, earlier, seconds)
        if self._folder:
            write_output(path, content)
            self._print_path(target)
        else:
            sys.stdout.write(content.decode())

    def report_kept(self) -> None:
        for reason, paths in self._kept.items():
            why = "that a person has made or edited"
            if reason is Found.OTHER_INPUT:
                why = "for another recording or transcription, which only --force replaces"
            message = "kept %d file(s) %s, and wrote none there:%s"
            log.warning(message, len(paths), why, listed(paths, most=10))

    def _path_of(self, target: Target) -> Path:
        return (self._folder or Path.cwd()) / self._places[target.name]

    def _print_path(self, target: Target) -> None:
        print(line_text([str(self._path_of(target))]), flush=True)

    def _earlier_contents(self, target: Target) -> _Contents | None:
        """Return what its file holds for this recording, or None if the file must be kept."""
        contents = _NOTHING

        def examine(path: Path) -> Found:
            nonlocal contents
            found, contents = _examined(path, target)
            return found

        path = self._path_of(target)
        forced = [Found.OTHER_INPUT] if self._force else []
        if reason := self._folder and reason_to_keep(path, examine, forced):
            is_other_input = reason is Found.OTHER_INPUT
            self._kept[reason if is_other_input else Found.CHANGED].append(str(path))
            return None
        return contents


def _content(
    path: Path, target: Target, tiers: list[Tier], earlier: _Contents, seconds: float
) -> bytes:
    """Return the bytes of a file with a person's tiers, the earlier parts, and these new tiers."""
    original, is_eaf = target.original or earlier.original, annotations.is_eaf(path)
    is_same_format = original.clock.is_eaf == is_eaf
    zero = original.clock.zero if is_same_format else 0
    clock = Clock(is_eaf, zero, lead=0 if is_eaf else praat.lead_of(target.path))

    def converted(tiers: list[Tier], old: Clock) -> list[Tier]:
        return [
            _printable(later_by(clock.shift - old.shift, tier, clock.earliest)) for tier in tiers
        ]

    copied = [] if target.part.layout == "mfa" else converted(original.tiers, original.clock)
    parts = [
        (part, converted(its_tiers, earlier.original.clock))
        for part, its_tiers in earlier.parts
        if not part.overlaps(target.part)
    ]
    before = [*copied, *(tier for _, its_tiers in parts for tier in its_tiers)]
    tiers = _named_apart(converted(tiers, Clock()), {tier.name for tier in before}, target)
    own = target.part.model_copy(update={"tiers": [*map(SealedTier.of, tiers)]})
    sealed = Seal(
        recording=target.digest,
        copied=[*map(seal.digest_of_copy, copied)] or None,
        parts=[*(part for part, _ in parts), own],
    )
    end = max(_rounded(seconds + clock.shift), original.end if is_same_format else 0)
    return seal.sealed_content(path, [*before, *tiers], sealed, target.path, end, zero)


def _examined(path: Path, target: Target) -> tuple[Found, _Contents]:
    annotation = annotations.read_annotation(path)
    if has_released_seal(annotation.tiers):
        seconds = sum(piece.seconds for piece in iter_pieces(Source(target.path), seconds=60))
        is_unedited = is_untouched_guess(path, annotation, target.path, _rounded(seconds))
        return Found.SAME_INPUT if is_unedited else Found.CHANGED, _NOTHING
    found = seal.seal_among(annotation.tiers)
    if not (found and found.is_intact(path, path.read_bytes())):
        return Found.CHANGED, _NOTHING
    if found.recording != target.digest:
        return Found.OTHER_INPUT, _NOTHING
    tiers = iter(annotation.tiers)
    copied = [next(tiers) for _ in found.copied or []]
    original = Original(copied, clock_of(annotation, path, target.path), annotation.end)
    parts = [(part, [next(tiers) for _ in part.tiers]) for part in found.parts]
    # A hypothesis can always be replaced, but a person's transcription may have no other copy.
    replaced = {part.transcription for part in found.parts if part.overlaps(target.part)}
    is_same = replaced <= {None, target.part.transcription} and _keeps(copied, target)
    return Found.SAME_INPUT if is_same else Found.OTHER_INPUT, _Contents(original, parts)


def _keeps(copied: list[Tier], target: Target) -> bool:
    """Return whether the new file would still have these tiers of a person's."""
    kept = target.original.tiers if target.original else copied
    digests = {seal.digest_of_copy(_printable(t)) for t in kept if target.part.layout != "mfa"}
    return digests.issuperset(map(seal.digest_of_copy, copied))


def _places_of(recordings: dict[str, Path], suffix: str) -> dict[str, Path]:
    """Return each output's relative path. If two clash, all keep the folders that differ."""
    places = {name: inner.with_suffix(suffix) for name, inner in recordings.items()}
    if _clash(places):
        files = {name: Path(os.path.abspath(os.path.expanduser(name))) for name in places}  # noqa: PTH100, PTH111
        top = _common_folder(files.values())
        places = {name: file.relative_to(top).with_suffix(suffix) for name, file in files.items()}
    if clash := _clash(places):
        raise UserError(f"{' and '.join(clash[:2])} would share a file: give each its own --output")
    return places


def _clash(places: dict[str, Path]) -> list[str] | None:
    sharing = defaultdict(list)
    for name, place in places.items():
        sharing[str(place).casefold()].append(name)  # some file systems ignore case
    return next((names for names in sharing.values() if len(names) > 1), None)


def _common_folder(files: Iterable[Path]) -> str:
    try:
        return os.path.commonpath([file.parent for file in files])
    except ValueError:  # on Windows
        raise UserError("recordings of one name on two drives each need an --output") from None


def _named_apart(tiers: list[Tier], taken: set[str], target: Target) -> list[Tier]:
    while not taken.isdisjoint(tier.name for tier in tiers):
        title = printable(target.title)
        tiers = [t._replace(name=f"{t.name}{'#' if '@' in t.name else '@'}{title}") for t in tiers]
    return tiers


def _rounded(seconds: float) -> float:
    return max(0.001, round(seconds, 3))


def _printable(tier: Tier) -> Tier:
    """Return the tier without control characters, which XML cannot hold."""
    labels = [label._replace(text=printable(label.text)) for label in tier.labels]
    return Tier(printable(tier.name), labels, printable(tier.participant))
