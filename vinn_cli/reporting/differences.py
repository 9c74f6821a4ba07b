"""The difference between each line and its baseline, with a confidence interval."""

import functools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.loading import Run
from vinn_cli.reporting.statistics import Estimate, crossed_interval, unit_rates
from vinn_cli.runs.scorings import LEAST_SPEAKERS
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

KEYS = (
    "speaker_low",
    "speaker_high",
    "interval_low",
    "interval_high",
    "interval_over",
    "trained_otherwise",
)
# These define a method, or affect only its cost or its noise, so a fair pair may differ in them.
_METHOD_KEYS = (
    "posterior",
    "prior",
    "sources.posterior",
    "sources.prior",
    "optimizer.sigma_",
    "trainer.complexity_",
    "trainer.phones_per_weight",
    "decoding.lm_beside",
    "pruning",
    "repeat",
)
# A method may have conditional defaults for these, which are as much a part of it as its prior.
_TUNED_KEYS = ("optimizer", "trainer.batch_size")


class Scores(NamedTuple):
    """The errors of a line's runs on each test utterance."""

    names: tuple[str, ...]
    errors: np.ndarray  # [seeds, utterances]
    labels: np.ndarray
    speakers: tuple[str, ...]

    def estimate(self) -> Estimate:
        return Estimate.of_rates(100 * unit_rates(self.errors, self.labels))

    def by_speaker(self, speakers: tuple[str, ...]) -> "Scores":
        names = tuple(sorted(set(speakers)))
        places = {name: place for place, name in enumerate(names)}
        owners = [places[speaker] for speaker in speakers]
        sums = np.array([np.bincount(owners, row) for row in (*self.errors, self.labels)], np.int64)
        return Scores(names, sums[:-1], sums[-1], names)


def baseline_of(line: Line, comparison: Comparison) -> Line | None:
    """Return the baseline's line that was trained most like this one.

    Under `--best`, a chosen variant is compared with the baseline's chosen variant.
    """
    lines = [other for other in comparison.baselines if bool(other.tried) == bool(line.tried)]
    lines = lines or comparison.baselines
    nearest = min(
        lines, key=lambda o: (len(_differing_keys(line, o)), len(o.variant)), default=None
    )
    return None if nearest is line or not line.finished else nearest


def is_comparable(line: Line, baseline: Line, comparison: Comparison) -> bool:
    were_chosen = bool(line.tried and baseline.tried)
    return were_chosen or bool(comparison.against) or not _differing_keys(line, baseline)


def _differing_keys(line: Line, other: Line) -> list[str]:
    """Return the settings of training and scoring in which two lines' stored values differ."""
    keys = [key for key in line.settings | other.settings if not key.startswith(_METHOD_KEYS)]
    keys = [key for key in keys if line.settings.get(key) != other.settings.get(key)]
    departing = {key for run in line.runs + other.runs for key in run.result.departures}
    keys = [key for key in keys if key in departing or not key.startswith(_TUNED_KEYS)]
    return [key for key in keys if "." not in key or key.partition(".")[0] not in keys]


def difference_figures(line: Line, comparison: Comparison) -> dict[str, Any]:
    if not (baseline := baseline_of(line, comparison)):
        return {}
    figures: dict[str, Any] = {"trained_otherwise": _differing_keys(line, baseline) or None}
    if not is_comparable(line, baseline, comparison):
        return figures
    figures["difference"] = line.means["error"] - baseline.means["error"]
    ours, theirs = scores_of(line), scores_of(baseline)
    if not (ours and theirs and ours.names == theirs.names and len(ours.names) > 1):
        return figures
    speakers, units = max(ours.speakers, theirs.speakers, key=all), "utterances"
    if all(speakers) and len(set(speakers)) >= LEAST_SPEAKERS:
        ours, theirs, units = ours.by_speaker(speakers), theirs.by_speaker(speakers), "speakers"
    are_paired = share_point_estimates(line.finished, baseline.finished)
    figures |= interval_figures(ours.estimate(), theirs.estimate(), units, are_paired)
    if units == "speakers":
        figures |= {
            "speaker_low": figures["interval_low"],
            "speaker_high": figures["interval_high"],
        }
    return figures


def share_point_estimates(ours: Sequence[Run], theirs: Sequence[Run]) -> bool:
    """Return whether each pair of runs has one trained network, as a post-hoc method makes it.

    The luck of a seed is then the same on both sides, and cancels in their difference.
    """
    our_ids, their_ids = (
        [run.result.point_estimate or run.result.id for run in runs] for runs in (ours, theirs)
    )
    return our_ids == their_ids and any(run.result.point_estimate for run in (*ours, *theirs))


def interval_figures(
    ours: Estimate, theirs: Estimate, units: str, are_seeds_paired: bool
) -> dict[str, Any]:
    """Return the interval of the difference between two lines."""
    systems = [ours.less(theirs)] if are_seeds_paired else [ours, theirs]
    low, high = crossed_interval(*systems)
    over = sources_text(units, ours, theirs)
    return {"interval_low": low, "interval_high": high, "interval_over": over}


def sources_text(units: str, *systems: Estimate) -> str:
    """Name the sources of chance that an interval of these systems covers."""
    has_seeds = [system.seeds > 1 for system in systems]
    if all(has_seeds):
        return f"{units} and seeds"
    return f"{units} and one side's seeds" if any(has_seeds) else units


@functools.lru_cache(maxsize=64)
def scores_of(line: Line) -> Scores | None:
    try:
        runs = [run.folder.read_test_errors() for run in line.finished]
    except UserError as error:
        log.warning("no interval for %s: %s", line.name, error)
        return None
    if len({run.names for run in runs}) > 1:
        log.warning("no interval for %s: its runs list different test utterances", line.name)
        return None
    speakers = max((run.speakers for run in runs), key=all)
    return Scores(runs[0].names, np.array([run.errors for run in runs]), runs[0].labels, speakers)
