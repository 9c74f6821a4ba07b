"""The schema of `conf/posterior`."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from vinn_cli.config.base import Auto, Count, Positive, Section, Share

MOST_SWAG_RANK = 100


class _WithBlocks(Section):
    """A posterior whose noise can be limited to the blocks whose names match some patterns."""

    blocks: str | Annotated[list[str], Field(min_length=1)] | None = None

    @model_serializer(mode="wrap")
    def _without_unset_blocks(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave the key out unless it is set, so that it does not enter every run's id."""
        return {key: value for key, value in dump(self).items() if (key, value) != ("blocks", None)}


class DeltaConfig(Section):
    name: Literal["delta"]


class GaussPosteriorConfig(_WithBlocks):
    name: Literal["gauss"]
    sigma: Positive | None
    init_sigma: Positive
    estimator: Literal["reparam", "fisher"]


class SpikeSlabPosteriorConfig(_WithBlocks):
    name: Literal["spike_slab"]
    groups: Literal["rows", "weights"]
    sigma_lr_share: Positive
    init_sigma: Positive | None


class DropoutConfig(_WithBlocks):
    name: Literal["dropout"]
    p: Share


class IvonPosteriorConfig(Section):
    name: Literal["ivon"]
    init_sigma: Positive


class TemperatureConfig(Section):
    name: Literal["temperature"]


class LaplacePosteriorConfig(_WithBlocks):
    name: Literal["laplace"]
    precision: Positive | Auto


class SwagConfig(_WithBlocks):
    name: Literal["swag"]
    epochs: Annotated[Count, Field(gt=1)]
    lr_share: Positive
    rank: Annotated[Count, Field(gt=1, le=MOST_SWAG_RANK)]
    scale: Positive


PostHocConfig = TemperatureConfig | LaplacePosteriorConfig | SwagConfig
