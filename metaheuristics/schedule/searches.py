"""Calling any search's kernels by address, so that drivers are compiled once for all methods."""

import functools
from typing import Any

import numba
import numpy as np
from numba import types

from metaheuristics.compiled.pointers import Pointer, PointerType

_VECTOR, _MATRIX = types.float64[::1], types.float64[:, ::1]
_GENERATOR = numba.typeof(np.random.default_rng(0))
# A record is passed as a pointer, so its address can stand in for it.
RESET = PointerType(types.none(types.intp, _VECTOR, types.float64, types.float64))
ASK = PointerType(types.int64(types.intp, _MATRIX, _GENERATOR))
TELL = PointerType(types.none(types.intp, _MATRIX, _VECTOR, _MATRIX))


@functools.cache
def entry_points(kernels: tuple[Any, Any, Any], state_type: Any) -> tuple[int, ...]:
    """The addresses of a search's `reset`, `ask` and `tell`, which are compiled if need be."""
    return tuple(
        Pointer(function, (state_type, *kind.signature.args[1:])).address
        for function, kind in zip(kernels, (RESET, ASK, TELL), strict=True)
    )
