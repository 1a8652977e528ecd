"""The normal force between two equal elastic spheres, after Hertz."""

import numpy as np

RADIUS = 1.0  # m


def force(overlap: np.ndarray, log_e: float, nu: float) -> np.ndarray:
    modulus = 10**log_e / (2 * (1 - nu**2))
    return np.asarray(4 / 3 * modulus * np.sqrt(RADIUS / 2) * overlap**1.5)
