"""The types, limits and base classes that every section of the settings shares."""

from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from vinn_cli.utils.errors import UserError


def fraction(value: Any) -> Any:
    """Read 1/12 as a number."""
    try:
        return float(Fraction(value)) if isinstance(value, str) else value
    except (ValueError, ZeroDivisionError, OverflowError):
        return value


Number = Annotated[float, Field(strict=True, allow_inf_nan=False), BeforeValidator(fraction)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(strict=True, gt=0)]
SampleRate = Annotated[int, Field(strict=True, ge=4000, le=192_000)]
Share = Annotated[Number, Field(ge=0, lt=1)]
Flat = dict[str, Any]  # keyed as on the command line; a group's key holds its option
Auto = Literal["auto"]  # replaced by a number once the corpus has been read
Scope = Literal["global", "layer"]
Precision = Literal["float32", "bfloat16"]
Normalise = Literal["corpus", "utterance"]

# These groups accept a user-defined class through `_target_`.
OPEN_GROUPS = ("model", "prior", "posterior", "features", "optimizer", "augment")

# These limits are far above real use. They keep a typing mistake from costing gigabytes.
MOST_DRAWS, MOST_JOBS, MOST_WEIGHTS = 1000, 10_000, 100_000_000
Units = Annotated[Count, Field(le=4096)]
Frames = Annotated[Count, Field(le=128)]
Bins = Annotated[Count, Field(gt=3, le=512)]


def in_usual_order(sections: dict[str, Any]) -> dict[str, Any]:
    """Order the sections for reading, with the posterior and the prior first."""
    first = ("posterior", "prior", "model", "data", "features", "augment", "optimizer", "protocol")
    return {key: sections[key] for key in (*first, "trainer") if key in sections} | sections


def flattened(settings: dict[str, Any]) -> Flat:
    flat: Flat = {}
    for section, values in settings.items():
        for key, value in (values if isinstance(values, dict) else {"name": values}).items():
            flat[section if key == "name" else f"{section}.{key}"] = value
    return flat


def as_number(value: Count | Auto) -> int:
    if value == "auto":
        raise UserError("the settings of a trained run hold auto, where training left a number")
    return value


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name"})


class CustomConfig(Section):
    """A user-defined class, named by `_target_`. The other keys are its arguments."""

    model_config = ConfigDict(extra="allow")
    name: str

    @property
    def target(self) -> str:
        return str(self.model_dump()["_target_"])

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name", "_target_"})
