"""From `key=value` words to settings, through Hydra."""

import copy
import difflib
import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vinn_cli.config import CONF_DIR, Settings, parse_settings
from vinn_cli.errors import UserError, first_line

PRESETS = ("row", "protocol")
GROUPS = (*PRESETS, "posterior", "prior", "model", "data", "features", "optimizer")
PATH_KEYS = ("runs_dir", "data.root", "data.path")
# Taken as typed: Hydra's grammar gives a meaning to commas, brackets, quotes and more.
_LITERAL_KEYS = (*PATH_KEYS, "data.title")

Overrides = dict[str, Any]


@contextmanager
def hydra_initialised() -> Iterator[None]:
    if GlobalHydra.instance().is_initialized():
        yield
        return
    with initialize_config_dir(str(CONF_DIR.resolve()), job_name="vinn", version_base="1.3"):
        yield


def group_options(group: str) -> list[str]:
    return sorted(file.stem for file in (CONF_DIR / group).glob("*.yaml"))


def expand(words: Sequence[str], multirun: bool = False) -> list[Overrides]:
    """The overrides of each job, in Hydra's order: the last word varies fastest."""
    choices: dict[str, list[Any]] = {}
    with hydra_initialised():
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        for word in words:
            key, equals, text = word.lstrip("+").partition("=")
            if not equals or not key or key.startswith("~"):
                raise UserError(f"expected key=value, as in seed=1 or prior.var=null, not {word!r}")
            choices[key] = (
                [_literal(key, text)] if key in _LITERAL_KEYS else _parse(parser, key, text)
            )
            if len(choices[key]) > 1 and not multirun:
                raise UserError(f"{word} lists several values: `vinn train -m` sweeps over them")
    return [dict(zip(choices, job, strict=True)) for job in itertools.product(*choices.values())]


def _literal(key: str, text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]  # quoted as Hydra would want it
    if not text:
        raise UserError(f"{key}= needs a value")
    return str(absolute(text)) if key in PATH_KEYS else text


def absolute(text: str) -> Path:
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError:  # ~name, where no user has that name
        return Path(text).resolve()


def _parse(parser: OverridesParser, key: str, text: str) -> list[Any]:
    try:
        override = parser.parse_overrides([f"{key}={text}"])[0]
        if not override.is_sweep_override():
            return [override.value()]
        values = [_plain(value) for value in override.sweep_iterator()]
    except HydraException as error:
        raise UserError(f"cannot read {key}={text}: {first_line(error)}") from None
    if not values:
        raise UserError(f"{key}={text} matches nothing")
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value


@functools.cache
def _composed(choices: tuple[tuple[str, str], ...]) -> DictConfig:
    with hydra_initialised():
        return compose("config", [f"{group}={option}" for group, option in choices])


def _tree_of_groups(overrides: Overrides) -> DictConfig:
    choices = {key: value for key, value in overrides.items() if key in GROUPS}
    if choices.get("row", "") is None:
        del choices["row"]
    for group, option in choices.items():
        if option not in group_options(group):
            raise UserError(f"no {group} {option!r}; choose from {', '.join(group_options(group))}")
    tree = copy.deepcopy(_composed(tuple(choices.items())))
    # Hydra would merge a preset's values into a group that was typed.
    typed = tuple((group, option) for group, option in choices.items() if group not in PRESETS)
    for group, _ in typed:
        tree[group] = copy.deepcopy(_composed(typed)[group])
    return tree


def _leaf_keys(tree: DictConfig) -> list[str]:
    values: Any = OmegaConf.to_container(tree)
    return [
        f"{key}.{inner}" if isinstance(value, dict) else key
        for key, value in values.items()
        for inner in (value if isinstance(value, dict) else [""])
        if inner != "name"
    ]


def _settle(tree: DictConfig, overrides: Overrides) -> Settings:
    known = _leaf_keys(tree)
    values = {key: value for key, value in overrides.items() if key not in GROUPS}
    for key in values:
        if key not in known:
            raise UserError(_unknown_key(key, known, tree))
    try:
        for key in values.keys() - _LITERAL_KEYS:
            OmegaConf.update(tree, key, values[key], merge=False)
        plain: Any = OmegaConf.to_container(tree, resolve=True)
    except OmegaConfBaseException as error:
        raise UserError(first_line(error)) from None
    for key in values.keys() & _LITERAL_KEYS:
        section, _, name = key.rpartition(".")
        (plain[section] if section else plain)[name] = values[key]
    plain["runs_dir"] = absolute(plain["runs_dir"])
    return parse_settings(plain)


def _unknown_key(key: str, known: list[str], tree: DictConfig) -> str:
    section = key.partition(".")[0]
    if section in GROUPS and section in tree:
        own = ", ".join(name for name in known if name.startswith(f"{section}.")) or "none"
        return f"{section}={tree[section].name} has no setting {key}; its settings: {own}"
    near = difflib.get_close_matches(key, [*known, *GROUPS], n=1)
    hint = f"did you mean {near[0]}?" if near else "`vinn train --cfg job` lists them"
    return f"no setting {key}; {hint}"


def resolve(overrides: Overrides) -> Settings:
    return _settle(_tree_of_groups(overrides), overrides)


def amend(settings: Settings, words: Sequence[str]) -> Settings:
    """A stored run's settings, with another corpus, decoder or device. The network stays."""
    overrides = expand(words)[0] if words else {}
    allowed = ("data", "decoding", "trainer.threads", "trainer.device", "trainer.kernels")
    for key in overrides:
        if key not in allowed and key.partition(".")[0] not in allowed:
            raise UserError(f"{key} was fixed by training; what can change: {', '.join(allowed)}")
    values = settings.model_dump(mode="json")
    # The device that trained a run need not exist where it is used.
    values["trainer"]["device"] = "auto"
    if "data" in overrides:
        typed = _tree_of_groups({"data": overrides["data"], "protocol": settings.protocol.name})
        values["data"] = OmegaConf.to_container(typed.data, resolve=True)
    # Stored paths are no interpolations, whatever they contain.
    stored = {f"data.{key}": values["data"].get(key) for key in ("root", "path", "title")}
    stored = {key: value for key, value in stored.items() if value} | {
        "runs_dir": values["runs_dir"]
    }
    for key in stored:
        section, _, name = key.rpartition(".")
        (values[section] if section else values)[name] = None
    return _settle(OmegaConf.create(values), stored | overrides)
