"""From overrides to settings."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vinn_cli.commands.groups import GROUPS, Groups, Tree
from vinn_cli.commands.words import LITERAL_KEYS, Overrides, absolute, expand
from vinn_cli.config import Settings, parse_settings
from vinn_cli.errors import UserError, first_line
from vinn_cli.reporting.defaults import brought_by_scope, flattened
from vinn_cli.runs.rows import pairing_of, pattern_of, recognise_row

_OURS = Groups()
_ABOUT_THE_MACHINE = ("trainer.threads", "trainer.device", "trainer.kernels")


def resolve(overrides: Overrides, groups: Groups = _OURS) -> Settings:
    settings = _resolve(overrides, groups)
    if (
        settings.posterior.name == "spike_slab"
        and overrides.get("optimizer.sigma_space") == "linear"
    ):
        raise UserError(
            "posterior=spike_slab always steps log sigma: leave out optimizer.sigma_space"
        )
    own_row = _own_row(settings, overrides.get("row"), groups)
    config_dir = groups.own_dir if settings.customs else None
    return settings.model_copy(update={"own_row": own_row, "config_dir": config_dir})


def _resolve(overrides: Overrides, groups: Groups) -> Settings:
    choices = {key: value for key, value in overrides.items() if key in GROUPS}
    if choices.get("row", "") is None:
        del choices["row"]
    settings = _settle(groups.tree(choices), overrides)
    brought = brought_by_scope(flattened(settings.as_plain()))
    if not brought or any(option in groups.own[group] for group, option in choices.items()):
        return settings
    return _settle(groups.tree(choices), brought | overrides)


def _own_row(settings: Settings, typed: str | None, groups: Groups) -> str | None:
    """The user's row with this pairing. One that was typed wins, and may be tuned."""
    rows = [typed] if typed in groups.own["row"] else []
    for row in rows if recognise_row(settings) else [*rows, *groups.own["row"]]:
        try:
            own = _resolve({"row": row, "data": "prompts"}, groups)
        except UserError:  # it has its say when it is run
            continue
        ours, theirs = pairing_of(settings), pairing_of(own)
        if ours == theirs or (row == typed and pattern_of(ours) == pattern_of(theirs)):
            return row
    return None


def _leaf_keys(tree: Tree) -> list[str]:
    return [
        f"{key}.{inner}" if isinstance(value, dict) else key
        for key, value in tree.items()
        for inner in (value if isinstance(value, dict) else [""])
        if inner not in ("name", "_target_")
    ]


def _put(tree: Tree, key: str, value: Any) -> None:
    section, _, name = key.rpartition(".")
    (tree[section] if section else tree)[name] = value


def _settle(tree: Tree, overrides: Overrides) -> Settings:
    known = _leaf_keys(tree)
    values = {key: value for key, value in overrides.items() if key not in GROUPS}
    for key, value in values.items():
        if key not in known:
            raise UserError(_unknown_key(key, known, tree))
        _put(tree, key, None if key in LITERAL_KEYS else value)
    try:
        plain: Any = OmegaConf.to_container(OmegaConf.create(tree), resolve=True)
    except OmegaConfBaseException as error:
        raise UserError(first_line(error)) from None
    for key in values.keys() & LITERAL_KEYS:
        _put(plain, key, values[key])
    plain["runs_dir"] = absolute(plain["runs_dir"])
    return parse_settings(plain)


def _unknown_key(key: str, known: list[str], tree: Tree) -> str:
    section = key.partition(".")[0]
    if section in GROUPS and section in tree:
        own = ", ".join(name for name in known if name.startswith(f"{section}.")) or "none"
        return f"{section}={tree[section].get('name')} has no setting {key}; its settings: {own}"
    near = difflib.get_close_matches(key, [*known, *GROUPS], n=1)
    hint = f"did you mean {near[0]}?" if near else "`vinn train --cfg job` lists them"
    return f"no setting {key}; {hint}"


def amend(settings: Settings, words: Sequence[str], groups: Groups = _OURS) -> Settings:
    """A stored run's settings, with another corpus, decoder or device. The network stays."""
    overrides = expand(words, groups=groups)[0] if words else {}
    allowed = ("data", "decoding", *_ABOUT_THE_MACHINE)
    for key in overrides:
        if key not in allowed and key.partition(".")[0] not in allowed:
            raise UserError(f"{key} was fixed by training; what can change: {', '.join(allowed)}")
    tree = settings.as_plain()
    if settings.trainer.device != "cpu":  # the card that trained a run need not be where it is used
        tree["trainer"]["device"] = "auto"
    if groups.own_dir:
        tree["config_dir"] = str(groups.own_dir)
    # Stored text is no interpolation, whatever it contains: ${oc.env:...} would be read.
    tree = _escaped(tree)
    if "data" in overrides:
        tree["data"] = groups.tree({"data": overrides["data"]})["data"]
    return _settle(tree, overrides)


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
