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

_Parts = list[tuple[Part, list[Tier]]]


class Target(NamedTuple):
    """A recording, and what is about to be written for it."""

    name: str  # as it was typed
    path: Path
    digest: str
    part: Part
    title: str  # tells this part's tiers from those of the file's other parts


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

    def target(self, name: str, part: Part, title: str) -> Target | None:
        """Return what to write for a recording, or None if its file must be kept or is current."""
        recording = Path(name).expanduser()
        duration(Source(recording))  # refuses a file that is missing, or is not audio
        target = Target(name, recording, file_digest(recording)[:12], part, title)
        if (earlier := self._earlier_parts(target)) is None:
            return None
        if not self._force and any(part.job == other.job for other, _ in earlier):
            self._print_path(target)
            return None
        return target

    def write(self, target: Target, tiers: list[Tier], seconds: float) -> None:
        # Check again, as a person may have saved the file in the meantime.
        if (earlier := self._earlier_parts(target)) is None:
            return
        path = self._path_of(target)
        lead = 0 if annotations.is_eaf(path) else praat.lead_of(target.path)
        parts = [(part, its_tiers) for part, its_tiers in earlier if not part.overlaps(target.part)]
        taken = {tier.name for _, its_tiers in parts for tier in its_tiers}
        tiers = _named_apart([_printable(later_by(lead, tier)) for tier in tiers], taken, target)
        parts.append(
            (target.part.model_copy(update={"tiers": [*map(SealedTier.of, tiers)]}), tiers)
        )
        content = seal.sealed_content(
            path,
            [tier for _, its_tiers in parts for tier in its_tiers],
            Seal(recording=target.digest, parts=[part for part, _ in parts]),
            target.path,
            _rounded(seconds + lead),
        )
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

    def _earlier_parts(self, target: Target) -> _Parts | None:
        """Return what its file holds for this recording, or None if the file must be kept."""
        parts: _Parts = []

        def examine(path: Path) -> Found:
            found, parts[:] = _examined(path, target)
            return found

        path = self._path_of(target)
        forced = [Found.OTHER_INPUT] if self._force else []
        if reason := self._folder and reason_to_keep(path, examine, forced):
            is_other_input = reason is Found.OTHER_INPUT
            self._kept[reason if is_other_input else Found.CHANGED].append(str(path))
            return None
        return parts


def _examined(path: Path, target: Target) -> tuple[Found, _Parts]:
    annotation = annotations.read_annotation(path)
    if has_released_seal(annotation.tiers):
        seconds = sum(piece.seconds for piece in iter_pieces(Source(target.path), seconds=60))
        is_unedited = is_untouched_guess(path, annotation, target.path, _rounded(seconds))
        return Found.SAME_INPUT if is_unedited else Found.CHANGED, []
    found = seal.seal_among(annotation.tiers)
    if not (found and found.is_intact(path, path.read_bytes())):
        return Found.CHANGED, []
    if found.recording != target.digest:
        return Found.OTHER_INPUT, []
    tiers = iter(annotation.tiers)
    parts = [(part, [next(tiers) for _ in part.tiers]) for part in found.parts]
    # A hypothesis can always be replaced, but a person's transcription may have no other copy.
    replaced = {part.transcription for part in found.parts if part.overlaps(target.part)}
    is_same = replaced <= {None, target.part.transcription}
    return Found.SAME_INPUT if is_same else Found.OTHER_INPUT, parts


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
