"""Identifies the row of the results table that a posterior and a prior belong to."""

import functools
from typing import Any

from vinn_cli.config.base import fraction
from vinn_cli.config.defaults import CONF_DIR, shipped
from vinn_cli.config.settings import Settings

Pairing = dict[str, dict[str, Any]]  # a posterior and a prior: a name, and what is fixed

_LATER_ROWS: dict[tuple[str, ...], str] = {
    ("posterior=spike_slab", "prior.f", "prior.l", "prior=spike_slab"): "later/spike_slab",
    ("posterior=dropout", "prior.mean", "prior=gauss", "prior.var"): "later/dropout",
    ("posterior=ivon", "prior.mean", "prior=gauss", "prior.var"): "later/ivon",
    ("posterior=gauss", "prior=gauss", "prior.scope"): "later/layer_prior",
    ("posterior=temperature", "prior=uniform"): "later/temperature",
    ("posterior=laplace", "prior=uniform"): "later/laplace",
    ("posterior=swag", "prior=uniform"): "later/swag",
}


@functools.cache
def row_definitions() -> dict[str, Pairing]:
    """Return the paper's ten rows, with the paper's values."""
    definitions = {}
    for file in sorted((CONF_DIR / "row").glob("*.yaml")):
        row = shipped(f"row/{file.stem}")
        chosen = {key: name for entry in row["defaults"] for key, name in entry.items()}
        definitions[file.stem] = {
            group: {"name": chosen[f"override /{group}"]}
            | {key: fraction(value) for key, value in row.get(group, {}).items()}
            for group in ("posterior", "prior")
        }
    return definitions


def pairing_of(settings: Settings) -> Pairing:
    """Return the pairing, without the options for learning sigma or the default prior scope."""
    posterior = settings.posterior.model_dump(include={"name", "sigma"}, exclude_none=True)
    prior = settings.prior.model_dump(exclude_none=True)
    if prior.get("scope") == "global":
        del prior["scope"]
    return {"posterior": posterior, "prior": prior}


def pattern_of(pairing: Pairing) -> tuple[str, ...]:
    """Return the two families and their fixed parameters' names, which tuning never changes."""
    return tuple(
        f"{group}={value}" if key == "name" else f"{group}.{key}"
        for group in ("posterior", "prior")
        for key, value in sorted(pairing[group].items())
        if value is not None
    )


def row_like(pairing: Pairing) -> str | None:
    """Return the row that has this pairing's pattern, whatever its values are."""
    papers = {pattern_of(definition): row for row, definition in row_definitions().items()}
    return (papers | _LATER_ROWS).get(pattern_of(pairing))
