"""Sixteen floats that numba keeps in vector registers. Its own vectoriser gives up on a rasteriser's inner loops.

LLVM splits them to suit any processor. They take + - * and / with each other and with numbers.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

COUNT = 16
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), COUNT), ir.VectorType(ir.IntType(32), COUNT)
_FUSED = ("contract",)
_POWERS_OF_TWO = 0.0018775767, 0.0089893397, 0.055826318, 0.24015361, 0.69315308, 0.99999994  # from 0 to 1


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, numba.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _operation(result: Any, arity: int, build: Callable[..., Any]) -> Any:
    """`build` is given LLVM's builder and each argument as lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, *(_spread(context, builder, *each) for each in zip(values, signature.args, strict=True)))

    typers = {
        1: lambda _, a: (result(a), emit),
        2: lambda _, a, b: (result(a, b), emit),
        3: lambda _, a, b, c: (result(a, b, c), emit),
    }
    return intrinsic(typers[arity])


def _call(builder: Any, name: str, result: Any, *values: Any, fastmath: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{COUNT}f32")
    return builder.call(function, values, fastmath=fastmath)


def _exp2(builder: Any, power: Any) -> Any:
    """To a few parts in ten million, for powers from -126 to 127."""
    whole = _call(builder, "floor", _FLOATS, power)
    part, value = builder.fsub(power, whole), _FLOATS(_POWERS_OF_TWO[0])
    for coefficient in _POWERS_OF_TWO[1:]:
        value = builder.fadd(builder.fmul(value, part, flags=_FUSED), _FLOATS(coefficient), flags=_FUSED)
    exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _INTEGERS(23))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), exponent), _FLOATS)


def _any_above(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(COUNT))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _total(builder: Any, a: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), a, fastmath=("reassoc", "nsz"))


filled = _operation(_LANES, 1, lambda _, a: a)
exp2 = _operation(_LANES, 1, _exp2)
magnitude = _operation(_LANES, 1, lambda builder, a: _call(builder, "fabs", _FLOATS, a))
total = _operation(numba.float32, 1, _total)
any_above = _operation(numba.boolean, 2, _any_above)
smaller = _operation(_LANES, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
if_above = _operation(
    _LANES, 3, lambda builder, a, b, value: builder.select(builder.fcmp_ordered(">", a, b), value, _FLOATS(None))
)
"""The third where the first is above the second, and elsewhere zero."""


def _overload(symbols: tuple[Any, ...], instruction: str) -> None:
    own = _operation(_LANES, 2, lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSED))
    for symbol in symbols:
        overload(symbol)(lambda a, b: (lambda a, b: own(a, b)) if _LANES in (a, b) else None)


_overload((operator.add, operator.iadd), "fadd")
_overload((operator.sub, operator.isub), "fsub")
_overload((operator.mul,), "fmul")
_overload((operator.truediv,), "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [values[1]])


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=4)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[2], _address(context, builder, signature, values), align=4)


# By the number of a run of sixteen in a contiguous float32 array.
load = intrinsic(lambda _, array, run: (_LANES(array, numba.intp), _load))
store = intrinsic(lambda _, array, run, value: (numba.void(array, numba.intp, _LANES), _store))
