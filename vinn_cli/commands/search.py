"""Search ranges of settings for the lowest validation error. Each trial is an ordinary run.

A range is interval(A,B), tag(log,interval(A,B)), int(interval(A,B)) or choice(A,B,C). Each value of
a plain list, such as row=l1,l2, gets a search of its own; a trial averages over a list of seeds.
The same command resumes. Afterwards, `vinn report --best` shows each method's winner.

examples:
  vinn search row=l2 "prior.var=tag(log,interval(0.01,1))" "optimizer.lr=interval(0.001,0.01)"
  vinn search row=l1,l2 seed=0,1 "trainer.batch_size=choice(2,4,8)" --trials 3 hydra/launcher=joblib
"""

import argparse
import logging
import math
import statistics
import uuid
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, Sweep

from vinn_cli.commands.arguments import add_config_dir, add_format, add_overrides, groups_of, number
from vinn_cli.compose import words
from vinn_cli.compose.groups import Groups
from vinn_cli.compose.overrides import resolve
from vinn_cli.config.base import Flat
from vinn_cli.reporting.naming import value_text
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.table import Column, Table
from vinn_cli.sweeps.jobs import Job, Outcome
from vinn_cli.sweeps.launching import Launcher, is_for_hydra
from vinn_cli.sweeps.watching import Watch
from vinn_cli.utils.errors import UserError

if TYPE_CHECKING:
    from vinn_cli.sweeps.search import Search, Space

log = logging.getLogger(__name__)

_COLUMNS = [
    Column("search", "Search"),
    Column("trial", "Trial", "d"),
    Column("settings", "Settings"),
    Column("valid_error", "Valid", ".2f"),
    Column("mark", ""),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser, "a group, a setting or a range")
    parser.add_argument(
        "--trials",
        type=number(int, 1),
        default=20,
        help="the number of trials in each search (default: %(default)s)",
    )
    parser.add_argument(
        "--together",
        type=number(int, 1),
        default=2,
        metavar="N",
        help="how many trials start before the search learns from them (default: %(default)s)",
    )
    add_config_dir(parser)
    add_format(parser)


def run(arguments: argparse.Namespace) -> None:
    if not find_spec("optuna"):
        raise UserError('`vinn search` needs an extra: pip install ".[search]" in a clone')
    from vinn_cli.sweeps.search import Search

    groups, submission = groups_of(arguments), uuid.uuid4().hex
    launcher = Launcher([word for word in arguments.overrides if is_for_hydra(word)])
    space, rest = _space([word for word in arguments.overrides if not is_for_hydra(word)])
    seed_words = [word for word in rest if words.key_and_text(word)[0] == "seed"]
    seeds = words.expand(seed_words, True, groups)
    bases = words.expand([word for word in rest if word not in seed_words], True, groups)
    total = len(bases) * len(seeds) * arguments.trials
    words.check_job_count(total)
    for base in bases:
        _check(base | seeds[0], space, groups)
    searches = [Search(space, journal=_journal(base | seeds[0], space, groups)) for base in bases]
    labels, watch = words.labels_of(bases), Watch(total)

    def jobs_of(label: str, base: Flat, values: Flat) -> list[Job]:
        """Return a job for each seed, or no jobs if these values are not valid together."""
        jobs = []
        for chosen in (values | seed for seed in seeds):
            name = f"{label} {_text(chosen)}".strip()
            typed = tuple(key for key in base | chosen if key not in words.PATH_KEYS)
            try:
                jobs.append(Job(name, resolve(base | chosen, groups), typed, submission))
            except UserError as error:
                log.warning("failed %s: %s", name, error)
                return []
        return jobs

    for done in range(0, arguments.trials, arguments.together):
        count = min(arguments.together, arguments.trials - done)
        asked = [
            (search, label, base, search.ask())
            for search, label, base in zip(searches, labels, bases, strict=True)
            for _ in range(count)
        ]
        trials = [jobs_of(label, base, values) for _, label, base, values in asked]
        jobs = list(chain.from_iterable(trials))
        outcomes = iter(launcher.launch(jobs, watch) if jobs else [])
        for (search, *_), trial in zip(asked, trials, strict=True):
            search.tell(_valid_error([next(outcomes) for _ in trial]) if trial else None)
    records = list(chain.from_iterable(map(_records, labels, searches)))
    shown = [record | {"mark": _mark(record)} for record in records]
    for_programs = arguments.format in ("csv", "json")
    columns = _COLUMNS if len(bases) > 1 else _COLUMNS[1:]
    table = Table(
        "Validation phone error, %, by trial.", columns, records if for_programs else shown
    )
    print_records([table], arguments.format)
    if not any(record["best"] for record in records):
        raise UserError("every trial failed")


