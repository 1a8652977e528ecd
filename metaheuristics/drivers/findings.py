"""The optima that searches ended in, and whether more searching is likely to pay."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from metaheuristics.compiled.arrays import Floats
from metaheuristics.compiled.kernels import kernel
from metaheuristics.methods.contract import copy

MOST_OPTIMA = 24
SAME_PLACE = 2e-3  # in the cube
CONFIRMATIONS = 8
STALL_PER_VARIABLE = 1500


class Verdict(IntEnum):
    GO_ON = 0
    CONFIRMED = 1
    STALLED = 2


@dataclass
class Findings:
    points: Floats  # (MOST_OPTIMA, d)
    values: Floats  # (MOST_OPTIMA,) infinite where unused
    best_value: float = math.inf
    lowest_start: float = math.inf  # the best value at a random start: the objective's scale
    searches: int = 0  # from fresh starts, that have ended since the best was found
    agreeing: int = 0  # how many of those found it again
    gained_value: float = math.inf  # at the last real gain, even by a search that goes on
    gained_at: int = 0  # the number of points asked for by then

    @classmethod
    def empty(cls, dim: int) -> "Findings":
        return cls(np.zeros((MOST_OPTIMA, dim)), np.full(MOST_OPTIMA, math.inf))


@kernel(inline=True)
def margin(f: Findings, value: float) -> float:
    """Values that differ from this one by less count as the same."""
    scale = f.lowest_start - value if f.lowest_start < math.inf else 0.0
    return 1e-7 * abs(value) + 1e-13 * max(scale, 0.0)


@kernel
def enter(f: Findings, point: Floats, value: float, afresh: bool) -> None:
    """File the end of a search."""
    f.searches += afresh
    if value == math.inf:
        return
    points, values = f.points, f.values
    slot = 0  # the same optimum if it is on file, else the worst
    for row in range(values.size):
        distance = 0.0
        for axis in range(point.size):
            distance = max(distance, abs(points[row, axis] - point[axis]))
        if distance < SAME_PLACE and values[row] < math.inf:
            slot = row
            break
        if values[row] > values[slot]:
            slot = row
    if value < values[slot]:
        values[slot] = value
        copy(point, points[slot])
    if value < f.best_value - margin(f, value):
        f.best_value, f.searches, f.agreeing = value, 0, 0
    else:
        f.agreeing += afresh and value <= f.best_value + 100 * margin(f, value)


@kernel(inline=True)
def judge(f: Findings, value: float, asked: int, all_tried: bool) -> int:
    """The verdict, given the run's best value and whether every kind of search has had a turn."""
    if value < f.gained_value - margin(f, value):
        f.gained_value, f.gained_at = value, asked
    if asked - f.gained_at > max(STALL_PER_VARIABLE * f.points.shape[1], 2 * f.gained_at):
        return Verdict.STALLED
    settled = value >= f.best_value - margin(f, value)  # no search is on its way to a better one
    if all_tried and settled and f.agreeing >= CONFIRMATIONS and 4 * f.agreeing >= f.searches:
        return Verdict.CONFIRMED
    return Verdict.GO_ON
