"""Arguments that several commands take."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from vinn_cli.commands.groups import Groups
from vinn_cli.commands.overrides import amend
from vinn_cli.commands.words import absolute
from vinn_cli.config import MOST_DRAWS, Settings
from vinn_cli.reporting.printing import FORMATS
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.records import Result

if TYPE_CHECKING:
    from vinn_cli.recognition.recogniser import Recogniser


def add_overrides(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help=meaning)


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-dir", metavar="DIR", help="your own groups, and the code they name"
    )


def groups_of(arguments: argparse.Namespace) -> Groups:
    return Groups(absolute(arguments.config_dir) if arguments.config_dir else None)


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="table")


def add_plots(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--plots", metavar="DIR", help=f"also draw {what}")
    parser.add_argument("--plot-format", choices=["png", "pdf", "svg"], default="png")


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a finished run's folder")
    parser.add_argument(
        "--trust-code", action="store_true", help="import the classes that it names"
    )
    add_config_dir(parser)


def add_samples(parser: argparse.ArgumentParser) -> None:
    def draws(text: str) -> int:
        if not text.isdecimal() or not 2 <= int(text) <= MOST_DRAWS:
            raise argparse.ArgumentTypeError(
                f"agreement needs 2 or more draws, and the limit is {MOST_DRAWS}; not {text}"
            )
        return int(text)

    parser.add_argument(
        "--samples",
        type=draws,
        metavar="N",
        help="decode with N weight draws, and give each utterance a confidence",
    )


class StoredRun(NamedTuple):
    folder: RunFolder
    result: Result
    settings: Settings
    trusted: bool

    @contextmanager
    def loaded(self) -> Iterator["Recogniser"]:
        from vinn_cli.recognition.runtime import computing
        from vinn_cli.recognition.storage import load_recogniser

        with computing(self.settings.trainer.threads):
            yield load_recogniser(self.folder, self.settings, self.trusted)


def open_run(arguments: argparse.Namespace, overrides: Sequence[str]) -> StoredRun:
    folder = RunFolder(absolute(arguments.run))
    result = folder.finished_result()
    settings = amend(folder.read_settings(), overrides, groups_of(arguments))
    return StoredRun(folder, result, settings, arguments.trust_code)
