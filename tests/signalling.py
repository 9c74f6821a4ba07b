"""Running `vinn` in another process, which gets a real signal at a chosen moment."""

import importlib
import itertools
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from helpers import Outcome

from vinn_cli.main import main


def signalled(words, place, call, number):
    """Send signal `number` at the given call of the function `place`, such as os.fsync."""
    # The server imports torch once, and forks a process for each test.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "vinn_cli.experiments.experiment"])
    errors = Path("signalled.txt").absolute()
    process = context.Process(target=_run, args=(words, place, call, number, errors))
    process.start()
    process.join()
    return Outcome(process.exitcode, "", errors.read_text())


def _run(words, place, call, number, errors):
    os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & ignores it
    module_name, _, name = place.rpartition(".")
    module = importlib.import_module(module_name)
    original, calls = getattr(module, name), itertools.count(1)

    def wrapped(*arguments):
        if next(calls) == call:
            if name == "fsync":  # as if the signal had come during the write
                os.ftruncate(arguments[0], os.fstat(arguments[0]).st_size // 2)
            os.kill(os.getpid(), number)
        return original(*arguments)

    setattr(module, name, wrapped)
    sys.exit(main(words))
