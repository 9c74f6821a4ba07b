"""Resolving a job's overrides into validated settings."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vinn_cli.compose.conditional_defaults import tree_with_defaults
from vinn_cli.compose.groups import GROUPS, Groups, Tree
from vinn_cli.compose.references import fill_built_in_keys, fill_paths_that_exist, shielded
from vinn_cli.compose.warm_start import with_network_of
from vinn_cli.compose.words import LITERAL_KEYS, command_line, expand
from vinn_cli.config.base import CustomConfig, Flat, flattened, fraction
from vinn_cli.config.posterior import PostHocConfig
from vinn_cli.config.settings import ModelSettings, Settings
from vinn_cli.config.validation import parse_settings
from vinn_cli.features.whisper.hub import name_or_folder
from vinn_cli.runs.identity import deciding_settings
from vinn_cli.runs.rows import pairing_of, pattern_of, row_like
from vinn_cli.runs.vinn_file import open_stored
from vinn_cli.utils.environment import with_each_text
from vinn_cli.utils.errors import UserError, explain, first_line
from vinn_cli.utils.files import absolute

Kind = TypeVar("Kind", bound=ModelSettings)

_OURS = Groups()
_ABOUT_THE_MACHINE = ("trainer.threads", "trainer.device", "trainer.kernels")


def resolve(overrides: Flat, groups: Groups = _OURS) -> Settings:
    """Return a job's settings, with its row of the table and its departures from the defaults."""
    source, typed = _source_of(overrides), overrides
    if source and "features" not in source.customs:  # the features have conditional defaults
        overrides = {"features": source.features.name} | overrides
    settings = _resolve(overrides, groups)
    is_linear = overrides.get("optimizer.sigma_space") == "linear"
    if settings.posterior.name == "spike_slab" and is_linear:
        raise UserError(
            "posterior=spike_slab always steps log sigma: leave out optimizer.sigma_space"
        )
    settings = _labelled(settings, typed, groups)
    settings = with_network_of(source, settings, typed) if source else settings
    return settings.model_copy(update={"point_estimate": _point_estimate(settings, typed, groups)})


def _point_estimate(settings: Settings, typed: Flat, groups: Groups) -> Settings | None:
    """Return the run from which the posterior starts, if it may be post hoc.

    Whether a custom posterior is post hoc is known only once its class has been imported.
    """
    # A prior that the posterior's file chose has to be named, now that the posterior is gone.
    prior = {} if typed.get("row") else {"prior": settings.prior.name}
    if isinstance(settings.posterior, PostHocConfig):
        return resolve(prior | for_point_estimate(typed), groups)
    if isinstance(settings.posterior, CustomConfig):
        with suppress(UserError):
            return resolve(prior | for_point_estimate(typed), groups)
    return None


def for_point_estimate(overrides: Flat) -> Flat:
    """Return the overrides of the run that has a delta in place of the posterior."""
    shared = {key: value for key, value in overrides.items() if not key.startswith("posterior.")}
    return shared | {"posterior": "delta"}


def _labelled(settings: Settings, overrides: Flat, groups: Groups) -> Settings:
    departures = _departures(settings, overrides, groups)
    is_tuned = any(key == "posterior.sigma" or key.startswith("prior.") for key in departures)
    row = None if is_tuned else row_like(pairing_of(settings))
    custom_row = _custom_row(settings, overrides.get("row"), row, groups)
    flags = ["--config-dir", str(groups.config_dir)] if groups.config_dir else []
    found = {
        "row": custom_row or row,
        "own_row": custom_row,
        "title": groups.title_of(custom_row or row),
        "departures": departures,
        "config_dir": groups.config_dir if settings.customs else None,
        "command": command_line(overrides, flags),
    }
    return settings.model_copy(update=found)


def _source_of(overrides: Flat) -> ModelSettings | None:
    if not (path := overrides.get("trainer.init_from")):
        return None
    try:
        (source := open_stored(path)).corpus_digest()  # refuses a run that has not finished
        return source.read_settings()
    except (UserError, OSError) as error:
        raise UserError(f"trainer.init_from: {explain(error)}") from None


def _resolve(overrides: Flat, groups: Groups) -> Settings:
    tree, _, brought, _ = tree_with_defaults(overrides, groups)
    plain = interpolated(tree, brought | overrides)
    references = fill_built_in_keys(plain)
    return parse_settings(_with_places(plain), Settings).model_copy(
        update={"references": references}
    )


