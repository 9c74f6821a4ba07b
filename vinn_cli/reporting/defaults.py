"""The settings that a run would have had with nothing typed but its groups.

They are read from conf/ directly: a composition by Hydra for each pairing would double the time
that a report takes. A test holds the two equal.
"""

import functools
import re
from typing import Any

import yaml

from vinn_cli import config
from vinn_cli.runs.identity import UNDECIDING

Flat = dict[str, Any]  # by the key that would be typed; a group's name stands under the group

_GROUPS = ("posterior", "prior", "features", "optimizer")
_TUNED_BY_LAYER = {
    "posterior": "gauss",
    "posterior.sigma": None,
    "prior": "gauss",
    "prior.scope": "layer",
    "optimizer": "adam",
}
_WITH_LATER_KEYS: dict[str, type[config.Section]] = {
    "trainer": config.Trainer,
    "fbank": config.Mel,
    "mfcc": config.Mel,
    "spectrogram": config.Spectrogram,
}


def flattened(settings: dict[str, Any]) -> Flat:
    """A stored run omits a later key that has its old behaviour; here it is filled in."""
    flat: Flat = {}
    for section, values in settings.items():
        if not isinstance(values, dict):
            flat[section] = values
            continue
        schema = None if "_target_" in values else _WITH_LATER_KEYS.get(values.get("name", section))
        for key, value in (_later_keys(schema) | values).items():
            flat[section if key == "name" else f"{section}.{key}"] = value
    return flat


@functools.cache
def _later_keys(schema: type[config.Section] | None) -> dict[str, Any]:
    fields = schema.model_fields.items() if schema else ()
    return {k: own.default for k, own in fields if not own.is_required() and k not in UNDECIDING}


@functools.cache
def group_file(group: str, name: str) -> dict[str, Any]:
    """Empty for one of the user's."""
    files = {file.stem: file for file in (config.CONF_DIR / group).glob("*.yaml")}
    return yaml.safe_load(files[name].read_text()) if name in files else {}


def brought_by_scope(own: Flat) -> Flat:
    """The prior for each layer is a key, so it has no group's file to hold its defaults."""
    is_tuned = all(own.get(key) == value for key, value in _TUNED_BY_LAYER.items())
    return flattened(group_file("", "by_layer")) if is_tuned else {}


def defaults_for(own: Flat, corpus: str) -> Flat:
    """A default that follows another setting follows the run's own value of it."""
    root, preset = group_file("", "config"), group_file("protocol", own["protocol"])
    preset = preset or group_file("protocol", "quick")
    brings = group_file("posterior", own["posterior"]).get("brings", {})
    model = group_file("model", own["model"])
    lists = (file.get("defaults", []) for file in (root, model, preset))
    choices = [entry for entries in lists for entry in entries if entry != "_self_"]
    whole = {group: name for group, name in brings.items() if isinstance(name, str)}
    usual = {
        k.removeprefix("override /"): v for entry in [*choices, whole] for k, v in entry.items()
    }
    tree = {section: root[section] | preset[section] for section in ("trainer", "decoding")}
    tree |= {group: group_file(group, own.get(group, "")) for group in _GROUPS}
    tree["model"] = model.get("model", model)
    for group, values in brings.items():
        if isinstance(values, dict) and values["name"] == own[group]:
            tree[group] = tree[group] | values
    defaults = flattened(tree) | {group: usual[group] for group in ("features", "optimizer")}
    defaults |= brought_by_scope(own)
    data = group_file("data", corpus) or group_file("data", "manifest")
    known = own | flattened({"data": data, "protocol": preset["protocol"]})
    return {key: _followed(key, value, known) for key, value in defaults.items()}


def _followed(key: str, value: Any, known: Flat) -> Any:
    if match := isinstance(value, str) and re.fullmatch(r"\$\{(\.?)(.*)\}", value):
        return known.get(f"{key.partition('.')[0]}.{match[2]}" if match[1] else match[2])
    return value
