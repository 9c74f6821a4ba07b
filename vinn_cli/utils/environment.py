"""Reading values from the environment.

They may be secrets, so settings store only the reference, `${oc.env:NAME}`.
"""

import re
from collections.abc import Callable
from typing import Any

from vinn_cli.utils.errors import UserError, first_line

_VARIABLE = r"\$\{\s*oc\.env\s*:[^${}]*\}"
REFERENCE = re.compile(rf"\$\{{\s*oc\.decode\s*:\s*{_VARIABLE}\s*\}}|{_VARIABLE}")


def with_each_text(value: Any, change: Callable[[str], Any]) -> Any:
    """Apply `change` to every string, at any depth of lists and dictionaries."""
    if isinstance(value, dict):
        return {key: with_each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def filled_from_environment(value: Any) -> Any:
    def filled(text: str) -> Any:
        if REFERENCE.fullmatch(text):  # it may decode to a number
            return _value_of(text)
        return REFERENCE.sub(lambda reference: str(_value_of(reference[0])), text)

    return with_each_text(value, filled)


def _value_of(reference: str) -> Any:
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        resolved: Any = OmegaConf.to_container(OmegaConf.create([reference]), resolve=True)
    except OmegaConfBaseException as error:
        reason = first_line(error).rpartition("interpolation: ")[2].strip('"')
        raise UserError(f"this run needs {reference} from the environment: {reason}") from None
    return resolved[0]
