"""Arithmetic, memory and loops that write LLVM code instead of running.

A kernel is a Python function that runs once, when it is compiled. Python's own numbers, loops and
conditions are settled then; a `Value`, a `loop` and a `when` happen in the machine code. So a
network's sizes are constants in its kernels. Nothing here checks bounds.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Self

from llvmlite import ir

FLOAT, DOUBLE, WORD, INDEX = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(64)
ADDRESS = ir.PointerType()
_NAMES = {"float": "f32", "double": "f64"}

current: ContextVar[Any] = ContextVar("builder")


def _kind(element: Any, width: int) -> Any:
    return element if width == 1 else ir.VectorType(element, width)


def _suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{_suffix(kind.element)}"
    return _NAMES.get(str(kind), str(kind))


def intrinsic(name: str, result: Any, operands: list[Any]) -> Any:
    builder, kind = current.get(), ir.FunctionType(result, [operand.type for operand in operands])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, operands)


def _operator(on_floats: str, on_integers: str, reflected: bool = False) -> Any:
    def apply(self: "Value", other: "Value | float") -> "Value":
        operands = self.matched(other)[:: -1 if reflected else 1]
        if self.is_float:  # no flag assumes finite values: a diverged run must show its NaN
            return Value(getattr(current.get(), on_floats)(*operands, flags=["contract"]))
        return Value(getattr(current.get(), on_integers)(*operands))

    return apply


def _comparison(sign: str) -> Any:
    def apply(self: "Value", other: "Value | float") -> "Value":
        compare = current.get().fcmp_ordered if self.is_float else current.get().icmp_signed
        return Value(compare(sign, *self.matched(other)))

    return apply


class Value:
    """A number or a vector. A single number beside a vector is broadcast to every lane."""

    def __init__(self, code: Any) -> None:
        self.code = code
        self.width: int = getattr(code.type, "count", 1)
        self.element = getattr(code.type, "element", code.type)
        self.is_float = self.element in (FLOAT, DOUBLE)

    __add__, __radd__ = _operator("fadd", "add"), _operator("fadd", "add", reflected=True)
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _operator("fmul", "mul"), _operator("fmul", "mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", reflected=True)
    __floordiv__, __mod__ = _operator("", "sdiv"), _operator("", "srem")
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__ = _comparison("==")

    def __ne__(self, other: Any) -> Any:
        return self.__eq__(other) ^ 1

    def __neg__(self) -> "Value":
        return Value(current.get().fneg(self.code)) if self.is_float else 0 - self

    def __abs__(self) -> "Value":
        return self.call("fabs")

    def __bool__(self) -> bool:
        raise TypeError("this is known only when the kernel runs: use `when` or `select`")

    def matched(self, other: "Value | float") -> list[Any]:
        other = other if isinstance(other, Value) else constant(other, self.width, self.element)
        return [value.splat(max(self.width, other.width)).code for value in (self, other)]

    def splat(self, width: int) -> "Value":
        return self if self.width == width else self.shuffled([0] * width)

    def shuffled(self, lanes: Sequence[int], second: "Value | None" = None) -> "Value":
        """Return the chosen lanes. Those of `second` are numbered on from this value's."""
        builder, vector = current.get(), self.code
        if len(lanes) == 1:
            return Value(builder.extract_element(vector, WORD(lanes[0])))
        if self.width == 1:
            empty = ir.VectorType(self.element, 1)(ir.Undefined)
            vector = builder.insert_element(empty, vector, WORD(0))
        mask = ir.VectorType(WORD, len(lanes))(list(lanes))
        other = vector if second is None else second.code
        return Value(builder.shuffle_vector(vector, other, mask))

    def call(self, name: str, *others: "Value") -> "Value":
        """Call one of LLVM's lanewise intrinsics, such as sqrt."""
        kind, operands = self.code.type, [value.code for value in (self, *others)]
        return Value(intrinsic(f"llvm.{name}.{_suffix(kind)}", kind, operands))

    def converted(self, element: Any) -> "Value":
        to_float = element in (FLOAT, DOUBLE)
        name = "sitofp" if to_float else "trunc"
        if self.is_float:
            name = {"double": "fpext", "float": "fptrunc"}.get(str(element), "fptosi")
        return Value(getattr(current.get(), name)(self.code, _kind(element, self.width)))

    def bits_as(self, element: Any) -> "Value":
        return self.cast(_kind(element, self.width))

    def cast(self, kind: Any) -> "Value":
        """Return the same bits as another type of the same size."""
        return Value(current.get().bitcast(self.code, kind))

    def total(self) -> "Value":
        """Return the sum of the lanes, whose number must be a power of two."""
        if self.width == 1:
            return self
        half = self.width // 2
        return (self.shuffled(range(half)) + self.shuffled(range(half, self.width))).total()


Number = Any  # a Value, or a Python number


def constant(number: float | list[Any], width: int = 1, element: Any = FLOAT) -> Value:
    lanes = number if isinstance(number, list) or width == 1 else [number] * width
    return Value(ir.Constant(_kind(element, width), lanes))


def index(number: Number) -> Value:
    return number if isinstance(number, Value) else constant(number, element=INDEX)


