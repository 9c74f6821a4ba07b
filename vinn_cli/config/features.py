"""The schema of `conf/features`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from vinn_cli.config.base import (
    Auto,
    Bins,
    Count,
    CustomConfig,
    Frames,
    Normalise,
    Number,
    SampleRate,
    Section,
)
from vinn_cli.utils.errors import UserError

MOST_VALUES_IN_A_FRAME = 16_384


class FeaturesSection(Section):
    """The settings of a kind of features, which can be checked without importing torch."""

    extractor: ClassVar[str]  # the subclass of FeatureExtractor that computes them
    reads_audio: ClassVar[bool] = True  # or else frames that another program has stored

    @property
    def has_frequency_axis(self) -> bool:
        """Whether a frame holds a spectrum, which augmentation can warp and mask."""
        return False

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
    name: Literal["fbank"]

    @property
    def has_frequency_axis(self) -> bool:
        return True


class SpectrogramConfig(FeaturesSection):
    extractor = "vinn_cli.features.spectral.SpectrogramExtractor"
    name: Literal["spectrogram"]
    sample_rate: SampleRate
    window: Annotated[Count, Field(gt=1, le=8192)]
    hop: Annotated[Count, Field(le=8192)]
    stack: Frames
    normalise: Normalise

    @property
    def has_frequency_axis(self) -> bool:
        return True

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


class PrecomputedConfig(FeaturesSection):
    extractor = "vinn_cli.features.precomputed.extractor.PrecomputedExtractor"
    reads_audio = False
    name: Literal["precomputed"]
    width: Annotated[Count, Field(le=MOST_VALUES_IN_A_FRAME)] | Auto
    frame_seconds: Annotated[Number, Field(ge=1e-5, le=100)]
    stack: Frames
    log_spectra: bool
    normalise: Normalise

    @property
    def has_frequency_axis(self) -> bool:
        return self.log_spectra


class CustomFeaturesConfig(FeaturesSection, CustomConfig):
    extractor = "vinn_cli.features.custom.CustomExtractor"
    sample_rate: SampleRate
    normalise: Normalise


BuiltInFeaturesConfig = (
    MfccConfig | FbankConfig | SpectrogramConfig | WhisperConfig | PrecomputedConfig
)
FeaturesConfig = BuiltInFeaturesConfig | CustomFeaturesConfig


def require_audio(features: FeaturesConfig, purpose: str) -> int:
    """Return the features' sample rate, or refuse the purpose if they read no audio."""
    if isinstance(features, PrecomputedConfig):
        raise UserError(
            f"{purpose} needs audio, and this model has features=precomputed. `vinn evaluate` "
            "scores it on stored frames, and in Python `decode` and `log_probs` take an array"
        )
    return features.sample_rate
