from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inverse import Noise, Problem, calibrate, calibrate_many
from metaheuristics import InputError
from tests.inverse.decay import FORMULA, T, curve, problem, readings

ROWS = np.array([readings(seed=seed) for seed in range(5)])
ROWS[1, ::4], ROWS[3] = np.nan, np.nan


@pytest.mark.parametrize(
    ("model", "noise"),
    [
        (FORMULA, None),
        (FORMULA, Noise(0.05, correlation=0.3)),
        (FORMULA, Noise(0.03, relative=0.05)),
        (FORMULA, Noise(loss="huber")),
        (curve, None),
    ],
)
def test_each_row_gets_what_calibrate_gives_it(model, noise):
    built = problem(model, noise=noise, warm_up=2)
    fits = calibrate_many(built, ROWS, rng=0)
    assert fits.success.tolist() == [True, True, True, False, True]
    assert np.isnan([fits.x[3], fits.stderr[3]]).all()
    for row in (0, 1):
        one = calibrate(built.replace(observed=ROWS[row]), rng=0)
        np.testing.assert_allclose(fits.x[row], one.x, rtol=2e-4)
        np.testing.assert_allclose(fits.stderr[row], one.stderr, rtol=1e-2)
        assert fits.fun[row] == pytest.approx(one.fun, rel=1e-2)
    assert "1 without a result" in str(fits)
    assert len(fits.plot().axes) == 2


def test_intervals_cover_the_truth_and_workers_change_nothing():
    rng = np.random.default_rng(0)
    truth = rng.uniform([1, 0.3], [5, 2], (3000, 2))
    rows = curve(T, truth[:, :1], truth[:, 1:]) + rng.normal(0, 0.05, (3000, 30))
    fits = calibrate_many(problem(sigma=0.05), rows, workers=1, rng=0)
    assert np.mean(np.abs(fits.x - truth) < 1.96 * fits.stderr) == pytest.approx(0.95, abs=0.01)
    with ThreadPoolExecutor(2) as executor:
        for workers in (2, executor):
            assert (
                calibrate_many(problem(sigma=0.05), rows, workers=workers, rng=0).x == fits.x
            ).all()


def test_rows_with_many_local_optima_are_searched_thoroughly():
    rng = np.random.default_rng(0)
    centre = rng.uniform(0.5, 4.5, 2500)
    rows = 3 * np.exp(-(((T - centre[:, None]) / 0.3) ** 2)) + rng.normal(0, 0.05, (2500, 30))
    built = problem("a * exp(-((t - c) / w)^2)", {"a": (0, 10), "c": (0, 5), "w": (0.05, 2)})
    assert np.abs(calibrate_many(built, rows, rng=0).params["c"] - centre).max() < 0.05


def test_bounds_and_flat_directions_give_no_error_bars():
    unknowns = {"a": (0.1, 10), "b": (0.1, 10), "k": (1e-3, 10), "c": (0.2, 1), "d": 1}
    fits = calibrate_many(problem("a * b * exp(-k * t) + c * d", unknowns), ROWS[:1], rng=0)
    assert np.isinf(fits.stderr[0]).tolist() == [True, True, False, True, False]


def test_inputs_may_differ_by_row():
    fits = calibrate_many(problem(), ROWS[[0, 0]], inputs=[T, 2 * T], rng=0)
    assert fits.params["k"][0] == pytest.approx(2 * fits.params["k"][1])


def test_a_sigma_that_is_lacking_where_the_template_has_a_gap():
    built = Problem("a", {"a": (0, 9)}, [1, np.nan, 3], sigma=[1, np.nan, 1])
    assert calibrate_many(built, [[2, np.nan, 4]], rng=0).x[0] == pytest.approx([3])


@pytest.mark.parametrize("rows", [ROWS[0], ROWS[:, :9], [], [["a"] * 30], ROWS * np.inf])
def test_bad_rows_are_refused(rows):
    with pytest.raises(InputError, match="observed_rows"):
        calibrate_many(problem(), rows)
