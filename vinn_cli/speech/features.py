"""From samples to frames of features."""

import numpy as np
import torch

from vinn_cli.config import (
    ONE_CORE,
    CustomFeatures,
    Fbank,
    Features,
    Machine,
    Mfcc,
    Spectrogram,
    Whisper,
)
from vinn_cli.speech.own_features import extractor_of
from vinn_cli.speech.samples import import_torchaudio, resampled
from vinn_cli.speech.whisper.checkpoint import checkpoint_of
from vinn_cli.speech.whisper.encoder import FRAME_SECONDS, encoder_of

KALDI_WINDOW_SECONDS, KALDI_HOP_SECONDS = 0.025, 0.01
SIXTEEN_BITS = 32768
# Far below the quantisation noise of 16-bit audio; it keeps digital silence finite.
_POWER_FLOOR = 1e-2


def stack_of(settings: Features) -> int:
    return 1 if isinstance(settings, CustomFeatures | Whisper) else settings.stack


def feature_width(settings: Features) -> int:
    if isinstance(settings, CustomFeatures):
        return extractor_of(settings).width
    if isinstance(settings, Whisper):
        return checkpoint_of(settings).sizes.width
    if isinstance(settings, Spectrogram):
        return (settings.window // 2 + 1) * settings.stack
    # As in Kaldi, the energy replaces the first cepstral coefficient.
    static = (
        settings.coefficients if isinstance(settings, Mfcc) else settings.bins + settings.energy
    )
    return static * (1 + settings.deltas) * settings.stack


def features_trial(settings: Features) -> list[float] | None:
    """What a class of the user's makes of a fixed signal, which shows the weights that it loads."""
    if not isinstance(settings, CustomFeatures):
        return None
    values = extractor_of(settings).trial_frames.ravel()
    return (np.random.RandomState(0).randn(8, len(values)) @ values).tolist()


def feature_type(settings: Features) -> type[np.floating]:
    return np.float16 if isinstance(settings, Whisper) else np.float32


def frame_seconds(settings: Features) -> float:
    if isinstance(settings, Whisper):
        return FRAME_SECONDS
    if isinstance(settings, CustomFeatures):
        return extractor_of(settings).frame_seconds
    rate = settings.sample_rate
    hop = settings.hop if isinstance(settings, Spectrogram) else int(rate * KALDI_HOP_SECONDS)
    return hop * settings.stack / rate


def threads_for(settings: Features, machine: Machine) -> int:
    """How many may call `compute_features` at once. It makes ready what they would share."""
    if isinstance(settings, Whisper):
        encoder_of(settings, machine.device, machine.kernels)
    return 1 if isinstance(settings, CustomFeatures) else machine.threads  # it may keep a state


def compute_features(
    samples: np.ndarray, rate: int, settings: Features, machine: Machine = ONE_CORE
) -> np.ndarray:
    """[frames, width], with at least one frame."""
    signal = resampled(torch.from_numpy(samples)[None] * SIXTEEN_BITS, rate, settings.sample_rate)
    if isinstance(settings, Whisper):
        return encoder_of(settings, machine.device, machine.kernels)(signal[0])
    if isinstance(settings, CustomFeatures):
        return extractor_of(settings)(signal[0] / SIXTEEN_BITS)
    orders = [_frames(signal, settings)]
    for _ in range(0 if isinstance(settings, Spectrogram) else settings.deltas):
        orders.append(import_torchaudio().functional.compute_deltas(orders[-1].T).T)
    return stacked(torch.cat(orders, dim=1).numpy(), settings.stack)


def stacked(frames: np.ndarray, stack: int) -> np.ndarray:
    """So many frames side by side in each; the last is repeated to fill its stack."""
    spare = frames[[-1] * (-len(frames) % stack)]
    return np.concatenate([frames, spare]).reshape(-1, stack * frames.shape[1])


def spectra_of(frames: np.ndarray, settings: Features) -> np.ndarray | None:
    """A view of unstacked frames as [time, order of delta, frequency], if they have that axis."""
    if isinstance(settings, Mfcc | Whisper | CustomFeatures):
        return None
    if isinstance(settings, Spectrogram):
        return frames[:, None]
    return frames.reshape(len(frames), 1 + settings.deltas, -1)[:, :, -settings.bins :]


def _frames(signal: torch.Tensor, settings: Mfcc | Fbank | Spectrogram) -> torch.Tensor:
    torchaudio, rate = import_torchaudio(), settings.sample_rate
    if isinstance(settings, Spectrogram):
        power = torchaudio.transforms.Spectrogram(
            settings.window, hop_length=settings.hop, window_fn=torch.hamming_window, center=False
        )(_at_least(signal, settings.window))
        return power[0].T.clamp(min=_POWER_FLOOR).log().contiguous()
    signal = _at_least(signal, int(rate * KALDI_WINDOW_SECONDS) + 1)
    kaldi = torchaudio.compliance.kaldi
    common = {"num_mel_bins": settings.bins, "dither": 0.0, "use_energy": settings.energy}
    if isinstance(settings, Mfcc):
        return kaldi.mfcc(signal, sample_frequency=rate, num_ceps=settings.coefficients, **common)
    return kaldi.fbank(signal, sample_frequency=rate, **common)


def _at_least(signal: torch.Tensor, samples: int) -> torch.Tensor:
    return torch.nn.functional.pad(signal, (0, max(0, samples - signal.shape[1])))
