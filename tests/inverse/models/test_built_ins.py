import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inverse import GR4J, Heat, Problem, Profile
from metaheuristics import InputError
from tests.inverse.reference_gr4j import gr4j

RAIN = np.random.default_rng(0).gamma(0.3, 10, 500)
PET = 2 - 1.5 * np.cos(np.arange(500) / 58)


def test_gr4j_matches_its_authors_spreadsheet(public_data):
    table = pd.read_csv(public_data / "hydrology" / "rrmpg_gr4j_example_data.csv")
    model = GR4J(warm_up=0, production=0.6, routing=0.7)
    problem = Problem(model, observed=table.qobs, inputs=table[["prec", "etp"]])
    values = {
        "x1": np.exp(5.76865628090826),
        "x2": np.sinh(1.61742503661094),
        "x3": np.exp(4.24316129943456),
        "x4": 0.5 + np.exp(-0.117506799276908),
    }
    assert np.abs(problem.simulate(values) - table.qsim_excel).max() < 1e-9


@given(st.integers(1, 40), st.integers(0, 99))
def test_gr4j_in_lanes_equals_the_plain_loop_whatever_its_neighbours(count, seed):
    problem = Problem("gr4j", {"x4": (0.5, 45)}, RAIN, np.column_stack([RAIN, PET]))
    points = problem.sample_prior(count, seed)
    outputs = problem.forward(points)
    expected = [gr4j(np.roll(point, -1), RAIN, PET) for point in points]  # x4 was given first
    np.testing.assert_allclose(outputs, expected, atol=1e-8)
    assert (problem.forward(points[-1:]) == outputs[-1]).all()


def test_the_warm_up_is_simulated_but_not_compared():
    assert Problem("gr4j", None, RAIN, [RAIN, PET]).likelihood.count == 500 - 365
    assert Problem("gr4j", None, RAIN, [RAIN, PET], warm_up=20).likelihood.count == 480


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": RAIN}, "2 input column"),
        ({"inputs": [RAIN, np.where(np.arange(500) == 6, np.nan, PET)]}, "missing in row 7"),
        ({"inputs": [-RAIN, PET]}, "precipitation is -"),
        ({"parameters": {"x5": (0, 1)}}, "Unknown parameter of this model 'x5'"),
        ({"parameters": {"x1": (0, 100)}}, "bounds of x1 must lie from"),
        ({"observed": RAIN[:99], "inputs": [RAIN[:99], PET[:99]]}, "warm_up is 365 rows"),
    ],
)
def test_gr4j_refuses_what_it_cannot_run(changes, message):
    with pytest.raises(InputError, match=message):
        Problem("gr4j", None, RAIN, [RAIN, PET]).replace(**changes)


@pytest.mark.parametrize(("ends", "mode"), [("insulated", np.cos), ("zero", np.sin)])
def test_a_mode_of_the_rod_decays_at_its_own_rate(ends, mode):
    x, t, wave = np.linspace(0, 2, 9), np.linspace(0, 1, 9), 3 * np.pi / 2
    problem = Problem(Heat(0.1, 2, ends), {"initial": Profile(50, (-1, 1))}, x, [x, t])
    found = problem.simulate(mode(wave * np.linspace(0, 2, 50)))
    np.testing.assert_allclose(found, mode(wave * x) * np.exp(-0.1 * wave**2 * t), atol=1e-12)
