"""Runs grouped into lines, and lines into one comparison for each corpus, model and protocol."""

import json
import logging
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from vinn_cli.config import row_definitions
from vinn_cli.errors import UserError
from vinn_cli.reporting import naming
from vinn_cli.reporting.loading import Run
from vinn_cli.reporting.paper import BASELINE, ROWS
from vinn_cli.reporting.statistics import paired_interval, seed_interval
from vinn_cli.runs.folder import RunFolder

log = logging.getLogger(__name__)

_AVERAGED = ["error", "epochs", "weights", "error_nats", "complexity_nats", "ratio", "groups_off"]
_PAIRING_KEYS = ("row", "posterior", "prior", "seed", "data", "protocol", "model")
# These bear on a cost or a noise that maximum likelihood lacks, so its baseline stays the same.
_NO_EFFECT_ON_BASELINE = ("posterior.", "optimizer.sigma_", "trainer.complexity_weight", "pruning")


@dataclass
class Line:
    """Runs that differ in seed alone. A row of the paper's that nobody ran has none."""

    row: str | None
    runs: list[Run]
    variant: dict[str, str] = field(default_factory=dict)  # how it differs from the table's base
    record: dict[str, Any] = field(default_factory=dict)

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.status == "finished"]


@dataclass
class Comparison:
    example: Run  # of the base settings
    corpus: str
    changes: dict[str, str]  # settings typed for the base itself
    lines: list[Line]


def compare(runs: list[Run]) -> list[Comparison]:
    tables: dict[tuple[str, str, str], dict[str, Line]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: (run.corpus, run.model, run.protocol, run.seed)):
        lines = tables[run.corpus_digest, run.model, run.protocol]
        key = json.dumps([run.method, run.settings | {"seed": None}], sort_keys=True)
        lines.setdefault(key, Line(run.row, [])).runs.append(run)
    names = Counter(name for name, _ in {((r.corpus, r.split), r.corpus_digest) for r in runs})
    comparisons = [_comparison(list(lines.values()), names) for lines in tables.values()]
    averages = _averages([line for comparison in comparisons for line in comparison.lines])
    for comparison in comparisons:
        for line in comparison.lines:
            line.record = _record(comparison, line, averages.get(id(line), {}))
        _add_differences(comparison.lines)
    return comparisons


def _comparison(lines: list[Line], names: Counter[Any]) -> Comparison:
    settings = [
        naming.variant_settings(line.runs[0].settings) | {"method": str(line.runs[0].method)}
        for line in lines
    ]
    shared = [
        json.dumps({k: v for k, v in own.items() if not k.startswith("posterior.")}, sort_keys=True)
        for own in settings
    ]
    popularity = Counter(shared)
    # The base is what was run with the least typed, so a variant is named for what was changed.
    order = sorted(
        range(len(lines)),
        key=lambda i: (
            -lines[i].runs[0].method,
            len(_typed(lines[i], settings[i])),
            -popularity[shared[i]],
            shared[i],
        ),
    )
    first = order[0]
    posterior_bases: dict[str, dict[str, str]] = {}
    for index in order:
        line, own = lines[index], settings[index]
        details = posterior_bases.setdefault(line.runs[0].posterior, own)
        base = {k: v for k, v in settings[first].items() if not k.startswith("posterior.")}
        typed = _typed(line, own)
        base |= {
            k: v
            for k, v in details.items()
            if k.startswith("posterior.") and (details is not own or k not in typed)
        }
        line.variant = _differences(own, base, typed)
    example = lines[first].runs[0]
    corpus = f"{example.corpus} ({example.split} split)" if example.split else example.corpus
    if names[example.corpus, example.split] > 1:
        corpus += f" [content {example.corpus_digest[:6]}]"
    changes = {
        k: settings[first][k]
        for k in _typed(lines[first], settings[first])
        if k not in lines[first].variant
    }
    present = {line.row for line in lines}
    lines = [lines[index] for index in order] + [
        Line(row, []) for row in ROWS if row not in present
    ]
    return Comparison(example, corpus, changes, sorted(lines, key=_place))


def _typed(line: Line, own: dict[str, str]) -> list[str]:
    return min(
        ([k for k in run.changed if k in own and k not in _PAIRING_KEYS] for run in line.runs),
        key=len,
    )


def _differences(own: dict[str, str], base: dict[str, str], typed: list[str]) -> dict[str, str]:
    """Another group, such as optimizer=sgd, speaks for its settings that were not typed."""
    different = {key: value for key, value in own.items() if base.get(key) != value}
    return {
        key: value
        for key, value in different.items()
        if "." not in key or key.partition(".")[0] not in different or key in typed
    }


