"""Where searches start."""

import math

import numpy as np

from metaheuristics.compiled.arrays import Floats
from metaheuristics.compiled.kernels import kernel
from metaheuristics.space import Box


@kernel
def draw_start(box: Box, magnitudes: bool, start: Floats, rng: np.random.Generator) -> None:
    """A random place in the cube.

    Wide bounds rarely mean that every part of them is equally likely. With `magnitudes`, a linear
    axis favours values near zero, and a log axis its upper decades.
    """
    origin, log, span, cell = box.origin, box.log, box.span, box.cell
    for axis in range(start.size):
        place = rng.random()
        if magnitudes and cell[axis] == 0:
            if not log[axis]:
                nearest_zero = min(max(origin[axis], 0.0), 1.0)
                place = nearest_zero + (place - nearest_zero) * math.exp(-DECADES * rng.random())
            elif abs(span[axis]) > 12:
                place = 1 - place * 12 / span[axis] if span[axis] > 0 else -place * 12 / span[axis]
        start[axis] = place


DECADES = 4.0


@kernel
def draw_centre(start: Floats, rng: np.random.Generator) -> None:
    """Near the middle, but not on it, where symmetry often makes the derivatives vanish."""
    for axis in range(start.size):
        start[axis] = 0.4 + 0.2 * rng.random()
