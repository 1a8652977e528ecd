"""The derivatives of a model's outputs by finite differences, never outside what is allowed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from inverse.problems.problem import Problem
from metaheuristics.compiled.arrays import Floats, Integers

Run = Callable[[Floats], Floats]
STEPS = (1e-5, 1e-3, 1e-2)  # relative; the larger ones see past a simulator's rounded output
GOOD_ERROR = 1e-5
SAMPLES = 4  # runs per parameter and step: enough to judge the error, or to lose two


class Jacobian(NamedTuple):
    slopes: Floats  # (columns, m); NaN where too many runs failed, 0 where nothing is observed
    error: Floats  # (columns,), relative; infinite where it could not be judged


def differentiable(problem: Problem) -> Integers:
    """The places in `theta` that can change by a little."""
    return np.flatnonzero(problem.parameters.free & ~problem.parameters.integer)


def magnitudes(problem: Problem, theta: Floats) -> Floats:
    """For each value, a size in proportion to which a small change is small."""
    space = problem.parameters
    sizes, widths = np.abs(theta), space.upper - space.lower
    for name in space.profiles:
        sizes[space.slices[name]] = sizes[space.slices[name]].max()
    floor = np.where(space.lower * space.upper > 0, 0, 1e-4 * widths)  # for a value near zero
    return np.asarray(np.clip(sizes, floor, widths))


def jacobian(
    problem: Problem, run: Run, theta: Floats, outputs: Floats, budget: float = np.inf
) -> Jacobian:
    """Slopes by each `differentiable` value, each with the step at which it looks smoothest.

    `outputs` is the run at `theta`. No more than `budget` runs are made.
    """
    columns = differentiable(problem)
    slopes, error = np.full((len(columns), len(outputs)), np.nan), np.full(len(columns), np.inf)
    for step in STEPS:
        rough = np.flatnonzero(error > GOOD_ERROR)
        samples = SAMPLES if budget >= SAMPLES * len(rough) or step != STEPS[0] else 2
        budget -= samples * len(rough)
        if not len(rough) or budget < 0:
            break
        trial = differences(problem, run, theta, outputs, step, samples, columns[rough])
        better = (trial.error <= error[rough]) & ~np.isnan(trial.slopes).any(axis=1)
        slopes[rough[better]], error[rough[better]] = trial.slopes[better], trial.error[better]
    return Jacobian(slopes, error)


def differences(
    problem: Problem,
    run: Run,
    theta: Floats,
    outputs: Floats,
    step: float,
    samples: int,
    columns: Integers,
) -> Jacobian:
    """The slope of a parabola fitted to `samples` runs along each of the `columns`."""
    sizes = step * magnitudes(problem, theta)[columns]
    ladder = np.array([side * rung for rung in range(1, samples + 1) for side in (1.0, -1.0)])
    points = np.tile(theta, (len(columns), len(ladder), 1))
    points[np.arange(len(columns)), :, columns] += np.outer(sizes, ladder)
    usable = problem.allows(points.reshape(-1, len(theta))).reshape(points.shape[:2])
    usable &= usable.cumsum(axis=1) <= samples  # the nearest, on one side only beside a bound
    changes = np.zeros((*usable.shape, len(outputs)))
    if usable.any():
        changes[usable] = np.where(problem.likelihood.needed, run(points[usable]) - outputs, 0)
    usable &= np.isfinite(changes).all(axis=2)
    changes[~usable] = 0
    design = np.stack([ladder, ladder**2], axis=1) * usable[:, :, None]
    design[usable.sum(axis=1) < 2, :, 1] = 0  # one run gives a straight line
    coefficients = np.linalg.pinv(design) @ changes
    scatter = np.linalg.norm(changes - design @ coefficients, axis=(1, 2))
    signal = np.linalg.norm(changes, axis=(1, 2))
    judged = (usable.sum(axis=1) > 2) & (signal > 0)
    error = np.divide(scatter, signal, out=np.full(len(columns), np.inf), where=judged)
    slopes = np.where(
        usable.any(axis=1, keepdims=True), coefficients[:, 0] / sizes[:, None], np.nan
    )
    return Jacobian(slopes, error)