def _place(line: Line) -> tuple[int, str, str]:
    if line.row in ROWS:
        return list(ROWS).index(line.row), "", str(line.variant) if line.variant else ""
    run = line.runs[0]
    pairing = str([run.settings["prior"], run.settings["posterior"].get("sigma")])
    rank = len(ROWS) + (run.posterior != "spike_slab")
    return rank, run.posterior + pairing, str(line.variant) if line.variant else ""


def _averages(lines: list[Line]) -> dict[int, dict[str, Any]]:
    rows = [
        [id(line), *(getattr(run, name) for name in _AVERAGED)]
        for line in lines
        for run in line.finished
    ]
    frame = pd.DataFrame(rows, columns=["line", *_AVERAGED]).set_index("line").astype(float)
    by_line = frame.groupby("line")
    averages = by_line.mean().assign(error_std=by_line["error"].std())
    return {
        int(line): {
            name: None if math.isnan(v) else v
            for name, v in zip(averages.columns, values, strict=True)
        }
        for line, values in zip(averages.index, averages.to_numpy().tolist(), strict=True)
    }


def _record(comparison: Comparison, line: Line, average: dict[str, Any]) -> dict[str, Any]:
    settings = line.runs[0].settings if line.runs else row_definitions()[line.row or ""]
    posterior, prior = settings["posterior"], settings["prior"]
    name = naming.pairing_name(line.row, posterior["name"], prior["name"])
    variant = " ".join(f"{key}={value}" for key, value in line.variant.items())
    statuses = Counter(run.status for run in line.runs)
    status = next((s for s in ("finished", "running", "failed") if statuses[s]), "missing")
    interval: tuple[float | None, float | None] = (None, None)
    if average.get("error_std") is not None:
        interval = seed_interval(average["error"], average["error_std"], len(line.finished))
    bits = dict.fromkeys(["error_bits", "complexity_bits", "bits_per_weight"])
    if average.get("ratio") is not None:
        bits["error_bits"] = average["error_nats"] / math.log(2)
        bits["complexity_bits"] = average["complexity_nats"] / math.log(2)
        bits["bits_per_weight"] = (
            average["complexity_nats"] / math.log(2) / max(1, average["weights"])
        )
    paper = ROWS.get(line.row or "")
    return {
        "corpus": comparison.corpus,
        "model": comparison.example.model,
        "protocol": comparison.example.protocol,
        "row": line.row,
        "name": f"{name} ({variant})" if variant else name,
        "variant": variant or None,
        "posterior": naming.distribution_text(posterior),
        "prior": naming.distribution_text(prior),
        "status": "unfinished" if status == "running" else status,
        "seeds": len(line.finished),
        "seed_list": [run.seed for run in line.finished],
        "unfinished": statuses["running"],
        "failed": statuses["failed"],
        "error": average.get("error"),
        "error_std": average.get("error_std"),
        "error_low": interval[0],
        "error_high": interval[1],
        "epochs": average.get("epochs"),
        **dict.fromkeys(["difference", "difference_low", "difference_high"]),
        "complexity_weight": line.runs[0].complexity_weight if line.runs else None,
        **bits,
        "ratio": average.get("ratio"),
        "groups_off": average.get("groups_off"),
        "comparable": comparison.example.standard_timit,
        "paper_error": paper and paper.error,
        "paper_epochs": paper and paper.epochs,
    }


def _add_differences(lines: list[Line]) -> None:
    """Against maximum likelihood trained the same way; a line with no such twin gets none."""

    def training(line: Line) -> str:
        return str(
            sorted(i for i in line.variant.items() if not i[0].startswith(_NO_EFFECT_ON_BASELINE))
        )

    baselines: dict[str, Line] = {}
    for line in lines:
        if line.row == BASELINE and line.finished:
            baselines.setdefault(training(line), line)
    errors = {id(line): _utterance_errors(line) for line in baselines.values()}
    for line in lines:
        baseline = baselines.get(training(line))
        if not line.finished or baseline is None or baseline is line:
            continue
        line.record["difference"] = line.record["error"] - baseline.record["error"]
        own, other = _utterance_errors(line), errors[id(baseline)]
        if own and other and own[0] == other[0]:
            low, high = paired_interval(own[1] - other[1], own[2])
            line.record |= {"difference_low": low, "difference_high": high}


def _utterance_errors(line: Line) -> tuple[tuple[str, ...], np.ndarray, np.ndarray] | None:
    """Each test utterance's name, errors averaged over the seeds, and length."""
    try:
        names, errors, labels = zip(
            *(RunFolder(r.path).read_test_errors() for r in line.finished), strict=True
        )
    except UserError as error:
        log.warning("no interval for %s: %s", line.record["name"], error)
        return None
    if len(set(names)) > 1:
        log.warning(
            "no interval for %s: its runs list different test utterances", line.record["name"]
        )
        return None
    return names[0], np.mean(errors, axis=0), labels[0]
