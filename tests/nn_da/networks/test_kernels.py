"""The hand-written derivatives, against differences of a loss computed in NumPy."""

import numpy as np
import pytest

from nn_da.networks.compiled.losses import Examples, Rule, descend, linearise, residuals
from tests.nn_da.networks.reference import FUNCTIONS, numpy_jacobian, numpy_predict, random_network

ROWS = np.arange(3, 45)  # a block and a part of one


def problem(activation, directions):
    rng = np.random.default_rng(1)
    network = random_network((3, 5, 4, 2), (activation, activation, "linear")).unscaled()
    shape = (50, 1 + len(directions), 2)
    weights = rng.uniform(size=shape) * (rng.uniform(size=shape) < 0.8)
    directions = np.array(directions, dtype=np.int64)
    return network, Examples(rng.normal(size=(50, 3)), rng.normal(size=shape), weights, directions)


def numpy_loss(network, parameters, examples):
    network = network.with_parameters(parameters)
    slopes = numpy_jacobian(network, examples.x)[:, :, examples.directions].swapaxes(1, 2)
    found = np.concatenate([numpy_predict(network, examples.x)[:, None], slopes], axis=1)
    return 0.5 * np.sum(((found - examples.targets) * examples.weights)[ROWS] ** 2)


def numpy_gradient(network, examples):
    ahead, behind = (
        [
            numpy_loss(network, network.parameters + step, examples)
            for step in h * np.eye(network.size)
        ]
        for h in (1e-6, -1e-6)
    )
    return np.subtract(ahead, behind) / 2e-6


def step(network, examples, rule, epochs):
    parameters, moments = network.parameters, np.zeros((2, network.size))
    descend(network.layers, parameters, *moments, examples, ROWS, rule, 0, (0, epochs))
    return parameters


@pytest.mark.parametrize("directions", [(), (2, 0)])
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_jacobian_and_descent_follow_the_gradient(activation, directions):
    network, examples = problem(activation, directions)
    expected = numpy_gradient(network, examples)
    found = residuals(network.layers, network.parameters, examples, ROWS)
    assert 0.5 * found @ found == pytest.approx(numpy_loss(network, network.parameters, examples))
    jacobian = np.empty((network.size, len(found)))
    linearise(network.layers, network.parameters, examples, ROWS, jacobian)
    np.testing.assert_allclose(jacobian @ found, expected, rtol=1e-5, atol=1e-5)
    moved = network.parameters - step(network, examples, Rule(False, 1.0, 0.0, 0.0, 100), 1)
    np.testing.assert_allclose(moved * len(ROWS) * 2, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("adam", [True, False])
def test_steps_follow_the_published_rules(adam):
    network, examples = problem("tanh", ())
    w, change, m, v = network.parameters, 0, 0, 0
    for t in (1, 2, 3):
        g = numpy_gradient(network.with_parameters(w), examples) / (2 * len(ROWS)) + 0.01 * w
        m, v = 0.8 * m + 0.2 * g, 0.999 * v + 0.001 * g * g
        change = 0.8 * change - 0.05 * g
        w = w + (-0.05 * m / (1 - 0.8**t) / np.sqrt(v / (1 - 0.999**t)) if adam else change)
    np.testing.assert_allclose(
        step(network, examples, Rule(adam, 0.05, 0.8, 0.01, 99), 3), w, atol=5e-4
    )
