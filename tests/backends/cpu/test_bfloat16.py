"""Products in bfloat16. A processor without its two instructions gets them in integers."""

import numpy as np
import pytest
import torch
from helpers import fingerprint, only_run, read_result
from llvmlite import ir

from vinn_cli.backends.base import Batch
from vinn_cli.backends.cpu.engine import CompiledEngine
from vinn_cli.backends.cpu.jit import compiler, matrices
from vinn_cli.backends.cpu.jit.ir import FLOAT, WORD, Floats, Value, index
from vinn_cli.backends.cpu.jit.matrices import Matrix
from vinn_cli.backends.cpu.jit.programs import run
from vinn_cli.backends.cpu.kernels import bfloat16
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.networks.sequence import SequenceNetwork


def rounded_in_integers(low, high):
    bits = bfloat16._widened(low).shuffled(range(32), bfloat16._widened(high)).bits_as(WORD)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).converted(ir.IntType(16))


def multiply_add_in_floats(total, left, right):
    pairs = [value.bits_as(WORD) for value in (left, right)]
    for halves in ([pair >> 16 << 16 for pair in pairs], [pair << 16 for pair in pairs]):
        total += halves[0].bits_as(FLOAT) * halves[1].bits_as(FLOAT)
    return total


@pytest.fixture(autouse=True)
def instructions(monkeypatch):
    if "+avx512bf16" not in compiler.target().features.split(","):
        monkeypatch.setattr(bfloat16, "_rounded", rounded_in_integers)
        monkeypatch.setattr(bfloat16.Pairs, "multiply_add", staticmethod(multiply_add_in_floats))


@compiler.Kernel
def product(sizes, rows: Value, room: Floats, left: Floats, right: Floats, out: Floats):
    kind, depth, columns = sizes
    products, target = bfloat16.RoundedProducts(room), Matrix(out, columns)
    operands = Matrix(left, depth), Matrix(right, columns)
    if kind == "by weights":
        products.multiply((rows, depth, columns), *operands, target, add=True)
    elif kind == "over time":
        products.add_over_time((depth, rows, columns), *operands, target)
    else:
        step = products.recurrence(operands[1], (depth, columns))
        step([operands[0].at(r) for r in range(4)], [target.at(r) for r in range(4)], index(0) > 1)


@pytest.mark.parametrize(("depth", "columns"), [(1, 3), (33, 17), (128, 280), (281, 70)])
@pytest.mark.parametrize(("kind", "rows"), [("by weights", 201), ("over time", 257), ("step", 4)])
def test_each_product_is_exact_but_for_its_operands_rounding(guards, kind, rows, depth, columns):
    left = torch.randn(rows, depth)
    right = torch.randn(rows if kind == "over time" else depth, columns)
    exact_left, exact_right = (operand.bfloat16().double() for operand in (left, right))
    expected = 1 + (exact_left.T if kind == "over time" else exact_left) @ exact_right
    out = torch.ones(expected.shape)
    guards.surround(out)
    room = guards.zeros(bfloat16.RoundedProducts.room_needed(columns, depth, depth))
    room[:] = np.nan  # what an earlier product left must not matter
    run(product((kind, depth, columns), rows, room, left.numpy(), right.numpy(), out.numpy()))
    np.testing.assert_allclose(out, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("network", "threads"),
    [
        (SequenceNetwork("lstm", 39, 40, 70, 2, True), 2),
        (SequenceNetwork("rnn", 7, 5, matrices.LINE + 1, 2, False), 1),
    ],
)
def test_a_gradient_is_near_the_exact_one_and_repeats(network, threads):
    random, lengths = np.random.default_rng(0), [170, 1, 45, 8, 9]
    batch = Batch(
        [random.standard_normal((n, network.inputs), np.float32) for n in lengths],
        [random.integers(1, network.outputs, (n + 2) // 3) for n in lengths],
    )
    weights = 0.1 * torch.randn(network.layout.size)
    engine = CompiledEngine(network, network.inputs, threads, in_bfloat16=True)
    gradient, again = (engine.loss_and_gradient(weights, batch).gradient for _ in range(2))
    exact = ReferenceEngine(network).loss_and_gradient(weights.double(), batch).gradient
    assert gradient.equal(again)
    for name, difference in network.layout.split(gradient - exact).items():
        assert difference.norm() < 0.02 * network.layout.split(exact)[name].norm(), name
    assert (gradient - exact).norm() > 1e-4 * exact.norm()  # so it was not float32


@pytest.mark.parametrize("is_fast", [True, False])
def test_a_run_records_the_precision_that_it_got(train, tmp_path, monkeypatch, is_fast):
    monkeypatch.setattr(compiler, "has_fast_bfloat16", lambda: is_fast)
    assert train(runs="exact").status == train("trainer.precision=bfloat16").status == 0
    exact, asked = only_run(tmp_path / "exact"), only_run(tmp_path / "runs")
    assert read_result(asked)["hardware"]["precision"] == ("bfloat16" if is_fast else "float32")
    assert exact.name != asked.name
    assert (fingerprint(exact)[1] != fingerprint(asked)[1]) == is_fast
