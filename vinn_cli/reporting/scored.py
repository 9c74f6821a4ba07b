"""Figures from saved evaluations ("scorings"), and their differences from the baseline."""

import logging
import statistics
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.differences import baseline_of, interval_figures, is_comparable
from vinn_cli.reporting.loading import Run, saved_scorings
from vinn_cli.reporting.statistics import seed_interval, unit_rates
from vinn_cli.reporting.summary import Record, about_line
from vinn_cli.runs.scorings import EvalSpec, Scoring, Unit, scoring_names, stamp_of
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

_MIXED = "its ensemble has a run of another line, or one that is gone or retrained"


class Metric(NamedTuple):
    title: str
    decimals: int
    amount: str  # the field of a Unit that is the numerator
    size: str  # the field that is the denominator
    scale: int = 1


METRICS = {
    "error": Metric("phone error, %", 1, "errors", "labels", scale=100),
    "nll": Metric("nats a phone", 3, "nats", "nll_labels"),
    "ece": Metric("calibration error", 3, "miscalibration", "decoded"),
}


class Scored(NamedTuple):
    """The evaluations that one comparison's runs have saved under one name."""

    name: str
    question: EvalSpec
    by_line: dict[Line, list[Scoring]]  # one for each seed, or for each ensemble of a size


def load_scored(comparisons: list[Comparison], names: list[str]) -> list[list[Scored]]:
    """Return, for each comparison, its saved evaluations that have one of these names."""
    found = [
        [scored for name in names if (scored := _scored(comparison, name))]
        for comparison in comparisons
    ]
    if absent := set(names) - {scored.name for each in found for scored in each}:
        runs = [run for one in comparisons for line in one.lines for run in line.finished]
        saved = {name for run in runs for name in scoring_names(run.folder)} - absent
        hint = f"saved: {', '.join(sorted(saved))}" if saved else "`vinn evaluate --save` makes one"
        raise UserError(f"--scored: no run here has a scoring {', '.join(sorted(absent))}; {hint}")
    return found


def _scored(comparison: Comparison, name: str) -> Scored | None:
    by_line: dict[Line, list[Scoring]] = {}
    first = None
    for line in comparison.lines:
        stamps = {stamp_of(run.result) for run in line.finished}
        by_size: dict[int, dict[tuple[str, ...], Scoring]] = defaultdict(dict)
        for run in line.finished:
            for scoring in saved_scorings(run, name):
                if not stamps.issuperset(scoring.models):
                    log.warning("left out %s of %s: %s", name, run.folder.path.name, _MIXED)
                    continue
                first = first or (run, scoring.question)
                _check_same_spec(name, first, (run, scoring.question))
                by_size[len(scoring.models)].setdefault(tuple(scoring.models), scoring)
        for size, scorings in sorted(by_size.items()):
            by_line[line if size == 1 else replace(line, ensemble=size)] = [*scorings.values()]
    return Scored(name, first[1], by_line) if first else None


def names_in(comparison: Comparison, all_scored: list[Scored]) -> list[str]:
    """Return the names of the lines that were evaluated, with each ensemble after its members."""
    places = {id(line.runs): place for place, line in enumerate(comparison.lines)}
    lines = [line for scored in all_scored for line in scored.by_line]
    lines.sort(key=lambda line: (places[id(line.runs)], line.ensemble or 0))
    return list(dict.fromkeys(line.name for line in lines))


def _check_same_spec(name: str, *pair: tuple[Run, EvalSpec]) -> None:
    (run, question), (other_run, other) = pair
    if keys := [key for key, value in question if value != getattr(other, key) and key != "corpus"]:
        raise UserError(
            f"the scorings called {name} in {run.folder.path} and {other_run.folder.path} differ "
            f"in their {' and '.join(keys)}: score all the runs again with one command"
        )


