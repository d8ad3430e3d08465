"""numba, with its types kept."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_FunctionT = TypeVar("_FunctionT", bound=Callable[..., Any])


def compiled(function: _FunctionT) -> _FunctionT:
    """Compile on first use, and keep the result on disk. Division by zero gives infinity, as in NumPy."""
    return cast(_FunctionT, numba.njit(cache=True, error_model="numpy")(function))