def _departures(settings: Settings, overrides: Flat, groups: Groups) -> Flat:
    """Return the values that differ from this method's defaults under this protocol."""
    values, pairing = flattened(deciding_settings(settings)), pairing_of(settings)
    scope = {"prior.scope": "layer"} if pairing["prior"].pop("scope", None) == "layer" else {}
    method = {"row": row} if (row := row_like(pairing)) else {g: values[g] for g in pairing}
    usual = method | scope | {"protocol": overrides.get("protocol", "quick")}
    usual |= {"data": settings.data.name, "trainer.init_from": settings.trainer.init_from}
    departures = {}
    for group in ("model", "features", "augment", "optimizer"):
        if tree_with_defaults(usual, groups).tree[group]["name"] != values[group]:
            usual[group] = departures[group] = values[group]
    tree, _, brought, _ = tree_with_defaults(usual, groups)
    written = flattened(tree)
    # A default that interpolates another setting is computed from this run's value of it.
    followers = [key for key, value in written.items() if "${" in str(value)]
    leaders = {k: v for k, v in values.items() if k in leaf_keys(tree) and k not in followers}
    followed = flattened(interpolated(tree, escaped(leaders)))
    defaults = written | {key: followed[key] for key in followers} | brought | scope
    for key, value in values.items():
        is_ours = key.partition(".")[0] not in settings.customs
        if is_ours and key in defaults and fraction(defaults[key]) != value:
            departures[key] = value
    return {key: departures[key] for key in departures.keys() - {"seed", "protocol", "model"}}


def _custom_row(
    settings: Settings, typed: str | None, ours: str | None, groups: Groups
) -> str | None:
    """Return the user-defined row that has this posterior and prior, if there is one.

    A row named on the command line is preferred, and its values may have been tuned.
    """
    rows = [typed] if typed and typed in groups.users["row"] else []
    if ours is None or ours.startswith("later/"):
        rows += groups.users["row"]
    pairing = pairing_of(settings)
    for row in rows:
        try:
            theirs = pairing_of(_resolve({"row": row, "data": "prompts"}, groups))
        except UserError:  # the error is reported when that row itself is run
            continue
        if pairing == theirs or (row == typed and pattern_of(pairing) == pattern_of(theirs)):
            return row
    return None


def leaf_keys(tree: Tree) -> list[str]:
    return [key for key in flattened(tree) if key not in GROUPS and not key.endswith("._target_")]


def _put(tree: Tree, key: str, value: Any) -> None:
    section, _, name = key.rpartition(".")
    (tree[section] if section else tree)[name] = value


def interpolated(tree: Tree, overrides: Flat) -> Tree:
    """Apply the overrides, and resolve every interpolation except environment variables."""
    known = leaf_keys(tree)
    if "_target_" in tree.get("posterior", {}):  # any custom posterior can be limited
        known.append("posterior.blocks")
    values = {key: value for key, value in overrides.items() if key not in GROUPS}
    for key, value in values.items():
        if key not in known:
            raise UserError(_unknown_key(key, known, tree))
        _put(tree, key, None if key in LITERAL_KEYS else value)
    try:
        plain: Any = shielded(tree)
        if "${" in str(plain):  # stored settings have none, and OmegaConf is slow
            plain = OmegaConf.to_container(OmegaConf.create(plain), resolve=True)
    except OmegaConfBaseException as error:
        raise UserError(first_line(error)) from None
    for key in values.keys() & LITERAL_KEYS:
        _put(plain, key, values[key])
    return plain


def _with_places(plain: Tree) -> Tree:
    features = plain["features"]
    if "_target_" not in features and isinstance(features.get("model"), str):
        features["model"] = name_or_folder(features["model"])
    return plain | {key: absolute(plain[key]) for key in plain.keys() & {"runs_dir"}}


def _unknown_key(key: str, known: list[str], tree: Tree) -> str:
    section = key.partition(".")[0]
    if section in GROUPS and section in tree:
        keys = ", ".join(name for name in known if name.startswith(f"{section}.")) or "none"
        return f"{section}={tree[section].get('name')} has no setting {key}; its settings: {keys}"
    near = difflib.get_close_matches(key, [*known, *GROUPS], n=1)
    hint = f"did you mean {near[0]}?" if near else "`vinn train --cfg job` lists them"
    return f"no setting {key}; {hint}"


def amend(settings: Kind, words: Sequence[str], groups: Groups = _OURS) -> Kind:
    """Return a stored run's settings with another corpus, decoder or device.

    The network cannot be changed.
    """
    overrides = expand(words, groups=groups)[0] if words else {}
    allowed = ["data", "decoding", *_ABOUT_THE_MACHINE]
    if settings.features.encoder:
        allowed.append("features.model")  # the same weights, in another place
    for key in overrides:
        if key not in allowed and key.partition(".")[0] not in allowed:
            raise UserError(f"{key} was fixed by training; what can change: {', '.join(allowed)}")
    tree = settings.as_plain()
    if settings.trainer.device != "cpu":  # the GPU that trained the run may be absent here
        tree["trainer"]["device"] = "auto"
    if groups.config_dir:
        tree["config_dir"] = str(groups.config_dir)
    tree = escaped(tree)
    if "data" in overrides:
        tree["data"] = groups.tree({"data": overrides["data"]})["data"]
    # A corpus's split may follow the protocol, and a .vinn file has none.
    plain = interpolated({"protocol": {"timit_split": "kaldi"}} | tree, overrides)
    plain = {key: plain[key] for key in tree}
    fill_paths_that_exist(plain)
    return parse_settings(_with_places(plain), type(settings))


def escaped(value: Any) -> Any:
    """Escape stored text, so that none of it is read as an interpolation."""
    return with_each_text(value, lambda text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text))
