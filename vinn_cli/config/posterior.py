"""The schema of `conf/posterior`."""

from typing import Literal

from vinn_cli.config.base import Positive, Section, Share


class DeltaConfig(Section):
    name: Literal["delta"]


class GaussPosteriorConfig(Section):
    name: Literal["gauss"]
    sigma: Positive | None
    init_sigma: Positive
    estimator: Literal["reparam", "fisher"]


class SpikeSlabPosteriorConfig(Section):
    name: Literal["spike_slab"]
    groups: Literal["rows", "weights"]
    sigma_lr_share: Positive
    init_sigma: Positive | None


class DropoutConfig(Section):
    name: Literal["dropout"]
    p: Share


class IvonPosteriorConfig(Section):
    name: Literal["ivon"]
    init_sigma: Positive
