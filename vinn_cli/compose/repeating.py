"""Turning a stored run back into overrides, for `vinn train --from RUN`.

Only the values that today's defaults would not give become overrides. So the rest of the command
acts as it would have in the run's own: another corpus sizes the network again, for example.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from vinn_cli.compose.conditional_defaults import tree_with_defaults
from vinn_cli.compose.groups import GROUPS, Groups
from vinn_cli.compose.overrides import escaped, for_point_estimate, interpolated, leaf_keys
from vinn_cli.compose.references import fill_paths_that_exist
from vinn_cli.compose.words import LITERAL_KEYS, command_line
from vinn_cli.config.base import OPEN_GROUPS, Flat, flattened, fraction
from vinn_cli.config.settings import Settings
from vinn_cli.features.whisper.hub import CONFIG, WEIGHTS, file_of, is_from_openai
from vinn_cli.runs.folder import CODE, RunFolder, is_a_run
from vinn_cli.runs.records import Result
from vinn_cli.runs.vinn_file import open_stored
from vinn_cli.utils.environment import REFERENCE
from vinn_cli.utils.errors import UserError

_PAIRING = ("posterior", "prior")


@dataclass(frozen=True)
class Repetition:
    """A stored run that is to be trained again."""

    folder: RunFolder
    settings: Settings
    result: Result
    config_dir: Path | None  # the user's, with further options or with the run's code

    @classmethod
    def of(cls, name: str, config_dir: Path | None, trusted: bool) -> Self:
        if not isinstance(folder := open_stored(name), RunFolder):
            raise UserError(f"--from needs a run's folder, and {name} holds only a model")
        if not folder.path.is_dir():
            raise UserError(f"--from needs a run's folder, and there is none at {name}")
        if not is_a_run(folder.path):
            raise UserError(f"--from needs one run's own folder, and {name} is not one")
        if (result := folder.read_result()).pruned_from:
            raise UserError(f"{name} was pruned from the run {result.pruned_from}: repeat that run")
        settings = folder.read_settings()
        # Even a built-in `_target_` needs trust here, as the folder's code joins the import path.
        if settings.customs and not trusted:
            targets = ", ".join(part.target for part in settings.customs.values())
            raise UserError(
                f"this run would import {targets}. If you trust that code, add --trust-code"
            )
        return cls(folder, settings, result, config_dir)

    @contextmanager
    def groups(self) -> Iterator[Groups]:
        """Yield the config groups, with the run's own classes and row among their options.

        Their files are written from the validated settings, so Hydra reads no file of the run's.
        """
        if not (files := self._option_files()):
            yield Groups(self.config_dir)
            return
        with tempfile.TemporaryDirectory() as place:
            for group in GROUPS:
                if self.config_dir and (self.config_dir / group).is_dir():
                    shutil.copytree(self.config_dir / group, Path(place, group))
            for (group, name), text in files.items():
                if Path(name).name != name:
                    raise UserError(f"{self.folder.path} has a {group} with the name {name!r}")
                Path(place, group).mkdir(exist_ok=True)
                Path(place, group, f"{name}.yaml").write_text(text, encoding="utf-8")
            yield Groups(Path(place))

    def overrides(self, typed: Flat, groups: Groups) -> Flat:
        """Return the run's overrides, with the typed ones in place of those that they replace."""
        replaced = {*typed, *(_PAIRING if "row" in typed else ())}
        kept = {
            key: value
            for key, value in self._own_overrides(groups).items()
            if replaced.isdisjoint([key, key.partition(".")[0]])
        }
        self._check_what_it_names(kept)
        return kept | typed

    def placed(self, settings: Settings, typed: Flat) -> Settings:
        """Return the settings with lasting folders, in place of the temporary one of `groups`."""
        if point := settings.point_estimate:
            point = self.placed(point, for_point_estimate(typed))
        flags = ["--from", str(self.folder.path)]
        flags += ["--trust-code"] if self.settings.customs else []
        flags += ["--config-dir", str(self.config_dir)] if self.config_dir else []
        changes = {
            "point_estimate": point,
            "command": command_line(typed, flags),
            "config_dir": self.config_dir if settings.customs else None,
            "code_dir": self.folder.path / CODE if self.settings.customs else None,
        }
        return settings.model_copy(update=changes)

    def _option_files(self) -> dict[tuple[str, str], str]:
        plain, files = self.settings.as_plain(), {}
        for group, section in self.settings.customs.items():
            files[group, section.name] = _yaml(_without_name(plain[group]))
        if row := self.settings.own_row:
            content: dict[str, Any] = {"title": self.result.title}
            content["defaults"] = [{f"override /{g}": plain[g]["name"]} for g in _PAIRING]
            content |= {g: _without_name(plain[g]) for g in _PAIRING if _without_name(plain[g])}
            files["row", row] = f"# @package _global_\n{_yaml(content)}"
        return files

    def _own_overrides(self, groups: Groups) -> Flat:
        stored = {"posterior.blocks": None} | flattened(self.settings.as_plain())
        is_built_in = stored["protocol"] in Groups().options("protocol")
        overrides = {"protocol": stored["protocol"]} if is_built_in else {}
        overrides["data"] = stored["data"]
        if self.result.row in groups.options("row"):
            overrides["row"] = self.result.row
        else:
            overrides |= {group: stored[group] for group in _PAIRING}
        for group in (*_PAIRING, *(group for group in OPEN_GROUPS if group not in _PAIRING)):
            if tree_with_defaults(overrides, groups).tree[group]["name"] != stored[group]:
                overrides[group] = stored[group]
        if not is_built_in:
            overrides["protocol.name"] = escaped(stored["protocol"])
        # One value can decide another's default, so this repeats until none differs.
        while keys := self._differing_keys(stored, overrides, groups):
            overrides |= {k: stored[k] if k in LITERAL_KEYS else escaped(stored[k]) for k in keys}
        return overrides

    def _differing_keys(self, stored: Flat, overrides: Flat, groups: Groups) -> list[str]:
        """Return keys whose stored value these overrides do not give, those that lead first."""
        tree, _, brought, _ = tree_with_defaults(overrides, groups)
        followers = {key for key, value in flattened(tree).items() if "${" in str(value)}
        given = flattened(interpolated(tree, brought | overrides))
        chosen = {*self.result.departures, "trainer.device"}  # any other `auto` was resolved
        differing = [
            key
            for key in leaf_keys(tree)
            if key in stored.keys() - overrides.keys() - {"runs_dir"}
            and fraction(given[key]) != fraction(stored[key])
            and (given[key] != "auto" or key in chosen)
        ]
        return [key for key in differing if key not in followers] or differing

    def _check_what_it_names(self, overrides: Flat) -> None:
        """Keep a run from someone else from reading the environment, or naming a download."""
        for key, value in overrides.items():
            group, _, name = key.partition(".")
            if group in self.settings.customs:
                continue
            section = {name: value}
            fill_paths_that_exist({group: section})
            if REFERENCE.search(str(section[name])):
                raise UserError(f"{self.folder.path} took {key} from {value}: give {key}=...")
            if key == "features.model" and not is_from_openai(section[name]):
                for file in (CONFIG, WEIGHTS):
                    file_of(section[name], file)


def _without_name(section: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key != "name"}


def _yaml(content: dict[str, Any]) -> str:
    return yaml.safe_dump(escaped(content), allow_unicode=True)
