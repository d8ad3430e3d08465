"""numba, with its types kept."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_FunctionT = TypeVar("_FunctionT", bound=Callable[..., Any])


def compiled(function: _FunctionT) -> _FunctionT:
    """Compile on first use, and keep the result on disk. Division by zero gives infinity, as in NumPy."""
    return cast(_FunctionT, numba.njit(cache=True, error_model="numpy")(function))


def compiled_inner(function: _FunctionT) -> _FunctionT:
    """For inner loops that allocate nothing. Counting references to their arrays would take most of their time."""
    return cast(_FunctionT, numba.njit(cache=True, error_model="numpy", _nrt=False, forceinline=True)(function))
