"""The activation functions, exact in float64."""

from metaheuristics.compiled import simd
from metaheuristics.compiled.kernels import kernel

ACTIVATIONS = ("linear", "tanh", "logistic", "gaussian", "softsign", "relu")
LINEAR, TANH, LOGISTIC, GAUSSIAN, SOFTSIGN, RELU = range(len(ACTIVATIONS))


@kernel(inline=True)
def activate(kind: int, z: float) -> tuple[float, float]:
    """The activation's value and slope at z."""
    if kind == TANH:
        value = simd.tanh(z)
        return value, 1.0 - value * value
    if kind == LOGISTIC:
        value = 1.0 / (1.0 + simd.exp(-z))
        return value, value * (1.0 - value)
    if kind == GAUSSIAN:
        value = simd.exp(-z * z)
        return value, -2.0 * z * value
    if kind == SOFTSIGN:
        shrink = 1.0 / (1.0 + abs(z))
        return z * shrink, shrink * shrink
    if kind == RELU:
        return (0.0, 0.0) if z <= 0.0 else (z, 1.0)
    return z, 1.0


@kernel
def activate_all(kind, z, slopes):  # type: ignore[no-untyped-def]
    for i in range(z.size):
        z[i], slopes[i] = activate(kind, z[i])
