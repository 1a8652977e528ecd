"""The activation functions with their first two derivatives, exact in float64."""

from metaheuristics.compiled import simd
from metaheuristics.compiled.arrays import Floats
from metaheuristics.compiled.kernels import in_place

ACTIVATIONS = ("linear", "tanh", "logistic", "gaussian", "softsign", "relu")
LINEAR, TANH, LOGISTIC, GAUSSIAN, SOFTSIGN, RELU = range(len(ACTIVATIONS))


@in_place
def activate(kind: int, values: Floats, slopes: Floats, bends: Floats) -> None:
    """Replace each z in `values` by f(z), and put f'(z) in `slopes` and f''(z) in `bends`."""
    # Each kind has a loop of its own, because a branch inside would keep it from vectorising.
    if kind == TANH:
        for i in range(values.size):
            f = simd.tanh(values[i])
            slope = 1.0 - f * f
            values[i], slopes[i], bends[i] = f, slope, -2.0 * f * slope
    elif kind == LOGISTIC:
        for i in range(values.size):
            f = 1.0 / (1.0 + simd.exp(-values[i]))
            slope = f * (1.0 - f)
            values[i], slopes[i], bends[i] = f, slope, slope * (1.0 - 2.0 * f)
    elif kind == GAUSSIAN:
        for i in range(values.size):
            z = values[i]
            f = simd.exp(-z * z)
            values[i], slopes[i], bends[i] = f, -2.0 * z * f, (4.0 * z * z - 2.0) * f
    elif kind == SOFTSIGN:
        for i in range(values.size):
            z = values[i]
            shrink = 1.0 / (1.0 + abs(z))
            slope = shrink * shrink
            values[i], slopes[i] = z * shrink, slope
            bends[i] = (2.0 if z < 0.0 else -2.0) * slope * shrink
    elif kind == RELU:
        for i in range(values.size):
            off = values[i] <= 0.0  # false for NaN, which so passes through
            values[i], slopes[i], bends[i] = 0.0 if off else values[i], 0.0 if off else 1.0, 0.0
    else:
        for i in range(values.size):
            slopes[i], bends[i] = 1.0, 0.0
