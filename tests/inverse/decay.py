"""The small problem that many tests share."""

import numpy as np

from inverse import Problem

T = np.linspace(0, 5, 30)
BOUNDS = {"a": (0, 10), "k": (1e-3, 10)}
FORMULA = "a * exp(-k * t)"


def curve(t, a, k):
    return a * np.exp(-k * t)


def readings(sigma=0.05, seed=0):
    return curve(T, 2.0, 0.5) + np.random.default_rng(seed).normal(0, sigma, len(T))


def problem(model=FORMULA, parameters=BOUNDS, observed=None, **options):
    return Problem(model, parameters, readings() if observed is None else observed, T, **options)
