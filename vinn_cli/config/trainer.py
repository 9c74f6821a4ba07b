"""The schema of the protocol, the trainer and the decoder."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from vinn_cli.config.base import MOST_DRAWS, Auto, Count, Number, Positive, Precision, Section


class ProtocolConfig(Section):
    """A protocol's name, and the defaults that it gives to any posterior and corpus."""

    name: str
    estimator: str
    timit_split: str


class Machine(Section):
    """Where and how a run computes."""

    threads: Annotated[Count, Field(le=1024)]
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    kernels: Literal["compiled", "plain"]

    @property
    def machine(self) -> "Machine":
        """These three settings alone, without those that `TrainerConfig` adds."""
        return Machine(threads=self.threads, device=self.device, kernels=self.kernels)


ONE_CORE = Machine(threads=1, device="cpu", kernels="compiled")


class TrainerConfig(Machine):
    max_epochs: Count | Auto | None
    patience: Count
    schedule_epochs: Count | Auto | None
    batch_size: Annotated[Count, Field(le=100_000)] | Auto
    samples: Annotated[Count, Field(le=MOST_DRAWS)]
    complexity_weight: Annotated[Number, Field(ge=0)] | Auto
    phones_per_weight: Positive | None
    complexity_warmup: Annotated[int, Field(strict=True, ge=0)]
    select: Literal["error", "loss"]
    gauss_trains_on_valid: bool
    max_gradient_norm: Positive | None
    max_weight_gradient: Positive | None
    max_fisher_gradient: Positive | None
    max_sigma_fall: Annotated[Number, Field(gt=0, lt=1)] | None
    stop_on: Literal["any", "valid"]
    rescore_train: bool
    init_from: Path | None
    tensorboard: bool
    precision: Precision


class DecodingConfig(Section):
    method: Literal["best_path", "prefix_search", "beam"]
    blank_threshold: Annotated[Number, Field(ge=0.5, le=1)]
    beam_width: Annotated[Count, Field(le=1000)]
    lm_order: Annotated[Count, Field(le=8)]
    lm_weight: Annotated[Number, Field(ge=0, le=10)] | Auto
    lm_beside: bool
