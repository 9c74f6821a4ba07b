"""The schema of `conf/condition`, which degrades audio for `vinn evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from vinn_cli.config.base import Number, Section


class CleanConfig(Section):
    name: Literal["clean"]


class NoiseConfig(Section):
    name: Literal["noise"]
    snr: Annotated[Number, Field(ge=-100, le=100)]
    path: Path | None


class RoomConfig(Section):
    name: Literal["room"]
    seconds: Annotated[Number, Field(ge=0.01, le=20)]
    path: Path | None


class TelephoneConfig(Section):
    name: Literal["telephone"]


ConditionConfig = CleanConfig | NoiseConfig | RoomConfig | TelephoneConfig


class ScoringSettings(Section):
    """The settings that only `vinn evaluate` takes. They are no part of any run."""

    condition: ConditionConfig = Field(discriminator="name")
