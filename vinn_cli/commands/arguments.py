"""Arguments that several commands take."""

import argparse
from typing import Any

from vinn_cli.commands.overrides import absolute, amend
from vinn_cli.config import Settings
from vinn_cli.reporting.tables import FORMATS
from vinn_cli.runs.folder import RunFolder


def add_overrides(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help=meaning)


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="table")


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a finished run's folder")


def add_samples(parser: argparse.ArgumentParser) -> None:
    def two_or_more(text: str) -> int:
        if not text.isdecimal() or int(text) < 2:
            raise argparse.ArgumentTypeError(f"agreement needs 2 or more draws, not {text}")
        return int(text)

    parser.add_argument(
        "--samples",
        type=two_or_more,
        metavar="N",
        help="decode with N weight draws, and give each utterance a confidence",
    )


def open_run(path: str, overrides: list[str]) -> tuple[RunFolder, dict[str, Any], Settings]:
    folder = RunFolder(absolute(path))
    result = folder.finished_result()
    return folder, result, amend(folder.read_settings(), overrides)
