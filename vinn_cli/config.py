"""The typed settings of a run, and their checks.

Defaults live in conf/. Give a field a default here only when adding it to a released schema, and
make that default the old behaviour: stored runs then still open, and keep their identity.
"""

import functools
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from vinn_cli.errors import UserError

_PACKAGED_CONF = Path(__file__).parent / "conf"
CONF_DIR = _PACKAGED_CONF if _PACKAGED_CONF.is_dir() else Path(__file__).parents[1] / "conf"


def _number(value: Any) -> Any:
    """Read 1/12 as a number."""
    try:
        return float(Fraction(value)) if isinstance(value, str) else value
    except (ValueError, ZeroDivisionError, OverflowError):
        return value


Number = Annotated[float, Field(strict=True, allow_inf_nan=False), BeforeValidator(_number)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(strict=True, gt=0)]
SampleRate = Annotated[int, Field(strict=True, ge=4000, le=192_000)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name"})


class Delta(Section):
    name: Literal["delta"]


class GaussPosterior(Section):
    name: Literal["gauss"]
    sigma: Positive | None
    init_sigma: Positive
    estimator: Literal["reparam", "fisher"]


class SpikeSlabPosterior(Section):
    name: Literal["spike_slab"]
    groups: Literal["rows", "weights"]
    sigma_lr_share: Positive
    init_sigma: Positive | None


class Uniform(Section):
    name: Literal["uniform"]


class GaussPrior(Section):
    name: Literal["gauss"]
    mean: Number | None
    var: Positive | None


class LaplacePrior(Section):
    name: Literal["laplace"]
    mean: Number | None
    b: Positive | None


class SpikeSlabPrior(Section):
    name: Literal["spike_slab"]
    f: Annotated[Number, Field(gt=0, lt=1)]
    l: Positive  # noqa: E741


class SequenceModel(Section):
    name: Literal["lstm", "rnn"]
    size: Count
    layers: Count
    bidirectional: bool
    init_std: Positive


class MdlstmModel(Section):
    name: Literal["mdlstm"]
    cells: tuple[Count, ...]
    tanh_sizes: tuple[Count, ...]
    windows: tuple[tuple[Count, Count], ...]
    gradient_clip: Positive | None
    init_std: Positive

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if not len(self.cells) == len(self.windows) == len(self.tanh_sizes) + 1:
            raise ValueError(
                "model.cells and model.windows need an entry for each level, "
                "and model.tanh_sizes one fewer"
            )
        return self


class Prompts(Section):
    name: Literal["prompts"]
    sample_rate: SampleRate


class Timit(Section):
    name: Literal["timit"]
    root: Path
    split: Literal["kaldi", "graves", "speakers"]
    sample_rate: SampleRate


class Minilibri(Section):
    name: Literal["minilibri"]
    root: Path | None
    split: Literal["kaldi", "graves"]
    sample_rate: SampleRate


class An4(Section):
    name: Literal["an4"]
    root: Path
    sample_rate: SampleRate


class Manifest(Section):
    name: Literal["manifest"]
    path: Path
    title: str | None
    sample_rate: SampleRate


class Mfcc(Section):
    name: Literal["mfcc"]
    sample_rate: SampleRate
    coefficients: Count
    bins: Annotated[Count, Field(gt=3)]
    stack: Count

    @model_validator(mode="after")
    def _enough_bins(self) -> Self:
        if self.coefficients > self.bins:
            raise ValueError("features.coefficients cannot exceed features.bins")
        return self


class Fbank(Section):
    name: Literal["fbank"]
    sample_rate: SampleRate
    bins: Annotated[Count, Field(gt=3)]
    stack: Count


class Spectrogram(Section):
    name: Literal["spectrogram"]
    sample_rate: SampleRate
    window: Annotated[Count, Field(gt=1)]
    hop: Count
    stack: Count


class _Optimizer(Section):
    lr: Positive
    sigma_lr: Positive
    sigma_space: Literal["log", "linear"]


class Adam(_Optimizer):
    name: Literal["adam"]


class Sgd(_Optimizer):
    name: Literal["sgd"]
    momentum: Annotated[Number, Field(ge=0, lt=1)]


class Protocol(Section):
    """Beside its name, the values that it lends to whichever posterior and corpus are chosen."""

    name: str
    estimator: str
    timit_split: str


class Trainer(Section):
    max_epochs: Count | None
    patience: Count
    schedule_epochs: Count | None
    batch_size: Count
    samples: Count
    complexity_weight: Annotated[Number, Field(ge=0)] | Literal["auto"]
    select: Literal["error", "loss"]
    gauss_trains_on_valid: bool
    max_gradient_norm: Positive | None
    max_weight_gradient: Positive | None = None
    max_fisher_gradient: Positive | None = None
    max_sigma_fall: Annotated[Number, Field(gt=0, lt=1)] | None = None
    stop_on: Literal["any", "valid"] = "any"
    rescore_train: bool = True
    threads: Annotated[Count, Field(le=1024)]
    device: Literal["auto", "cpu", "cuda"]
    kernels: Literal["compiled", "plain"]


class Decoding(Section):
    method: Literal["best_path", "prefix_search"]
    blank_threshold: Annotated[Number, Field(ge=0.5, le=1)]


Data = Prompts | Timit | Minilibri | An4 | Manifest
Features = Mfcc | Fbank | Spectrogram


class Settings(Section):
    posterior: Delta | GaussPosterior | SpikeSlabPosterior = Field(discriminator="name")
    prior: Uniform | GaussPrior | LaplacePrior | SpikeSlabPrior = Field(discriminator="name")
    model: SequenceModel | MdlstmModel = Field(discriminator="name")
    data: Data = Field(discriminator="name")
    features: Features = Field(discriminator="name")
    optimizer: Adam | Sgd = Field(discriminator="name")
    protocol: Protocol
    trainer: Trainer
    decoding: Decoding
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63)]
    runs_dir: Path

    @model_validator(mode="after")
    def _spikes_come_in_pairs(self) -> Self:
        if self.posterior.name == "spike_slab" != self.prior.name:
            raise ValueError(
                "posterior=spike_slab is defined through its prior: add prior=spike_slab"
            )
        if self.prior.name == "spike_slab" != self.posterior.name:
            raise ValueError(
                "only a posterior with a spike of its own has a finite cost under "
                "prior=spike_slab: add posterior=spike_slab"
            )
        return self

    @property
    def optimizer_for_posterior(self) -> Adam | Sgd:
        share = getattr(self.posterior, "sigma_lr_share", 1)
        return self.optimizer.model_copy(update={"sigma_lr": share * self.optimizer.sigma_lr})

    @property
    def trains_on_valid(self) -> bool:
        return (
            self.trainer.gauss_trains_on_valid and self.posterior.name == self.prior.name == "gauss"
        )


