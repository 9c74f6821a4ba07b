"""Validating plain values as settings, with a one-line message for whatever is wrong."""

from typing import Any, TypeVar

from pydantic import ValidationError

from vinn_cli.config.base import Section
from vinn_cli.config.compatibility import check_parts
from vinn_cli.config.settings import Settings
from vinn_cli.utils.errors import UserError

Kind = TypeVar("Kind", bound=Section)


def parse_settings(values: Any, kind: type[Kind]) -> Kind:
    try:
        settings = kind.model_validate(values)
    except ValidationError as error:
        complaints: dict[str, list[str]] = {}
        for problem in error.errors():
            key, complaint = _explain(problem, values)
            complaints.setdefault(key, []).append(complaint)
        lines = [key + ", or ".join(texts) for key, texts in complaints.items()]
        raise UserError("; ".join(lines)) from None
    if isinstance(settings, Settings):
        check_parts(settings)
    return settings


def _explain(problem: Any, values: Any) -> tuple[str, str]:
    """Return the key as the user would type it, and what is wrong with its value."""
    names = []
    for step in problem["loc"]:  # pydantic adds the names of union members, which are not keys
        if isinstance(values, dict) and step in values:
            names.append(step)
            values = values[step]
    key = ".".join(names)
    if problem["type"] == "path_type":
        return "", f"{key} is needed: add {key}=PATH"
    if problem["type"] == "string_pattern_mismatch":
        return "", f"{key}={values} should be auto, cpu, cuda or cuda:N"
    if problem["type"] in ("union_tag_invalid", "union_tag_not_found"):
        return "", f"{key} needs a _target_, or the name of a built-in option, in its YAML file"
    if problem["type"] == "int_type" and isinstance(values, float):
        return f"{key}={values} ", "should be a whole number (in a search, int(interval(A,B)))"
    if problem["type"] == "missing":
        return "", f"{key or 'the config'} lacks {problem['loc'][-1]}"
    return f"{key}={'null' if values is None else values} ", problem["msg"].removeprefix("Input ")
