"""The schema of `conf/augment`."""

from typing import Annotated, Literal

from pydantic import Field

from vinn_cli.config.base import Number, Section, Share


class NoAugmentConfig(Section):
    name: Literal["none"]


class SpeechAugmentConfig(Section):
    name: Literal["speech"]
    warp: Annotated[Number, Field(ge=0, le=0.5)]
    tempo: Annotated[Number, Field(ge=0, le=0.5)]
    shift: bool
    frequency_masks: Annotated[int, Field(strict=True, ge=0, le=100)]
    frequency_mask_share: Share
    time_masks_per_second: Annotated[Number, Field(ge=0, le=100)]
    time_mask_seconds: Annotated[Number, Field(ge=0, le=10)]
