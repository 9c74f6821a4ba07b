"""An eight-lane float32 vector for Numba.

Kernels written with it are vectorised by construction. LLVM maps it to one AVX register, or to
two SSE or NEON registers. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from vinn_cli.jit import INLINING, inlined

LANES = 8
VECTOR_IR = ir.VectorType(ir.FloatType(), LANES)

Vector = Any  # exists in compiled code only, as does a Pointer
Pointer = Any
# Numba compiles a kernel anew for each literal argument, unless it is cast like this.
plain_int: Callable[[Any], int] = np.intp  # type: ignore[assignment]


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x8")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR_IR)


def whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


def emit_splat(builder: Any, scalar: Any, kind: Any = VECTOR_IR) -> Any:
    first_lane = builder.insert_element(kind(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first_lane, kind(ir.Undefined), ir.VectorType(ir.IntType(32), kind.count)(None)
    )


def emit_address(builder: Any, pointer: Any, offset: Any, kind: Any = VECTOR_IR) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), kind.as_pointer())


@intrinsic
def at(_: Any, matrix: Any, row: Any) -> Any:
    """A pointer to the start of a matrix's row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        row_bytes = builder.extract_value(array.strides, 0)
        return cgutils.pointer_add(builder, array.data, builder.mul(row_bytes, arguments[1]))

    return types.CPointer(matrix.dtype)(matrix, types.intp), emit


@intrinsic
def advance(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.intp), emit


@intrinsic
def load(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(emit_address(builder, *arguments), align=4, typ=VECTOR_IR)

    return _vector(types.CPointer(types.float32), types.intp), emit


@intrinsic
def store(_: Any, pointer: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], emit_address(builder, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(types.CPointer(types.float32), types.intp, _vector), emit


@intrinsic
def transpose_block(_: Any, source: Any, source_row: Any, target: Any, target_row: Any) -> Any:
    """Transpose eight rows of one vector each, given the strides of the rows."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(matrix: Any, row: int) -> Any:
            pointer, stride = matrix
            return emit_address(builder, pointer, builder.mul(stride, stride.type(row)))

        rows = [
            builder.load(address(arguments[:2], row), align=4, typ=VECTOR_IR)
            for row in range(LANES)
        ]
        # Each round swaps one bit of the row's number with the same bit of the lane's.
        for bit in (1, 2, 4):
            low = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
            masks = [ir.VectorType(ir.IntType(32), LANES)([i + up for i in low]) for up in (0, bit)]
            rows = [
                builder.shuffle_vector(rows[row & ~bit], rows[row | bit], masks[bool(row & bit)])
                for row in range(LANES)
            ]
        for row, value in enumerate(rows):
            builder.store(value, address(arguments[2:], row), align=4)
        return context.get_dummy_value()

    return types.void(source, types.intp, target, types.intp), emit


def _lanewise(emit_operation: Callable[[Any, Any, Any], Any]) -> Any:
    """A binary operation on vectors; a scalar operand goes to every lane."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = [
                value
                if kind == _vector
                else emit_splat(builder, context.cast(builder, value, kind, types.float32))
                for value, kind in zip(arguments, signature.args, strict=True)
            ]
            return emit_operation(builder, *operands)

        return _vector(left, right), emit

    return operation


def _define_operators(plain: Any, in_place: Any, instruction: str) -> None:
    operation = _lanewise(lambda ir_, a, b: getattr(ir_, instruction)(a, b, flags=["contract"]))

    def choose(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if _vector in (left, right) else None

    for python_operator in (plain, in_place):
        overload(python_operator, jit_options=INLINING)(choose)


_define_operators(operator.add, operator.iadd, "fadd")
_define_operators(operator.sub, operator.isub, "fsub")
_define_operators(operator.mul, operator.imul, "fmul")
_define_operators(operator.truediv, operator.itruediv, "fdiv")

# Both let a NaN in the first operand through.
_at_most = _lanewise(lambda ir_, a, limit: ir_.select(ir_.fcmp_ordered("<", limit, a), limit, a))
_at_least = _lanewise(lambda ir_, a, limit: ir_.select(ir_.fcmp_ordered(">", limit, a), limit, a))

# 1 in the lanes where the first operand is the smaller, else 0.
is_below = _lanewise(lambda ir_, a, b: ir_.uitofp(ir_.fcmp_ordered("<", a, b), VECTOR_IR))


@inlined
def add_to(pointer: Pointer, offset: int, value: Vector) -> None:
    store(pointer, offset, load(pointer, offset) + value)


@inlined
def copy(source: Pointer, target: Pointer, count: int) -> None:
    """The last piece may overlap the one before, which spares a loop over the remainder."""
    if count >= LANES:
        i = 0
        while i + LANES < count:
            store(target, i, load(source, i))
            i += LANES
        store(target, count - LANES, load(source, count - LANES))
    elif count > 2:
        for i in range(count & (LANES - 1)):  # the mask tells LLVM that the loop is short
            target[i] = source[i]
    else:
        target[0], target[count - 1] = source[0], source[count - 1]


@inlined
def accumulate(source: Pointer, target: Pointer, count: int) -> None:
    whole = count - count % LANES
    for i in range(0, whole, LANES):
        add_to(target, i, load(source, i))
    for i in range(count & (LANES - 1)):
        target[whole + i] += source[whole + i]


@inlined
def zero(target: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = 0


@inlined
def clamp(value: Vector, limit: float) -> Vector:
    return _at_least(_at_most(value, limit), -limit)


@inlined
def _scaled_tanh(value: Vector, inner: float, outer: float) -> Vector:
    """outer * tanh(inner * value), unclamped: a minimax rational fit, good to float32 rounding."""
    x = clamp(value, 12.0 / inner)
    z, s, top = x * x, inner * inner, inner * outer
    above = (top * 1.34198278e-08 * s * s * s * s) * z + top * 2.06612667e-05 * s * s * s
    above = ((above * z + top * 3.49899632e-03 * s * s) * z + top * 0.133839805 * s) * z + top
    below = (7.80473174e-07 * s * s * s * s) * z + 3.29103878e-04 * s * s * s
    below = ((below * z + 2.58902073e-02 * s * s) * z + 0.46717302 * s) * z + 1.0
    return x * above / below


# Both saturate exactly, so a saturated gate passes no gradient however large the state it guards.
@inlined
def tanh(value: Vector) -> Vector:
    return clamp(_scaled_tanh(value, 1.0, 1.0), 1.0)


@inlined
def sigmoid(value: Vector) -> Vector:
    return clamp(_scaled_tanh(value, 0.5, 0.5), 0.5) + 0.5
