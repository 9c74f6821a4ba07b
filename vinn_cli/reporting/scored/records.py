"""The record of figures for each line and saved evaluation, which JSON and CSV print."""

import statistics
from typing import NamedTuple

import numpy as np
import pandas as pd

from vinn_cli.decoding import ranking
from vinn_cli.reporting.differences import interval_figures, sources_text
from vinn_cli.reporting.scored.estimates import aurc_estimate, auroc_estimate, ratio_estimate
from vinn_cli.reporting.scored.lines import Scored, ScoredLine
from vinn_cli.reporting.scored.metrics import METRICS, Ratio
from vinn_cli.reporting.statistics import Estimate, crossed_interval, seed_interval
from vinn_cli.reporting.summary import Record, about_line
from vinn_cli.runs.scorings import Scoring, Unit, Utterances
from vinn_cli.utils.errors import UserError

_INTERVAL_KEYS = (
    *("seed_low", "seed_high", "difference", "interval_low", "interval_high", "interval_over"),
    *("value_low", "value_high", "value_over"),
)


class _Varying(NamedTuple):
    """An estimate, with the units that it varies over. Equal units make two estimates paired."""

    estimate: Estimate
    units: tuple[tuple[str, ...], ...]  # the names in each set of speech
    kind: str  # speakers or utterances


class Measures:
    """The figures of one saved evaluation. A bootstrap is costly, so each is computed once."""

    def __init__(self, scored: Scored, reference: Scored | None) -> None:
        """`reference` is the evaluation whose speech `auroc` tells this one's from."""
        self.scored = scored
        self.reference = None if reference is scored else reference
        self._varying: dict[tuple[ScoredLine, str], _Varying | None] = {}

    def record(self, line: ScoredLine, metrics: list[str]) -> Record:
        """Return all of a line's metrics, and the intervals of these.

        With several metrics, the keys of each one's intervals begin with its name.
        """
        record = self._about(line, ",".join(metrics))
        record |= {metric: self.mean(line, metric) for metric in METRICS}
        for metric in metrics:
            prefix = f"{metric}_" if len(metrics) > 1 else ""
            record |= {prefix + key: x for key, x in self.intervals(line, metric).items()}
        passes = {scoring.figures.get("passes") for scoring in self.scored.by_line[line]}
        return record | {"passes": passes.pop() if len(passes) == 1 else None}

    def mean(self, line: ScoredLine, metric: str) -> float | None:
        return statistics.fmean(values) if (values := self._values(line, metric)) else None

    def intervals(self, line: ScoredLine, metric: str) -> Record:
        """Return the intervals of a line's value, and its difference from the baseline."""
        figures: Record = dict.fromkeys(_INTERVAL_KEYS)
        if not (values := self._values(line, metric)):
            return figures
        mean = statistics.fmean(values)
        if len(values) > 1:
            low, high = seed_interval(mean, statistics.stdev(values), len(values))
            figures |= {"seed_low": low, "seed_high": high}
        if ours := self._varying_of(line, metric):
            low, high = crossed_interval(ours.estimate)
            over = sources_text(ours.kind, ours.estimate)
            figures |= {"value_low": low, "value_high": high, "value_over": over}
        baseline = self.scored.baseline_of(line)
        if baseline and (their_mean := self.mean(baseline, metric)) is not None:
            figures["difference"] = mean - their_mean
            theirs = self._varying_of(baseline, metric)
            if ours and theirs and ours.units == theirs.units:
                are_paired = self.scored.are_seeds_paired(line, baseline)
                figures |= interval_figures(ours.estimate, theirs.estimate, ours.kind, are_paired)
        return figures

    def speaker_records(self, metric: str) -> list[Record]:
        if not (ratio := METRICS[metric].ratio):
            raise UserError(f"--by speaker cannot show {metric}, which ranks all speakers together")
        records, by_line = [], self.scored.by_line
        for line, scorings in by_line.items():
            if not all(unit.speaker for unit in scorings[0].units):
                raise UserError(
                    f"--by speaker: the scoring {self.scored.name} does not name every speaker"
                )
            ours, baseline = _by_speaker(scorings, ratio), self.scored.baseline_of(line)
            theirs = _by_speaker(by_line[baseline], ratio) if baseline else None
            ours["difference"] = None if theirs is None else ours["rate"] - theirs["rate"]
            rows = ours.rename(columns={"rate": metric}).reset_index().astype(object)
            about = self._about(line, metric)
            for row in rows.where(rows.notna(), None).to_dict("records"):
                records.append(about | {str(key): value for key, value in row.items()})
        return records

    def _about(self, line: ScoredLine, metric: str) -> Record:
        baseline = self.scored.baseline_of(line)
        about = about_line(self.scored.comparison, line.members[0]) | {"name": line.name}
        if line.is_mixed:
            keys = dict.fromkeys(member.method.key for member in line.members)
            about |= {"row": None, "variant": None, "method": "+".join(keys)}
        return about | {
            "seeds": len(self.scored.by_line[line]),
            "scored": self.scored.name,
            "ensemble": line.ensemble,
            "metric": metric,
            "against": baseline and baseline.name,
        }

    def _values(self, line: ScoredLine, metric: str) -> list[float]:
        """Return each seed's value of the metric, or an empty list if any of them lacks it."""
        if metric == "auroc":
            return [_auroc(*map(_utterances, pair)) for pair in self._with_reference(line)]
        values = [scoring.figures.get(metric) for scoring in self.scored.by_line[line]]
        return [] if None in values else [value for value in values if value is not None]

    def _with_reference(self, line: ScoredLine) -> list[tuple[Scoring, Scoring]]:
        """Pair each model's reference evaluation with this one, if all of them can be paired.

        Confidence depends on the draws and the decoder, so only the speech may differ in a pair.
        """
        references = self.reference.by_line.get(line, []) if self.reference else []
        pairs = [
            (first, scoring)
            for scoring in self.scored.by_line[line]
            for first in references
            if first.models == scoring.models
            and first.utterances
            and scoring.utterances
            and first.figures.get("passes") == scoring.figures.get("passes")
            and first.question.decoding == scoring.question.decoding
        ]
        return pairs if len(pairs) == len(self.scored.by_line[line]) else []

    def _varying_of(self, line: ScoredLine, metric: str) -> _Varying | None:
        if (line, metric) not in self._varying:
            singles = [(scoring,) for scoring in self.scored.by_line[line]]
            seeds = self._with_reference(line) if metric == "auroc" else singles
            self._varying[line, metric] = _varying([list(sets) for sets in seeds], metric)
        return self._varying[line, metric]


