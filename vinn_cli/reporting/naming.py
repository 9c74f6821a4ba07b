"""The names that the report gives to methods, distributions and values."""

from collections import Counter
from typing import Any, NamedTuple

from vinn_cli.reporting.paper import ROWS
from vinn_cli.runs.records import Result
from vinn_cli.runs.rows import pattern_of, row_like
from vinn_cli.runs.scorings import EvalSpec

_TITLES = {"spike_slab": "Spike and slab", "ivon": "IVON"}
# These posteriors are fitted after a point estimate. Their keys say how, and fix no parameter.
_POST_HOC_TITLES = {
    "temperature": "Temperature scaling",
    "laplace": "Laplace approximation",
    "swag": "SWAG",
}
_SIGMA = "\N{GREEK SMALL LETTER SIGMA}"
_SYMBOLS = {"mean": "μ", "var": f"{_SIGMA}²", "sigma": _SIGMA}
# The way in which sigma is learned makes a variant of a row, and not another pairing.
_UNSHOWN = ("name", "_target_", "init_sigma", "estimator", "groups", "sigma_lr_share")
LATER_METHODS = {
    "later/temperature": "temperature",
    "later/laplace": "laplace",
    "later/swag": "swag",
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
    """Return a run's method, under the name that it has unless its row has a title."""
    posterior, prior = result.settings["posterior"], dict(result.settings["prior"])
    if result.row and result.row not in ROWS and not result.row.startswith("later/"):
        return Method(300, result.row, result.row)
    by_layer = "_target_" not in prior and prior.pop("scope", None) == "layer"
    sigma = posterior.get("sigma")
    pairing = {"posterior": {"name": result.posterior, "sigma": sigma}, "prior": prior}
    row, name = row_like(pairing), _title("posterior", posterior)
    if row in ROWS:
        method = row_method(row)
    elif row:
        method = Method(100 + list(LATER_METHODS).index(row), LATER_METHODS[row], name)
    else:
        method = Method(400, " ".join(pattern_of(pairing)), f"{name} / {_title('prior', prior)}")
    if by_layer:
        return Method(max(200, method.rank), f"{method.key}_by_layer", f"{method.name}, by layer")
    return method


def titled_methods(results: list[Result]) -> list[Method]:
    """Return each run's method, under its row's title if any run of that method recorded one.

    A title is no part of a run's identity, so earlier runs may lack it. Methods that share a name
    are told apart by their keys.
    """
    methods = [method_of(result) for result in results]
    names = {method.key: method.name for method in methods}
    names |= {
        m.key: result.title for m, result in zip(methods, results, strict=True) if result.title
    }
    uses = Counter(names.values())
    titled = {result.title for result in results}
    for key, name in names.items():
        if uses[name] > 1 and name in titled:
            names[key] = f"{name} [{key}]"
    return [method._replace(name=names[method.key]) for method in methods]


def _is_post_hoc(group: str, section: dict[str, Any]) -> bool:
    is_built_in = "_target_" not in section
    return group == "posterior" and is_built_in and section.get("name") in _POST_HOC_TITLES


def _title(group: str, section: dict[str, Any]) -> str:
    name = str(section.get("name"))
    if _is_post_hoc(group, section):
        return _POST_HOC_TITLES[name]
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


def distribution_text(group: str, section: dict[str, Any]) -> str:
    """Describe a distribution as the paper's table does, by its family and fixed parameters."""
    if _is_post_hoc(group, section):
        return _title(group, section)
    fixed = [
        "by layer"
        if (key, value) == ("scope", "layer")
        else f"{_SYMBOLS.get(key, key)}={value_text(value)}"
        for key, value in section.items()
        if key not in _UNSHOWN and value is not None and (key, value) != ("scope", "global")
    ]
    return f"{_title(group, section)} {', '.join(fixed)}".strip()