def parse_settings(values: Any) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        complaints: dict[str, list[str]] = {}
        for problem in error.errors():
            key, complaint = _explain(problem, values)
            complaints.setdefault(key, []).append(complaint)
        lines = [key + ", or ".join(texts) for key, texts in complaints.items()]
        raise UserError("; ".join(lines)) from None


def _explain(problem: Any, values: Any) -> tuple[str, str]:
    """The key as the user would type it, and what is wrong with its value."""
    if problem["type"] == "value_error":
        return "", str(problem["ctx"]["error"])
    names = []
    for step in problem["loc"]:  # pydantic adds the names of union members, which are no keys
        if isinstance(values, dict) and step in values:
            names.append(step)
            values = values[step]
    key = ".".join(names)
    if problem["type"] == "path_type":
        return "", f"{key} is needed: add {key}=PATH"
    if problem["type"] == "missing":
        return "", f"{key or 'the config'} lacks {problem['loc'][-1]}"
    return f"{key}={'null' if values is None else values} ", problem["msg"].removeprefix("Input ")


@functools.cache
def row_definitions() -> dict[str, dict[str, dict[str, Any]]]:
    """Each row's posterior and prior: a name, and the parameters that the row fixes."""
    definitions = {}
    for file in sorted((CONF_DIR / "row").glob("*.yaml")):
        row = yaml.safe_load(file.read_text())
        chosen = {key: name for entry in row["defaults"] for key, name in entry.items()}
        definitions[file.stem] = {
            group: {"name": chosen[f"override /{group}"]}
            | {key: _number(value) for key, value in row.get(group, {}).items()}
            for group in ("posterior", "prior")
        }
    return definitions


def recognise_row(settings: Settings) -> str | None:
    """The row that has this posterior and prior. How a sigma is learned is no part of a row."""
    pairing = {
        "posterior": settings.posterior.model_dump(include={"name", "sigma"}, exclude_none=True),
        "prior": settings.prior.model_dump(exclude_none=True),
    }
    return next((row for row, own in row_definitions().items() if own == pairing), None)