def measures_of(all_scored: list[Scored], first_name: str) -> list[Measures]:
    reference = next((scored for scored in all_scored if scored.name == first_name), None)
    return [Measures(scored, reference) for scored in all_scored]


def _varying(seeds: list[list[Scoring]], metric: str) -> _Varying | None:
    """Estimate a metric from each seed's evaluations, of which only `auroc` takes two."""
    names = {tuple(tuple(unit.name for unit in one.units) for one in sets) for sets in seeds}
    units = names.pop()
    if names or min(map(len, units)) < 2:
        return None
    if ratio := METRICS[metric].ratio:
        estimate = ratio_estimate([scoring for (scoring,) in seeds], ratio)
    elif metric == "aurc":
        estimate = aurc_estimate([_utterances(scoring) for (scoring,) in seeds])
    else:
        pairs = [(_utterances(first), _utterances(other)) for first, other in seeds]
        estimate = auroc_estimate(pairs, same_units=units[0] == units[1])
    kinds = dict.fromkeys(
        "speakers" if all(unit.name == unit.speaker for unit in one.units) else "utterances"
        for one in seeds[0]
    )
    return _Varying(estimate, units, ", ".join(kinds))


def _utterances(scoring: Scoring) -> Utterances:
    if scoring.utterances is None:
        raise UserError("a scoring has an AURC without its utterances: delete it, and score again")
    return scoring.utterances


def _auroc(first: Utterances, other: Utterances) -> float:
    confidences = [np.array(one.confidences) for one in (first, other)]
    return ranking.auroc(*confidences, *(np.ones((len(own), 1)) for own in confidences)).item()


def _by_speaker(scorings: list[Scoring], ratio: Ratio) -> pd.DataFrame:
    units: list[Unit] = [unit for scoring in scorings for unit in scoring.units]
    sums = pd.DataFrame(map(dict, units)).drop(columns="name").groupby("speaker").sum()
    rates = ratio.scale * sums[ratio.amount] / sums[ratio.size].where(sums[ratio.size] > 0)
    return pd.DataFrame({"labels": sums["labels"] // len(scorings), "rate": rates})
