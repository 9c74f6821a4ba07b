"""Converts what earlier releases stored to the current format, without changing the files.

No other module knows about the older formats. Each function leaves the current format unchanged.
"""

import re
from typing import Any

from vinn_cli.config.base import flattened
from vinn_cli.config.settings import ModelSettings
from vinn_cli.runs.records import FORMAT
from vinn_cli.runs.rows import row_definitions

OTHER_SCORINGS = ["decoded"]  # an older folder, with a copy of the run for each other decoder

# Keys that an earlier release did not store, with the values that match its behaviour.
_BY_SECTION: dict[str, dict[str, Any]] = {
    "augment": {"name": "none"},
    "sources": {},
    "trainer": {
        "phones_per_weight": None,
        "complexity_warmup": 0,
        "max_weight_gradient": None,
        "max_fisher_gradient": None,
        "max_sigma_fall": None,
        "stop_on": "any",
        "rescore_train": True,
        "precision": "float32",
    },
    "decoding": {"beam_width": 10, "lm_order": 4, "lm_weight": "auto", "lm_beside": False},
    "features": {"normalise": "corpus"},
}
_TEXT_CORPUS = {"lexicon": None, "units": "phones", "splits_from": None}
_BY_CHOICE: dict[tuple[str, str], dict[str, Any]] = {
    ("prior", "gauss"): {"scope": "global"},
    ("prior", "laplace"): {"scope": "global"},
    ("model", "lstm"): {"init_blank": 0.0},
    ("model", "rnn"): {"init_blank": 0.0},
    ("features", "fbank"): {"deltas": 0, "energy": False},
    ("features", "mfcc"): {"deltas": 0, "energy": False},
    ("data", "manifest"): _TEXT_CORPUS | {"valid_path": None, "test_path": None},
    ("data", "annotations"): {"speaker_folder": 1},
    ("data", "kaldi"): _TEXT_CORPUS,
    ("data", "librispeech"): _TEXT_CORPUS,
}


def config(values: dict[str, Any]) -> dict[str, Any]:
    values = _completed(values)
    return values | {"trainer": {"init_from": None, "tensorboard": False} | values["trainer"]}


def result(fields: dict[str, Any], folder_name: str) -> dict[str, Any]:
    if fields["format"] == FORMAT:
        return fields
    fields = fields | {"format": FORMAT, "settings": _completed(fields["settings"])}
    fields["versions"] = {name: version for name, version in fields["versions"].items() if version}
    if fields.get("departures") is None:
        fields["departures"] = _typed_values(fields)
    fields["folder"] = fields.get("folder") or _name_in_training(fields, folder_name)
    return fields


def test_columns(columns: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    return {"speaker": ("",) * len(columns["id"])} | columns


def array_notes(notes: dict[str, Any]) -> dict[str, Any]:
    return {"checksum": None} | notes


def file_header(header: dict[str, Any], checksum: str) -> dict[str, Any]:
    """Upgrade the header of a .vinn file.

    Format 1 held a whole run's settings and no run id. Format 2 identified seen audio only by file.
    """
    settings = _completed(header["settings"])
    kept = {key: settings[key] for key in settings.keys() & ModelSettings.model_fields.keys()}
    return {"run_id": checksum, "knows_recordings": False} | header | {"settings": kept}


def _completed(settings: dict[str, Any]) -> dict[str, Any]:
    settings = settings | {key: old | settings.get(key, {}) for key, old in _BY_SECTION.items()}
    for (section, name), old in _BY_CHOICE.items():
        if settings.get(section, {}).get("name") == name:
            settings[section] = old | settings[section]
    return settings


def _typed_values(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the command line's values in place of `departures`, except the row's own."""
    values = flattened(fields["settings"])
    of_its_row = ("posterior.sigma", "prior.") if fields["row"] in row_definitions() else ()
    typed = [key for key in fields["changed"] if not key.startswith(of_its_row)]
    return {key: values[key] for key in typed if key in values}


def _name_in_training(fields: dict[str, Any], name: str) -> str:
    """Infer the name of the folder that the run was trained in.

    It is the usual name, or `name` if only the corpus differs. A copy's name ends in the usual one.
    """
    method = fields["row"] or f"{fields['posterior']}_{fields['prior']}"
    texts = fields["corpus"], fields["model"], method
    words = [re.sub(r"\W+", "_", text).strip("_")[:40] or "corpus" for text in texts]
    usual = "-".join([*words, f"seed{fields['seed']}", fields["id"]])
    has_same_tail = name.partition("-")[2] == usual.partition("-")[2]
    return name if has_same_tail and not name.endswith(usual) else usual
