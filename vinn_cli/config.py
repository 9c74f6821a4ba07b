"""The schema of a run's settings. It gives no value: all come from conf/."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag

from vinn_cli.errors import Infeasible, UserError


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
Flat = dict[str, Any]  # by the key that is typed; the name of a choice stands under its group
Auto = Literal["auto"]  # settled once the corpus has been read
Scope = Literal["global", "layer"]
Precision = Literal["float32", "bfloat16"]
Normalise = Literal["corpus", "utterance"]

# These take classes of the user's.
OPEN_GROUPS = ("model", "prior", "posterior", "features", "optimizer", "augment")

# Limits, far above real use: a slip of the finger must not cost gigabytes.
MOST_DRAWS, MOST_JOBS, MOST_WEIGHTS = 1000, 10_000, 100_000_000
Units = Annotated[Count, Field(le=4096)]
Frames = Annotated[Count, Field(le=128)]
Bins = Annotated[Count, Field(gt=3, le=512)]


def in_usual_order(sections: dict[str, Any]) -> dict[str, Any]:
    """The method first, as people read them."""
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


class Custom(Section):
    """A class that is named by `_target_`. The other keys are its arguments."""

    model_config = ConfigDict(extra="allow")
    name: str

    @property
    def target(self) -> str:
        return str(self.model_dump()["_target_"])

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name", "_target_"})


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


class Dropout(Section):
    name: Literal["dropout"]
    p: Share


class IvonPosterior(Section):
    name: Literal["ivon"]
    init_sigma: Positive


class Uniform(Section):
    name: Literal["uniform"]


class GaussPrior(Section):
    name: Literal["gauss"]
    mean: Number | None
    var: Positive | None
    scope: Scope


class LaplacePrior(Section):
    name: Literal["laplace"]
    mean: Number | None
    b: Positive | None
    scope: Scope


class PreviousPrior(Section):
    name: Literal["previous"]


class SpikeSlabPrior(Section):
    name: Literal["spike_slab"]
    f: Annotated[Number, Field(gt=0, lt=1)]
    l: Positive  # noqa: E741


class NetworkSection(Section):
    """What is known of a network before torch is imported."""

    network: ClassVar[str]  # the subclass of Network that it describes
    small: ClassVar[dict[str, Any]]  # values on which its equations are tried
    name: str

    def sized(self, hours: float) -> Self:
        """With a number for each `auto`, for so much speech."""
        return self

    def work(self) -> float:
        """In no unit: it only orders a sweep's jobs."""
        return 150**2

    def check_features(self, features: "Features") -> None:
        """Raise if it cannot be trained on them."""


class CustomModel(NetworkSection, Custom):
    network = "vinn_cli.networks.module.ModuleNetwork"


class SequenceModel(NetworkSection):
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


class MdlstmModel(NetworkSection):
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

    def check_features(self, features: "Features") -> None:
        if not len(self.cells) == len(self.windows) == len(self.tanh_sizes) + 1:
            raise Infeasible(
                "model.cells and model.windows need an entry for each level, "
                "and model.tanh_sizes one fewer"
            )
        has_deltas = isinstance(features, Mel) and features.deltas > 0
        if has_deltas or (isinstance(features, Mel | Spectrogram) and features.stack > 1):
            raise Infeasible(
                "model=mdlstm takes a frame as one spectrum, and stacked frames or deltas lay "
                "several end to end: add features.stack=1, and no features.deltas"
            )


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


class TestClean(Section):
    name: Literal["test_clean"]
    root: Path | None
    sample_rate: SampleRate


class An4(Section):
    name: Literal["an4"]
    root: Path
    sample_rate: SampleRate


class Worded(Section):
    """A corpus that may give words where others give phones."""

    lexicon: Path | None
    units: Literal["phones", "ipa", "characters"]
    splits_from: Path | None


class Manifest(Worded):
    name: Literal["manifest"]
    path: Path
    valid_path: Path | None
    test_path: Path | None
    title: str | None
    sample_rate: SampleRate


class Folders(Worded):
    name: Literal["kaldi", "librispeech"]
    root: Path
    title: str | None
    sample_rate: SampleRate


class Annotations(Worded):
    name: Literal["annotations"]
    root: Path
    tier: str | None
    aligned: bool
    speaker_folder: Annotated[Count, Field(le=100)] | None
    title: str | None
    sample_rate: SampleRate


class Mel(Section):
    sample_rate: SampleRate
    bins: Bins
    stack: Frames
    deltas: Annotated[int, Field(strict=True, ge=0, le=2)]
    energy: bool
    normalise: Normalise


class Mfcc(Mel):
    name: Literal["mfcc"]
    coefficients: Count


class Fbank(Mel):
    name: Literal["fbank"]


class Spectrogram(Section):
    name: Literal["spectrogram"]
    sample_rate: SampleRate
    window: Annotated[Count, Field(gt=1, le=8192)]
    hop: Annotated[Count, Field(le=8192)]
    stack: Frames
    normalise: Normalise


class Whisper(Section):
    name: Literal["whisper"]
    model: Annotated[str, Field(min_length=1)]  # a name on Hugging Face, or an absolute path
    layer: Count | Literal["last"]
    sample_rate: Literal[16000]
    normalise: Normalise
    digest: str | None = None  # of the encoder's weights; found out, not typed


class CustomFeatures(Custom):
    sample_rate: SampleRate
    normalise: Normalise


class NoAugment(Section):
    name: Literal["none"]


