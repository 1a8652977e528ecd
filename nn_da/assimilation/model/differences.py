"""Finite differences of a function of many states. `scale` is each variable's usual size."""

from collections.abc import Callable

import numpy as np

from metaheuristics.compiled.arrays import Floats

RELATIVE_STEP = 1e-6  # well above the rounding of a model that iterates or adapts its steps


def differentiate(
    function: Callable[[Floats], Floats], state: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """The value and the Jacobian at one state, from a single call."""
    size = len(state)
    steps = RELATIVE_STEP * np.maximum(np.abs(state), scale)
    states = np.repeat(state, size + 1)
    states[:: size + 2] += steps
    values = function(states.reshape(size, size + 1))
    return values[:, -1].copy(), (values[:, :-1] - values[:, -1:]) / steps


def pull_back(
    function: Callable[[Floats], Floats], states: Floats, gradients: Floats, scale: Floats
) -> Floats:
    """Each member's Jacobian, transposed, times its gradient, from a single call."""
    size, members = states.shape
    steps = RELATIVE_STEP * np.maximum(np.abs(states), scale[:, None])
    moved = states[:, None] + np.eye(size, size + 1)[:, :, None] * steps[:, None]
    values = function(moved.reshape(size, -1)).reshape(-1, size + 1, members)
    return np.asarray(np.einsum("om,oim->im", gradients, values[:, :-1] - values[:, -1:]) / steps)


def is_affine(function: Callable[[Floats], Floats], state: Floats, scale: Floats) -> bool:
    """Whether the function maps the middle of a few long segments to the middle of their images."""
    reach = np.random.default_rng(0).standard_normal((len(state), 3)) * scale[:, None] * [1, 3, 9]
    try:
        with np.errstate(all="ignore"):
            middle = function(state[:, None].copy())
            ahead, behind = function(state[:, None] + reach), function(state[:, None] - reach)
            bend = np.abs(ahead + behind - 2 * middle)
    except (ArithmeticError, ValueError):  # it has a limited domain, as no affine function does
        return False
    sizes = (np.abs(ahead) + np.abs(behind)).max(axis=1, keepdims=True)
    return bool(np.isfinite(bend).all() and (bend <= 1e-9 * sizes).all())
