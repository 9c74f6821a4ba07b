"""What `transcribe` and `align` share: their flags, and the forms of their output."""

import argparse
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from vinn_cli import annotations
from vinn_cli.annotations.seal import digest_of
from vinn_cli.audio.file_names import recordings_at
from vinn_cli.commands.arguments import add_force, add_samples, number
from vinn_cli.phones import ipa
from vinn_cli.utils.console import printable
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import is_folder

if TYPE_CHECKING:
    from vinn_cli.model.storage import Loaded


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
    add_force(parser, "our unchanged files for another recording or transcription")


def format_of(arguments: argparse.Namespace) -> str:
    name = arguments.format or ("textgrid" if arguments.output else "text")
    if arguments.output and name not in annotations.SUFFIXES:
        raise UserError(f"--output DIR is for --format textgrid or eaf; {name} is printed")
    return name


def is_setting(word: str) -> bool:
    is_like_one = re.match(r"\+*(data|decoding|trainer|model|features)[\w.]*=", word)
    return bool(is_like_one) and not os.path.lexists(word)


def recordings_named(words: Iterable[str]) -> dict[str, Path]:
    """Each with its path below the folder that was typed. Several folders keep their own names."""
    found: dict[str, Path] = {}
    paths = {word: Path(word).expanduser() for word in words}
    has_several_folders = sum(map(is_folder, paths)) > 1
    for word, path in paths.items():
        if is_folder(word):
            top = Path(path.resolve().name if has_several_folders else "")
            found |= {str(file): top / file.relative_to(path) for file in recordings_at(path)}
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


def job_of(arguments: argparse.Namespace, loaded: "Loaded") -> str:
    """Return a digest of all but the input that decides what is written."""
    model, flags = loaded.model, [arguments.samples, arguments.whole, arguments.ipa]
    weights = hashlib.sha256(model.weights.cpu().numpy().tobytes()).hexdigest()
    settings = model.settings.model_dump_json(include={"features", "decoding"})
    return digest_of([version("vinn"), weights, model.alphabet, settings, flags])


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
