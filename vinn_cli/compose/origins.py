"""Printing settings as YAML, with a comment on where each value came from."""

from pathlib import Path

import yaml

from vinn_cli.compose.conditional_defaults import tree_with_defaults
from vinn_cli.compose.groups import GROUPS, PRESETS, Groups, keys_in
from vinn_cli.compose.warm_start import network_keys
from vinn_cli.config.base import Flat
from vinn_cli.config.defaults import CONF_DIR
from vinn_cli.config.settings import Settings


def commented(settings: Settings, overrides: Flat, groups: Groups) -> str:
    origins, lines = _origins(settings, overrides, groups), []
    for section, values in settings.as_plain().items():
        is_nested = isinstance(values, dict)
        lines += [f"{section}:"] if is_nested else []
        for name, value in values.items() if is_nested else [(section, values)]:
            key = f"{section}.{name}" if is_nested and name != "name" else section
            origin = origins.get(key) or origins.get(f"{section}.*", "found out")
            if value == "auto" and key != "trainer.device":
                origin += "; the corpus will settle it"
            pair = yaml.safe_dump({name: value}, default_flow_style=True, allow_unicode=True)
            indent = "  " if is_nested else ""
            lines.append(f"{indent}{' '.join(pair.split())[1:-1]}  # {origin}")
    return "\n".join(lines)


def _origins(settings: Settings, overrides: Flat, groups: Groups) -> dict[str, str]:
    """Return the origin of each key, visiting the sources from the weakest to the strongest."""
    defaults = tree_with_defaults(overrides, groups)
    origins = dict.fromkeys(keys_in(CONF_DIR / "config.yaml", ""), "conf/config.yaml")
    for group in reversed(GROUPS):
        if option := defaults.chosen.get(group):
            file = groups.file_of(group, option)
            origins[f"{group}.*"] = _shown(file)
            for key in keys_in(file, group) - {group}:
                if not (group in PRESETS and key.partition(".")[0] in overrides.keys() - PRESETS):
                    origins[key] = _shown(file)
    for key, group in defaults.brought_by.items():
        origins[key] = f"a rule in {origins[f'{group}.*']}"
    if settings.trainer.init_from:
        origins |= dict.fromkeys(network_keys(settings), "the source of the warm start")
    return origins | dict.fromkeys(overrides, "typed")


def _shown(file: Path) -> str:
    return (
        f"conf/{file.relative_to(CONF_DIR).as_posix()}" if CONF_DIR in file.parents else str(file)
    )
