"""A line's figures. They are the keys of the report's JSON and CSV."""

import functools
import logging
import math
import statistics
from collections import Counter
from typing import Any

import numpy as np

from vinn_cli.errors import UserError
from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.naming import distribution_text
from vinn_cli.reporting.paper import BASELINE, ROWS, PaperRow
from vinn_cli.reporting.statistics import paired_interval, seed_interval
from vinn_cli.runs.records import Result
from vinn_cli.runs.rows import row_definitions

log = logging.getLogger(__name__)

Record = dict[str, Any]

# These bear on a cost or a noise that maximum likelihood lacks, so its baseline stays the same.
_NO_EFFECT_ON_BASELINE = (
    "posterior",
    "prior",
    "sources.posterior",
    "sources.prior",
    "optimizer.sigma_",
    "trainer.complexity_",
    "trainer.phones_per_weight",
    "pruning",
    "repeat",
)


def records_of(comparison: Comparison) -> list[Record]:
    baselines: dict[str, Line] = {}
    for line in comparison.lines:
        if line.method.key == BASELINE and line.finished:
            baselines.setdefault(_training(line), line)
    return [
        _record(comparison, line) | _difference(line, baselines.get(_training(line)))
        for line in comparison.lines
    ]


def _record(comparison: Comparison, line: Line) -> Record:
    settings = line.example.settings if line.runs else row_definitions()[line.method.key]
    statuses = Counter(run.result.status for run in line.runs)
    status = next((s for s in ("finished", "running", "failed") if statuses[s]), "missing")
    row, paper = line.example.row if line.runs else line.method.key, papers_row(line)
    return {
        "corpus": comparison.corpus,
        "model": comparison.example.model,
        "protocol": comparison.example.protocol,
        "row": row,
        "name": line.name,
        "variant": line.variant_text,
        "posterior": distribution_text(settings["posterior"]),
        "prior": distribution_text(settings["prior"]),
        "status": "unfinished" if status == "running" else status,
        "seeds": len(line.finished),
        "seed_list": line.values("seed"),
        "unfinished": statuses["running"],
        "failed": statuses["failed"],
        **error_figures(line),
        "epochs": line.means.get("epochs"),
        **dict.fromkeys(["difference", "difference_low", "difference_high"]),
        "complexity_weight": line.example.complexity_weight if line.runs else None,
        **_description_length(line),
        "groups_off": line.means.get("groups_off"),
        "comparable": comparison.example.standard_timit,
        "paper_error": paper and paper.error,
        "paper_epochs": paper and paper.epochs,
        "valid_error": line.means.get("valid_error"),
        "method": line.method.key,
        "capped": sum(_is_capped(run.result) for run in line.finished),
        "tried": line.tried,
    }


def papers_row(line: Line) -> PaperRow | None:
    """A variant stands beside the paper's figure only as its method's chosen one."""
    return ROWS.get(line.method.key if line.tried or not line.runs else line.example.row or "")


def error_figures(line: Line) -> Record:
    errors, mean = line.values("error"), line.means.get("error")
    spread = statistics.stdev(errors) if len(errors) > 1 else None
    low, high = (None, None) if spread is None else seed_interval(mean or 0, spread, len(errors))
    return {"error": mean, "error_std": spread, "error_low": low, "error_high": high}


def _description_length(line: Line) -> Record:
    figures = [
        line.means.get(name) for name in ("error_nats", "complexity_nats", "weights", "ratio")
    ]
    if None in figures:
        return dict.fromkeys(["error_bits", "complexity_bits", "bits_per_weight", "ratio"])
    error, complexity, weights, ratio = (figure or 0.0 for figure in figures)
    return {
        "error_bits": error / math.log(2),
        "complexity_bits": complexity / math.log(2),
        "bits_per_weight": complexity / math.log(2) / max(1, weights),
        "ratio": ratio,
    }


def _is_capped(result: Result) -> bool:
    """The end of a schedule is no cap."""
    schedule = result.settings["trainer"].get("schedule_epochs")
    return result.stop_reason == "max_epochs" and (result.epochs_run or 0) < (schedule or math.inf)


def _training(line: Line) -> str:
    """The lines that were chosen are all set against the baseline that was."""
    bearing = {k: v for k, v in line.settings.items() if not k.startswith(_NO_EFFECT_ON_BASELINE)}
    return "chosen" if line.tried else str(sorted(bearing.items()))


def _difference(line: Line, baseline: Line | None) -> Record:
    """Against maximum likelihood trained the same way; a line with no such twin gets none."""
    if not line.finished or baseline is None or baseline is line:
        return {}
    figures = {"difference": (line.means.get("error") or 0) - (baseline.means.get("error") or 0)}
    ours, other = _utterance_errors(line), _utterance_errors(baseline)
    if ours and other and ours[0] == other[0]:
        figures["difference_low"], figures["difference_high"] = paired_interval(
            ours[1] - other[1], ours[2]
        )
    return figures


@functools.lru_cache(maxsize=64)
def _utterance_errors(line: Line) -> tuple[tuple[str, ...], np.ndarray, np.ndarray] | None:
    """Each test utterance's name, errors averaged over the seeds, and length."""
    try:
        names, errors, labels = zip(
            *(run.folder.read_test_errors() for run in line.finished), strict=True
        )
    except UserError as error:
        log.warning("no interval for %s: %s", line.name, error)
        return None
    if len(set(names)) > 1:
        log.warning("no interval for %s: its runs list different test utterances", line.name)
        return None
    return names[0], np.mean(errors, axis=0), labels[0]
