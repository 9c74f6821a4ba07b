"""Grouping of runs into lines, and of lines into a table for each corpus, model and protocol."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from vinn_cli.config.base import Flat, flattened
from vinn_cli.reporting import naming
from vinn_cli.reporting.loading import Run, frame_of
from vinn_cli.reporting.paper import BASELINE, ROWS
from vinn_cli.runs.records import Result

_TABLE = ["corpus_digest", "model", "protocol"]
_FIGURES = [
    "error",
    "valid_error",
    "epochs",
    "error_nats",
    "complexity_nats",
    "weights",
    "ratio",
    "ngram_error",
    "groups_off",
]
# These already appear in a table's heading or in a line's name.
_NOT_VARIANTS = ("protocol", "model", "posterior", "prior", "prior.scope")


@dataclass(eq=False)
class Line:
    """Runs that differ only in their seed. A row of the paper that was not run has no runs."""

    method: naming.Method
    runs: list[Run] = field(default_factory=list)
    settings: Flat = field(default_factory=dict)  # the settings that its runs share
    means: dict[str, float] = field(default_factory=dict)  # over the finished runs
    variant: dict[str, str] = field(default_factory=dict)  # the settings that set it apart
    tried: int | None = None  # how many variants it was chosen from

    @property
    def example(self) -> Result:
        return self.runs[0].result

    @cached_property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.result.status == "finished"]

    @property
    def name(self) -> str:
        shown = self.variant_text if self.tried is None else None
        return f"{self.method.name} ({shown})" if shown else self.method.name

    @cached_property
    def chosen(self) -> dict[str, str]:
        """Return its variant without the defaults that merely follow from another setting."""
        departures = _departures(self)
        return {
            key: text
            for key, text in self.variant.items()
            # A custom class has no defaults of ours to depart from.
            if key in departures or f"{key.partition('.')[0]}._target_" in self.settings
        }

    @property
    def variant_text(self) -> str | None:
        return " ".join(f"{key}={value}" for key, value in self.variant.items()) or None

    def values(self, figure: str) -> list[Any]:
        values = [getattr(run.result, figure) for run in self.finished]
        return [value for value in values if value is not None]


@dataclass
class Comparison:
    """The lines of one table, which share a corpus, a model and a protocol."""

    example: Result
    corpus: str
    changes: dict[str, str]  # the departures from the defaults that all lines share
    lines: list[Line]
    against: str | None = None  # the method that was named as the baseline
    shows_paper: bool = True

    @cached_property
    def baselines(self) -> list[Line]:
        method = self.against or BASELINE
        return [line for line in self.lines if line.finished and line.method.key == method]

    @property
    def heading(self) -> str:
        return f"{self.corpus}, {self.example.model}, protocol {self.example.protocol}"

    @property
    def is_on_timit(self) -> bool:
        return self.example.standard_timit or self.example.corpus.casefold() == "timit"


def compare(runs: list[Run]) -> list[Comparison]:
    settings = [_shared_settings(run.result) for run in runs]
    methods = naming.titled_methods([run.result for run in runs])
    _join_warm_starts(runs, settings)
    frame = frame_of(runs).assign(shared=[json.dumps(one, sort_keys=True) for one in settings])
    frame = frame.sort_values(["corpus", "model", "protocol", "seed"], kind="stable")
    frame["finished"] = frame["status"] == "finished"
    frame[_FIGURES] = frame[_FIGURES].astype(float).where(frame["finished"], axis=0)
    # A seed that was run again and gave different figures starts another line.
    frame["repeat"] = frame.groupby([*_TABLE, "shared", "seed"])["finished"].cumsum().clip(lower=1)
    namesakes = frame.groupby(["corpus", "split"], dropna=False)["corpus_digest"]
    frame["has_namesake"] = namesakes.transform("nunique") > 1
    comparisons = []
    for _, table in frame.groupby(_TABLE, sort=False):
        lines = []
        for _, rows in table.groupby(["shared", "repeat"], sort=False):
            first, repeat = rows.index[0], int(rows["repeat"].iloc[0])
            lines.append(
                Line(
                    methods[first],
                    runs=[runs[number] for number in rows.index],
                    settings=settings[first] | ({"repeat": repeat} if repeat > 1 else {}),
                    means=dict(rows[_FIGURES].mean().dropna()),
                )
            )
        comparisons.append(_comparison(lines, table["has_namesake"].iloc[0]))
    return comparisons


def _shared_settings(result: Result) -> Flat:
    values = flattened(result.settings) | {"method": result.method}
    del values["seed"]
    values.pop("sources.point_estimate", None)  # it follows from the seed and the other settings
    return values


def _join_warm_starts(runs: list[Run], settings: list[Flat]) -> None:
    """Put warm starts in one line if each starts from a different seed of the same line."""
    families = defaultdict(list)
    for run, values in zip(runs, settings, strict=True):
        if origin := run.result.origin:
            family = json.dumps(values | {"sources.init_from": origin}, sort_keys=True)
            families[run.result.corpus_digest, origin, family].append((run.result.seed, values))
    for (_, origin, _), members in families.items():
        starts = {(seed, values["sources.init_from"]) for seed, values in members}
        if len(dict(starts)) == len(starts) and len({start for _, start in starts}) > 1:
            for _, values in members:
                values["sources.init_from"] = origin


def _comparison(lines: list[Line], has_namesake: bool) -> Comparison:
    _name_variants(lines)
    changes = {
        key: value
        for key, value in lines[0].variant.items()
        if not key.startswith(("posterior.", "prior.", "pruning"))
        and all(line.variant.get(key) == value for line in lines)
    }
    for line in lines:
        line.variant = {key: value for key, value in line.variant.items() if key not in changes}
    example = lines[0].example
    corpus = f"{example.corpus} ({example.split} split)" if example.split else example.corpus
    if has_namesake:
        corpus += f" [content {example.corpus_digest[:6]}]"
    present = {line.example.row for line in lines}
    lines += [Line(naming.row_method(row)) for row in ROWS if row not in present]
    return Comparison(example, corpus, changes, sorted(lines, key=_sort_key))


def _name_variants(lines: list[Line]) -> None:
    """Name each variant by its departures from the defaults, and by other settings that vary."""
    departures = {line: _departures(line) for line in lines}
    others = [
        (_owner(key, line), key, str(value))
        for line in lines
        for key, value in line.settings.items()
        if key not in departures[line]
    ]
    counts = pd.DataFrame(others).groupby([0, 1])[2].nunique()
    varying, newest = set(counts.index[counts > 1]), max(line.example.method for line in lines)
    for line in lines:
        for key, value in line.settings.items():
            is_shown = key in departures[line] or (_owner(key, line), key) in varying
            if key == "method":
                is_shown = value != newest
            if is_shown and key not in _NOT_VARIANTS:
                line.variant[key] = naming.value_text(value)


def _departures(line: Line) -> set[str]:
    recorded = set.intersection(*(set(run.result.departures) for run in line.runs))
    return {*recorded, "pruning", "sources.init_from", "sources.equations", "repeat"}


def _owner(key: str, line: Line) -> str:
    """Return the group within which a setting is compared.

    The network's settings are compared across all lines, and the others within each method.
    """
    return "" if key.startswith(("model.", "sources.model")) else line.method.key


def _sort_key(line: Line) -> tuple[Any, ...]:
    """Sort by method and then by variant, with numbers in numerical order."""
    numbers = {key: x for key, x in line.settings.items() if isinstance(x, int | float)}
    return line.method, [(key, numbers.get(key, 0), text) for key, text in line.variant.items()]
