import numpy as np
import pytest
from scipy import optimize

from inverse import MaxEntropy, Noise, Problem, Profile, Tikhonov, TotalVariation, calibrate
from metaheuristics import ACO, InputError
from tests.inverse.blur import blur, blurred, bumps

SIZE = 60
GRID, TRUTH, BLUR = np.linspace(0, 1, SIZE), bumps(SIZE), blur(SIZE, 0.05)


def error(fit, truth=TRUTH):
    return np.sqrt(np.mean((fit.params["u"] - truth) ** 2))


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_given_alpha_solves_the_bounded_linear_problem(order, known):
    problem = blurred(TRUTH, Tikhonov(order, alpha=0.3), known=known, bounds=(1, 2.8))
    sigma, operator = 0.02 if known else 1, np.diff(np.eye(SIZE), order, axis=0)
    matrix = np.vstack([BLUR / sigma, np.sqrt(0.3) * operator])
    wanted = np.append(problem.observed / sigma, np.zeros(len(operator)))
    exact = optimize.lsq_linear(matrix, wanted, (1, 2.8), method="bvls", tol=1e-14)
    fit = calibrate(problem, rng=0)
    np.testing.assert_allclose(fit.x, exact.x, atol=1e-3)
    assert (fit.fun, fit.alpha["u"]) == pytest.approx((2 * exact.cost, 0.3))
    assert fit.nfev == 2 * SIZE + 2


def test_the_error_band_is_the_gaussian_posterior():
    fit = calibrate(blurred(TRUTH, Tikhonov(1, alpha=50)), rng=0)
    steps = np.diff(np.eye(SIZE), axis=0)
    exact = np.linalg.inv(BLUR.T @ BLUR / 0.02**2 + 50 * steps.T @ steps)
    np.testing.assert_allclose(fit.stderr["u"], np.sqrt(exact.diagonal()), rtol=1e-5)


@pytest.mark.parametrize(
    ("alpha", "known", "rule"),
    [("auto", True, "discrepancy"), ("auto", False, "gcv"), ("l-curve", False, "l-curve")],
)
def test_each_rule_comes_near_the_best_alpha(alpha, known, rule):
    fit = calibrate(blurred(TRUTH, Tikhonov(1, alpha=alpha), known=known), rng=0)
    given = (calibrate(blurred(TRUTH, Tikhonov(1, alpha=a))) for a in np.logspace(0, 4, 9))
    assert fit.tradeoff.rule == rule
    assert error(fit) < 1.6 * min(map(error, given))
    assert all(axes.get_xlabel() and axes.get_ylabel() for axes in fit.plot().axes)


@pytest.mark.parametrize("stated", [0.019, 0.005])
def test_noise_above_its_stated_size_does_not_buy_a_wild_profile(stated):
    assert error(calibrate(blurred(TRUTH, Tikhonov()).replace(sigma=stated))) < 0.1


def test_total_variation_keeps_edges_and_entropy_keeps_peaks():
    step = 0.5 + 2.0 * (np.abs(GRID - 0.45) < 0.15)
    peaks = 0.01 + 4 * np.exp(-(((GRID - 0.4) / 0.03) ** 2))
    for truth, regulariser in ((step, TotalVariation()), (peaks, MaxEntropy())):
        suited, smooth = (
            calibrate(blurred(truth, r, noise=0.005, bounds=(0, 9)))
            for r in (regulariser, Tikhonov())
        )
        assert error(suited, truth) < 0.8 * error(smooth, truth)


def test_a_nonlinear_model_with_a_single_parameter_beside_the_profile():
    def model(u, gain):
        return np.column_stack([np.exp(-BLUR @ u), gain * (BLUR @ u)])

    observed = model(TRUTH, 30) + np.random.default_rng(0).normal(0, [0.002, 1], (SIZE, 2))
    problem = Problem(model, {"gain": (1, 100), "u": Profile(SIZE, (0, 5))}, observed)
    fit = calibrate(problem, max_evals=4000, rng=0)
    assert error(fit) < 0.06
    assert abs(fit.params["gain"] - 30) < 3 * fit.stderr["gain"] < 1
    assert fit.nfev <= 4000


def test_a_two_dimensional_profile():
    rows, columns, truth = blur(12, 0.08), blur(14, 0.08), np.outer(bumps(12), bumps(14)) / 2
    observed = rows @ truth @ columns.T + np.random.default_rng(0).normal(0, 0.01, truth.shape)
    unknowns = {"u": Profile((12, 14), (0, 6), Tikhonov(1))}
    fit = calibrate(Problem(lambda u: rows @ u @ columns.T, unknowns, observed), rng=0)
    assert error(fit, truth) < 0.4 * np.sqrt(np.mean((observed - truth) ** 2))
    assert fit.plot().axes


def test_outliers_do_not_bend_a_profile_under_a_robust_loss():
    problem = blurred(TRUTH, Tikhonov(), known=False)
    observed = problem.observed + 3 * np.isin(np.arange(SIZE), [5, 40])
    assert error(calibrate(problem.replace(observed=observed, noise=Noise(loss="huber")))) < 0.1


def test_ants_search_under_the_alpha_that_was_chosen():
    problem = blurred(bumps(20), Tikhonov())
    ants, descent = calibrate(problem, ACO(preselect=5), max_evals=3000, rng=0), calibrate(problem)
    assert "aco" in ants.stage
    assert ants.fun == pytest.approx(descent.fun, rel=1e-3)


def test_points_that_nothing_holds_are_reported():
    unknowns = {"u": Profile(4, (0, 5), None)}
    fit = calibrate(Problem(lambda u: u[:2], unknowns, [1, 2], sigma=0.1), rng=0)
    assert "Not determined: u at 2 of its points" in str(fit)


def test_a_budget_too_small_for_the_profile_is_refused():
    with pytest.raises(InputError, match="at least 1"):
        calibrate(blurred(TRUTH, Tikhonov()), max_evals=50)
