"""What the report calls a pairing and a variant."""

from typing import Any

from vinn_cli.reporting.paper import ROWS

_TITLES = {"spike_slab": "Spike and slab"}
_SIGMA = "\N{GREEK SMALL LETTER SIGMA}"
_SYMBOLS = {"mean": "μ", "var": f"{_SIGMA}²", "sigma": _SIGMA}
# How a sigma is learned makes a variant of a row, not another pairing.
_TRAINING_DETAILS = ("init_sigma", "estimator", "groups", "sigma_lr_share")


def _title(name: str) -> str:
    return _TITLES.get(name, name.capitalize())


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


def distribution_text(section: dict[str, Any]) -> str:
    """As in the paper's table: the family, then the parameters that are fixed."""
    fixed = [
        f"{_SYMBOLS.get(key, key)}={value_text(value)}"
        for key, value in section.items()
        if key != "name" and key not in _TRAINING_DETAILS and value is not None
    ]
    return f"{_title(section['name'])} {', '.join(fixed)}".strip()


def pairing_name(row: str | None, posterior: str, prior: str) -> str:
    if row in ROWS:
        return ROWS[row].name
    return (
        _title(posterior) if posterior == "spike_slab" else f"{_title(posterior)} / {_title(prior)}"
    )


def variant_settings(settings: dict[str, Any]) -> dict[str, str]:
    """Each setting, as it would be typed, that is neither the seed nor shown as the pairing."""
    flat: dict[str, Any] = {}
    for section, values in settings.items():
        if section == "posterior":
            flat |= {f"posterior.{key}": values[key] for key in _TRAINING_DETAILS if key in values}
        elif isinstance(values, dict) and section != "prior":
            flat |= {
                section if key == "name" else f"{section}.{key}": v for key, v in values.items()
            }
        elif section not in ("prior", "seed"):
            flat[section] = values
    return {key: value_text(value) for key, value in flat.items()}
