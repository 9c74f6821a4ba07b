"""Whole networks from compiled layers. Logits hold a batch's utterances end to end."""

from collections.abc import Sequence

import numpy as np

from vinn_cli.networks.kernels import cells
from vinn_cli.networks.kernels.layers import Dense, Direction, Recurrent
from vinn_cli.networks.kernels.wavefronts import plan_wavefronts
from vinn_cli.networks.kernels.windows import Windows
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
        plan = plan_wavefronts([len(utterance) for utterance in utterances], height=1, axes=1)
        signal = np.concatenate(utterances)
        for layer in self._layers:
            signal = layer.forward(weights, signal, plan)
        return self._output.forward(weights, signal)

    def backward(self, d_logits: np.ndarray, gradient: np.ndarray) -> None:
        d_signal = self._output.backward(d_logits, gradient)
        for layer in reversed(self._layers):
            d_signal = layer.backward(d_signal, gradient, to_inputs=layer is not self._layers[0])


class CompiledMdlstm:
    def __init__(self, network: MdlstmNetwork) -> None:
        positions, levels = network.layout.positions(), range(len(network.cells))
        channels = [1, *(len(REVERSED_AXES) * size for size in network.cells[:-1])]
        self._windows = list(map(Windows, network.windows, channels))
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
        self._squashed: dict[int, np.ndarray] = {}

    def forward(self, weights: np.ndarray, utterances: Sequence[np.ndarray]) -> np.ndarray:
        lengths, height = [len(utterance) for utterance in utterances], utterances[0].shape[1]
        points = np.concatenate(utterances).reshape(-1, 1)
        for level, (windows, lstm) in enumerate(zip(self._windows, self._lstm_layers, strict=True)):
            points, lengths, height = windows.join(points, lengths, height)
            if level:
                net = self._tanh_layers[level].forward(weights, points)
                points = self._squashed[level] = np.tanh(net, out=net)
            points = lstm.forward(weights, points, plan_wavefronts(lengths, height, axes=2))
        self._height = height
        over_frequency = points.reshape(-1, height, points.shape[1]).sum(axis=1)
        return self._output.forward(weights, over_frequency)

    def backward(self, d_logits: np.ndarray, gradient: np.ndarray) -> None:
        top = len(self._lstm_layers) - 1
        d_points = self._output.backward(d_logits, gradient)
        d_points = d_points.repeat(self._height, axis=0)
        for level in range(top, -1, -1):
            d_net = self._lstm_layers[level].backward(d_points, gradient, to_inputs=level > 0)
            if level:
                d_net *= 1 - np.square(self._squashed[level])
                d_joined = self._tanh_layers[level].backward(d_net, gradient)
                d_points = self._windows[level].split(d_joined)
