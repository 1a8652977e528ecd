"""Steady flow from west to east through a confined aquifer whose conductivity is unknown."""

import numpy as np
from scipy.linalg import solveh_banded
from scipy.special import ndtr, ndtri

NX, NY, CELL = 30, 15, 10.0  # cells, and their size in metres
DROP, POROSITY, CONDUCTIVITY = 3.0, 0.25, 10.0  # m, 1, m/day
SPILL = (20.0, 75.0)  # x and y
PUMP, RATE = (15, 7), 20.0  # its cell, and m³/day for each metre of the aquifer's thickness
DAYS = np.arange(1, 61) * 30.0


def _waves(cells: int, count: int) -> np.ndarray:
    return np.cos(np.pi * np.outer(np.arange(cells) + 0.5, np.arange(count)) / cells)


ALONG, ACROSS = _waves(NX, 8), _waves(NY, 4)
SIZES = 0.45 / (1 + np.add.outer(np.arange(8) ** 2 / 16, np.arange(4) ** 2 / 4))
SIZES[0, 0] = 0.3


def log_conductivity(field: np.ndarray) -> np.ndarray:
    """The map of ln K (NY, NX). `field` holds the quantiles of 8 × 4 Gaussian amplitudes."""
    amplitudes = SIZES * ndtri(np.clip(field, 1e-6, 1 - 1e-6))
    return np.asarray(np.log(CONDUCTIVITY) + ACROSS @ amplitudes.T @ ALONG.T)


def _flow(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The drawdown (NX, NY) with the pump on, and the eastward flows (NX + 1, NY) without it."""
    k = np.exp(log_conductivity(field)).T
    east = np.vstack([2 * k[0], 2 / (1 / k[1:] + 1 / k[:-1]), 2 * k[-1]])
    north = np.pad(2 / (1 / k[:, 1:] + 1 / k[:, :-1]), [(0, 0), (1, 1)])
    bands = np.zeros((NY + 1, NX * NY))
    bands[0] = (east[1:] + east[:-1] + north[:, 1:] + north[:, :-1]).ravel()
    bands[1], bands[NY] = -north[:, 1:].ravel(), -east[1:].ravel()
    sources = np.zeros((2, NX, NY))
    sources[0, 0], sources[1][PUMP] = DROP * east[0], RATE
    solved = solveh_banded(bands, sources.reshape(2, -1).T, lower=True)
    head, drawdown = solved.T.reshape(sources.shape)
    return drawdown, -east * np.diff(head, axis=0, prepend=DROP, append=0)


def drawdown(x: np.ndarray, y: np.ndarray, field: np.ndarray) -> np.ndarray:
    """The data: how far pumping lowers the water in wells at (x, y), in metres."""
    return np.asarray(_flow(field)[0][(x // CELL).astype(int), (y // CELL).astype(int)])


def arrival(field: np.ndarray) -> np.ndarray:
    """The target: the share of a spill that has reached the river in the east, month by month."""
    flows = _flow(field)[1][int(SPILL[0] // CELL) :]
    south = np.cumsum(flows, axis=1)  # a streamline keeps the same flow to its south
    rows = (south < south[0, int(SPILL[1] // CELL)] - flows[0, int(SPILL[1] // CELL)] / 2).sum(1)
    speeds = flows[np.arange(len(flows)), rows] / CELL / POROSITY
    travel = np.trapezoid(1 / speeds, dx=CELL)
    return np.asarray(ndtr(np.log(DAYS / travel) / 0.2))  # dispersion spreads the arrival
