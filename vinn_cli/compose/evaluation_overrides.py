"""The overrides that only `vinn evaluate` takes: a test condition and a phone mapping."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vinn_cli.compose.words import expand, key_and_text
from vinn_cli.config.condition import ConditionConfig, ScoringSettings
from vinn_cli.config.defaults import CONF_DIR, shipped
from vinn_cli.config.validation import parse_settings
from vinn_cli.utils.errors import UserError


class EvaluationOverrides(NamedTuple):
    condition: ConditionConfig
    phone_table: Path | None
    others: list[str]


def parse_evaluation_overrides(words: Sequence[str]) -> EvaluationOverrides:
    """Parse the condition and `data.map`, and pass the other overrides on unchanged."""
    ours = [word for word in words if _is_ours(key_and_text(word)[0])]
    (typed,) = expand(ours)
    table, name = typed.pop("data.map", None), typed.pop("condition", "clean")
    names = sorted(file.stem for file in (CONF_DIR / "condition").glob("*.yaml"))
    if name not in names:
        raise UserError(f"no condition {name!r}; choose from {', '.join(names)}")
    values = dict(shipped(f"condition/{name}"))
    keys = [f"condition.{key}" for key in values if key != "name"]
    for key, value in typed.items():
        if key not in keys:
            known = ", ".join(keys) or "none"
            raise UserError(f"condition={name} has no setting {key}; its settings: {known}")
        values[key.removeprefix("condition.")] = value
    if values.get("path") and "condition.seconds" in typed:
        raise UserError("condition.seconds is for a generated room: leave out condition.path")
    condition = parse_settings({"condition": values}, ScoringSettings).condition
    return EvaluationOverrides(
        condition, table and Path(table), [w for w in words if w not in ours]
    )


def _is_ours(key: str) -> bool:
    return key == "data.map" or key.partition(".")[0] == "condition"