def _space(typed: Sequence[str]) -> tuple["Space", list[str]]:
    """Return the ranges to search, and the words that are not ranges."""
    from vinn_cli.sweeps.search import Interval

    space: Space = {}
    rest = []
    for word in typed:
        key, text = words.key_and_text(word)
        sweep = None if key in words.LITERAL_KEYS else words.parse(key, text).value()
        if isinstance(sweep, IntervalSweep):
            if unknown := sweep.tags - {"log"}:
                raise UserError(f"{word}: the only tag is log, in lower case, not {min(unknown)}")
            space[key] = interval = Interval(sweep.start or 0, sweep.end or 0, "log" in sweep.tags)
            floor = 0 if interval.log else -math.inf
            if not floor < interval.low < interval.high < math.inf:
                raise UserError(f"{word} must run upwards, and from above zero if it is log")
        elif isinstance(sweep, ChoiceSweep) and not sweep.simple_form:
            space[key] = words.plain(sweep.list)
        else:
            rest.append(word)
        is_varied = isinstance(sweep, Sweep)
        if is_varied:
            words.check_varies_the_run(key)
        if is_varied and key.startswith("decoding."):
            raise UserError(
                f"validation is by the best path, so {key} cannot change a trial's error"
            )
    if not space or "seed" in space:
        raise UserError("give a range of some setting but the seed; see `vinn search --help`")
    return space, rest


def _check(base: Flat, space: "Space", groups: Groups) -> None:
    """Check both ends of each range, and each choice, before any long work begins."""
    ends = {
        key: extent if isinstance(extent, list) else extent[:2] for key, extent in space.items()
    }
    first = _at_first_values(base, space)
    for key, values in ends.items():
        if any(resolve(first | {key: value}, groups).trains_on_valid for value in values):
            raise UserError(
                "this pairing trains on the validation set too, which leaves nothing to choose on: "
                "add trainer.gauss_trains_on_valid=false"
            )


def _journal(base: Flat, space: "Space", groups: Groups) -> Path:
    return resolve(_at_first_values(base, space), groups).runs_dir / ".searches"


def _at_first_values(base: Flat, space: "Space") -> Flat:
    return base | {key: extent[0] for key, extent in space.items()}


def _valid_error(outcomes: Sequence[Outcome]) -> float | None:
    """Return the mean validation error over seeds, or None if the settings made a run fail.

    Any other failure stops the search, which would not be repeatable if it learned from one.
    """
    for outcome in outcomes:
        if not (outcome.result or outcome.blames_settings):
            raise UserError(outcome.text)
    errors = [outcome.result.valid_error or 0 for outcome in outcomes if outcome.result]
    return statistics.mean(errors) if len(errors) == len(outcomes) else None


def _text(values: Flat) -> str:
    return " ".join(f"{key}={value_text(value)}" for key, value in values.items())


def _records(label: str, search: "Search") -> list[dict[str, Any]]:
    finished = [trial for trial in search.trials if trial.valid_error is not None]
    best = min(finished, key=lambda trial: trial.valid_error or 0, default=None)
    return [
        {
            "search": label,
            "trial": place,
            "settings": _text(trial.values),
            "valid_error": trial.valid_error,
            "best": trial is best,
        }
        for place, trial in enumerate(search.trials, start=1)
    ]


def _mark(record: dict[str, Any]) -> str:
    if record["valid_error"] is None:
        return "failed"
    return "best" if record["best"] else ""
