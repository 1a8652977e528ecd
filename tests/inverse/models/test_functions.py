import math

import numba
import numpy as np
import pandas as pd
import pytest

from inverse import Problem, Profile, calibrate
from inverse.models.model import Compiled
from metaheuristics import FailedRun, InputError, RunError
from tests.inverse.decay import BOUNDS, T, curve, problem, readings

POINTS = np.array([[2.0, 0.5], [1.0, 3.0], [7.0, 0.01]])
EXPECTED = curve(T, POINTS[:, :1], POINTS[:, 1:])


def by_theta(theta, t):
    return theta[0] * np.exp(-theta[1] * t)


def reordered(t, k, a):
    return a * np.exp(-k * t)


@pytest.mark.parametrize(
    ("model", "vectorized"),
    [
        (by_theta, False),
        (reordered, False),
        (lambda theta: by_theta(theta, T), False),
        (lambda a, k: list(curve(T, a, k)), False),
        (lambda t, a, k, scale=1: {"y": scale * curve(t, a, k)}, False),
        (lambda t, **values: curve(t, **values), False),
        (lambda theta, t: by_theta(theta, t[:, None]), True),
        (curve, True),
    ],
)
def test_every_way_to_write_a_model_gives_the_same_outputs(model, vectorized):
    np.testing.assert_allclose(problem(model, vectorized=vectorized).forward(POINTS), EXPECTED)


@pytest.mark.parametrize("function", [by_theta, reordered])
def test_a_jitted_model_stays_compiled(function):
    forward = problem(numba.njit(function)).forward
    assert isinstance(forward, Compiled)
    np.testing.assert_allclose(forward(POINTS), EXPECTED)


def test_a_jitted_model_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match="shape"):
        problem(numba.njit(lambda theta, t: theta)).simulate([1, 1])


def test_named_inputs_profiles_and_several_outputs():
    def model(x, gain, shape):
        return gain * x, shape.sum(axis=0)

    table = pd.DataFrame({"x": [1.0, 2.0], "unused": [0, 0], "u": [0.0, 0], "v": [0.0, 0]})
    unknowns = {"gain": (0, 9), "shape": Profile((3, 2), (0, 9), None)}
    built = Problem(model, unknowns, table[["u", "v"]], table[["x", "unused"]])
    assert built.simulate([2, 0, 1, 2, 3, 4, 5]).tolist() == [[2, 6], [4, 9]]


def test_a_model_may_overwrite_its_argument_and_reuse_its_buffer():
    buffer = np.empty(len(T))

    def model(theta, t):
        buffer[:], theta[:] = by_theta(theta, t), -1
        return buffer

    points = POINTS.copy()
    np.testing.assert_allclose(problem(model).forward(points), EXPECTED)
    assert (points == POINTS).all()


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("failure", [ZeroDivisionError, FailedRun])
def test_a_run_that_fails_fails_alone(failure, vectorized):
    def model(t, a, k):
        if np.any(k > 1):
            raise failure("too stiff")
        return curve(t, a, k)

    outputs = problem(model, vectorized=vectorized).forward(POINTS)
    assert np.isnan(outputs[1]).all()
    np.testing.assert_allclose(outputs[[0, 2]], EXPECTED[[0, 2]])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda t, a, k: t[:5], r"shape \(5,\), but observed needs \(30,\)"),
        (lambda t, a, k: None, "real numbers"),
        (lambda t, a, k: t * 1j, "real numbers"),
        (lambda t, a, k: t.nothing, r"AttributeError \(test_functions.py:\d+\) at a = "),
        (lambda t, a, k: math.sqrt(-1), "ValueError .* math domain"),
        (lambda t, a, rate: t, r"takes \(t, a, rate\), but the parameters are a, k"),
        (3, "A model is"),
    ],
)
@pytest.mark.parametrize("max_evals", [None, 10])
def test_a_faulty_model_ends_in_one_clear_message(model, message, max_evals):
    with pytest.raises(InputError, match=message):
        calibrate(Problem(model, BOUNDS, readings(), T), max_evals=max_evals, rng=0)


@pytest.mark.parametrize("model", [lambda t, a, k: np.nan, "sqrt(-1 - a - k) * t"])
def test_a_model_that_never_works_gives_no_result(model):
    with pytest.raises(RunError):
        calibrate(problem(model), max_evals=200, rng=0)
