"""The edge network, a small CNN that detects where phones start and end, and where pauses are.

CTC says only near which frame a phone lies. This network places its edges, for any model. It was
trained on pocketsphinx's times for minilibri, by recipes/assets/phone_edges.py.
"""

import functools
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from vinn_cli.assets import ASSETS_DIR
from vinn_cli.audio.resampling import resampled
from vinn_cli.phones.cmudict import PHONES

WEIGHTS = ASSETS_DIR / "models" / "phone_edges.safetensors"
STEP_SECONDS = 0.01  # step k is centred on the time k * STEP_SECONDS
PAUSE, ANY_PHONE = len(PHONES), len(PHONES) + 1  # the kinds that follow ARPAbet's
KINDS = len(PHONES) + 2

_RATE, _WINDOW, _HOP, _BANDS = 16000, 256, 160, 24
_RANGE_BELS = 7  # below the loudest band


class Edges(NamedTuple):
    """The edge network's log odds, for each step."""

    ends: np.ndarray  # [steps, kinds]: that such a phone ends there
    starts: np.ndarray
    pause: np.ndarray  # [steps]


def edge_network() -> nn.Module:
    """Return a network from [bands, steps] to [2 * KINDS + 1, steps].

    Its receptive field is 0.15 seconds on each side.
    """
    return nn.Sequential(
        nn.Conv1d(_BANDS, 64, 7, padding="same", padding_mode="replicate"),
        nn.ReLU(),
        nn.Conv1d(64, 64, 3, dilation=3, padding="same", padding_mode="replicate"),
        nn.ReLU(),
        nn.Conv1d(64, 96, 3, dilation=9, padding="same", padding_mode="replicate"),
        nn.ReLU(),
        nn.Conv1d(96, 2 * KINDS + 1, 1),
    )


def band_levels(samples: np.ndarray, rate: int) -> Tensor:
    """Return log mel energies as [bands, steps], from -1 to 1 whatever the recording's level."""
    signal = resampled(torch.from_numpy(samples)[None], rate, _RATE)[0]
    window = torch.hann_window(_WINDOW)
    spectra = torch.stft(
        signal, _WINDOW, _HOP, window=window, pad_mode="constant", return_complex=True
    )
    bels = (_bands() @ (spectra.real.square() + spectra.imag.square())).clamp(min=1e-30).log10()
    return 2 * (bels - bels.max()).clamp(min=-_RANGE_BELS) / _RANGE_BELS + 1


@torch.no_grad()
def edges_in(samples: np.ndarray, rate: int) -> Edges:
    outputs = _trained()(band_levels(samples, rate)).T.numpy()
    return Edges(outputs[:, :KINDS], outputs[:, KINDS:-1], outputs[:, -1])


@functools.cache
def _bands() -> Tensor:
    """Return a bank of triangular filters that are evenly spaced in mels."""
    hertz = np.fft.rfftfreq(_WINDOW, 1 / _RATE)
    corners = np.geomspace(700 + 30, 700 + _RATE / 2, _BANDS + 2) - 700
    triangles = [np.interp(hertz, corners[band : band + 3], [0, 1, 0]) for band in range(_BANDS)]
    return torch.tensor(np.array(triangles), dtype=torch.float32)


@functools.cache
def _trained() -> nn.Module:
    with torch.device("meta"):  # so that no random numbers are drawn
        network = edge_network()
    network.load_state_dict(safetensors.torch.load_file(WEIGHTS), assign=True)
    return network.float()
