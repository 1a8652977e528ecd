"""A compiled model's residuals, in the form in which the optimisers run them without Python."""

from typing import Any, NamedTuple

import numba

from inverse.models.model import Compiled
from inverse.problems.misfit import Misfit, to_residuals
from metaheuristics import CompiledObjective
from metaheuristics.compiled.arrays import Floats
from metaheuristics.compiled.kernels import in_place
from metaheuristics.compiled.pointers import Pointer

MATRIX = numba.float64[:, ::1]


class Comparison(NamedTuple):
    misfit: Misfit
    simulate: Any
    data: Any


def compiled_residuals(model: Compiled, misfit: Misfit) -> CompiledObjective:
    comparison = Comparison(
        misfit, Pointer(model.simulate, (numba.typeof(model.data), MATRIX, MATRIX)), model.data
    )
    return CompiledObjective(_evaluate, comparison, outputs=model.size, lanes=model.lanes)


@in_place
def _evaluate(comparison: Comparison, case: int, points: Floats, outputs: Floats) -> None:
    comparison.simulate(comparison.data, points, outputs)
    to_residuals(comparison.misfit, case, outputs)
