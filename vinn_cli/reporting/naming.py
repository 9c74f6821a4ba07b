"""The names that the report gives to methods, distributions and values."""

from typing import Any, NamedTuple

from vinn_cli.reporting.paper import ROWS
from vinn_cli.runs.records import Result
from vinn_cli.runs.rows import pattern_of, row_like
from vinn_cli.runs.scorings import EvalSpec

_TITLES = {"spike_slab": "Spike and slab", "ivon": "IVON"}
_SIGMA = "\N{GREEK SMALL LETTER SIGMA}"
_SYMBOLS = {"mean": "μ", "var": f"{_SIGMA}²", "sigma": _SIGMA}
# The way in which sigma is learned makes a variant of a row, and not another pairing.
_UNSHOWN = ("name", "_target_", "init_sigma", "estimator", "groups", "sigma_lr_share")
LATER_METHODS = {
    "later/spike_slab": "spike_slab",
    "later/dropout": "dropout",
    "later/ivon": "ivon",
    "later/layer_prior": "adaptive_weight_noise_by_layer",
}


class Method(NamedTuple):
    """A pairing of a posterior and a prior, whatever the values of its fixed parameters."""

    rank: int  # the paper's rows, later methods, user-defined rows, then other pairings
    key: str
    name: str


def row_method(row: str) -> Method:
    return Method(list(ROWS).index(row), row, ROWS[row].name)


def method_of(result: Result) -> Method:
    posterior, prior = result.settings["posterior"], dict(result.settings["prior"])
    if result.row and result.row not in ROWS and not result.row.startswith("later/"):
        return Method(300, result.row, result.row)
    by_layer = "_target_" not in prior and prior.pop("scope", None) == "layer"
    sigma = posterior.get("sigma")
    pairing = {"posterior": {"name": result.posterior, "sigma": sigma}, "prior": prior}
    row = row_like(pairing)
    if row in ROWS:
        method = row_method(row)
    elif row:
        method = Method(100 + list(LATER_METHODS).index(row), LATER_METHODS[row], _title(posterior))
    else:
        method = Method(
            400, " ".join(pattern_of(pairing)), f"{_title(posterior)} / {_title(prior)}"
        )
    if by_layer:
        return Method(max(200, method.rank), f"{method.key}_by_layer", f"{method.name}, by layer")
    return method


def _title(section: dict[str, Any]) -> str:
    name = str(section.get("name"))
    return name if "_target_" in section else _TITLES.get(name, name.capitalize())


def value_text(value: Any) -> str:
    if isinstance(value, float):
        text = f"{value:.12g}"
        is_unit_fraction = len(text) > 8 and 0 < value < 1 and (1 / value).is_integer()
        return f"1/{1 / value:.0f}" if is_unit_fraction else text
    if isinstance(value, list):
        return f"[{','.join(map(value_text, value))}]"
    if isinstance(value, dict):
        return " ".join(f"{key}={value_text(item)}" for key, item in value.items())
    return {None: "null"}.get(value, str(value).lower() if isinstance(value, bool) else str(value))


def eval_spec_text(question: EvalSpec) -> str:
    """Describe an evaluation by its corpus and split, and by whatever else is not the default."""
    parts, condition = [question.corpus, f"{question.split} set"], question.condition
    origin = "recorded" if "recordings" in condition else "generated"
    match condition["name"]:
        case "noise":
            parts.append(f"in {origin} noise at {condition['snr']:g} dB")
        case "room" if "seconds" in condition:
            parts.append(f"in a generated room of {condition['seconds']:g} s")
        case "room":
            parts.append("in recorded rooms")
        case "telephone":
            parts.append("in the telephone's band")
    if question.phone_map:
        parts.append(f"with {len(question.phone_map)} phone(s) mapped")
    if question.decoding["method"] != "best_path":
        parts.append(f"decoding.method={question.decoding['method']}")
    if question.samples:
        parts.append(f"{question.samples} draws")
    return ", ".join(parts)


def distribution_text(section: dict[str, Any]) -> str:
    """Describe a distribution as the paper's table does, by its family and fixed parameters."""
    fixed = [
        "by layer"
        if (key, value) == ("scope", "layer")
        else f"{_SYMBOLS.get(key, key)}={value_text(value)}"
        for key, value in section.items()
        if key not in _UNSHOWN and value is not None and (key, value) != ("scope", "global")
    ]
    return f"{_title(section)} {', '.join(fixed)}".strip()
