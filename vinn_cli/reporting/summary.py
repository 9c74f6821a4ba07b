"""The record of figures for each line. Its keys are the fields of the report's JSON and CSV."""

import logging
import math
import statistics
from collections import Counter
from typing import Any

import numpy as np

from vinn_cli.reporting.comparison import Comparison, Line
from vinn_cli.reporting.differences import (
    KEYS,
    Scores,
    baseline_of,
    difference_figures,
    is_comparable,
    scores_of,
)
from vinn_cli.reporting.naming import distribution_text
from vinn_cli.reporting.paper import ROWS, PaperRow
from vinn_cli.reporting.statistics import seed_interval
from vinn_cli.runs.records import Result
from vinn_cli.runs.rows import row_definitions

log = logging.getLogger(__name__)

Record = dict[str, Any]

_LINE_KEYS = ("corpus", "model", "protocol", "row", "method", "name", "variant", "seeds")


def records_of(comparison: Comparison) -> list[Record]:
    records = [
        _record(comparison, line) | difference_figures(line, comparison)
        for line in comparison.lines
    ]
    if not comparison.shows_paper:
        return [
            {k: v for k, v in record.items() if not k.startswith("paper_")} for record in records
        ]
    return records


def speaker_records(comparison: Comparison) -> list[Record]:
    """Return a record for each line and test speaker."""
    records = []
    for line in comparison.lines:
        scores = scores_of(line) if line.finished else None
        if not (scores and all(scores.speakers)):
            if scores:
                log.warning("left out %s: its test.tsv does not name every speaker", line.name)
            continue
        ours, baseline = scores.by_speaker(scores.speakers), baseline_of(line, comparison)
        errors, differences = _rates(ours), [None] * len(ours.names)
        theirs = baseline and is_comparable(line, baseline, comparison) and scores_of(baseline)
        if theirs and theirs.names == scores.names:
            differences = (errors - _rates(theirs.by_speaker(scores.speakers))).tolist()
        shared = about_line(comparison, line)
        for number, speaker in enumerate(ours.names):
            figures = {"labels": int(ours.labels[number]), "error": float(errors[number])}
            records.append(
                shared | {"speaker": speaker} | figures | {"difference": differences[number]}
            )
    return records


def about_line(comparison: Comparison, line: Line) -> Record:
    return {key: value for key, value in _record(comparison, line).items() if key in _LINE_KEYS}


def _rates(scores: Scores) -> np.ndarray:
    return 100 * scores.errors.mean(axis=0) / scores.labels


def _record(comparison: Comparison, line: Line) -> Record:
    settings = line.example.settings if line.runs else row_definitions()[line.method.key]
    statuses = Counter(run.result.status for run in line.runs)
    status = next((s for s in ("finished", "running", "failed") if statuses[s]), "missing")
    row = line.example.row if line.runs else line.method.key
    paper = _papers_row(line)
    return {
        "corpus": comparison.corpus,
        "model": comparison.example.model,
        "protocol": comparison.example.protocol,
        "row": row,
        "name": line.name,
        "variant": line.variant_text,
        "posterior": distribution_text("posterior", settings["posterior"]),
        "prior": distribution_text("prior", settings["prior"]),
        "status": "unfinished" if status == "running" else status,
        "seeds": len(line.finished),
        "seed_list": line.values("seed"),
        "unfinished": statuses["running"],
        "failed": statuses["failed"],
        **_error_figures(line),
        "epochs": line.means.get("epochs"),
        "difference": None,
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
        "held_out_by": comparison.example.held_out_by,
        "ngram_error": line.means.get("ngram_error"),
        **dict.fromkeys(KEYS),
    }


def _papers_row(line: Line) -> PaperRow | None:
    """Return the paper's row for this line. A variant has one only if `--best` chose it."""
    if "pruning" in line.settings:  # the paper's table is of unpruned networks
        return None
    return ROWS.get(line.method.key if line.tried or not line.runs else line.example.row or "")


def _error_figures(line: Line) -> Record:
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
    """Return whether the limit on epochs cut a run short. The end of a schedule does not count."""
    schedule = result.settings["trainer"].get("schedule_epochs")
    return result.stop_reason == "max_epochs" and (result.epochs_run or 0) < (schedule or math.inf)
