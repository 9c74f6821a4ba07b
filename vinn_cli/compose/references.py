"""Reading `${oc.env:NAME}` in settings.

The arguments of a custom class are not read here, but when the class is built.
"""

import re
from pathlib import Path
from typing import Any

from vinn_cli.compose.groups import Tree
from vinn_cli.compose.words import PATH_KEYS
from vinn_cli.utils.environment import REFERENCE, filled_from_environment, with_each_text
from vinn_cli.utils.errors import UserError

_PLACES = (*PATH_KEYS, "features.model")
_OURS_IN_ANY_SECTION = ("_target_", "features.sample_rate", "features.normalise")
_UNESCAPED = re.compile(rf"\\\$\{{(?:oc\.decode:\\\$\{{)?|({REFERENCE.pattern})")


def shielded(tree: Tree) -> Tree:
    """Escape references to the environment, so that they survive the other interpolations."""

    def escaped(match: re.Match[str]) -> str:
        return match[1].replace("${", r"\${") if match[1] else match[0]

    def shield(text: str) -> str:
        text = _UNESCAPED.sub(escaped, text)
        if re.search(r"(?<!\\)\$\{\s*oc\.env\b|(?<!\\)\$\{[^}]*\\\$\{", text):
            raise UserError(
                f"{text} nests interpolations around the environment's value, which would then be "
                "stored: write ${oc.env:NAME}, or ${oc.decode:${oc.env:NAME}} for a number"
            )
        return text

    return with_each_text(tree, shield)


def fill_built_in_keys(plain: Tree) -> dict[str, str]:
    """Fill built-in keys from the environment, in place.

    Return the references that gave paths, which are stored instead of those paths.
    """
    references = {}
    for key, section, name in _our_referring_keys(plain):
        if key == "data.title":
            raise UserError(
                "data.title is stored and printed, so it cannot come from ${oc.env:...}"
            )
        reference, section[name] = section[name], filled_from_environment(section[name])
        if key in PATH_KEYS or (key in _PLACES and Path(str(section[name])).is_dir()):
            references[key] = reference
    return references


def fill_paths_that_exist(plain: Tree) -> None:
    """Fill in only the references that give existing paths.

    This is for a stored run, whose corpus may not be needed. No other value from the environment is
    ever shown or sent.
    """
    for key, section, name in _our_referring_keys(plain):
        try:
            value = filled_from_environment(section[name])
        except UserError:
            continue
        if key in _PLACES and Path(str(value)).expanduser().exists():
            section[name] = value


def _our_referring_keys(plain: Tree) -> list[tuple[str, dict[str, Any], str]]:
    """Return each built-in key that refers to the environment, as (dotted key, section, name)."""
    found = []
    sections = {f"{group}.": values for group, values in plain.items() if isinstance(values, dict)}
    for prefix, section in (sections | {"": plain}).items():
        for name, value in section.items():
            is_ours = "_target_" not in section or {name, prefix + name} & {*_OURS_IN_ANY_SECTION}
            if is_ours and not isinstance(value, dict) and REFERENCE.search(str(value)):
                found.append((prefix + name, section, name))
    return found
