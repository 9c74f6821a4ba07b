"""What `transcribe` and `align` share: their flags, the loop over recordings, and CTM output."""

import argparse
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from vinn_cli import annotations
from vinn_cli.annotations.seal import digest_of
from vinn_cli.audio.file_names import recordings_at
from vinn_cli.commands.arguments import add_force, add_samples, number, split_overrides
from vinn_cli.phones import ipa
from vinn_cli.utils.console import printable
from vinn_cli.utils.errors import UserError, explain
from vinn_cli.utils.files import is_folder

if TYPE_CHECKING:
    from vinn_cli.model.storage import Loaded

_Result = TypeVar("_Result")

# Only these groups are overrides here, so any other word with "=" in it is a recording's name.
_OVERRIDE = r"^\+*(data|decoding|trainer|model|features)[\w.]*="


def add_shared_arguments(parser: argparse.ArgumentParser, formats: str) -> None:
    add_samples(parser)
    parser.add_argument(
        "--whole",
        action="store_true",
        help="process the whole recording, without voice activity detection",
    )
    parser.add_argument(
        "--channel",
        type=number(int, 1),
        metavar="N",
        help="use this channel, counted from 1 (default: mix all channels)",
    )
    parser.add_argument("--ipa", action="store_true", help="write ARPAbet phones in IPA")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["text", "json", "ctm", *annotations.SUFFIXES],
        help=formats,
    )
    parser.add_argument(
        "--output",
        metavar="DIR",
        help="write a TextGrid or ELAN file for each recording (default format: textgrid)",
    )
    add_force(parser, "unedited files that vinn wrote for another recording or transcription")


def format_of(arguments: argparse.Namespace) -> str:
    name = arguments.format or ("textgrid" if arguments.output else "text")
    if arguments.output and name not in annotations.SUFFIXES:
        raise UserError(f"--output DIR is for --format textgrid or eaf; {name} is printed")
    return name


def overrides_and_recordings(words: Sequence[str]) -> tuple[list[str], dict[str, Path]]:
    overrides, names = split_overrides(words, _OVERRIDE)
    return overrides, _recordings_named(names)


def process_each(
    names: Iterable[str],
    process: Callable[[str], _Result | None],
    recoverable: type[UserError],
    on_failure: Callable[[str, str], None],
    on_result: Callable[[str, _Result], None] | None = None,
) -> None:
    """Process each recording in turn. One that fails does not stop the others.

    Args:
        names: The recordings, as they were typed.
        process: The work to do for one recording.
        recoverable: The error that, like an OSError, makes `process` skip only that recording.
        on_failure: A function of the name of a skipped recording, and the reason.
        on_result: A function of the name and the result, where `process` returns one.
    """
    for name in names:
        try:
            result = process(name)
        except BrokenPipeError:
            raise
        except (recoverable, OSError) as error:
            on_failure(name, explain(error))
            continue
        if on_result and result is not None:
            on_result(name, result)


def _recordings_named(words: Iterable[str]) -> dict[str, Path]:
    """Map each recording to its path below the folder that was typed.

    If several folders were typed, each path starts with its folder's name.
    """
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
    """Return the spelling that `--ipa` gives to each of the model's phones, if it changes any."""
    alphabet = loaded.model.alphabet
    if not arguments.ipa or ipa.has_ipa("".join(alphabet)):
        return {}
    check_arpabet(alphabet, "--ipa")
    return {label: ipa.OF_ARPABET[phone] for label, phone in ipa.in_arpabet(alphabet).items()}


def check_arpabet(alphabet: Sequence[str], flag: str) -> None:
    if not ipa.is_arpabet(alphabet):
        raise UserError(f"{flag} is for ARPAbet, and this model has: {' '.join(alphabet[:60])}")


def job_of(arguments: argparse.Namespace, loaded: "Loaded") -> str:
    """Return a digest of everything that decides what is written, apart from the input."""
    model, flags = loaded.model, [arguments.samples, arguments.whole, arguments.ipa]
    weights = hashlib.sha256(model.weights.cpu().numpy().tobytes()).hexdigest()
    settings = model.settings.model_dump_json(include={"features", "decoding"})
    return digest_of([version("vinn"), weights, model.alphabet, settings, flags])


def ctm_line(recording: str, channel: int, phone: str, figures: Sequence[float]) -> str:
    """Return one line of CTM. `figures` are the phone's start, end and confidence."""
    start, end, confidence = figures
    return (
        f"{recording} {channel} {start:.3f} {end - start:.3f} {printable(phone)} {confidence:.3f}"
    )


def ctm_names(names: Iterable[str]) -> dict[str, str]:
    """Return a distinct name in CTM for each file.

    The name is the file's stem, after as many of its folders as tell it apart. If none do, a number
    is added.
    """
    paths = {name: Path(name).absolute().with_suffix("").parts for name in names}
    chosen: dict[str, str] = {}
    taken: Counter[str] = Counter()
    for depth in range(1, max(map(len, paths.values())) + 1):
        # A space would start another field, and a semicolon a comment.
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
    return dict(sorted(chosen.items(), key=lambda item: item[1]))  # sclite needs this order
