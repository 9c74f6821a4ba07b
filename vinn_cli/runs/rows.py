"""Which row of the paper's table a pairing is."""

import functools
from typing import Any

import yaml

from vinn_cli.config import CONF_DIR, Settings, fraction

Pairing = dict[str, dict[str, Any]]  # a posterior and a prior: a name, and what is fixed


@functools.cache
def row_definitions() -> dict[str, Pairing]:
    definitions = {}
    for file in sorted((CONF_DIR / "row").glob("*.yaml")):
        row = yaml.safe_load(file.read_text())
        chosen = {key: name for entry in row["defaults"] for key, name in entry.items()}
        definitions[file.stem] = {
            group: {"name": chosen[f"override /{group}"]}
            | {key: fraction(value) for key, value in row.get(group, {}).items()}
            for group in ("posterior", "prior")
        }
    return definitions


def pairing_of(settings: Settings) -> Pairing:
    """How a sigma is learned is no part of a pairing, and nor is a later key at its default."""
    return {
        "posterior": settings.posterior.model_dump(include={"name", "sigma"}, exclude_none=True),
        "prior": settings.prior.model_dump(exclude_none=True, exclude_defaults=True),
    }


def recognise_row(settings: Settings) -> str | None:
    pairing = pairing_of(settings)
    ours = (row for row, own in row_definitions().items() if own == pairing)
    return settings.own_row or next(ours, None)


def pattern_of(pairing: Pairing) -> tuple[str, ...]:
    """The two families and what is fixed in each. Tuning a row changes values, and not this."""
    return tuple(
        f"{group}={value}" if key == "name" else f"{group}.{key}"
        for group in ("posterior", "prior")
        for key, value in sorted(pairing[group].items())
        if value is not None
    )
