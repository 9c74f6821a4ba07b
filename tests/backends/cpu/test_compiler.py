"""Compiling, the cache of machine code, and the functions that kernels share."""

import numpy as np
import pytest

from vinn_cli.backends.cpu.jit import compiler, functions, programs
from vinn_cli.backends.cpu.jit.compiler import Kernel
from vinn_cli.backends.cpu.jit.ir import Floats, Value, when
from vinn_cli.backends.cpu.jit.matrices import vectors
from vinn_cli.backends.cpu.jit.programs import Program, run
from vinn_cli.model.runtime import working_clock


def elementwise(sizes, values: Floats):
    name, count = sizes
    for offset, width in vectors(count):
        (values + offset).store(getattr(functions, name)((values + offset).load(width)))


def applied(name, values):
    """Through a new kernel each time, as in a new process."""
    values = np.array(values, np.float32)
    run(Kernel(elementwise)((name, len(values)), values))
    return values


@pytest.mark.usefixtures("each_processor")
def test_functions_are_accurate_saturate_exactly_and_pass_nan():
    x = np.linspace(-30, 30, 80_001, dtype=np.float32).astype(float)
    np.testing.assert_allclose(applied("tanh", x), np.tanh(x), rtol=6e-7)
    np.testing.assert_allclose(applied("sigmoid", x), (1 + np.tanh(x / 2)) / 2, atol=3e-7)
    np.testing.assert_allclose(applied("exp", x), np.exp(x), rtol=3e-6)
    np.testing.assert_allclose(applied("log", np.exp(x)), x, rtol=2e-7, atol=2e-7)
    edges = [30, 1e9, 1e38, np.inf, -30, -1e9, -np.inf, np.nan]
    np.testing.assert_array_equal(applied("tanh", edges), [1, 1, 1, 1, -1, -1, -1, np.nan])
    np.testing.assert_array_equal(applied("sigmoid", edges), [1, 1, 1, 1, 0, 0, 0, np.nan])


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path / "cache"))
    made, original = [], compiler._machine_code
    monkeypatch.setattr(compiler, "_machine_code", lambda m: made.append(1) or original(m))
    return made


@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:-9] + b"damaged!!"])
def test_a_kernel_is_compiled_once_unless_its_file_is_damaged(compilations, tmp_path, damage):
    assert applied("exp", [0]) == applied("exp", [0]) == 1 and len(compilations) == 1
    (path,) = tmp_path.glob("cache/kernels/*/*elementwise*")
    path.write_bytes(damage(path.read_bytes()))
    assert applied("exp", [0]) == applied("exp", [0]) == 1 and len(compilations) == 2


def test_each_processor_has_a_folder_of_its_own(compilations, tmp_path, monkeypatch):
    applied("exp", [0])
    monkeypatch.setattr(compiler, "target", lambda: compiler.BASELINE)
    applied("exp", [0])
    assert len(compilations) == len(list(tmp_path.glob("cache/kernels/*"))) == 2


def test_kernels_run_without_a_cache(compilations, tmp_path):
    (tmp_path / "cache").write_text("no folder can be made here")
    assert applied("exp", [0]) == 1


def test_a_timing_leaves_compilation_out(monkeypatch):
    started = working_clock()
    monkeypatch.setattr(Kernel, "seconds_spent", Kernel.seconds_spent + 1e6)
    assert working_clock() < started


@Kernel
def mark(_, number: Value, marks: Floats):
    with when(number == 0):
        marks[0] = 1.0
    with when(number != 0):
        marks[number] = 2.0


@pytest.mark.parametrize(("number", "expected"), [(0, [1, 0]), (1, [0, 2])])
def test_equality_is_decided_when_the_kernel_runs(guards, number, expected):
    run(mark(None, number, marks := guards.zeros(2)))
    assert marks.tolist() == expected


def test_a_write_past_a_buffer_is_noticed(guards):
    run(mark(None, 2, guards.zeros(2)))
    with pytest.raises(AssertionError, match="outside its buffer"):
        guards.check()


@pytest.mark.parametrize(
    "arguments",
    [(0, np.zeros(4)), (0, np.zeros(4, np.float32)[::2]), (0, 7), (0.5, np.zeros(4, np.float32))],
)
def test_a_call_refuses_what_the_kernel_would_misread(arguments):
    with pytest.raises(TypeError):
        mark(None, *arguments)


def test_one_switch_prints_the_code_and_the_times(monkeypatch, capsys):
    monkeypatch.setenv("VINN_DEBUG_KERNEL", "elementwise")
    monkeypatch.setattr(programs, "_phase_seconds", programs.defaultdict(list))
    values = np.zeros(8, np.float32)
    Program([[Kernel(elementwise)(("exp", 8), values)]])()
    programs._print_phase_times()
    printed = capsys.readouterr().err
    assert "fmul" in printed and "phase 1 of 1, test_compiler.elementwise" in printed
    assert (values == 1).all()
