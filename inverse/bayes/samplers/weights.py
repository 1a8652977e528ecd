"""Weighted points, and what every sampler hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from inverse.bayes.score import Score
from metaheuristics.compiled.arrays import Flags, Floats, Integers


class Cloud(NamedTuple):
    places: Floats  # (n, size), in the cube
    log_weights: Floats  # (n,)


class Round(NamedTuple):
    """One iteration of a sampler."""

    places: Floats
    failed: Flags
    measure: float  # of progress, which `Findings.measure` names


@dataclass(frozen=True)
class Findings:
    posterior: Cloud
    prior: Cloud  # weighted to stand for the prior, but dense wherever the data may lead
    simulate: Callable[[Floats], Floats]  # the outputs at places of either cloud
    score: Score
    ess: float
    log_evidence: float
    rounds: list[Round]
    measure: str
    doubts: list[str] = field(default_factory=list)  # reasons not to trust the sampling
    power: float = 1.0  # of the likelihood, if σ was tuned


def normalised(log_weights: Floats) -> Floats:
    """Weights that sum to 1 along the first axis."""
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))


def effective_size(log_weights: Floats) -> float:
    return float(1 / (normalised(log_weights) ** 2).sum())


def log_mean(log_values: Floats) -> Floats:
    """The logarithm of the mean along the first axis, without overflow."""
    top = log_values.max(axis=0)
    return np.asarray(top + np.log(np.exp(log_values - top).mean(axis=0)))


def resample(log_weights: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Systematic resampling, in random order."""
    edges = normalised(log_weights).cumsum()
    marks = (rng.random() + np.arange(count)) / count * edges[-1]
    return rng.permutation(np.searchsorted(edges, marks))


def highest_power(base: Floats, scores: Floats, ess: float, most: float) -> float:
    """The highest power of the likelihood, up to `most`, that leaves an effective size of `ess`.

    With uneven `base` weights that size can rise before it falls, so the search comes from above.
    If no power leaves enough, it returns the one that leaves most.
    """
    from scipy.optimize import brentq

    def surplus(log_power: float) -> float:
        return effective_size(base + np.exp(log_power) * scores) - ess

    tried = {}
    for log_power in np.log(most) - 1.5 * np.arange(460):
        tried[log_power] = surplus(log_power)
        if tried[log_power] >= 0:
            if len(tried) == 1:
                return most
            return float(np.exp(brentq(surplus, log_power, log_power + 1.5, xtol=1e-7)))
    return float(np.exp(max(tried, key=tried.__getitem__)))
