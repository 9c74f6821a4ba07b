"""The tables and JSON that `vinn evaluate` prints."""

import json
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vinn_cli.reporting.naming import eval_spec_text
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.table import Column, Table
from vinn_cli.runs.scorings import Scoring

if TYPE_CHECKING:
    from vinn_cli.evaluation.scorer import EvalResult

_COLUMNS = [
    Column("utterances", "Utterances", "d"),
    Column("speakers", "Speakers", "d"),
    Column("labels", "Phones", "d"),
    Column("error", "Error", ".2f"),
    Column("substitutions", "Substitutions", "d"),
    Column("deletions", "Deletions", "d"),
    Column("insertions", "Insertions", "d"),
    Column("nll", "Nats a phone", ".3f"),
    Column("ece", "Calibration error", ".3f"),
    Column("aurc", "AURC", ".2f"),
]
_CONFIDENCE_COLUMNS = [
    Column("confidence_correlation", "Spearman, confidence against error", ".2f"),
    Column("confident_half_error", "Error, surer half", ".2f"),
    Column("doubtful_half_error", "Error, other half", ".2f"),
]


def caption_of(scoring: Scoring) -> str:
    caption = eval_spec_text(scoring.question)
    if count := scoring.figures["trained_on"]:
        caption += f", with {count} utterance(s) that the model has trained on"
    elif count is None:
        caption += ", which the model cannot rule out having trained on"
    return caption


def print_one(result: "EvalResult", runs: int, format_name: str) -> None:
    record, caption = _record(result.scoring), caption_of(result.scoring)
    if runs > 1:
        record, caption = record | {"ensemble": runs}, f"{caption}, an ensemble of {runs}"
    if format_name == "json":
        print(json.dumps(record | _details(result), indent=1, allow_nan=False))
    else:
        print_records([Table(caption, _columns([record]), [record])], format_name)


def print_many(results: dict[tuple[str, ...], "EvalResult"], format_name: str) -> None:
    """Print the result of each run, or of each ensemble of runs."""
    by_caption = defaultdict(list)
    for names, result in results.items():
        details = _details(result) if format_name == "json" else {}
        by_caption[caption_of(result.scoring)].append(
            _about_runs(names, format_name in ("csv", "json")) | _record(result.scoring) | details
        )
    tables = [
        Table(caption, [Column("run", "Run"), *_columns(records)], records)
        for caption, records in by_caption.items()
    ]
    print_records(tables, format_name)


def _about_runs(names: tuple[str, ...], for_programs: bool) -> dict[str, Any]:
    if len(names) == 1:
        return {"run": names[0] if for_programs else Path(names[0]).name}
    if for_programs:
        return {"run": None, "ensemble": len(names), "members": list(names)}
    return {"run": f"{Path(names[0]).name} + {len(names) - 1} more seed(s)"}


def _record(scoring: Scoring) -> dict[str, Any]:
    question = scoring.question
    record = {"corpus": question.corpus, "split": question.split, **scoring.figures}
    record |= {"samples": question.samples} if question.samples else {}
    return record | {"condition": question.condition["name"]}


def _details(result: "EvalResult") -> dict[str, Any]:
    return {"reliability": result.scoring.reliability, "unpronounced": result.unpronounced}


def _columns(records: list[dict[str, Any]]) -> list[Column]:
    columns = list(_COLUMNS)
    if any(record["nll_share"] < 1 for record in records):
        columns.append(Column("nll_share", "Phones that the nats cover", ".1%"))
    if any(record["passes"] > 1 for record in records):
        columns += _CONFIDENCE_COLUMNS
    return columns
