"""The schema of `conf/model`, which chooses the network."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from vinn_cli.config.base import (
    Auto,
    Count,
    CustomConfig,
    Frames,
    Number,
    Positive,
    Section,
    Units,
    as_number,
)
from vinn_cli.config.features import FeaturesConfig, MelConfig, PrecomputedConfig, SpectrogramConfig
from vinn_cli.utils.errors import Infeasible


class NetworkConfig(Section):
    """The settings of a network, which can be checked without importing torch."""

    network: ClassVar[str]  # the subclass of Network that it describes
    small: ClassVar[dict[str, Any]]  # the settings of a tiny instance, for checking its equations
    name: str

    def sized(self, hours: float) -> Self:
        """Return a copy in which each `auto` is a number that suits this many hours of speech."""
        return self

    def work(self) -> float:
        """Return the relative cost of an epoch, which is used to schedule a sweep's jobs."""
        return 150**2

    def check_features(self, features: FeaturesConfig) -> None:
        """Raise an error if the network cannot be trained on these features."""


class CustomModelConfig(NetworkConfig, CustomConfig):
    network = "vinn_cli.networks.module.ModuleNetwork"


class SequenceModelConfig(NetworkConfig):
    network = "vinn_cli.networks.sequence.SequenceNetwork"
    small: ClassVar = {
        "size": 3,
        "layers": 2,
        "bidirectional": True,
        "init_std": 1,
        "init_blank": 0,
    }
    name: Literal["lstm", "rnn"]
    size: Units | Auto
    layers: Annotated[Count, Field(le=32)] | Auto
    bidirectional: bool
    init_std: Positive
    init_blank: Number

    def sized(self, hours: float) -> Self:
        layers, size = self.layers, self.size
        if layers == "auto":
            layers = 3 if hours < 0.5 else 4
        if size == "auto":
            size = 128 if layers <= 3 else 112  # about as many weights on three layers as on four
        return self.model_copy(update={"layers": layers, "size": size})

    def work(self) -> float:
        return as_number(self.layers) * as_number(self.size) ** 2


class MdlstmModelConfig(NetworkConfig):
    network = "vinn_cli.networks.mdlstm.MdlstmNetwork"
    small: ClassVar = {
        "cells": [2, 3],
        "tanh_sizes": [4],
        "windows": [[2, 3], [1, 2]],
        "gradient_clip": 1,
        "init_std": 1,
    }
    name: Literal["mdlstm"]
    cells: Annotated[tuple[Annotated[Count, Field(le=1024)], ...], Field(max_length=16)]
    tanh_sizes: tuple[Units, ...]
    windows: tuple[tuple[Frames, Frames], ...]
    gradient_clip: Positive | None
    init_std: Positive

    def check_features(self, features: FeaturesConfig) -> None:
        if not len(self.cells) == len(self.windows) == len(self.tanh_sizes) + 1:
            raise Infeasible(
                "model.cells and model.windows need an entry for each level, "
                "and model.tanh_sizes one fewer"
            )
        has_deltas = isinstance(features, MelConfig) and features.deltas > 0
        may_stack = MelConfig | SpectrogramConfig | PrecomputedConfig
        is_stacked = isinstance(features, may_stack) and features.stack > 1
        if has_deltas or is_stacked:
            raise Infeasible(
                "model=mdlstm takes a frame as one spectrum, and stacked frames or deltas lay "
                "several end to end: add features.stack=1, and no features.deltas"
            )


BuiltInModelConfig = SequenceModelConfig | MdlstmModelConfig
