"""The config groups' YAML files, both built-in and user-defined, composed by Hydra."""

import copy
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vinn_cli.config.base import OPEN_GROUPS, flattened
from vinn_cli.config.defaults import CONF_DIR
from vinn_cli.utils.errors import UserError

PRESETS = ("row", "protocol")
GROUPS = (*PRESETS, "posterior", "prior", "model", "data", "features", "augment", "optimizer")

Tree = dict[str, Any]  # its interpolations are not yet resolved
Choices = dict[str, str]  # an option for each of some groups

_BAD_FILE = (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError)


class _Composition(NamedTuple):
    tree: Tree
    chosen: Choices  # for every group


class Groups:
    """The options of every config group, from conf/ and from the user's `--config-dir`."""

    def __init__(self, config_dir: Path | None = None) -> None:
        self.config_dir = config_dir
        self._composed: dict[tuple[tuple[str, str], ...], _Composition] = {}
        self._ours = {group: _files(CONF_DIR / group, "**/*.yaml") for group in GROUPS}
        self.users = {
            group: _files(config_dir / group, "[!.]*.yaml") if config_dir else {}
            for group in GROUPS
        }
        if config_dir and not any(self.users.values()):
            raise UserError(
                f"--config-dir {config_dir} must be a folder with files such as model/NAME.yaml, "
                "prior/NAME.yaml, posterior/NAME.yaml or row/NAME.yaml"
            )
        for group, files in self.users.items():
            for name in files.keys() & self._ours[group].keys():
                raise UserError(f"{files[name]} has the name of a built-in option: rename it")

    def options(self, group: str) -> list[str]:
        return [*self._ours[group], *self.users[group]]

    def tree(self, typed: Choices, brought: Choices | None = None) -> Tree:
        """Return the composed settings for these choices.

        A group chosen on the command line is composed alone, because Hydra would otherwise merge a
        preset's values into it.
        """
        tree = self._compose((brought or {}) | typed).tree
        alone = {g: self._compose({g: typed[g]}).tree[g] for g in typed.keys() - PRESETS}
        return copy.deepcopy(tree | alone)

    def chosen(self, choices: Choices) -> Choices:
        """Return the option that every group takes, given these choices."""
        return self._compose(choices).chosen

    def file_of(self, group: str, option: str) -> Path:
        return (self._ours[group] | self.users[group])[option]

    def title_of(self, row: str | None) -> str | None:
        """Return the name that a row's file gives it for reports."""
        if row not in self.options("row"):
            return None
        title = (yaml.safe_load(self.file_of("row", str(row)).read_bytes()) or {}).get("title")
        return None if title is None else " ".join(str(title).split()) or None

    def keys_set_by_user(self, typed: Choices) -> set[str]:
        """Return the keys that user-defined files set.

        A protocol's keys are left out, because every method shares them.
        """
        keys: set[str] = set()
        for group, option in self.chosen(typed).items():
            if group != "protocol" and option in self.users[group]:
                keys |= keys_in(self.file_of(group, option), group, with_choices=False)
        return keys

    def _compose(self, choices: Choices) -> _Composition:
        for group, option in choices.items():
            if option not in (options := self.options(group)):
                near = [name for name in options if name.endswith(f"/{option}")]
                hint = f"it is {group}={near[0]}" if near else f"choose from {', '.join(options)}"
                raise UserError(f"no {group} {option!r}; {hint}")
        key = tuple(sorted(choices.items()))
        if key not in self._composed:
            words = [f"{group}={json.dumps(option, ensure_ascii=False)}" for group, option in key]
            try:
                config = composed(words, self.config_dir)
            except _BAD_FILE as error:
                reason = re.sub(r"\s+", " ", str(error).partition("Config search path")[0]).strip()
                raise UserError(f"cannot compose {' '.join(words)}: {reason}") from None
            chosen = {group: config.hydra.runtime.choices[group] for group in GROUPS}
            tree: Any = OmegaConf.to_container(
                OmegaConf.masked_copy(config, [str(k) for k in config if k != "hydra"])
            )
            tree.pop("title", None)  # it goes with the row that a run turns out to have
            if "row" in tree:
                file = self.users["row"][chosen["row"]]
                raise UserError(f"{file} must begin with: # @package _global_")
            for group in GROUPS:
                if "_target_" not in (tree.get(group) or {}):
                    continue
                if group not in OPEN_GROUPS:
                    raise UserError(
                        f"{group}={chosen[group]} has a _target_, but that group is closed; "
                        f"the groups that take a custom class: {', '.join(OPEN_GROUPS)}"
                    )
                tree[group]["name"] = chosen[group]
            if "_target_" in tree["features"]:
                tree["features"].setdefault("normalise", "corpus")
            self._composed[key] = _Composition(tree, chosen)
        return self._composed[key]


def keys_in(file: Path, group: str, with_choices: bool = True) -> set[str]:
    """Return the keys that a group's file sets, whether or not it is in the global package."""
    content = yaml.safe_load(file.read_bytes()) or {}
    entries = [entry for entry in content.get("defaults", []) if isinstance(entry, dict)]
    choices = {key.removeprefix("override /") for entry in entries for key in entry}
    return {*flattened(content), *flattened({group: content}), *(choices if with_choices else ())}


def composed(words: list[str], config_dir: Path | None = None) -> DictConfig:
    if config_dir:
        place = QuotedString(f"file://{config_dir}".replace("${", r"\${"), Quote.single)
        words = [*words, f"hydra.searchpath=[{place.with_quotes()}]"]
    with initialize_config_dir(str(CONF_DIR.resolve()), job_name="vinn", version_base="1.3"):
        return compose("config", words, return_hydra_config=True)


def _files(folder: Path, pattern: str) -> dict[str, Path]:
    files = sorted(folder.glob(pattern), key=lambda file: (len(file.parts), file))
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}
