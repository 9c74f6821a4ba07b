"""Parsing `key=value` words, in Hydra's grammar, into the overrides of each job."""

import itertools
import json
import math
import re
import shlex
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, Quote, QuotedString, RangeSweep
from hydra.errors import HydraException

from vinn_cli.compose.groups import GROUPS, Groups
from vinn_cli.config.base import MOST_JOBS, Flat
from vinn_cli.runs.identity import LIMITS, MACHINE_KEYS
from vinn_cli.runs.packaged import packaged_model
from vinn_cli.utils.errors import UserError, first_line
from vinn_cli.utils.files import absolute, is_folder

_MAY_BE_NULL = (
    "trainer.init_from",
    "data.valid_path",
    "data.test_path",
    "data.lexicon",
    "data.splits_from",
    "data.map",
    "condition.path",
)
PATH_KEYS = ("runs_dir", "data.root", "data.path", *_MAY_BE_NULL)
# These are taken literally, as Hydra's grammar gives a meaning to commas, brackets and quotes.
LITERAL_KEYS = (*PATH_KEYS, "data.title", "data.tier")


def key_and_text(word: str) -> tuple[str, str]:
    key, equals, text = word.lstrip("+").partition("=")
    if not equals or not key or key.startswith("~"):
        raise UserError(f"expected key=value, as in seed=1 or prior.var=null, not {word!r}")
    return key, text


def expand(
    words: Sequence[str], multirun: bool = False, groups: Groups | None = None
) -> list[Flat]:
    """Return the overrides of each job, in Hydra's order: the last word varies fastest."""
    choices: dict[str, list[Any]] = {}
    groups = groups or Groups()
    for key, text in map(key_and_text, words):
        is_literal = key in LITERAL_KEYS or (key == "features.model" and is_folder(text))
        choices[key] = [_literal(key, text)] if is_literal else _values(key, text, groups)
        if len(choices[key]) > 1 and not multirun:
            raise UserError(f"{key}={text} lists several values: `vinn train -m` sweeps over them")
        if len(choices[key]) > 1:
            check_varies_the_run(key)
    check_job_count(math.prod(map(len, choices.values())))
    return [dict(zip(choices, job, strict=True)) for job in itertools.product(*choices.values())]


def labels_of(sweep: Sequence[Flat]) -> list[str]:
    """Return a label for each job, made of the values that vary in the sweep."""
    swept = [key for key in sweep[0] if any(job[key] != sweep[0][key] for job in sweep)]
    return [" ".join(f"{key}={job[key]}" for key in swept) for job in sweep]


def command_line(overrides: Flat, flags: Sequence[str]) -> str:
    """Return the command that trains the one run of these overrides, quoted for a POSIX shell."""
    words = [f"{key}={_as_typed(value, key in LITERAL_KEYS)}" for key, value in overrides.items()]
    return shlex.join(["vinn", "train", *flags, *words])


def _as_typed(value: Any, is_literal: bool = False) -> str:
    """Return the text that `expand` reads as this value."""
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_as_typed(item)}' for key, item in value.items())}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    if is_literal or (re.fullmatch(r"[\w./*-]+", value) and parse("key", value).value() == value):
        return value
    return QuotedString(value, Quote.double).with_quotes()


def check_varies_the_run(key: str) -> None:
    """Refuse to sweep a key that is no part of a run's identity: all jobs would share one run."""
    name = key.removeprefix("trainer.")
    if name in LIMITS:
        raise UserError(f"jobs that differ in {key} would be one run; vary trainer.schedule_epochs")
    if name in MACHINE_KEYS:
        raise UserError(f"jobs that differ in {key} would be one run; give each its own runs_dir")


def check_job_count(count: int) -> None:
    if count > MOST_JOBS:
        raise UserError(f"this makes {count:,} jobs, and the limit is {MOST_JOBS:,}")


def parse(key: str, text: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([f"{key}={text}"])[0]
    except HydraException as error:
        reason = first_line(error)
        if re.search(r"choice\(.*\bnull\b", text):
            reason = "choice() cannot hold null; a plain list, such as null,0.1, can"
        raise UserError(f"cannot read {key}={text}: {reason}") from None


def plain(value: Any) -> Any:
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value


def _literal(key: str, text: str) -> str | None:
    if text == "null" and key in (*_MAY_BE_NULL, "data.tier"):
        return None
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]  # quoted as Hydra would want it
    if not text:
        raise UserError(f"{key}= needs a value")
    if key == "trainer.init_from" and packaged_model(text):
        return text  # a packaged model is stored by name, as its path depends on the installation
    return str(absolute(text)) if key in PATH_KEYS else text


def _values(key: str, text: str, groups: Groups) -> list[Any]:
    override = parse(key, text)
    if not override.is_sweep_override():
        return [override.value()]
    if override.is_interval_sweep():
        raise UserError(f"{key}={text} is a range, which `vinn search` explores")
    if isinstance(sweep := override.value(), RangeSweep):
        if not sweep.step:
            raise UserError(f"{key}={text} has a step of zero")
        if (count := math.ceil(((sweep.stop or 0) - (sweep.start or 0)) / sweep.step)) > MOST_JOBS:
            raise UserError(f"{key}={text} makes {count:,} jobs, and the limit is {MOST_JOBS:,}")
    if isinstance(sweep, Glob):
        # As in a shell, a star does not reach into a folder: row=glob(*) is the paper's ten.
        options = groups.options(key) if key in GROUPS else []
        names_a_folder = any("/" in pattern for pattern in sweep.include)
        values = sweep.filter([name for name in options if names_a_folder or "/" not in name])
    else:
        values = [plain(value) for value in override.sweep_iterator()]
    if not values:
        raise UserError(f"{key}={text} matches nothing")
    return values
