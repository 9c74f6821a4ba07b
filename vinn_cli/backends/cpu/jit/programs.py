"""Running many kernel calls as one, on one thread or several.

A step has dozens of phases, some of a few microseconds. Waking a thread takes longer than that, so
helpers stay in machine code between programs, and go to sleep only after milliseconds without one.
"""

import atexit
import ctypes
import functools
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from llvmlite import ir

from vinn_cli.backends.cpu.jit.compiler import KERNEL_TYPE, Call, Kernel, debugged_name
from vinn_cli.backends.cpu.jit.ir import (
    ADDRESS,
    INDEX,
    Integers,
    Value,
    Variable,
    current,
    index,
    loop,
    pointer_at,
    repeat_while,
    when,
)

Phase = Sequence[Call]  # calls that do not depend on each other

_NATIVE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # releases the GIL
_IDLE_TURNS = 10_000
# A program is a header, then a row for each call. Each has a cache line to itself.
_ROW = 8
_CALLS, _FINISHED = range(2)
_KERNEL, _ARGUMENTS, _PHASE_END, _CLAIMED = range(4)
# These are the fields of the board, a shared array in which helper threads find the program.
_PROGRAM, _HELPING, _THREADS, _YIELD = range(4)

_phase_seconds: dict[tuple[int, int, str], list[float]] = defaultdict(list)


def run(call: Call) -> None:
    _NATIVE(call.address)(call.arguments.ctypes.data)


class Program:
    """A sequence of phases. Its results do not depend on which thread makes which call."""

    def __init__(self, phases: Iterable[Phase], threads: int = 1) -> None:
        self._phases, self._is_timed = [phase for phase in phases if phase], bool(debugged_name())
        rows: list[tuple[int, int, int]] = []
        for phase in self._phases:
            end = len(rows) + len(phase)
            rows += [(call.address, call.arguments.ctypes.data, end) for call in phase]
        table = np.zeros((len(rows) + 1, _ROW), np.int64)
        table[0, _CALLS], table[1:, :_CLAIMED] = len(rows), rows
        self._team = _team(threads)
        self._lead = _lead(None, self._team.board, table, table.ctypes.data)
        self._run = functools.partial(_NATIVE(self._lead.address), self._lead.arguments.ctypes.data)

    def __call__(self) -> None:
        if self._is_timed:
            return _run_timed(self._phases)
        with self._team.one_at_a_time:
            if self._team.sleeping:
                self._team.wake()
            self._run()


def _run_timed(phases: list[Phase]) -> None:
    """Run the phases on this thread alone, and record the time of each."""
    for number, phase in enumerate(phases, start=1):
        started = time.perf_counter()
        for call in phase:
            run(call)
        names = " + ".join(dict.fromkeys(call.name for call in phase))
        _phase_seconds[len(phases), number, names].append(time.perf_counter() - started)


@atexit.register
def _print_phase_times() -> None:
    for (count, number, names), seconds in sorted(_phase_seconds.items()):
        mean = f"{1000 * np.mean(seconds):.3f} ms, {len(seconds)} times"
        print(f"phase {number} of {count}, {names}: {mean}", file=sys.stderr)


class _Team:
    def __init__(self, threads: int) -> None:
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        self.board = np.array([0, 0, threads, ctypes.cast(give_way, ctypes.c_void_p).value])
        self.one_at_a_time = threading.Lock()
        self.sleeping: list[threading.Event] = []
        for helper in range(1, threads):
            call = _help(None, self.board, helper)
            threading.Thread(target=self._serve, args=[call], daemon=True).start()

    def _serve(self, call: Call) -> None:
        torch.set_flush_denormal(True)
        while True:
            run(call)
            alarm = threading.Event()
            self.sleeping.append(alarm)
            alarm.wait()

    def wake(self) -> None:
        while self.sleeping:
            self.sleeping.pop().set()


_team = functools.cache(_Team)


def _read(place: Integers) -> Value:
    return Value(current.get().load_atomic(place.code, "seq_cst", 8, typ=INDEX))


def _change(place: Integers, operation: str, operand: Value | int) -> Value:
    """Change a value atomically, and return the old one."""
    return Value(current.get().atomic_rmw(operation, place.code, index(operand).code, "seq_cst"))


def _call(address: Value, arguments: Value) -> None:
    builder = current.get()
    function = builder.inttoptr(address.code, ir.PointerType(KERNEL_TYPE))
    builder.call(function, [builder.inttoptr(arguments.code, ADDRESS)])


def _give_way(board: Integers) -> None:
    _call(board[_YIELD], index(0))


def _work(board: Integers, program: Integers, thread: Value) -> None:
    """Run each phase: first this thread's calls, whose data its cache holds, then any left."""
    first, threads = Variable(0), board[_THREADS]
    for _ in repeat_while(lambda: first.value < program[_CALLS]):
        end = program[(first.value + 1) * _ROW + _PHASE_END]
        start = first.value + (end - first.value) * thread // threads
        for turn in loop(0, end - first.value):
            call = first.value + (start - first.value + turn) % (end - first.value)
            row = program + (call + 1) * _ROW
            with when(_change(row + _CLAIMED, "xchg", 1) == 0):
                _call(row[_KERNEL], row[_ARGUMENTS])
                _change(program + _FINISHED, "add", 1)
        for _ in repeat_while(lambda end=end: _read(program + _FINISHED) < end):
            _give_way(board)
        first.value = end


@Kernel
def _lead(_: None, board: Integers, program: Integers, address: Value) -> None:
    program[_FINISHED] = 0
    for call in loop(0, program[_CALLS]):
        program[(call + 1) * _ROW + _CLAIMED] = 0
    _change(board + _PROGRAM, "xchg", address)
    _work(board, program, index(0))
    _change(board + _PROGRAM, "xchg", 0)
    # Once we return, the program may be freed.
    for _turn in repeat_while(lambda: _read(board + _HELPING) > 0):
        _give_way(board)


@Kernel
def _help(_: None, board: Integers, thread: Value) -> None:
    idle = Variable(0)
    for _turn in repeat_while(lambda: idle.value < _IDLE_TURNS):
        idle.value += 1
        with when(_read(board + _PROGRAM) > 0):
            _change(board + _HELPING, "add", 1)
            address = _read(board + _PROGRAM)
            with when(address > 0):
                _work(board, pointer_at(address, Integers), thread)
            _change(board + _HELPING, "sub", 1)
            idle.value = 0
        _give_way(board)
