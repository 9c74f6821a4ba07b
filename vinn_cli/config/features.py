"""The schema of `conf/features`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from vinn_cli.config.base import Bins, Count, CustomConfig, Frames, Normalise, SampleRate, Section
from vinn_cli.utils.errors import UserError


class FeaturesSection(Section):
    """The settings of a kind of features, which can be checked without importing torch."""

    extractor: ClassVar[str]  # the subclass of FeatureExtractor that computes them
    has_frequency_axis: ClassVar[bool] = False  # which augmentation can warp and mask

    @property
    def encoder(self) -> str | None:
        """The name or folder of the pretrained encoder (`features.model`), if there is one."""
        return None

    def check(self) -> None:
        """Raise a `UserError` if its values do not go together."""


class MelConfig(FeaturesSection):
    sample_rate: SampleRate
    bins: Bins
    stack: Frames
    deltas: Annotated[int, Field(strict=True, ge=0, le=2)]
    energy: bool
    normalise: Normalise


class MfccConfig(MelConfig):
    extractor = "vinn_cli.features.spectral.MfccExtractor"
    name: Literal["mfcc"]
    coefficients: Count

    def check(self) -> None:
        if self.coefficients > self.bins:
            raise UserError("features.coefficients cannot exceed features.bins")


class FbankConfig(MelConfig):
    extractor = "vinn_cli.features.spectral.FbankExtractor"
    has_frequency_axis = True
    name: Literal["fbank"]


class SpectrogramConfig(FeaturesSection):
    extractor = "vinn_cli.features.spectral.SpectrogramExtractor"
    has_frequency_axis = True
    name: Literal["spectrogram"]
    sample_rate: SampleRate
    window: Annotated[Count, Field(gt=1, le=8192)]
    hop: Annotated[Count, Field(le=8192)]
    stack: Frames
    normalise: Normalise

    def check(self) -> None:
        if self.window > 64 * self.hop:
            raise UserError("features.window may be at most 64 times features.hop")


class WhisperConfig(FeaturesSection):
    extractor = "vinn_cli.features.whisper.extractor.WhisperExtractor"
    name: Literal["whisper"]
    model: Annotated[str, Field(min_length=1)]  # a name on Hugging Face, or an absolute path
    layer: Count | Literal["last"]
    sample_rate: Literal[16000]
    normalise: Normalise
    digest: str | None = None  # of the encoder's weights; computed, not set by the user

    @property
    def encoder(self) -> str:
        return self.model


class CustomFeaturesConfig(FeaturesSection, CustomConfig):
    extractor = "vinn_cli.features.custom.CustomExtractor"
    sample_rate: SampleRate
    normalise: Normalise


BuiltInFeaturesConfig = MfccConfig | FbankConfig | SpectrogramConfig | WhisperConfig
FeaturesConfig = BuiltInFeaturesConfig | CustomFeaturesConfig
