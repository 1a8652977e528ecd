"""Many least-squares fits with no Python between them."""

from dataclasses import replace
from typing import Any

import numpy as np

from inverse.calibration.objective import compiled_residuals
from inverse.calibration.search import search_bounds
from inverse.calibration.uncertainty import NEAR, invert, spans_bounds
from inverse.models.model import Compiled
from inverse.problems.problem import Problem
from metaheuristics import ManyResult, least_squares_many
from metaheuristics.compiled.arrays import Floats, Integers

PILOT = 150  # rows that are searched thoroughly, to learn how hard the others are
# Starts that lose their way often end alike, on a plateau, so a few that agree prove little.
THOROUGH = {"confirmations": 20, "most_starts": 100}
REWEIGHTINGS = 2
SAME_FIT = 1e-3  # relative, in the sum of squares
CURVATURE_NOISE = 1e-12  # the squared relative error of the optimiser's forward differences


def is_plain(problem: Problem) -> bool:
    """Whether the problem is least squares in a box, on a compiled model."""
    space, likelihood = problem.parameters, problem.likelihood
    special = space.profiles or space.integer.any() or problem.constraints
    uneven = replace(likelihood, relative=0).reweighs or likelihood.loss or len(likelihood.cholesky)
    return isinstance(problem.forward, Compiled) and not special and not uneven


def fit_block(problem: Problem, rows: Floats, threads: int, rng: np.random.Generator) -> Floats:
    """For each row: x, stderr, fun and nfev."""
    observed = np.array(rows, order="C")
    observed[:, : problem.warm_up] = np.nan
    observed = observed.reshape(len(rows), -1)
    counts = observed.shape[1] - np.isnan(observed).sum(axis=1)
    table = np.full((len(rows), 2 * problem.parameters.size + 2), np.nan)
    table[:, -1] = 0
    if counts.any():
        filled = slice(None) if counts.all() else counts > 0
        found = _search(problem, observed[filled], counts[filled], threads, rng)
        for _ in range(REWEIGHTINGS if problem.noise.relative else 0):
            found = _reweighed(problem, observed[filled], found, threads)
        fun, stderr = (
            found.fun * problem.likelihood.scale**2,
            _stderr(problem, found, counts[filled]),
        )
        table[filled] = np.column_stack([found.x, stderr, fun, found.nfev])
    return table


def _search(
    problem: Problem, observed: Floats, counts: Integers, threads: int, rng: np.random.Generator
) -> ManyResult:
    """Search each row from several starts, unless a pilot shows that one start is enough."""
    space = problem.parameters

    def fit(rows: Any, **options: Any) -> ManyResult:
        return _fit(problem, observed[rows], observed[rows], workers=threads, rng=rng, **options)

    start = space.start if space.has_start else None
    if len(observed) < 10 * PILOT:
        return fit(slice(None), x0=start, **THOROUGH)
    pilot = rng.choice(len(observed), PILOT, replace=False)
    thorough = fit(pilot, x0=start, **THOROUGH)
    usual = None
    if np.isfinite(thorough.fun).all():
        start = np.median(thorough.x, axis=0)
        quick = fit(pilot, x0=start, confirmations=0)
        thorough.nfev[:] += quick.nfev
        if (quick.fun <= thorough.fun * (1 + SAME_FIT)).all():
            # A row that fits worse than nearly all of the pilot still gets the whole search.
            usual = np.quantile(thorough.fun / counts[pilot], 0.995) * counts
    found = fit(slice(None), x0=start, good_enough=usual, **THOROUGH)
    found.nfev[pilot] += thorough.nfev
    return found


def _reweighed(problem: Problem, observed: Floats, found: ManyResult, threads: int) -> ManyResult:
    """Relative noise is a share of the truth: weights from noisy readings bias the fit."""
    x0 = np.where(np.isnan(found.x), problem.parameters.start, found.x)
    again = _fit(
        problem, observed, problem.forward(x0), x0=x0, confirmations=0, workers=threads, rng=0
    )
    return again._replace(nfev=found.nfev + again.nfev + 1)


def _fit(problem: Problem, observed: Floats, truth: Floats, **options: Any) -> ManyResult:
    assert isinstance(problem.forward, Compiled)
    misfit = problem.likelihood.misfit._replace(observed=observed)
    if problem.noise.relative:
        misfit = misfit._replace(weights=1 / problem.likelihood.sigma_at(truth, observed))
    residuals = compiled_residuals(problem.forward, misfit)
    return least_squares_many(
        residuals, search_bounds(problem.parameters), len(observed), **options
    )


def _stderr(problem: Problem, found: ManyResult, counts: Integers) -> Floats:
    space, free = problem.parameters, np.flatnonzero(problem.parameters.free)
    x, lower, upper = found.x[:, free], space.lower[free], space.upper[free]
    normal = found.curvature if space.free.all() else found.curvature[:, free[:, None], free]
    covariance, flat = invert(np.nan_to_num(normal), CURVATURE_NOISE)
    variance, spare = np.ones((len(x), 1)), counts - len(free)
    if problem.likelihood.unknown.any():
        variance[:, 0] = np.divide(found.fun, spare, out=np.full(len(x), np.inf), where=spare > 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        errors = np.sqrt(variance * covariance.diagonal(axis1=1, axis2=2))
        alone = np.sqrt(variance / normal.diagonal(axis1=1, axis2=2))
    flat |= spans_bounds(x, errors, lower, upper) | (
        np.minimum(x - lower, upper - x) <= NEAR * alone
    )
    stderr = found.x * 0  # which keeps the NaN of a row that failed
    stderr[:, free] += np.where(flat, np.inf, errors)
    return stderr
