"""A user's `numba.njit` function as a model that never returns to Python."""

import functools
import inspect
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numba.np.unsafe.ndarray import to_fixed_tuple

from inverse.models.functions import Call
from inverse.models.model import Compiled, Setting
from metaheuristics.compiled.arrays import Floats
from metaheuristics.compiled.kernels import kernel
from metaheuristics.compiled.pointers import Pointer
from metaheuristics.support.errors import InputError

THETA = types.float64[::1]


def compiled(function: Any, call: Call, setting: Setting) -> Compiled | None:
    """The function behind a kernel, or None if its arguments or result need Python's help."""
    fixed, names = tuple(call.fixed.values()), list(setting.parameters)
    arguments = list(inspect.signature(function.py_func).parameters)
    order = np.arange(setting.parameters.size)
    if len(arguments) != len(fixed) + (len(names) if call.by_name else 1):
        return None
    if call.by_name:
        space = setting.parameters
        if space.profiles or space.integer.any() or arguments[: len(fixed)] != list(call.fixed):
            return None
        order = np.array([names.index(name) for name in arguments[len(fixed) :]])
    try:
        pointer = _pointer(function, len(order) * call.by_name, numba.typeof(fixed))
    except (ValueError, NumbaError):  # calling it from Python will say what is wrong, if anything
        return None
    result = pointer.return_type
    if not isinstance(result, types.Array) or not isinstance(result.dtype, types.Float):
        return None
    if result.ndim != len(setting.shape):
        return None
    return Compiled(_simulate, (order, fixed, pointer, setting.shape), setting.size, costly=True)


@functools.lru_cache(maxsize=64)
def _pointer(function: Any, named: int, input_types: Any) -> Pointer:
    def whole(theta: Floats, inputs: Any) -> Any:
        return function(theta, *inputs)

    def spread(theta: Floats, inputs: Any) -> Any:
        return function(*(inputs + to_fixed_tuple(theta, named)))

    return Pointer(numba.njit(spread if named else whole), (THETA, input_types))


@kernel
def _simulate(data: Any, points: Floats, outputs: Floats) -> None:
    order, inputs, function, shape = data
    theta = np.empty(len(order))
    for point in range(len(points)):
        for i in range(len(order)):
            theta[i] = points[point, order[i]]
        result = function(theta, inputs)
        if result.shape != shape:
            raise InputError("The model returned an array that is not shaped like observed.")
        flat = result.ravel()
        for i in range(len(flat)):
            outputs[point, i] = flat[i]
