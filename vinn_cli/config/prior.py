"""The schema of `conf/prior`."""

from typing import Annotated, Literal

from pydantic import Field

from vinn_cli.config.base import Number, Positive, Scope, Section


class UniformConfig(Section):
    name: Literal["uniform"]


class GaussPriorConfig(Section):
    name: Literal["gauss"]
    mean: Number | None
    var: Positive | None
    scope: Scope


class LaplacePriorConfig(Section):
    name: Literal["laplace"]
    mean: Number | None
    b: Positive | None
    scope: Scope


class PreviousPriorConfig(Section):
    name: Literal["previous"]


class SpikeSlabPriorConfig(Section):
    name: Literal["spike_slab"]
    f: Annotated[Number, Field(gt=0, lt=1)]
    l: Positive  # noqa: E741
