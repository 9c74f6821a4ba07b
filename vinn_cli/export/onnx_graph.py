"""Exporting a model as an ONNX graph, from audio samples or stored frames to log probabilities.

It is written node by node: torch's exporter cannot trace torchaudio's filterbank at any length.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper
from torchaudio.compliance import kaldi

from vinn_cli.config.features import FbankConfig, PrecomputedConfig
from vinn_cli.features.extractor import SIXTEEN_BITS
from vinn_cli.features.normalisation import DYNAMIC_RANGE
from vinn_cli.features.spectral import KALDI_HOP_SECONDS, KALDI_WINDOW_SECONDS
from vinn_cli.model.model import Model
from vinn_cli.networks.sequence import SequenceNetwork

_OPSET, _IR_VERSION = 17, 8
_PREEMPHASIS, _POVEY_POWER, _LOWEST_HERTZ = 0.97, 0.85, 20.0  # Kaldi's defaults
_EPSILON = float(np.finfo(np.float32).eps)


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. Any input but a string becomes a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant{len(self.constants)}"
        typed = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(typed, name))
        return name


def run_id_in(path: Path) -> str | None:
    """Return the graph's run id: empty if it has none, and None if vinn did not write the file."""
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        return None
    about = {entry.key: entry.value for entry in model.metadata_props}
    return about.get("run", "") if model.graph.name == "vinn" else None


def onnx_bytes(ours: Model, run_id: str) -> bytes:
    settings, network, node = ours.settings.features, ours.network, _Graph()
    assert isinstance(network, SequenceNetwork)
    about = {"phones": json.dumps(ours.alphabet, ensure_ascii=False)}
    if isinstance(settings, PrecomputedConfig):
        shape = ["stored_frames", settings.width]
        given = helper.make_tensor_value_info("features", TensorProto.FLOAT, shape)
        frames = "features"
        if settings.log_spectra and settings.normalise == "utterance":
            frames = node("Max", frames, _floor_of(node, frames))
    else:
        assert isinstance(settings, FbankConfig)
        given = helper.make_tensor_value_info("audio", TensorProto.FLOAT, ["samples"])
        frames = _with_deltas_and_floor(node, _filterbank(node, settings), settings)
        about["sample_rate"] = str(settings.sample_rate)
    features = _stacked_and_normalised(node, frames, settings, ours.inputs.width)
    mean, deviation = ours.inputs.standardiser
    signal = node("Div", node("Sub", features, mean), deviation)
    blocks = network.layout.split(ours.weights.cpu())
    weights = {name: block.numpy() for name, block in blocks.items()}
    for layer in range(network.layers):
        signal = _recurrent(node, signal, network, layer, weights)
    logits = node("Gemm", signal, weights["output.weight"], weights["output.bias"], transB=1)
    node.nodes.append(helper.make_node("LogSoftmax", [logits], ["log_probs"], axis=1))
    output = helper.make_tensor_value_info(
        "log_probs", TensorProto.FLOAT, ["frames", network.outputs]
    )
    graph = helper.make_graph(node.nodes, "vinn", [given], [output], node.constants)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
    )
    helper.set_model_props(model, about | {"run": run_id})
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _filterbank(node: _Graph, settings: FbankConfig) -> str:
    """Add the log mel filterbank, which gives [frames, bins].

    Every step before the power spectrum is linear, so together they are one convolution.
    """
    rate = settings.sample_rate
    window, hop = int(rate * KALDI_WINDOW_SECONDS), int(rate * KALDI_HOP_SECONDS)
    padded = 1 << (window - 1).bit_length()
    missing = node("Max", node("Sub", [window + 1], node("Shape", "audio")), [0])
    audio = node("Reshape", node("Pad", "audio", node("Concat", [0], missing, axis=0)), [1, 1, -1])

    def squares(filters: np.ndarray) -> str:
        """Return the squared product of each frame with each column of `filters`."""
        products = node("Squeeze", node("Conv", audio, filters.T[:, None], strides=[hop]), [0])
        return node("Transpose", node("Mul", products, products))

    centred = SIXTEEN_BITS * (np.eye(window) - 1 / window)
    emphasised = centred - _PREEMPHASIS * np.c_[centred[:, :1], centred[:, :-1]]
    spectrum = np.fft.rfft(emphasised * np.hanning(window) ** _POVEY_POWER, padded)[:, :-1]
    banks, _ = kaldi.get_mel_banks(
        settings.bins, padded, rate, _LOWEST_HERTZ, 0.0, 100.0, -500.0, 1.0
    )
    energies = node(
        "MatMul", squares(np.c_[spectrum.real, spectrum.imag]), np.tile(banks.numpy(), 2).T
    )
    frames = node("Log", node("Max", energies, _EPSILON))
    if settings.energy:
        energy = node("Log", node("Max", node("ReduceSum", squares(centred), [1]), 1.0))
        frames = node("Concat", energy, frames, axis=1)
    return frames


def _with_deltas_and_floor(node: _Graph, static: str, settings: FbankConfig) -> str:
    orders, width = [static], settings.bins + settings.energy
    for _ in range(settings.deltas):
        by_bin = node("Transpose", node("Pad", orders[-1], [2, 0, 2, 0], mode="edge"))
        slopes = node("Conv", node("Unsqueeze", by_bin, [1]), np.arange(-2, 3)[None, None] / 10)
        orders.append(node("Transpose", node("Squeeze", slopes, [1])))
    if settings.normalise == "utterance":
        bins = node("Slice", static, [width - settings.bins], [width], [1])
        spared = np.where(np.arange(width) < settings.energy, -np.inf, 0.0)
        orders[0] = node("Max", static, node("Add", _floor_of(node, bins), spared))
    return node("Concat", *orders, axis=1)


def _floor_of(node: _Graph, log_spectra: str) -> str:
    return node("Sub", node("ReduceMax", log_spectra), DYNAMIC_RANGE)


def _stacked_and_normalised(
    node: _Graph, frames: str, settings: FbankConfig | PrecomputedConfig, stacked_width: int
) -> str:
    spare = node("Mod", node("Neg", node("Shape", frames, end=1)), [settings.stack])
    pads = node("Concat", [0, 0], spare, [0], axis=0)
    frames = node("Pad", frames, pads, mode="edge")
    if settings.normalise == "utterance":
        frames = node("Sub", frames, node("ReduceMean", frames, axes=[0]))
    return node("Reshape", frames, [-1, stacked_width])


def _recurrent(
    node: _Graph, signal: str, network: SequenceNetwork, layer: int, weights: dict[str, np.ndarray]
) -> str:
    # Our gates are input, forget, cell, output; ONNX's are input, output, forget, cell.
    gates = [0, 3, 1, 2] if network.cell == "lstm" else [0]
    rows = np.arange(len(gates) * network.size).reshape(len(gates), -1)[gates].ravel()
    inward, recurrent, bias = (
        np.stack([weights[f"{layer}.{d}.{part}"][rows] for d in range(network.directions)])
        for part in ("input", "recurrent", "bias")
    )
    outputs = node(
        network.cell.upper(),
        node("Unsqueeze", signal, [1]),
        inward,
        recurrent,
        np.c_[bias, 0 * bias],
        hidden_size=network.size,
        direction="bidirectional" if network.bidirectional else "forward",
    )
    return node("Reshape", outputs, [-1, network.directions * network.size])