def scored_records(comparison: Comparison, scored: Scored, metric: str) -> list[Record]:
    records = []
    for line, scorings in scored.by_line.items():
        values = _values(scorings, metric)
        low = high = None
        if len(values) > 1:
            low, high = seed_interval(np.mean(values).item(), statistics.stdev(values), len(values))
        figures = {name: _mean(scorings, name) for name in METRICS}
        figures |= {"seed_low": low, "seed_high": high}
        difference = _difference(scorings, _baselines(comparison, scored, line), metric)
        records.append(_about(comparison, scored, line, metric) | figures | difference)
    return records


def scored_speaker_records(comparison: Comparison, scored: Scored, metric: str) -> list[Record]:
    records = []
    for line, scorings in scored.by_line.items():
        if not all(unit.speaker for unit in scorings[0].units):
            raise UserError(f"--by speaker: the scoring {scored.name} does not name every speaker")
        ours, others = _by_speaker(scorings, metric), _baselines(comparison, scored, line)
        ours["difference"] = ours[metric] - _by_speaker(others, metric)[metric] if others else None
        about = _about(comparison, scored, line, metric)
        known = ours.reset_index().astype(object).where(lambda frame: frame.notna(), None)
        records += [about | {str(k): v for k, v in row.items()} for row in known.to_dict("records")]
    return records


def _about(comparison: Comparison, scored: Scored, line: Line, metric: str) -> Record:
    baseline = _baseline(comparison, scored, line)
    return about_line(comparison, line) | {
        "seeds": len(scored.by_line[line]),
        "scored": scored.name,
        "ensemble": line.ensemble,
        "metric": metric,
        "against": baseline and baseline.name,
    }


def _baseline(comparison: Comparison, scored: Scored, line: Line) -> Line | None:
    """Return the line to compare with. An ensemble is a baseline only for others of its size."""
    single = baseline_of(line, comparison)
    if single is None or not is_comparable(line, single, comparison):
        return None
    candidates = [
        other for other in scored.by_line if other.runs is single.runs and other is not line
    ]
    return next((other for other in candidates if other.ensemble in (None, line.ensemble)), None)


def _baselines(comparison: Comparison, scored: Scored, line: Line) -> list[Scoring]:
    return scored.by_line[baseline] if (baseline := _baseline(comparison, scored, line)) else []


def _values(scorings: list[Scoring], metric: str) -> list[float]:
    """Return each evaluation's value of the metric, or an empty list if any of them lacks it."""
    values = [scoring.figures.get(metric) for scoring in scorings]
    return [] if None in values else [value for value in values if value is not None]


def _mean(scorings: list[Scoring], metric: str) -> float | None:
    return statistics.fmean(values) if (values := _values(scorings, metric)) else None


def _difference(ours: list[Scoring], theirs: list[Scoring], metric: str) -> dict[str, Any]:
    figures = dict.fromkeys(["difference", "interval_low", "interval_high", "interval_over"])
    our_mean, their_mean = _mean(ours, metric), _mean(theirs, metric)
    if our_mean is None or their_mean is None:
        return figures
    figures["difference"] = our_mean - their_mean
    units = ours[0].units
    if len({tuple(unit.name for unit in one.units) for one in ours + theirs}) > 1:
        return figures
    kind = "speakers" if all(unit.name == unit.speaker for unit in units) else "utterances"
    return figures | interval_figures(rates_of(ours, metric), rates_of(theirs, metric), kind)


def rates_of(scorings: list[Scoring], metric: str) -> np.ndarray:
    """Return rates as [seeds, units]. The mean of each row is that evaluation's figure."""
    _, _, amount, size, scale = METRICS[metric]

    def table(field: str) -> np.ndarray:
        return np.array([[getattr(unit, field) for unit in one.units] for one in scorings])

    return scale * unit_rates(table(amount), table(size))


def _by_speaker(scorings: list[Scoring], metric: str) -> pd.DataFrame:
    _, _, amount, size, scale = METRICS[metric]
    units: list[Unit] = [unit for scoring in scorings for unit in scoring.units]
    sums = pd.DataFrame(map(dict, units)).drop(columns="name").groupby("speaker").sum()
    rates = scale * sums[amount] / sums[size].where(sums[size] > 0)
    return pd.DataFrame({"labels": sums["labels"] // len(scorings), metric: rates})
