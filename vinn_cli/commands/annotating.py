"""What `transcribe` and `align` share: their flags, and the forms of their output."""

import argparse
import logging
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vinn_cli.commands.arguments import add_samples, number
from vinn_cli.console import printable
from vinn_cli.errors import UserError, listed
from vinn_cli.files import absolute, write_output
from vinn_cli.speech import annotations, ipa
from vinn_cli.speech.annotations import seal
from vinn_cli.speech.annotations.tiers import Tier
from vinn_cli.speech.audio_names import recordings_at

if TYPE_CHECKING:
    from vinn_cli.recognition.storage import Loaded

log = logging.getLogger(__name__)


def add_hearing(parser: argparse.ArgumentParser, formats: str) -> None:
    add_samples(parser)
    parser.add_argument(
        "--whole", action="store_true", help="hear everything, with no detector of speech"
    )
    parser.add_argument(
        "--channel", type=number(int, 1), metavar="N", help="from 1 (default: all, mixed)"
    )
    parser.add_argument("--ipa", action="store_true", help="write ARPAbet's phones in IPA")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["text", "json", "ctm", *annotations.SUFFIXES],
        help=formats,
    )
    parser.add_argument(
        "--output", metavar="DIR", help="for textgrid (then the default) or eaf: a file for each"
    )


def format_of(arguments: argparse.Namespace) -> str:
    name = arguments.format or ("textgrid" if arguments.output else "text")
    if arguments.output and name not in annotations.SUFFIXES:
        raise UserError(f"--output DIR is for --format textgrid or eaf; {name} is printed")
    return name


def is_setting(word: str) -> bool:
    is_like_one = re.match(r"\+*(data|decoding|trainer|model|features)[\w.]*=", word)
    return bool(is_like_one) and not os.path.lexists(word)


def recordings_named(words: Iterable[str]) -> dict[str, Path]:
    """Each with its path below the folder that was typed, if one was."""
    found: dict[str, Path] = {}
    for word in words:
        if (path := Path(word).expanduser()).is_dir():
            found |= {str(file): file.relative_to(path) for file in recordings_at(path)}
        else:
            found[word] = Path(path.name)
    return found


def shown_phones(arguments: argparse.Namespace, loaded: "Loaded") -> dict[str, str]:
    """Those that are written otherwise than the model spells them."""
    alphabet = loaded.model.alphabet
    if not arguments.ipa or ipa.has_ipa("".join(alphabet)):
        return {}
    if not ipa.is_arpabet(alphabet):
        raise UserError(f"--ipa is for ARPAbet, and this model has: {' '.join(alphabet[:60])}")
    return {label: ipa.OF_ARPABET[phone] for label, phone in ipa.in_arpabet(alphabet).items()}


class AnnotationFiles:
    """A file for each recording. It replaces only those that a model wrote and nobody changed."""

    def __init__(self, format_name: str, output: str | None, recordings: dict[str, Path]) -> None:
        self._format, self._folder = format_name, absolute(output) if output else None
        if not self._folder and len(recordings) > 1:
            raise UserError(f"--format {format_name} makes a file for each: add --output DIR")
        if self._folder and self._folder.exists() and not self._folder.is_dir():
            raise UserError(f"--output names {self._folder}, which is a file and not a folder")
        if self._folder and annotations.is_annotation(self._folder):
            raise UserError("--output takes a folder, in which each file gets its recording's name")
        suffix = annotations.SUFFIXES[format_name]
        self._places = {name: inner.with_suffix(suffix) for name, inner in recordings.items()}
        sharing = defaultdict(list)
        for name, place in self._places.items():
            sharing[str(place).casefold()].append(name)  # as some file systems would
        if clash := next((names for names in sharing.values() if len(names) > 1), None):
            raise UserError(f"{' and '.join(clash[:2])} would share a file: give them in turn")
        self._kept: list[str] = []

    def is_free(self, name: str) -> bool:
        if not self._folder or not os.path.lexists(path := self._folder / self._places[name]):
            return True
        with suppress(UserError, OSError):
            if seal.is_unedited(annotations.read_annotation(path).tiers):
                return True
        self._kept.append(str(path))
        return False

    def write(self, name: str, tiers: list[Tier], origin: seal.Origin, seconds: float) -> None:
        seconds = max(0.001, round(seconds, 3))
        tiers = seal.sealed([_printable(tier) for tier in tiers], origin, seconds)
        path = (self._folder or Path.cwd()) / self._places[name]
        if self._format == "eaf":
            content = annotations.elan.content(tiers, Path(name).expanduser(), path.parent)
        else:
            content = annotations.textgrid.content(tiers, seconds)
        if not self._folder:
            sys.stdout.write(content.decode())
        elif self.is_free(name):  # again, as a person may have saved it in the meantime
            write_output(path, content)
            print(printable(str(path)), flush=True)

    def report_kept(self) -> None:
        if self._kept:
            message = "kept %d file(s) that a person has made or edited, and wrote none there:%s"
            log.warning(message, len(self._kept), listed(self._kept, most=10))


def _printable(tier: Tier) -> Tier:
    """XML cannot hold control characters."""
    labels = [label._replace(text=printable(label.text)) for label in tier.labels]
    return Tier(printable(tier.name), labels, printable(tier.participant))


def ctm_line(recording: str, channel: int, phone: str, figures: Sequence[float]) -> str:
    """`figures` are its start, its end and its confidence."""
    start, end, confidence = figures
    return (
        f"{recording} {channel} {start:.3f} {end - start:.3f} {printable(phone)} {confidence:.3f}"
    )


def ctm_names(names: Iterable[str]) -> dict[str, str]:
    """Each file's stem, behind as many of its folders as tell it apart, or else with a number."""
    paths = {name: Path(name).absolute().with_suffix("").parts for name in names}
    chosen: dict[str, str] = {}
    taken: Counter[str] = Counter()
    for depth in range(1, max(map(len, paths.values())) + 1):
        # A blank would start another field, and a semicolon a comment.
        ends = {
            name: printable(re.sub(r"\s|^;", "_", "_".join(parts[-depth:])))
            for name, parts in paths.items()
            if name not in chosen
        }
        distinct = Counter(end for end, _ in {(ends[name], paths[name]) for name in ends})
        chosen |= {name: end for name, end in ends.items() if distinct[end] == 1}
    for name in paths:
        taken[end := chosen.get(name, "recording")] += 1
        chosen[name] = end if taken[end] == 1 else f"{end}#{taken[end]}"
    return dict(sorted(chosen.items(), key=lambda item: item[1]))  # as sclite wants them
