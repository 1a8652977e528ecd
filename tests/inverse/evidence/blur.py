"""A curve of 20 values, seen through 200 noisy Gaussian averages of it or of its exponential."""

import numpy as np

NOISE = 0.1
PLACES = np.linspace(0, 1, 20)
PRIOR = np.exp(-np.abs(PLACES[:, None] - PLACES) / 0.3)
AVERAGES = np.exp(-(((np.linspace(0, 1, 200)[:, None] - PLACES) / 0.05) ** 2) / 2)
AVERAGES /= AVERAGES.sum(axis=1, keepdims=True)


def simulate(count, kind, seed, noise=NOISE):
    rng = np.random.default_rng(seed)
    target = rng.multivariate_normal(np.zeros(20), PRIOR, count, method="cholesky")
    data = (np.exp(target) if kind == "exp" else target) @ AVERAGES.T
    return data + noise * rng.standard_normal(data.shape), target


def exact_draws(data, draws):
    """From the posterior of the linear problem, which is Gaussian."""
    covariance = np.linalg.inv(np.linalg.inv(PRIOR) + AVERAGES.T @ AVERAGES / NOISE**2)
    errors = np.random.default_rng(0).standard_normal((len(data), draws, 20))
    return (data @ AVERAGES @ covariance / NOISE**2)[:, None] + errors @ np.linalg.cholesky(
        covariance
    ).T


def coverage(draws, truth):
    low, high = np.quantile(draws, [0.05, 0.95], axis=1)
    return np.mean((low <= truth) & (truth <= high))
