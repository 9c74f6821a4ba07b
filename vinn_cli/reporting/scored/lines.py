"""Grouping of saved evaluations into lines: one for each method, and one for each ensemble."""

import logging
from collections import defaultdict
from typing import NamedTuple

from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.differences import baseline_of, is_comparable, share_point_estimates
from vinn_cli.reporting.loading import Run, saved_scorings
from vinn_cli.runs.scorings import EvalSpec, Scoring, scoring_names, stamp_of
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)


class ScoredLine(NamedTuple):
    """A line of a table: single runs, or ensembles that are made up alike."""

    members: tuple[Line, ...]  # the line that each run of an ensemble belongs to
    name: str

    @property
    def ensemble(self) -> int | None:
        return len(self.members) if len(self.members) > 1 else None

    @property
    def method(self) -> frozenset[Line]:
        """Return what single runs have in common with their ensembles."""
        return frozenset(self.members)

    @property
    def is_mixed(self) -> bool:
        return len(self.method) > 1


class Scored(NamedTuple):
    """The evaluations that one comparison's runs have saved under one name."""

    name: str
    comparison: Comparison
    by_line: dict[ScoredLine, list[Scoring]]  # one for each seed, or for each ensemble

    @property
    def question(self) -> EvalSpec:
        """Return the specification of the single runs, if there are any."""
        return self.by_line[min(self.by_line, key=lambda line: len(line.members))][0].question

    def baseline_of(self, line: ScoredLine) -> ScoredLine | None:
        """Return the line to compare with. An ensemble is a baseline only to others of its size."""
        comparison, first = self.comparison, line.members[0]
        # An ensemble of the baseline's own runs is compared with those runs.
        single = baseline_of(first, comparison) or (
            first if first in comparison.baselines else None
        )
        if single is None or not all(is_comparable(m, single, comparison) for m in line.members):
            return None
        wanted = (single,), (single,) * len(line.members)
        others = (other for other in self.by_line if other.members in wanted and other != line)
        return next(others, None)

    def are_seeds_paired(self, line: ScoredLine, other: ScoredLine) -> bool:
        if line.ensemble or other.ensemble:
            return False
        return share_point_estimates(self._scored_runs(line), self._scored_runs(other))

    def _scored_runs(self, line: ScoredLine) -> list[Run]:
        run_of = {stamp_of(run.result): run for run in line.members[0].finished}
        return [run_of[scoring.models[0]] for scoring in self.by_line[line]]


def saved_names(comparisons: list[Comparison]) -> list[str]:
    runs = [run for one in comparisons for line in one.lines for run in line.finished]
    return sorted({name for run in runs for name in scoring_names(run.folder)})


def load_scored(comparisons: list[Comparison], names: list[str]) -> list[list[Scored]]:
    """Return, for each comparison, its saved evaluations that have one of these names."""
    found = [
        [scored for name in names if (scored := _scored(comparison, comparisons, name))]
        for comparison in comparisons
    ]
    if absent := set(names) - {scored.name for each in found for scored in each}:
        saved = [name for name in saved_names(comparisons) if name not in absent]
        hint = f"saved: {', '.join(saved)}" if saved else "`vinn evaluate --save` makes one"
        raise UserError(f"--scored: no run here has a scoring {', '.join(sorted(absent))}; {hint}")
    return found


def lines_in(all_scored: list[Scored]) -> list[ScoredLine]:
    """Return the lines that any of one comparison's evaluations has, in the table's order."""
    lines = dict.fromkeys(line for scored in all_scored for line in scored.by_line)
    return sorted(lines, key=lambda line: _place(line, all_scored[0].comparison))


def _place(line: ScoredLine, comparison: Comparison) -> tuple[bool, int, int, str]:
    """Put each ensemble after its members, and the mixed ones last."""
    return line.is_mixed, comparison.lines.index(line.members[0]), len(line.members), line.name


def _scored(comparison: Comparison, comparisons: list[Comparison], name: str) -> Scored | None:
    # An ensemble may have members in other tables. This table's own lines come first.
    tables = [comparison, *(other for other in comparisons if other is not comparison)]
    labels = {
        line: line.name if table is comparison else f"{line.name} [{table.heading}]"
        for table in tables
        for line in table.lines
    }
    line_of = {stamp_of(run.result): line for line in reversed(labels) for run in line.finished}
    found: dict[ScoredLine, list[tuple[Run, Scoring]]] = defaultdict(list)
    for run, scoring in _saved_once(comparison, name):
        if not line_of.keys() >= set(scoring.models):
            reason = "a run of its ensemble is gone, retrained or not in this report"
            log.warning("left out %s of %s: %s", name, run.folder.path.name, reason)
            continue
        members = sorted((line_of[stamp] for stamp in scoring.models), key=list(labels).index)
        title = " + ".join(labels[member] for member in dict.fromkeys(members))
        if len(members) > 1:
            counts = [str(members.count(member)) for member in dict.fromkeys(members)]
            title += f", ensemble of {' + '.join(counts)}"
        found[ScoredLine(tuple(members), title)].append((run, scoring))
    if not found:
        return None
    _check_specs(name, found)
    lines = sorted(found, key=lambda line: _place(line, comparison))
    return Scored(name, comparison, {line: [one for _, one in found[line]] for line in lines})


def _saved_once(comparison: Comparison, name: str) -> list[tuple[Run, Scoring]]:
    """Return the evaluations of this name. An ensemble's is stored with each of its members."""
    saved: dict[tuple[str, ...], tuple[Run, Scoring]] = {}
    for run in (run for line in comparison.lines for run in line.finished):
        for scoring in saved_scorings(run, name):
            saved.setdefault(tuple(scoring.models), (run, scoring))
    return list(saved.values())


def _check_specs(name: str, found: dict[ScoredLine, list[tuple[Run, Scoring]]]) -> None:
    """Refuse evaluations that differ. Only an ensemble may have its own number of draws."""
    first_run, first = found[min(found, key=lambda line: len(line.members))][0]
    for line, saved in found.items():
        samples = (saved[0][1] if line.ensemble else first).question.samples
        expected = first.question.model_copy(update={"samples": samples})
        for run, scoring in saved:
            keys = [key for key, value in expected if value != getattr(scoring.question, key)]
            if keys := [key for key in keys if key != "corpus"]:
                raise UserError(
                    f"the scorings called {name} in {first_run.folder.path} and {run.folder.path} "
                    f"differ in their {' and '.join(keys)}: score all the runs again with one "
                    "command"
                )
