"""Reasons to doubt a posterior that no larger budget would remove."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, xlogy

from inverse.bayes.results.result import Posterior
from inverse.bayes.samplers.weights import Findings
from inverse.problems.misfit import SQUARES
from metaheuristics.compiled.arrays import Flags, Floats

SIGNIFICANCE = 1e-4  # strict, as many thresholds are tried
MISFIT_RATIO = 1.5  # between the residuals and σ


def failures(result: Posterior) -> Iterator[str]:
    """Say if the runs that failed lie mostly to one side of some value of one parameter."""
    # The particles of the tempered sampler's later stages are those that did not fail.
    iterations = result.iterations[: 1 if result.method == "tempered" else None]
    points = np.vstack([iteration.points for iteration in iterations])
    failed = np.concatenate([iteration.failed for iteration in iterations])
    if not failed.any():
        return
    splits = [_best_split(values, failed) for values in points.T]
    column = int(np.argmax([statistic for statistic, _ in splits]))
    statistic, threshold = splits[column]
    if chdtrc(1, statistic) > SIGNIFICANCE:
        return
    above = points[:, column] > threshold
    is_above = bool(failed[above].mean() > failed[~above].mean())
    within = above == is_above
    share = np.mean((result.samples[:, column] > threshold) == is_above)
    yield (
        f"Failed runs cluster where {result.problem.parameters.labels[column]} is "
        f"{'above' if is_above else 'below'} {threshold:.4g}: {failed[within].sum():,} of "
        f"{within.sum():,} failed there, and {failed[~within].sum():,} of {(~within).sum():,} "
        f"elsewhere. {share:.0%} of the samples lie there, where little is known of the model."
    )


def _best_split(values: Floats, failed: Flags) -> tuple[float, float]:
    """The likelihood-ratio statistic for two failure rates in place of one, and their boundary."""

    def deviance(failing: Floats, runs: Floats) -> Floats:
        working = runs - failing
        return np.asarray(-2 * (xlogy(failing, failing / runs) + xlogy(working, working / runs)))

    order = np.argsort(values)
    failing, runs = failed[order].cumsum(dtype=float), np.arange(1.0, len(values) + 1)
    gains = deviance(failing[-1], runs[-1]) - deviance(failing[:-1], runs[:-1])
    gains -= deviance(failing[-1] - failing[:-1], runs[-1] - runs[:-1])
    gains[np.diff(values[order]) == 0] = 0
    best = int(gains.argmax())
    return float(gains[best]), float(values[order][best : best + 2].mean())


def misfit(found: Findings, outputs: Floats) -> Iterator[str]:
    """Say if the residuals of these draws are far from what σ says that they should be."""
    score, noise = found.score, found.score.likelihood
    squares = score.sums(outputs)[0]
    chi2 = found.power * np.nanmin((squares / score.factors(squares) ** 2).sum(axis=1))
    ratio = np.sqrt(chi2 / noise.count)
    if found.power != 1 and ratio * MISFIT_RATIO < 1:
        yield (
            "σ was tuned to far more than the best run leaves unexplained, so the posterior is "
            "wider than the data require. More runs will narrow it."
        )
    is_unlikely = noise.loss == SQUARES and chdtrc(noise.count, chi2) < SIGNIFICANCE
    if ratio > MISFIT_RATIO and is_unlikely and not found.doubts:
        yield (
            f"The residuals are {ratio:.3g} times the stated σ, so the posterior is too narrow. "
            "Leave out sigma to have it inferred, or improve the model."
        )