class SpeechAugment(Section):
    name: Literal["speech"]
    warp: Annotated[Number, Field(ge=0, le=0.5)]
    tempo: Annotated[Number, Field(ge=0, le=0.5)]
    shift: bool
    frequency_masks: Annotated[int, Field(strict=True, ge=0, le=100)]
    frequency_mask_share: Share
    time_masks_per_second: Annotated[Number, Field(ge=0, le=100)]
    time_mask_seconds: Annotated[Number, Field(ge=0, le=10)]


class _Optimizer(Section):
    lr: Positive
    sigma_lr: Positive
    sigma_space: Literal["log", "linear"]


class Adam(_Optimizer):
    name: Literal["adam"]


class Sgd(_Optimizer):
    name: Literal["sgd"]
    momentum: Share


class Ivon(Section):
    name: Literal["ivon"]
    lr: Positive
    momentum: Share
    curvature_rate: Annotated[Number, Field(gt=0, le=1)]


class Protocol(Section):
    """Beside its name, the values that it lends to whichever posterior and corpus are chosen."""

    name: str
    estimator: str
    timit_split: str


class Machine(Section):
    threads: Annotated[Count, Field(le=1024)]
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    kernels: Literal["compiled", "plain"]

    @property
    def machine(self) -> "Machine":
        """Without the settings that a trainer adds."""
        return Machine(threads=self.threads, device=self.device, kernels=self.kernels)


ONE_CORE = Machine(threads=1, device="cpu", kernels="compiled")


class Trainer(Machine):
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


class Decoding(Section):
    method: Literal["best_path", "prefix_search", "beam"]
    blank_threshold: Annotated[Number, Field(ge=0.5, le=1)]
    beam_width: Annotated[Count, Field(le=1000)]
    lm_order: Annotated[Count, Field(le=8)]
    lm_weight: Annotated[Number, Field(ge=0, le=10)] | Auto
    lm_beside: bool


class Clean(Section):
    name: Literal["clean"]


class InNoise(Section):
    name: Literal["noise"]
    snr: Annotated[Number, Field(ge=-100, le=100)]
    path: Path | None


class InRoom(Section):
    name: Literal["room"]
    seconds: Annotated[Number, Field(ge=0.01, le=20)]
    path: Path | None


class OnTelephone(Section):
    name: Literal["telephone"]


Condition = Clean | InNoise | InRoom | OnTelephone


class ScoringSettings(Section):
    """No part of any run: `vinn evaluate` alone takes them."""

    condition: Condition = Field(discriminator="name")


def _whose(section: Any) -> str:
    values = section if isinstance(section, dict) else getattr(section, "model_dump", dict)()
    return "custom" if "_target_" in values else "ours"


_Ours = TypeVar("_Ours")
_Theirs = TypeVar("_Theirs")
# One of our sections, known by its name, or else a class of the user's.
_Open = Annotated[
    Annotated[_Ours, Field(discriminator="name"), Tag("ours")] | Annotated[_Theirs, Tag("custom")],
    Discriminator(_whose),
]
Data = Prompts | Timit | Minilibri | TestClean | An4 | Manifest | Folders | Annotations
Features = Mfcc | Fbank | Spectrogram | Whisper | CustomFeatures


class ModelSettings(Section):
    """Those that hearing and scoring need, which are all that a .vinn file holds."""

    model: _Open[SequenceModel | MdlstmModel, CustomModel]
    features: _Open[Mfcc | Fbank | Spectrogram | Whisper, CustomFeatures]
    data: Data = Field(discriminator="name")
    decoding: Decoding
    trainer: Machine
    # The rest is found out, not typed.
    config_dir: Path | None = None
    sources: dict[str, str] = {}  # digests of code, and of `trainer.init_from`
    references: dict[str, str] = Field({}, exclude=True)  # as paths from the environment were given

    @property
    def customs(self) -> dict[str, Custom]:
        sections = {group: getattr(self, group, None) for group in OPEN_GROUPS}
        return {group: part for group, part in sections.items() if isinstance(part, Custom)}

    def with_trainer(self, **changes: Any) -> Self:
        return self.model_copy(update={"trainer": self.trainer.model_copy(update=changes)})

    def with_encoder_in(self, model: str) -> Self:
        """Where the features have one."""
        if not isinstance(self.features, Whisper):
            return self
        features = self.features.model_copy(update={"model": model})
        return self.model_copy(update={"features": features})

    def as_plain(self) -> dict[str, Any]:
        """As in config.yaml, with each section's name first."""
        unused = {
            key for key in ("config_dir", "own_row", "sources") if not getattr(self, key, None)
        }
        plain = {
            key: {"name": value["name"]} | value
            if isinstance(value, dict) and "name" in value
            else value
            for key, value in in_usual_order(self.model_dump(mode="json", exclude=unused)).items()
        }
        for key, reference in self.references.items():
            section, _, name = key.rpartition(".")
            (plain[section] if section else plain)[name] = reference
        return plain


class Settings(ModelSettings):
    posterior: _Open[Delta | GaussPosterior | SpikeSlabPosterior | Dropout | IvonPosterior, Custom]
    prior: _Open[Uniform | GaussPrior | LaplacePrior | SpikeSlabPrior | PreviousPrior, Custom]
    augment: _Open[NoAugment | SpeechAugment, Custom]
    optimizer: _Open[Adam | Sgd | Ivon, Custom]
    protocol: Protocol
    trainer: Trainer
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63)]
    runs_dir: Path
    own_row: str | None = None  # the name of a row in `config_dir`
    # These go into the result, and not into config.yaml.
    origin: str | None = Field(None, exclude=True)
    row: str | None = Field(None, exclude=True)
    departures: Flat = Field({}, exclude=True)  # the values that are not the method's defaults

    @property
    def trains_on_valid(self) -> bool:
        return (
            self.trainer.gauss_trains_on_valid and self.posterior.name == self.prior.name == "gauss"
        )
