"""A network as phases of kernel calls, over buffers that last from one step to the next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vinn_cli.backends.cpu.jit.compiler import Call, Kernel, addresses
from vinn_cli.backends.cpu.jit.matrices import padded, rounded_up, zeros
from vinn_cli.backends.cpu.kernels import ctc, dense, diagonal_scan, row_scan
from vinn_cli.backends.cpu.kernels.grids import Scan, Timeline, grid
from vinn_cli.networks.mdlstm import REVERSED_AXES, MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork

Network = SequenceNetwork | MdlstmNetwork


class Capacity(NamedTuple):
    """The most that a plan holds. Times are output frames, gaps included."""

    times: int
    utterances: int
    labels: int


class _Signal(NamedTuple):
    """A grid that a recurrent layer reads, and each of its directions' gradients for it."""

    values: np.ndarray
    gradients: list[np.ndarray]  # none for the features
    height: int
    channels: int


class _Scanned(NamedTuple):
    grids: np.ndarray
    gradients: np.ndarray
    height: int
    cells: int


class Plan:
    """A network's kernel calls. `place` a batch, then run `forward`, `loss` and `backward`."""

    def __init__(
        self,
        network: Network,
        width: int,
        weights: np.ndarray,
        gradient: np.ndarray,
        capacity: Capacity,
        threads: int,
        in_bfloat16: bool,
    ) -> None:
        self._in_bfloat16 = in_bfloat16
        self._weights = weights
        self.gradient = gradient
        self._capacity = capacity
        self._threads = threads
        self._offsets = network.layout.offsets
        self.forward: list[list[Call]] = []
        self.backward: list[list[Call]] = []
        windows = network.windows if isinstance(network, MdlstmNetwork) else ()
        # Times in each output frame: of the features, and then of each level.
        self._factors = [math.prod(t for t, _ in windows[n:]) for n in range(len(windows) + 1)]
        self._timelines = [Timeline(capacity.utterances) for _ in self._factors]
        self._width = width
        stride = rounded_up(self._width, windows[0][1] if windows else 1)
        self._frames = zeros(capacity.times * self._factors[0] * stride).reshape(-1, stride)
        if isinstance(network, MdlstmNetwork):
            self._directions = len(REVERSED_AXES)
            top = self._mdlstm(network)
        else:
            self._directions = network.directions
            top = self._sequence(network)
        self._output(self._collapse(top, readers=1), network.outputs)

    def place(self, features: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> list[slice]:
        """Copy in a batch, longest utterance first, and return each one's rows of `logits`."""
        spans, end, factor = [], 1, self._factors[0]
        for frames in features:
            spans.append(slice(end, end - (-len(frames) // factor)))
            first, end = end * factor, spans[-1].stop + 1
            self._frames[first : first + len(frames), : self._width] = frames
            self._frames[first + len(frames) : end * factor] = 0
        for timeline, times_a_frame in zip(self._timelines, self._factors, strict=True):
            lengths = [-(-len(frames) * times_a_frame // factor) for frames in features]
            timeline.fill(
                end * times_a_frame, [span.start * times_a_frame for span in spans], lengths
            )
        for row, sequence in zip(self._labels, labels, strict=False):
            row[0], row[2 : 2 + len(sequence)] = len(sequence), sequence
        return spans

    def _shared(self, kernel: Kernel, sizes: object, level: int, *arrays: np.ndarray) -> list[Call]:
        times = self._timelines[level].table
        return [kernel(sizes, times, part, self._threads, *arrays) for part in range(self._threads)]

    def _grid(self, level: int, height: int, channels: int) -> np.ndarray:
        return grid(self._capacity.times * self._factors[level], height, channels)

    def _signal(self, level: int, height: int, channels: int, readers: int) -> _Signal:
        values, *gradients = (self._grid(level, height, channels) for _ in range(readers + 1))
        return _Signal(values, gradients, height, channels)

    def _sequence(self, network: SequenceNetwork) -> _Scanned:
        signal = _Signal(self._frames, [], 1, network.inputs)
        scanned = self._recurrent(0, 0, signal, network.cell, network.size, None)
        for layer in range(1, network.layers):
            signal = self._collapse(scanned, self._directions)
            scanned = self._recurrent(layer, 0, signal, network.cell, network.size, None)
        return scanned

    def _mdlstm(self, network: MdlstmNetwork) -> _Scanned:
        # A window's frequencies are already side by side in the features.
        length, height = network.windows[0]
        sizes = dense.Windows(1, self._frames.shape[1] // height, height, (length, 1))
        signal = self._signal(1, sizes.height, sizes.joined_channels, readers=0)
        self.forward.append(
            self._shared(dense.join, sizes, 1, addresses([self._frames]), signal.values)
        )
        clip = network.gradient_clip
        scanned = self._recurrent(0, 1, signal, "mdlstm", network.cells[0], clip)
        for layer, units in enumerate(network.tanh_sizes, start=1):
            level, window = layer + 1, network.windows[layer]
            sizes = dense.Windows(self._directions, scanned.height, scanned.cells, window)
            joined = self._signal(level, sizes.joined_height, sizes.joined_channels, readers=1)
            self.forward.append(
                self._shared(dense.join, sizes, level, scanned.grids, joined.values)
            )
            self.backward.insert(
                0, self._shared(dense.split, sizes, level, scanned.gradients, *joined.gradients)
            )
            signal = self._signal(level, joined.height, units, self._directions)
            self._dense(f"{layer}.tanh", level, joined, signal)
            scanned = self._recurrent(layer, level, signal, "mdlstm", network.cells[layer], clip)
        return scanned

    def _recurrent(
        self, layer: int, level: int, signal: _Signal, cell: str, cells: int, clip: float | None
    ) -> _Scanned:
        sizes = cells, signal.channels, signal.height
        scan = Scan(cell, *sizes, clip, bool(signal.gradients), self._in_bfloat16)
        calls = diagonal_scan.calls if diagonal_scan.suits(scan) else row_scan.calls
        outputs = [self._grid(level, signal.height, cells) for _ in range(self._directions)]
        d_outputs = [self._grid(level, signal.height, cells) for _ in range(self._directions)]
        pairs, times = [], self._timelines[level].table
        most_times = self._capacity.times * self._factors[level]
        for d in range(self._directions):
            block = slice(self._offsets[f"{layer}.{d}.input"], None)
            d_inputs = signal.gradients[d] if signal.gradients else signal.values
            values = self._weights[block], signal.values, outputs[d]
            gradients = self.gradient[block], d_inputs, d_outputs[d]
            pairs.append(calls(scan, most_times, d, times, *values, *gradients))
        self.forward.append([forward for forward, _ in pairs])
        self.backward.insert(0, [backward for _, backward in pairs])
        return _Scanned(addresses(outputs), addresses(d_outputs), signal.height, cells)

    def _collapse(self, scanned: _Scanned, readers: int) -> _Signal:
        sizes = dense.Collapse(self._directions, scanned.height, scanned.cells, readers)
        summed = self._signal(-1, 1, self._directions * scanned.cells, readers)
        self.forward.append(self._shared(dense.collapse, sizes, -1, scanned.grids, summed.values))
        d_summed = addresses(summed.gradients)
        self.backward.insert(0, self._shared(dense.spread, sizes, -1, scanned.gradients, d_summed))
        return summed

    def _dense(self, name: str, level: int, inputs: _Signal, outputs: _Signal) -> np.ndarray:
        """Add a dense layer's phases, and return the buffer for its net inputs' gradient."""
        sizes = dense.Dense(
            inputs.channels, outputs.channels, inputs.height, len(outputs.gradients)
        )
        block, times = slice(self._offsets[name], None), self._timelines[level].table
        d_nets = self._grid(level, sizes.height, sizes.outputs)
        weights, forward = self._weights[block], []
        for part in range(self._threads):
            packed = zeros(sizes.inputs * padded(sizes.outputs))
            buffers = weights, packed, inputs.values, outputs.values
            forward.append(dense.dense_forward(sizes, times, part, self._threads, *buffers))
        self.forward.append(forward)
        arrays = weights, outputs.values, addresses(outputs.gradients), d_nets
        # Nothing waits for the weights' gradient, so it runs beside the phase that follows.
        self.backward[0].insert(
            0, dense.dense_gradient(sizes, times, inputs.values, d_nets, self.gradient[block])
        )
        self.backward.insert(
            0, self._shared(dense.dense_backward, sizes, level, *arrays, *inputs.gradients)
        )
        return d_nets

    def _output(self, summed: _Signal, classes: int) -> None:
        capacity, logits = self._capacity, self._signal(-1, 1, classes, readers=0)
        d_logits = self._dense("output.weight", -1, summed, logits)
        self.logits = logits.values[: capacity.times * classes].reshape(-1, classes)
        stride, parts = ctc.label_stride(capacity.labels), min(self._threads, capacity.utterances)
        self._labels = zeros(capacity.utterances * stride, np.int64).reshape(-1, stride)
        self.losses = zeros(capacity.utterances, np.float64)
        self.loss, times = [], self._timelines[-1].table
        for part in range(parts):
            scratch = zeros(ctc.scratch_size(capacity.times, capacity.labels, classes))
            buffers = self._labels, scratch, logits.values, d_logits, self.losses
            self.loss.append(ctc.loss_and_gradient(classes, times, part, parts, stride, *buffers))
