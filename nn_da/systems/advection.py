"""A soliton carried round a ring by the linear wave equation."""

from typing import Any

import numpy as np
from scipy.linalg import circulant

from nn_da.assimilation.model.checks import count
from nn_da.assimilation.model.dynamics import Linear
from nn_da.assimilation.model.grid import Grid
from nn_da.assimilation.model.noise import Correlated
from nn_da.assimilation.model.system import System


def wave(size: int = 128, courant: float = 0.5, width: float = 6.0, **changes: Any) -> System:
    """η_t + c η_x = F by Crank-Nicolson, with a random forcing F as the model noise.

    Lengths are in cells and c is 1. It starts as a sech² soliton of the given `width`, and every
    point is observed every 10 steps.
    """
    size = count(size, "size", least=3)
    half_step = 0.5j * courant * np.sin(2 * np.pi * np.fft.rfftfreq(size))
    step = circulant(np.fft.irfft((1 - half_step) / (1 + half_step), size))
    phase = np.clip((np.arange(size) - size / 4) / width, -100, 100)
    return System(
        Linear(step, dt=courant),
        x0=np.cosh(phase) ** -2,
        observation_noise=0.1,
        model_noise=Correlated(0.02, length=4),
        initial_noise=Correlated(0.1, length=4),
        steps_per_cycle=10,
        dt=courant,
        grid=Grid(size, fields=["η"]),
    ).replace(**changes)
