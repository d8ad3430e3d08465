"""numba, with its types kept."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.experimental import structref

# Of the fast-math flags, only those that leave NaN and infinity as they are.
_OPTIONS = {"cache": True, "error_model": "numpy", "fastmath": {"contract", "arcp"}}
_LONG_OPTIONS = _OPTIONS | {"fastmath": {"contract", "arcp", "reassoc", "nsz"}, "nogil": True}


def compiled[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """Compile on first use, and keep the result on disk. Division by zero gives infinity, as in NumPy."""
    return cast(FunctionT, numba.njit(**_OPTIONS)(function))


def compiled_for_threads[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """For long loops. It lets go of the GIL, and may add up in any order."""
    return cast(FunctionT, numba.njit(**_LONG_OPTIONS)(function))


def compiled_parallel[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """The same, with its `prange` loops spread over the cores."""
    return cast(FunctionT, numba.njit(**_LONG_OPTIONS, parallel=True)(function))


def compiled_inner[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """For inner loops that allocate nothing. Counting references to their arrays would take most of their time."""
    return cast(FunctionT, numba.njit(**_OPTIONS, _nrt=False, forceinline=True)(function))


@structref.register
class _BundleType(numba.types.StructRef):  # type: ignore[misc]
    pass


class Bundle[ItemsT](structref.StructRefProxy):  # type: ignore[misc]
    """A tuple that compiled code takes as one pointer. Passing two dozen arrays one by one costs microseconds.

    Only compiled code can read `items`. The arrays in it are shared with whoever made it.
    """

    items: ItemsT


structref.define_proxy(Bundle, _BundleType, ["items"])


@compiled
def bundle[ItemsT](items: ItemsT) -> "Bundle[ItemsT]":
    return Bundle(items)
