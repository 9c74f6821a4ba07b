"""The plain networks against independent answers."""

import itertools

import numpy as np
import pytest
import torch
from scipy.special import expit
from torch import nn

from vinn_cli.backends.base import Batch
from vinn_cli.backends.cpu.engine import CompiledEngine
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.networks.ctc import ctc_loss
from vinn_cli.networks.mdlstm import REVERSED_AXES, MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork

PAPER = MdlstmNetwork(40, (2, 10, 50), (6, 20), ((2, 4), (2, 4), (1, 4)), 1.0)


@pytest.mark.parametrize(("cell", "stock"), [("lstm", nn.LSTM), ("rnn", nn.RNN)])
@pytest.mark.parametrize("bidirectional", [True, False])
def test_layers_and_directions_match_torch(cell, stock, bidirectional):
    network = SequenceNetwork(cell, 3, 4, 5, 2, bidirectional)
    weights = torch.randn(network.layout.size)
    named, stock = network.layout.split(weights), stock(3, 5, 2, bidirectional=bidirectional)
    parts = {"weight_ih": "input", "weight_hh": "recurrent", "bias_ih": "bias"}
    for name, parameter in stock.named_parameters():
        part, place = name.split("_l")
        own = f"{place[0]}.{int('reverse' in place)}.{parts.get(part)}"
        parameter.data = named.get(own, torch.zeros_like(parameter))
    utterances = [torch.randn(n, 3) for n in (2, 7, 1)]
    for utterance, logits in zip(utterances, network.logits(weights, utterances), strict=True):
        expected = stock(utterance)[0] @ named["output.weight"].T + named["output.bias"]
        torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "network",
    [
        SequenceNetwork("lstm", 5, 3, 2, 2, True),
        SequenceNetwork("rnn", 5, 3, 2, 2, True),
        MdlstmNetwork(3, (1, 1), (2,), ((1, 2), (2, 2))),
    ],
)
def test_gradcheck(network):
    utterances = [torch.randn(n, 5, dtype=torch.float64) for n in (3, 1)]
    labels = [np.array([1, 2]), np.array([2])]
    weights = (0.5 * torch.randn(network.layout.size, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda w: ctc_loss(network.logits(w, utterances), labels), weights
    )


def test_the_paper_network_has_the_paper_weights():
    sizes = {}
    for name, shape in PAPER.layout.shapes.items():
        part = name if name.endswith("tanh") else name.split(".")[0]
        sizes[part] = sizes.get(part, 0) + np.prod(shape)
    assert list(sizes.values()) == [552, 384, 5560, 3200, 121_800, 8040]
    assert PAPER.layout.size == 139_536


def scan_point_by_point(grid, inward, recurrent, bias, peephole):
    cells, (length, height, _) = len(bias) // 5, grid.shape
    h, s = np.zeros((2, length + 1, height + 1, cells))  # index -1 stays zero
    peep = peephole.reshape(4, cells)
    for t, f in itertools.product(range(length), range(height)):
        net = (inward @ grid[t, f] + recurrent @ np.r_[h[t - 1, f], h[t, f - 1]] + bias).reshape(
            5, -1
        )
        s[t, f] = (
            expit(net[0] + peep[0] * (s[t - 1, f] + s[t, f - 1])) * np.tanh(net[3])
            + expit(net[1] + peep[1] * s[t - 1, f]) * s[t - 1, f]
            + expit(net[2] + peep[2] * s[t, f - 1]) * s[t, f - 1]
        )
        h[t, f] = expit(net[4] + peep[3] * s[t, f]) * np.tanh(s[t, f])
    return h[:-1, :-1]


def test_mdlstm_matches_the_equations_point_by_point():
    network = MdlstmNetwork(4, (3,), (), ((2, 2),))
    weights, features = torch.randn(network.layout.size).double(), torch.randn(7, 5).double()
    named = {name: array.numpy() for name, array in network.layout.split(weights).items()}
    padded = np.pad(features.numpy(), ((0, 1), (0, 1)))
    grid = np.array(
        [[padded[t : t + 2, f : f + 2].ravel() for f in (0, 2, 4)] for t in (0, 2, 4, 6)]
    )
    scans = []
    for direction, axes in enumerate(REVERSED_AXES):
        own = [
            named[f"0.{direction}.{part}"] for part in ("input", "recurrent", "bias", "peephole")
        ]
        scans.append(np.flip(scan_point_by_point(np.flip(grid, axes), *own), axes))
    expected = (np.concatenate(scans, 2) @ named["output.weight"].T).sum(1) + named["output.bias"]
    np.testing.assert_allclose(network.logits(weights, [features])[0], expected, atol=1e-10)


def test_the_paper_network_hears_its_input_and_its_first_level_learns():
    engine, weights = CompiledEngine(PAPER, 128), 0.1 * torch.randn(PAPER.layout.size)
    one, other = torch.randn(2, 40, 128).numpy()
    assert np.abs(np.subtract(*engine.logits(weights, [one, other]))).max() > 1e-4
    gradient = engine.loss_and_gradient(weights, Batch([one], [np.array([3, 5])]))[1]
    for name, array in PAPER.layout.split(gradient).items():
        assert array.abs().min() > 0 or not name.startswith("0."), name


def test_clipping_bounds_each_net_input_gradient():
    batch = Batch([np.ones((1, 1), np.float32)], [np.array([1])])
    largest = []
    for clip in (None, 1e-3):
        network = MdlstmNetwork(3, (2,), (), ((1, 1),), clip)
        weights = torch.randn(network.layout.size, generator=torch.Generator().manual_seed(0))
        gradient = ReferenceEngine(network).loss_and_gradient(weights, batch)[1]
        largest.append(network.layout.split(gradient)["0.0.bias"].abs().max().item())
    assert largest[0] > 2e-3
    assert largest[1] == pytest.approx(1e-3)
