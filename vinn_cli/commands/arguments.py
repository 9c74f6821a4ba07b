"""Arguments that several commands take, and the helpers that read them."""

import argparse
import math
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vinn_cli.compose.groups import Groups
from vinn_cli.compose.overrides import Kind, amend
from vinn_cli.compose.words import key_and_text
from vinn_cli.config.base import MOST_DRAWS
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.features.whisper.hub import fetch_if_named
from vinn_cli.reporting.printing import FORMATS
from vinn_cli.runs.folder import is_a_runs_file
from vinn_cli.runs.identity import short_digest
from vinn_cli.runs.vinn_file import Stored, open_stored
from vinn_cli.utils.cores import free_cores
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import absolute
from vinn_cli.utils.replacing import Found, check_replaceable

if TYPE_CHECKING:
    from vinn_cli.reporting.figures.style import Gallery


def add_overrides(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help=meaning)


def split_overrides(words: Sequence[str], pattern: str = "=") -> tuple[list[str], list[str]]:
    """Return the overrides among the words, and then the other words.

    A word is an override if it matches `pattern`, unless a file or a folder has that name.
    """
    overrides = [word for word in words if re.search(pattern, word) and not os.path.lexists(word)]
    return overrides, [word for word in words if word not in overrides]


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-dir",
        metavar="DIR",
        help="read custom config groups, and the code they name, from DIR",
    )


def groups_of(arguments: argparse.Namespace) -> Groups:
    return Groups(absolute(arguments.config_dir) if arguments.config_dir else None)


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=FORMATS,
        default="table",
        help="how to print the result (default: table)",
    )


def add_plots(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--plots", metavar="DIR", help=f"also draw {what} into this folder")
    parser.add_argument(
        "--plot-format",
        choices=["png", "pdf", "svg"],
        default="png",
        help="the figures' format (default: png)",
    )


def gallery_for(arguments: argparse.Namespace, source: object) -> "Gallery":
    """Return the gallery for `--plots`. `source` identifies the input, and must suit JSON."""
    from vinn_cli.reporting.figures.style import Gallery

    folder = absolute(arguments.plots)
    return Gallery(folder, arguments.plot_format, short_digest(source), arguments.force)


def add_force(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--force", action="store_true", help=f"replace {what}")


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a finished run's folder, a .vinn file, english or english-small"
    )
    add_trust(parser)


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="allow the run to import the custom classes that it names",
    )
    add_config_dir(parser)


def number(
    kind: type[int] | type[float], least: int, most: float = math.inf
) -> Callable[[str], Any]:
    """Return an argparse `type` that reads a finite number within these limits."""

    def read(text: str) -> float:
        with suppress(ValueError):
            if least <= kind(text) <= most and math.isfinite(kind(text)):
                return kind(text)
        limits = f"{least} or more" + (f", and the limit is {most}" if most < math.inf else "")
        expected = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"expected {expected}, {limits}; not {text!r}")

    return read


def add_samples(parser: argparse.ArgumentParser) -> None:
    meaning = "decode with N draws from the posterior, and give each utterance a confidence"
    parser.add_argument("--samples", type=number(int, 2, MOST_DRAWS), metavar="N", help=meaning)


def on_free_cores(settings: Kind, overrides: Sequence[str]) -> Kind:
    """Use a thread for each free core, unless the overrides give a number of threads."""
    if any(key_and_text(word)[0] == "trainer.threads" for word in overrides):
        return settings
    return settings.with_trainer(threads=free_cores())


def open_run(arguments: argparse.Namespace, overrides: Sequence[str]) -> StoredRun:
    return open_named(arguments.run, overrides, groups_of(arguments), arguments.trust_code)


def open_on_free_cores(arguments: argparse.Namespace, overrides: Sequence[str]) -> StoredRun:
    stored = open_run(arguments, overrides)
    return stored._replace(settings=on_free_cores(stored.settings, overrides))


def open_named(name: str, overrides: Sequence[str], groups: Groups, trusted: bool) -> StoredRun:
    source = open_stored(name)
    source.corpus_digest()  # refuses a run that has not finished
    settings = amend(source.read_settings(), overrides, groups)
    is_typed = any(key_and_text(word)[0] == "features.model" for word in overrides)
    if is_typed and settings.features.encoder:
        fetch_if_named(settings.features.encoder)
    return StoredRun(source, settings, trusted)


def check_output(path: Path, source: Stored, examine: Callable[[Path], Found], force: bool) -> None:
    """Refuse an `--output` that would replace a run's file, the model or another file to keep.

    A corpus's files are of another kind, so the model is the only input that needs its own check.
    """
    if is_a_runs_file(path):
        raise UserError(f"--output names {path}, which is a run's own file: choose another name")
    if path.exists() and path.samefile(source.path):
        raise UserError(f"--output names {path}, which is being read: choose another name")
    check_replaceable(path, examine, force)
