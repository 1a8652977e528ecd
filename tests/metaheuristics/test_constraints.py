import numba
import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, linprog

from metaheuristics import InputError, RunError, minimize


@pytest.mark.parametrize("method", ["auto", "aco", "mpca", "cmaes"])
@pytest.mark.parametrize(
    "disc",
    [
        lambda x: 1 - x @ x,
        NonlinearConstraint(lambda x: x @ x, -np.inf, 1),
        {"type": "ineq", "fun": lambda x, radius: radius - np.hypot(*x), "args": (1,)},
    ],
)
def test_optimum_on_a_curved_edge_and_no_call_beyond_it(method, disc):
    radii = []

    def downhill(x):
        radii.append(np.hypot(*x))
        return x.sum()

    result = minimize(downhill, [(-5, 5)] * 2, method, constraints=disc, max_evals=400, rng=0)
    assert result.fun == pytest.approx(-np.sqrt(2), abs=1e-6)
    assert max(radii) <= 1 + 1e-15
    assert len(radii) == result.nfev == 400


def test_a_linear_programme_ends_on_scipys_vertex():
    rng = np.random.default_rng(0)
    cost, matrix = rng.normal(size=4), rng.normal(size=(7, 4))
    bounds, limits = [(-3, 3)] * 4, LinearConstraint(matrix, ub=1)
    jitted = numba.njit(lambda x, cost: np.sum(cost * x))
    result = minimize(jitted, bounds, args=(cost,), constraints=limits, max_evals=500, rng=0)
    assert result.fun == pytest.approx(linprog(cost, matrix, np.ones(7), bounds=bounds).fun)


def test_a_knapsack_of_integers():
    worth, weight = np.array([6, 10, 12]), np.array([1, 2, 3])
    result = minimize(
        lambda x: -worth @ x,
        [(0, 2)] * 3,
        integrality=True,
        constraints=[lambda x: weight @ x <= 7],
        rng=0,
    )
    assert result.x.tolist() == [2, 1, 1]
    assert result.failures == 0


def test_constraints_that_cannot_be_met_are_an_error():
    with pytest.raises(RunError, match="meets the constraints"):
        minimize(sum, [(0, 1)], constraints=lambda x: x[0] - 2, max_evals=50, rng=0)


def test_an_equality_is_refused():
    with pytest.raises(InputError, match="inequality"):
        minimize(sum, [(0, 1)], constraints=LinearConstraint([[1]], 0.5, 0.5))
