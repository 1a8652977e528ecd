"""The optima that searches ended in, and whether more searching is likely to pay."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from metaheuristics.compiled.arrays import Floats
from metaheuristics.compiled.kernels import in_place
from metaheuristics.methods.contract import copy

MOST_OPTIMA = 24
SAME_PLACE = 2e-3  # in the cube
CONFIRMATIONS = 5  # and up to as many again, one for each search that ended elsewhere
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
    agreeing: int = 0  # searches from fresh starts that found the best again
    disagreeing: int = 0  # and those that ended somewhere worse
    gained_value: float = math.inf  # at the last real gain, even by a search that goes on
    gained_at: int = 0  # the number of points asked for by then

    @classmethod
    def empty(cls, dim: int) -> "Findings":
        return cls(np.zeros((MOST_OPTIMA, dim)), np.full(MOST_OPTIMA, math.inf))


@in_place(inline=True)
def margin(f: Findings, value: float) -> float:
    """Values that differ from this one by less count as the same."""
    scale = f.lowest_start - value if f.lowest_start < math.inf else 0.0
    return 1e-7 * abs(value) + 1e-13 * max(scale, 0.0)


@in_place
def enter(f: Findings, point: Floats, value: float, afresh: bool) -> bool:
    """File the end of a search. True if it is a new best."""
    if value == math.inf:
        return False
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
        f.best_value, f.agreeing = value, 0
        return True
    agrees = value <= f.best_value + 100 * margin(f, value)
    f.agreeing += afresh and agrees
    f.disagreeing += afresh and not agrees
    return False


@in_place(inline=True)
def judge(f: Findings, value: float, asked: int) -> int:
    """The verdict, given the run's best value and the number of points asked for so far."""
    if value < f.gained_value - margin(f, value):
        f.gained_value, f.gained_at = value, asked
    if asked - f.gained_at > max(STALL_PER_VARIABLE * f.points.shape[1], 2 * f.gained_at):
        return Verdict.STALLED
    settled = value >= f.best_value - margin(f, value)  # no search is on its way to a better one
    if settled and f.agreeing >= CONFIRMATIONS + min(f.disagreeing, CONFIRMATIONS):
        return Verdict.CONFIRMED
    return Verdict.GO_ON
