"""The schema of `conf/optimizer`."""

from typing import Annotated, Literal

from pydantic import Field

from vinn_cli.config.base import Number, Positive, Section, Share


class _OptimizerConfig(Section):
    lr: Positive
    sigma_lr: Positive
    sigma_space: Literal["log", "linear"]


class AdamConfig(_OptimizerConfig):
    name: Literal["adam"]


class SgdConfig(_OptimizerConfig):
    name: Literal["sgd"]
    momentum: Share


class IvonConfig(Section):
    name: Literal["ivon"]
    lr: Positive
    momentum: Share
    curvature_rate: Annotated[Number, Field(gt=0, le=1)]
