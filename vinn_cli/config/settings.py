"""A run's settings: one section for each config group."""

from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import Discriminator, Field, Tag

from vinn_cli.config.augment import NoAugmentConfig, SpeechAugmentConfig
from vinn_cli.config.base import OPEN_GROUPS, CustomConfig, Flat, Section, in_usual_order
from vinn_cli.config.data import DataConfig
from vinn_cli.config.features import (
    BuiltInFeaturesConfig,
    CustomFeaturesConfig,
)
from vinn_cli.config.model import (
    BuiltInModelConfig,
    CustomModelConfig,
)
from vinn_cli.config.optimizer import AdamConfig, IvonConfig, SgdConfig
from vinn_cli.config.posterior import (
    DeltaConfig,
    DropoutConfig,
    GaussPosteriorConfig,
    IvonPosteriorConfig,
    PostHocConfig,
    SpikeSlabPosteriorConfig,
)
from vinn_cli.config.prior import (
    GaussPriorConfig,
    LaplacePriorConfig,
    PreviousPriorConfig,
    SpikeSlabPriorConfig,
    UniformConfig,
)
from vinn_cli.config.trainer import DecodingConfig, Machine, ProtocolConfig, TrainerConfig


def _whose(section: Any) -> str:
    values = section if isinstance(section, dict) else getattr(section, "model_dump", dict)()
    return "custom" if "_target_" in values else "ours"


_Ours = TypeVar("_Ours")
_Theirs = TypeVar("_Theirs")
# An open group holds either a built-in section, known by its name, or a custom class.
_Open = Annotated[
    Annotated[_Ours, Field(discriminator="name"), Tag("ours")] | Annotated[_Theirs, Tag("custom")],
    Discriminator(_whose),
]


class ModelSettings(Section):
    """The settings that decoding and scoring need, which are all that a .vinn file holds."""

    model: _Open[BuiltInModelConfig, CustomModelConfig]
    features: _Open[BuiltInFeaturesConfig, CustomFeaturesConfig]
    data: DataConfig = Field(discriminator="name")
    decoding: DecodingConfig
    trainer: Machine
    # The remaining fields are derived, not set by the user.
    config_dir: Path | None = None
    code_dir: Path | None = Field(None, exclude=True)  # another run's code, under `train --from`
    # The digests of code, and of `trainer.init_from`.
    sources: dict[str, str] = Field(default_factory=dict)
    # The `${oc.env:...}` text of each path that came from the environment.
    references: dict[str, str] = Field({}, exclude=True)

    @property
    def customs(self) -> dict[str, CustomConfig]:
        sections = {group: getattr(self, group, None) for group in OPEN_GROUPS}
        return {group: part for group, part in sections.items() if isinstance(part, CustomConfig)}

    def with_trainer(self, **changes: Any) -> Self:
        return self.model_copy(update={"trainer": self.trainer.model_copy(update=changes)})

    def with_encoder_in(self, model: str) -> Self:
        """Return a copy whose pretrained encoder, if it has one, is loaded from `model`."""
        if not self.features.encoder:
            return self
        features = self.features.model_copy(update={"model": model})
        return self.model_copy(update={"features": features})

    def as_plain(self) -> dict[str, Any]:
        """Return the settings as config.yaml stores them, with each section's name first."""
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
    """All the settings of a training run."""

    posterior: _Open[
        DeltaConfig
        | GaussPosteriorConfig
        | SpikeSlabPosteriorConfig
        | DropoutConfig
        | IvonPosteriorConfig
        | PostHocConfig,
        CustomConfig,
    ]
    prior: _Open[
        UniformConfig
        | GaussPriorConfig
        | LaplacePriorConfig
        | SpikeSlabPriorConfig
        | PreviousPriorConfig,
        CustomConfig,
    ]
    augment: _Open[NoAugmentConfig | SpeechAugmentConfig, CustomConfig]
    optimizer: _Open[AdamConfig | SgdConfig | IvonConfig, CustomConfig]
    protocol: ProtocolConfig
    trainer: TrainerConfig
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63)]
    runs_dir: Path
    own_row: str | None = None  # the name of a user-defined row in `config_dir`
    # These go into the result, and not into config.yaml.
    origin: str | None = Field(None, exclude=True)
    row: str | None = Field(None, exclude=True)
    title: str | None = Field(None, exclude=True)  # from the row's file
    departures: Flat = Field({}, exclude=True)  # the values that are not the method's defaults
    command: str = Field("", exclude=True)  # the command line that trains this run alone
    # The same settings with a delta posterior, for a posterior that may start from that run.
    point_estimate: "Settings | None" = Field(None, exclude=True)

    @property
    def trains_on_valid(self) -> bool:
        return (
            self.trainer.gauss_trains_on_valid and self.posterior.name == self.prior.name == "gauss"
        )
