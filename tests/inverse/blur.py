"""Deblurring, the profile problem that tests and benchmarks share."""

import numpy as np

from inverse import Problem, Profile


def blur(size, width):
    grid = np.linspace(0, 1, size)
    weights = np.exp(-0.5 * (np.subtract.outer(grid, grid) / width) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


def bumps(size):
    grid = np.linspace(0, 1, size)
    return 1 + 2 * np.exp(-(((grid - 0.3) / 0.08) ** 2)) + np.exp(-(((grid - 0.7) / 0.12) ** 2))


def blurred(truth, regulariser, noise=0.02, known=True, seed=0, matrix=None, bounds=(0, 5)):
    matrix = blur(len(truth), 0.05) if matrix is None else matrix
    observed = matrix @ truth + np.random.default_rng(seed).normal(0, noise, len(matrix))
    unknowns = {"u": Profile(len(truth), bounds, regulariser)}
    return Problem(lambda u: matrix @ u, unknowns, observed, sigma=noise if known else None)
