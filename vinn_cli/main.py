"""The entry point of `vinn`, which runs a command and turns its errors into messages."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from vinn_cli.utils.console import printable, set_up_logging
from vinn_cli.utils.errors import UserError, explain
from vinn_cli.utils.garbage_collection import collect_rarely

COMMANDS = {
    "train": "train one run, or with -m a sweep of them",
    "search": "tune settings by their validation error",
    "report": "print the table of the runs so far",
    "prepare": "check a corpus, cache its features and summarise it",
    "evaluate": "score runs on another corpus, under a condition or as an ensemble",
    "transcribe": "print the phones of recordings",
    "align": "find the times of phones or words that are known",
    "export": "write a finished run as one small file, or as ONNX",
    "prune": "remove the weights that a run's posterior finds useless",
    "cache": "show or clear the cached features and kernels",
}

_HELP = f"""\
usage: vinn COMMAND [arguments]

Variational inference for recurrent phoneme recognisers, after Graves (2011).

commands:
{os.linesep.join(f"  {name:12}{summary}" for name, summary in COMMANDS.items())}

the phones of your own recordings, with no training:
  vinn transcribe english AUDIO

from one run to the paper's table, on the bundled corpus:
  vinn train posterior=gauss prior=gauss
  vinn train -m "row=glob(*)" hydra/launcher=joblib
  vinn report

then on your own data, or with your own method:
  vinn train data=manifest data.path=FILE
  vinn train data=kaldi data.root=DIR data.lexicon=FILE
  vinn train --config-dir DIR row=NAME

`vinn COMMAND --help` explains a command, and `vinn --version` prints the version."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def _dispatch(words: Sequence[str]) -> int:
    if not words or words[0] in ("-h", "--help", "help"):
        print(_HELP)
        return 0
    if words[0] == "--version":
        print(f"vinn {version('vinn')}")
        return 0
    if words[0] not in COMMANDS:
        raise UserError(f"no command {words[0]!r}; choose from {', '.join(COMMANDS)}")
    # Commands import torch only once their arguments have passed: it takes seconds.
    command = importlib.import_module(f"vinn_cli.commands.{words[0]}")
    parser = _Parser(
        prog=f"vinn {words[0]}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    return command.run(parser.parse_intermixed_args(words[1:])) or 0


def _resumes(words: Sequence[str]) -> bool:
    """Return whether the command saves its progress, so that repeating it resumes the work."""
    command, *rest = words or [""]
    flag = {"transcribe": "--output", "align": "--output", "evaluate": "--save"}.get(command)
    given_flags = [word.partition("=")[0] for word in rest]
    return command in ("train", "search", "prepare") or flag in given_flags


def _interrupt(number: int, _: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    set_up_logging()
    for stream in (sys.stdout, sys.stderr):
        # Windows would give a pipe or a file its local code page, which lacks Greek and IPA.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    previous_handler = signal.signal(signal.SIGTERM, _interrupt)
    try:
        status = _dispatch(words)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`; Python would complain again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        print(f"vinn: {printable(explain(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interruption:
        advice = "; the same command continues from here" if _resumes(words) else ""
        print(f"vinn: interrupted{advice}", file=sys.stderr)
        return 128 + (interruption.args[0] if interruption.args else signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def program() -> int:
    """Run `main` as a whole process, with little garbage collection.

    Collecting cycles could otherwise take a fifth of the time. The imports create a million objects
    that all stay alive, and nothing needs collecting at exit.
    """
    collect_rarely()
    status = main()
    gc.freeze()
    return status
