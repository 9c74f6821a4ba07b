"""Compiling a kernel's definition to machine code for this processor, cached on disk."""

import functools
import hashlib
import inspect
import logging
import operator
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np
import torch
from llvmlite import binding, ir

from vinn_cli.backends.cpu.jit.ir import ADDRESS, Floats, Integers, current, pointer_at
from vinn_cli.utils.files import cache_root, locked, replace_file
from vinn_cli.utils.signals import signals_deferred

log = logging.getLogger(__name__)

# Every kernel takes a table of 64-bit arguments: whole numbers and addresses.
KERNEL_TYPE = ir.FunctionType(ir.VoidType(), [ADDRESS])


class Target(NamedTuple):
    processor: str
    features: str
    lanes: int  # floats in a vector register
    registers: int


AVX2 = Target("haswell", "", 8, 16)
BASELINE = Target("generic", "", 4, 16)


@functools.cache
def target() -> Target:
    """Return the processor to compile for. It follows torch's ATEN_CPU_CAPABILITY=avx2."""
    name, features = binding.get_host_cpu_name(), binding.get_host_cpu_features()
    capability = torch.backends.cpu.get_cpu_capability()
    if features.get("avx512vl"):
        return Target(name, features.flatten(), 16, 32) if capability == "AVX512" else AVX2
    if features.get("avx"):
        return Target(name, features.flatten(), 8, 16)
    # The triple is used because llvmlite reports no features on Apple silicon.
    is_arm = binding.get_process_triple().startswith(("aarch64", "arm64"))
    return Target(name, features.flatten(), 4, 32 if is_arm else 16)


def has_fast_bfloat16() -> bool:
    """Return whether bfloat16 is faster. Intel's processors have it, but gain nothing by it."""
    features = target().features.split(",")
    is_amd = "+sse4a" in features
    return is_amd and "+avx512bf16" in features


class Call(NamedTuple):
    name: str
    address: int
    arguments: np.ndarray
    owners: tuple[Any, ...]  # keeps the arrays alive


def _checked_address(array: Any, kind: type[Floats]) -> int:
    """Return the array's address after checking its type, which machine code would not do."""
    if not (
        isinstance(array, np.ndarray) and array.dtype == kind.dtype and array.flags.c_contiguous
    ):
        raise TypeError(f"a kernel expected a contiguous array of {kind.dtype}, not {array!r}")
    return array.ctypes.data


class _Addresses(np.ndarray):
    owners: Sequence[np.ndarray]


def addresses(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return a table of the arrays' addresses, which keeps the arrays alive."""
    table = np.array([_checked_address(array, Floats) for array in arrays], np.int64).view(
        _Addresses
    )
    table.owners = arrays
    return table


class Kernel:
    """Decorates `definition(sizes, *arguments)`, which is compiled anew for each `sizes`.

    Arguments are annotated as a kind of pointer or as a `Value`, which is a whole number. Calling
    the kernel with arrays and numbers gives a `Call`, for a `Program` to run.
    """

    seconds_spent = 0.0  # on compiling and loading

    def __init__(self, definition: Callable[..., None]) -> None:
        self._definition = definition
        self._name = f"{definition.__module__.rpartition('.')[2]}.{definition.__name__.strip('_')}"
        parameters = list(inspect.signature(definition).parameters.values())
        self._kinds = [parameter.annotation for parameter in parameters[1:]]
        self._addresses: dict[Any, int] = {}

    def __call__(self, sizes: Any, *arguments: np.ndarray | int) -> Call:
        table = [
            _checked_address(given, kind) if issubclass(kind, Floats) else operator.index(given)
            for given, kind in zip(arguments, self._kinds, strict=True)
        ]
        return Call(self._name, self.address(sizes), np.array(table, np.int64), arguments)

    def address(self, sizes: Any) -> int:
        key = sizes, target()
        if key not in self._addresses:
            started, name = time.perf_counter(), f"{self._name}.{_digest(sizes, _sources())}"
            if debugged_name() and debugged_name() in self._name:
                print(
                    f"; {self._name} for {sizes}\n{_optimised(self._module(name, sizes))}",
                    file=sys.stderr,
                )
            code = _cached(name, lambda: _machine_code(self._module(name, sizes)))
            self._addresses[key] = _load(name, code)
            Kernel.seconds_spent += time.perf_counter() - started
        return self._addresses[key]

    def _module(self, name: str, sizes: Any) -> Any:
        function = ir.Function(ir.Module(), KERNEL_TYPE, name)
        function.attributes.add("nounwind")
        builder, body = ir.IRBuilder(function.append_basic_block()), function.append_basic_block()
        builder.branch(body)  # the entry block is for variables
        builder.position_at_end(body)
        token, table = current.set(builder), Integers(function.args[0])
        try:
            arguments = [
                pointer_at(table[place], kind) if issubclass(kind, Floats) else table[place]
                for place, kind in enumerate(self._kinds)
            ]
            self._definition(sizes, *arguments)
        finally:
            current.reset(token)
        builder.ret_void()
        return function.module


def debugged_name() -> str:
    """Return VINN_DEBUG_KERNEL. Kernels so named print their code, and programs their timings."""
    return os.environ.get("VINN_DEBUG_KERNEL", "")


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def _sources() -> str:
    """Return a digest of the kernels' source, and of the reference code that they read."""
    package = Path(__file__).parents[3]
    folders = ("backends/cpu", "networks", "variational")
    paths = sorted(path for folder in folders for path in (package / folder).rglob("*.py"))
    return _digest(llvmlite.__version__, [path.read_bytes() for path in paths])


def _cached(name: str, compile_it: Callable[[], bytes]) -> bytes:
    """Return the cached machine code, compiling it if necessary.

    Each file starts with its checksum. Without a writable cache, every process compiles anew.
    """
    path = cache_root() / "kernels" / f"{target().processor}-{_digest(target())}" / name

    def stored() -> bytes:
        with suppress(OSError):
            content = path.read_bytes()
            if hashlib.sha256(content[32:]).digest() == content[:32]:
                return content[32:]
        return b""

    if code := stored():
        return code
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(locked(path.parent, quietly=True))
        if not (code := stored()):
            _announce()
            code = compile_it()
            with suppress(OSError):
                replace_file(path, hashlib.sha256(code).digest() + code)
    return code


@functools.cache
def _announce() -> None:
    log.info("Compiling kernels for this processor; later runs reuse them")


def _machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        target().processor, target().features, opt=2, codemodel="jitdefault", jit=True
    )


@signals_deferred()
def _machine_code(source: Any) -> bytes:
    return _machine().emit_object(_optimised(source))


def _optimised(source: Any) -> Any:
    machine = _machine()
    source.triple, source.data_layout = machine.triple, str(machine.target_data)
    module = binding.parse_assembly(str(source))
    module.verify()
    # The loops are vectorised and unrolled as written.
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


_linkers: list[Any] = []  # they own the code


@signals_deferred()
def _load(name: str, code: bytes) -> int:
    linker = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
    linker.add_object_file(binding.ObjectFileRef.from_data(code))
    linker.finalize_object()
    _linkers.append(linker)
    return linker.get_function_address(name)