def select(condition: Value, chosen: Number, otherwise: Number) -> Value:
    if not isinstance(chosen, Value):
        like = otherwise if isinstance(otherwise, Value) else index(0)
        chosen = constant(chosen, like.width, like.element)
    options = chosen.splat(max(chosen.width, condition.width)).matched(otherwise)
    return Value(current.get().select(condition.code, *options))


# These three let a NaN in the first operand through.
def at_most(value: Value, limit: Number) -> Value:
    return select(value > limit, limit, value)


def at_least(value: Value, limit: Number) -> Value:
    return select(value < limit, limit, value)


def clamp(value: Value, limit: Number) -> Value:
    return at_least(at_most(value, limit), -limit)


class Floats:
    """A pointer. Offsets count elements, and a `mask` chooses the lanes to touch."""

    element: ClassVar[Any] = FLOAT
    alignment: ClassVar[int] = 4
    dtype: ClassVar[str] = "float32"  # of the arrays that it may point into

    def __init__(self, code: Any) -> None:
        self.code = code

    def __add__(self, offset: Number) -> Self:
        steps = [index(offset).code]
        return type(self)(current.get().gep(self.code, steps, source_etype=self.element))

    def __sub__(self, offset: Number) -> Self:
        return self + -offset

    def __getitem__(self, offset: Number) -> Value:
        return (self + offset).load(1)

    def __setitem__(self, offset: Number, value: Number) -> None:
        (self + offset).store(value if isinstance(value, Value) else self._constant(value, 1))

    def _constant(self, number: float, width: int) -> Value:
        return constant(number, width, self.element)

    def load(self, width: int, mask: Value | None = None) -> Value:
        kind = _kind(self.element, width)
        if mask is None:
            return Value(current.get().load(self.code, align=self.alignment, typ=kind))
        operands = [self.code, WORD(self.alignment), mask.code, kind(None)]
        return Value(intrinsic(f"llvm.masked.load.{_suffix(kind)}.p0", kind, operands))

    def store(self, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            current.get().store(value.code, self.code, align=self.alignment)
            return
        operands = [value.code, self.code, WORD(self.alignment), mask.code]
        intrinsic(f"llvm.masked.store.{_suffix(value.code.type)}.p0", ir.VoidType(), operands)

    def add(self, value: Value) -> None:
        self.store(self.load(value.width) + value)

    def prefetch(self) -> None:
        """Ask for this address's cache line. It is a hint, so any address is safe."""
        for_reading, to_keep, as_data = WORD(0), WORD(3), WORD(1)
        intrinsic("llvm.prefetch.p0", ir.VoidType(), [self.code, for_reading, to_keep, as_data])

    @staticmethod
    def multiply_add(total: Value, left: Value, right: Value) -> Value:
        """Return total + left * right, for elements of this kind."""
        return total + left * right


class Doubles(Floats):
    element, alignment, dtype = DOUBLE, 8, "float64"


class Integers(Floats):
    element, alignment, dtype = INDEX, 8, "int64"


def pointer_at(address: Value, kind: type[Floats]) -> Any:
    return kind(current.get().inttoptr(address.code, ADDRESS))


def local_floats(count: int) -> Floats:
    """Return a small buffer on the kernel's stack, starting on a cache line."""
    builder = current.get()
    with builder.goto_entry_block():
        buffer = builder.alloca(FLOAT, count)
    buffer.align, buffer.type = 64, ADDRESS
    return Floats(buffer)


class Variable:
    """A value that a loop carries from one round to the next; it ends up in a register."""

    def __init__(self, first: Number) -> None:
        first, builder = index(first), current.get()
        with builder.goto_entry_block():
            self._slot = builder.alloca(first.code.type)
        self._kind = first.code.type
        self.value = first

    @property
    def value(self) -> Value:
        return Value(current.get().load(self._slot, typ=self._kind))

    @value.setter
    def value(self, new: Number) -> None:
        current.get().store(index(new).code, self._slot)


def repeat_while(condition: Any) -> Iterator[None]:
    """Emit a while loop, written as `for _ in repeat_while(lambda: ...)`."""
    builder = current.get()
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().code, body, after)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(after)


def loop(start: Number, stop: Number, step: Number = 1) -> Iterator[Number]:
    """Emit a loop like a rising `range`. One known to run at most once is emitted inline."""
    if all(isinstance(n, int) for n in (start, stop, step)) and stop - start <= step:
        yield from range(start, stop, step)
        return
    counter = Variable(start)
    for _ in repeat_while(lambda: counter.value < stop):
        yield counter.value
        counter.value += step


def pieces(count: int, size: int) -> Iterator[tuple[Number, int]]:
    """Yield offsets and sizes: a loop over the whole pieces, and then the rest."""
    whole = count - count % size
    for offset in loop(0, whole, size):
        yield offset, size
    if whole < count:
        yield whole, count - whole


def blocks(count: Number, size: int) -> Iterator[tuple[Number, Number]]:
    """Yield offsets and sizes like `pieces`, but emit the body once, with a run-time size."""
    if isinstance(count, int):
        size = -(-count // -(-count // size))  # equal blocks
    for offset in loop(0, count, size):
        known = isinstance(offset, int)
        yield offset, count if known else at_most(count - offset, size)


@contextmanager
def when(condition: Value | bool) -> Iterator[None]:
    truth = condition.code if isinstance(condition, Value) else ir.IntType(1)(int(condition))
    with current.get().if_then(truth):
        yield
