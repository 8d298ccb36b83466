"""A numba type for 64 numbers that move through the processor together.

LLVM maps it onto whatever vector registers there are. Unlike an auto-vectorised loop, it keeps a
running sum in registers, and turns a comparison into one 64-bit word with a bit for each unit.
In arithmetic the vector stands on the left, and a number on the right is repeated in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numpy.typing import NDArray

LANES = 64


class Lanes(types.Type):
    """The numba type of `LANES` values of one 32-bit type."""

    def __init__(self, element: types.Number) -> None:
        self.element = element
        super().__init__(name=f"Lanes({element})")


FLOATS, WORDS = Lanes(types.float32), Lanes(types.uint32)
_FLOATS, _WORDS, _BITS = (
    ir.VectorType(element, LANES) for element in (ir.FloatType(), ir.IntType(32), ir.IntType(1))
)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS if lanes == FLOATS else _WORDS)


def _repeat(context: Any, builder: Any, value: Any, kind: types.Type, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    element = context.cast(builder, value, kind, lanes.element)
    first = builder.insert_element(empty, element, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_WORDS, None))


def _binary(emit: Callable, result: types.Type | None = None) -> Any:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(builder, values[0], _repeat(context, builder, values[1], right, left))

        return (result or left)(left, right), generate

    return operation


def _unary(emit: Callable, result: types.Type) -> Any:
    @intrinsic
    def operation(_: Any, value: Any) -> Any:
        return result(value), lambda context, builder, _, values: emit(builder, values[0])

    return operation


def _define_operator(symbol: Callable, on_words: str, on_floats: str = "") -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        if left.type == _WORDS:
            return getattr(builder, on_words)(left, right)
        return getattr(builder, on_floats)(left, right, flags=["contract"])

    operation = _binary(emit)

    @overload(symbol)
    def implement(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, Lanes):
            return lambda left, right: operation(left, right)


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.sub, "sub", "fsub")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, "udiv", "fdiv")
_define_operator(operator.xor, "xor")
_define_operator(operator.and_, "and_")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "lshr")


def _fold(builder: Any, combine: Callable, lanes: Any) -> Any:
    width = LANES
    while width := width // 2:
        upper = ir.Constant(_WORDS, [(lane + width) % LANES for lane in range(LANES)])
        lanes = combine(lanes, builder.shuffle_vector(lanes, lanes, upper))
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _square_root(builder: Any, lanes: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), [lanes]
    )


square_root = _unary(_square_root, FLOATS)
minimum = _binary(lambda code, a, b: code.select(code.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b))
below = _binary(
    lambda code, a, b: code.bitcast(code.fcmp_ordered("<", a, b), ir.IntType(64)), types.uint64
)
total = _unary(lambda code, lanes: _fold(code, code.fadd, lanes), types.float32)
product = _unary(lambda code, lanes: _fold(code, code.fmul, lanes), types.float32)
to_floats = _unary(lambda code, words: code.sitofp(words, _FLOATS), FLOATS)
view_floats = _unary(lambda code, words: code.bitcast(words, _FLOATS), FLOATS)
view_words = _unary(lambda code, floats: code.bitcast(floats, _WORDS), WORDS)
lane_numbers = _unary(lambda code, _: ir.Constant(_WORDS, list(range(LANES))), WORDS)
count_bits = _unary(lambda code, word: code.ctpop(word), types.int64)
lowest_bit = _unary(lambda code, word: code.cttz(word, ir.IntType(1)(1)), types.int64)


@intrinsic
def where(_: Any, bits: Any, if_set: Any, otherwise: Any) -> Any:
    """Choose each lane by its bit in a word. Either choice may be a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (_repeat(context, builder, values[k], signature.args[k], FLOATS) for k in (1, 2))
        return builder.select(builder.bitcast(values[0], _BITS), *choices)

    return FLOATS(types.uint64, if_set, otherwise), generate


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    index = [values[1], values[2], context.get_constant(types.intp, 0)]
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(first, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, i: Any, j: Any) -> Any:
    """Read ``array[i, j]`` from a float32 array whose last axis holds the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), typ=_FLOATS, align=4)

    return FLOATS(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, i: Any, j: Any, lanes: Any) -> Any:
    """Write ``array[i, j]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, types.intp, lanes), generate


@register_jitable
def empty_lanes(first: int, second: int) -> NDArray[np.float32]:
    """Allocate ``(first, second, LANES)`` so that no vector straddles a cache line."""
    size = first * second * LANES
    raw = np.empty(size + 16, np.float32)
    skip = (64 - np.int64(raw.ctypes.data) % 64) % 64 // 4
    return raw[skip : skip + size].reshape((first, second, LANES))
