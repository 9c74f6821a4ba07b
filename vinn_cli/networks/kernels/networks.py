"""Whole networks from compiled layers. Logits hold a batch's utterances end to end."""

from collections.abc import Sequence

import numpy as np

from vinn_cli.networks.kernels import cells
from vinn_cli.networks.kernels.layers import Dense, Direction, Recurrent
from vinn_cli.networks.kernels.wavefronts import plan_wavefronts
from vinn_cli.networks.mdlstm import PARTS, REVERSED_AXES, MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork


def _directions(positions: dict[str, np.ndarray], layer: int, count: int) -> list[Direction]:
    names = [[f"{layer}.{direction}.{part}" for part in PARTS] for direction in range(count)]
    return [Direction(*(positions[name] for name in own if name in positions)) for own in names]


class CompiledSequence:
    def __init__(self, network: SequenceNetwork) -> None:
        positions = network.layout.positions()
        cell = cells.LSTM if network.cell == "lstm" else cells.RNN
        self._layers = [
            Recurrent(cell, _directions(positions, layer, network.directions))
            for layer in range(network.layers)
        ]
        self._output = Dense(positions["output.weight"], positions["output.bias"])

    def forward(self, weights: np.ndarray, utterances: Sequence[np.ndarray]) -> np.ndarray:
        lengths = np.array([len(utterance) for utterance in utterances])
        plan = plan_wavefronts(lengths, height=1, axes=1)
        signal = np.concatenate(utterances)
        for layer in self._layers:
            signal = layer.forward(weights, signal, plan)
        return self._output.forward(weights, signal)

    def backward(self, d_logits: np.ndarray, gradient: np.ndarray) -> None:
        d_signal = self._output.backward(d_logits, gradient)
        for layer in reversed(self._layers):
            layer.backward(d_signal, gradient)
            if layer is not self._layers[0]:
                d_signal = layer.input_gradient()


class _Windows:
    """Joins the points of each window into one, for a batch of grids laid end to end."""

    def __init__(self, lengths: np.ndarray, height: int, window: tuple[int, int]) -> None:
        self._window = window
        self._inner_height = height
        self.lengths = -(-lengths // window[0])
        self.height = -(-height // window[1])
        starts = np.cumsum(lengths) - lengths
        padded_starts = (np.cumsum(self.lengths) - self.lengths) * window[0]
        self._spans = [
            (slice(start, start + length), slice(padded, padded + length))
            for start, padded, length in zip(starts, padded_starts, lengths, strict=True)
        ]

    def join(self, points: np.ndarray) -> np.ndarray:
        (time, height), length = self._window, self.lengths.sum()
        self._channels = points.shape[1]
        grid = points.reshape(-1, self._inner_height * self._channels)
        padded = np.zeros((length * time, self.height * height * self._channels), np.float32)
        for span, padded_span in self._spans:
            padded[padded_span, : grid.shape[1]] = grid[span]
        blocks = padded.reshape(length, time, self.height, -1).swapaxes(1, 2)
        return np.ascontiguousarray(blocks).reshape(length * self.height, -1)

    def split(self, joined: np.ndarray) -> np.ndarray:
        """The transpose of `join`."""
        (time, height), length = self._window, self.lengths.sum()
        blocks = joined[:, : time * height * self._channels].reshape(length, self.height, time, -1)
        padded = blocks.swapaxes(1, 2).reshape(length * time, -1)
        width = self._inner_height * self._channels
        grids = [padded[padded_span, :width] for _, padded_span in self._spans]
        return np.concatenate(grids).reshape(-1, self._channels)


class CompiledMdlstm:
    def __init__(self, network: MdlstmNetwork) -> None:
        positions, levels = network.layout.positions(), range(len(network.cells))
        self._window_sizes = network.windows
        self._tanh_layers = {level: Dense(positions[f"{level}.tanh"]) for level in levels[1:]}
        self._lstm_layers = [
            Recurrent(
                cells.MDLSTM,
                _directions(positions, level, len(REVERSED_AXES)),
                network.gradient_clip,
            )
            for level in levels
        ]
        self._output = Dense(positions["output.weight"], positions["output.bias"])
        self._windows: dict[int, _Windows] = {}
        self._squashed: dict[int, np.ndarray] = {}

    def forward(self, weights: np.ndarray, utterances: Sequence[np.ndarray]) -> np.ndarray:
        lengths = np.array([len(utterance) for utterance in utterances])
        height = utterances[0].shape[1]
        points = np.concatenate(utterances).reshape(-1, 1)
        for level, lstm in enumerate(self._lstm_layers):
            windows = self._windows[level] = _Windows(lengths, height, self._window_sizes[level])
            points, lengths, height = windows.join(points), windows.lengths, windows.height
            if level:
                net = self._tanh_layers[level].forward(weights, points)
                points = self._squashed[level] = np.tanh(net, out=net)
            points = lstm.forward(weights, points, plan_wavefronts(lengths, height, axes=2))
        over_frequency = points.reshape(-1, height, points.shape[1]).sum(axis=1)
        return self._output.forward(weights, over_frequency)

    def backward(self, d_logits: np.ndarray, gradient: np.ndarray) -> None:
        top = len(self._lstm_layers) - 1
        d_points = self._output.backward(d_logits, gradient)
        d_points = d_points.repeat(self._windows[top].height, axis=0)
        for level in range(top, -1, -1):
            self._lstm_layers[level].backward(d_points, gradient)
            if level:
                d_net = self._lstm_layers[level].input_gradient()
                d_net *= 1 - np.square(self._squashed[level])
                d_joined = self._tanh_layers[level].backward(d_net, gradient)
                d_points = self._windows[level].split(d_joined)
