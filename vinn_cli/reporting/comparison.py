"""Runs grouped into lines, and lines into one comparison for each corpus, model and protocol."""

import json
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from vinn_cli.reporting import naming
from vinn_cli.reporting.defaults import Flat, defaults_for, flattened
from vinn_cli.reporting.loading import Run
from vinn_cli.reporting.paper import ROWS
from vinn_cli.runs.records import Result

# They are a table's heading or a line's name already.
_NOT_VARIANTS = ("seed", "protocol", "model", "posterior", "prior", "prior.scope")


@dataclass(eq=False)
class Line:
    """Runs that differ in seed alone. A row of the paper's that nobody ran has none."""

    method: naming.Method
    runs: list[Run]
    repeat: int = 1  # above 1 where a seed was run again, with other figures
    variant: dict[str, str] = field(default_factory=dict)  # how it differs from the defaults
    tried: int | None = None  # the variants among which it was chosen

    @property
    def example(self) -> Result:
        return self.runs[0].result

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.result.status == "finished"]

    @property
    def name(self) -> str:
        shown = self.variant_text if self.tried is None else None
        return f"{self.method.name} ({shown})" if shown else self.method.name

    @property
    def variant_text(self) -> str | None:
        return " ".join(f"{key}={value}" for key, value in self.variant.items()) or None

    def values(self, figure: str) -> list[Any]:
        return [own for run in self.finished if (own := getattr(run.result, figure)) is not None]

    def mean(self, figure: str) -> float | None:
        return statistics.fmean(values) if (values := self.values(figure)) else None


@dataclass
class Comparison:
    example: Result
    corpus: str
    changes: dict[str, str]  # from the defaults, in every line
    lines: list[Line]

    @property
    def heading(self) -> str:
        return f"{self.corpus}, {self.example.model}, protocol {self.example.protocol}"


def compare(runs: list[Run]) -> list[Comparison]:
    tables: dict[tuple[str, str, str], dict[tuple[str, int], Line]] = defaultdict(dict)
    repeats: Counter[Any] = Counter()
    for run in sorted(
        runs, key=lambda r: (r.result.corpus, r.result.model, r.result.protocol, r.result.seed)
    ):
        result = run.result
        table = result.corpus_digest, result.model, result.protocol
        key = json.dumps([result.method, result.settings | {"seed": None}], sort_keys=True)
        repeats[table, key, result.seed] += result.status == "finished"
        repeat = max(1, repeats[table, key, result.seed])
        line = Line(naming.method_of(result), [], repeat)
        tables[table].setdefault((key, repeat), line).runs.append(run)
    corpora = {((r.corpus, r.split), r.corpus_digest) for _, r in runs}
    namesakes = Counter(name for name, _ in corpora)
    return [_comparison(list(lines.values()), namesakes) for lines in tables.values()]


def _comparison(lines: list[Line], namesakes: Counter[Any]) -> Comparison:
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
    if namesakes[example.corpus, example.split] > 1:
        corpus += f" [content {example.corpus_digest[:6]}]"
    present = {line.example.row for line in lines}
    lines += [Line(naming.row_method(row), []) for row in ROWS if row not in present]
    return Comparison(example, corpus, changes, sorted(lines, key=_place))


def _name_variants(lines: list[Line]) -> None:
    """A key with no default of ours, such as one of the user's class, is named where it varies."""
    newest = max(line.example.method for line in lines)
    settings = {line: flattened(line.example.settings) for line in lines}
    seen = defaultdict(set)
    for line, own in settings.items():
        for key, value in own.items():
            seen[_owner(key, line), key].add(str(value))
    for line, own in settings.items():
        defaults = _defaults(line, own)
        for key, value in own.items():
            varies = len(seen[_owner(key, line), key]) > 1
            if key not in _NOT_VARIANTS and (value != defaults[key] if key in defaults else varies):
                line.variant[key] = naming.value_text(value)
        if line.example.method != newest:
            line.variant["method"] = str(line.example.method)
        if line.repeat > 1:
            line.variant["repeat"] = str(line.repeat)


def _owner(key: str, line: Line) -> str | None:
    return line.method.key if "posterior" in key or "prior" in key else None


def _defaults(line: Line, own: Flat) -> Flat:
    defaults = defaults_for(own, line.example.corpus) | {"pruning": None, "sources.init_from": None}
    return defaults | flattened(naming.papers_pairing(line.method))


def _place(line: Line) -> tuple[Any, ...]:
    """Numbers in their own order, not in the alphabet's."""
    own = flattened(line.example.settings) if line.variant else {}
    values = [
        (key, own[key] if isinstance(own.get(key), int | float) else 0, text)
        for key, text in line.variant.items()
    ]
    return line.method, values
