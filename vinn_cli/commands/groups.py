"""The YAML files of the config groups, ours and the user's, composed by Hydra."""

import copy
import json
import re
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vinn_cli.config import CONF_DIR
from vinn_cli.errors import UserError

PRESETS = ("row", "protocol")
GROUPS = (*PRESETS, "posterior", "prior", "model", "data", "features", "augment", "optimizer")

Tree = dict[str, Any]  # its interpolations are not yet resolved


class Groups:
    def __init__(self, own_dir: Path | None = None) -> None:
        self.own_dir = own_dir
        self._composed: dict[tuple[tuple[str, str], ...], Tree] = {}
        self._ours = {group: _files(CONF_DIR / group) for group in GROUPS}
        self.own = {group: _files(own_dir / group) if own_dir else {} for group in GROUPS}
        if own_dir and not any(self.own.values()):
            raise UserError(
                f"--config-dir {own_dir} must be a folder with files such as model/NAME.yaml, "
                "prior/NAME.yaml, posterior/NAME.yaml or row/NAME.yaml"
            )
        for group, files in self.own.items():
            for name in files.keys() & self._ours[group].keys():
                raise UserError(f"{files[name]} has the name of one of ours: rename it")

    def options(self, group: str) -> list[str]:
        return [*self._ours[group], *self.own[group]]

    def tree(self, choices: dict[str, Any]) -> Tree:
        """A group that is typed stands alone, where Hydra would merge a preset into it."""
        for group, option in choices.items():
            if option not in self.options(group):
                raise UserError(
                    f"no {group} {option!r}; choose from {', '.join(self.options(group))}"
                )
        tree = self._compose(choices)
        alone = {g: self._compose({g: own})[g] for g, own in choices.items() if g not in PRESETS}
        brings = (tree | alone)["posterior"].get("brings", {})
        if brought := {g: own for g, own in brings.items() if isinstance(own, str)}:
            tree = self._compose(brought | choices)
        tree = copy.deepcopy(tree | alone)
        for group, values in tree["posterior"].pop("brings", {}).items():
            is_free = isinstance(values, dict) and not choices.keys() & {group, "row"}
            if is_free and values["name"] == tree[group]["name"]:
                tree[group] |= values
        return tree

    def _compose(self, choices: dict[str, str]) -> Tree:
        key = tuple(sorted(choices.items()))
        if key not in self._composed:
            words = [f"{group}={json.dumps(option, ensure_ascii=False)}" for group, option in key]
            try:
                config = composed(words, self.own_dir)
            except (
                HydraException,
                OmegaConfBaseException,
                yaml.YAMLError,
                OSError,
                ValueError,
            ) as error:
                reason = re.sub(r"\s+", " ", str(error).partition("Config search path")[0]).strip()
                raise UserError(f"cannot compose {' '.join(words)}: {reason}") from None
            chosen = config.hydra.runtime.choices
            tree: Any = OmegaConf.to_container(
                OmegaConf.masked_copy(config, [str(k) for k in config if k != "hydra"])
            )
            if "row" in tree:
                raise UserError(
                    f"{self.own['row'][chosen['row']]} must begin with: # @package _global_"
                )
            for group in GROUPS:
                if "_target_" in (tree.get(group) or {}):
                    tree[group]["name"] = chosen[group]
            self._composed[key] = tree
        return self._composed[key]


def composed(words: list[str], own_dir: Path | None = None) -> DictConfig:
    if own_dir:
        place = QuotedString(f"file://{own_dir}".replace("${", r"\${"), Quote.single)
        words = [*words, f"hydra.searchpath=[{place.with_quotes()}]"]
    with initialize_config_dir(str(CONF_DIR.resolve()), job_name="vinn", version_base="1.3"):
        return compose("config", words, return_hydra_config=True)


def _files(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in sorted(folder.glob("[!.]*.yaml"))}
