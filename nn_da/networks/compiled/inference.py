"""A network's outputs and derivatives for whole tables, in the user's units.

`scaling` is (2, inputs + outputs): the offsets, then the scales.
"""


from metaheuristics.compiled.arrays import Floats
from metaheuristics.compiled.kernels import kernel
from nn_da.networks.compiled.lanes import LANES
from nn_da.networks.compiled.passes import Layers, Tape, backward, forward, new_tape


@kernel
def predict_rows(layers: Layers, parameters: Floats, scaling: Floats, x: Floats, y: Floats) -> None:
    """Fill y (n, outputs) from x (n, inputs)."""
    inputs, first_output = x.shape[1], layers[-1].target
    tape = new_tape(layers, 1)
    values = tape.values
    for start in range(0, len(x), LANES):
        count = _enter(scaling, x, start, tape)
        forward(layers, parameters, tape)
        for j in range(y.shape[1]):
            offset, scale = scaling[0, inputs + j], scaling[1, inputs + j]
            for lane in range(count):
                y[start + lane, j] = values[0, first_output + j, lane] * scale + offset


@kernel
def differentiate_rows(
    layers: Layers, parameters: Floats, scaling: Floats, x: Floats, jacobian: Floats
) -> None:
    """Fill jacobian (n, outputs, inputs) from x (n, inputs)."""
    _, outputs, inputs = jacobian.shape
    first_output = layers[-1].target
    tape = new_tape(layers, 1)
    deltas = tape.deltas
    for start in range(0, len(x), LANES):
        count = _enter(scaling, x, start, tape)
        forward(layers, parameters, tape)
        for j in range(outputs):
            deltas[0, first_output:].fill(0.0)
            deltas[0, first_output + j].fill(scaling[1, inputs + j])
            backward(layers, parameters, tape, True)
            for i in range(inputs):
                for lane in range(count):
                    jacobian[start + lane, j, i] = deltas[0, i, lane] / scaling[1, i]


@kernel(inline=True)
def _enter(scaling: Floats, x: Floats, start: int, tape: Tape) -> int:
    """Put the scaled rows from `start` on into the tape, and return how many there were."""
    count = min(LANES, len(x) - start)
    values = tape.values
    for i in range(x.shape[1]):
        offset, scale = scaling[0, i], scaling[1, i]
        for lane in range(count):
            values[0, i, lane] = (x[start + lane, i] - offset) / scale
    return count
