"""A compiled model's residuals, in the form in which the optimisers run them without Python."""

import functools
from typing import Any, NamedTuple

import numba

from inverse.models.model import Compiled
from inverse.problems.misfit import Misfit, to_residuals
from metaheuristics import CompiledObjective
from metaheuristics.compiled.arrays import Floats
from metaheuristics.compiled.kernels import kernel
from metaheuristics.compiled.pointers import Pointer

MATRIX = numba.float64[:, ::1]


class Comparison(NamedTuple):
    misfit: Misfit
    simulate: Any
    data: Any


def compiled_residuals(model: Compiled, misfit: Misfit) -> CompiledObjective:
    comparison = Comparison(misfit, _pointer(model.simulate, numba.typeof(model.data)), model.data)
    return CompiledObjective(_evaluate, comparison, outputs=model.size, lanes=model.lanes)


@functools.cache
def _pointer(simulate: Any, data_type: Any) -> Pointer:
    return Pointer(simulate, (data_type, MATRIX, MATRIX))


@kernel
def _evaluate(comparison: Comparison, case: int, points: Floats, outputs: Floats) -> None:
    comparison.simulate(comparison.data, points, outputs)
    to_residuals(comparison.misfit, case, outputs)
