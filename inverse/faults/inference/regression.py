"""Least squares on a filter's innovations, with the plant's first state always unknown."""

from typing import NamedTuple

import numpy as np

from inverse.faults.inference.kalman import Filter, Forcing
from metaheuristics.compiled.arrays import Floats

RANK = 1e-7  # the smallest singular value that counts, among columns of unit length


class Regression(NamedTuple):
    residuals: Floats  # (rows, outputs), of unit variance if the model holds; 0 where missing
    sizes: Floats  # of the faults' columns
    stderr: Floats
    basis: Floats  # (rows, outputs, rank), orthonormal: first the nuisance, then the faults
    nuisance: int  # how many of those are the nuisance
    states: Floats  # (rows, states), each predicted from the rows before
    deviance: float  # -2 log likelihood, with the nuisance integrated out


def joined(*forcings: Forcing) -> Forcing:
    return Forcing(*(np.concatenate(parts, axis=2) for parts in zip(*forcings, strict=True)))


def regress(kalman: Filter, nuisance: Forcing, faults: Forcing) -> Regression:
    """Fit the columns of `nuisance`, the first state and `faults` to the readings."""
    model = kalman.model
    rows, outputs, states = model.sensing.shape
    # The readings run through the same recursion, as the error of a state that is taken as zero.
    data = Forcing(-model.drive[:, :, None], np.nan_to_num(model.readings)[:, :, None])
    unforced = Forcing(np.zeros((rows, states, states)), np.zeros((rows, outputs, states)))
    forcing = joined(data, unforced, nuisance, faults)
    white, errors = kalman.forward(forcing, np.eye(states, forcing.pushes.shape[2], 1))
    split = 1 + states + nuisance.pushes.shape[2]
    observed, known, sought = np.split(white.reshape(rows * outputs, -1), [1, split], axis=1)
    first, to_known, volume = _orthonormal(known)
    second, to_sought, _ = _orthonormal(sought - first @ (first.T @ sought), sought)
    sizes = to_sought @ (second.T @ observed)
    left = observed - sought @ sizes
    coefficients = to_known @ (first.T @ left)
    left -= known @ coefficients
    return Regression(
        left.reshape(rows, outputs),
        sizes[:, 0],
        np.linalg.norm(to_sought, axis=1),
        np.hstack([first, second]).reshape(rows, outputs, -1),
        first.shape[1],
        np.einsum("kic,c->ki", errors, np.vstack([[-1], coefficients, sizes])[:, 0]),
        float((left**2).sum() + volume - 2 * np.log(kalman.gains.weight[kalman.seen]).sum()),
    )


def _orthonormal(columns: Floats, whole: Floats | None = None) -> tuple[Floats, Floats, float]:
    """A basis, the matrix that makes it from the columns, and the log determinant of their Gram."""
    lengths = np.linalg.norm(columns if whole is None else whole, axis=0)
    lengths[lengths == 0] = 1
    basis, values, turn = np.linalg.svd(columns / lengths, full_matrices=False)
    kept = values > RANK
    volume = 2 * (np.log(values[kept]).sum() + np.log(lengths).sum())
    return basis[:, kept], turn[kept].T / values[kept] / lengths[:, None], float(volume)
