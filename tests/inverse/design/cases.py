"""The eight case studies of GPdoemd (Olofsson, Deisenroth and Misener), and simulated campaigns.

Two are mended. In vthr2014ode the bound of k10 is raised to hold its true value. In tandogan2017
the bounds are centred on the true values, and the outputs are in mmol, to exceed the noise.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import exp1

from inverse import Problem, compare, next_experiment
from metaheuristics import Categorical
from tests.inverse.design import kinetics

DECIDED = 0.97


class Case(NamedTuple):
    rivals: dict[str, tuple[Any, dict]]  # a model and its parameters
    bounds: dict[str, Any]
    truth: str
    theta: list[float]
    sigma: Any
    starts: int
    budget: int
    unsigned: bool = False  # whether the size of a reading is reported
    max_evals: int | None = None

    def problems(self, x, y):
        return {
            name: Problem(*rival, y, x, self.sigma, input_names=list(self.bounds))
            for name, rival in self.rivals.items()
        }

    def random_designs(self, count, rng):
        return np.column_stack(
            [
                rng.choice(b.choices, count)
                if isinstance(b, Categorical)
                else rng.uniform(*b, count)
                for b in self.bounds.values()
            ]
        )

    def measure(self, x, rng):
        blank = np.zeros((len(x), *np.shape(self.sigma)))
        truth = Problem(*self.rivals[self.truth], blank, x, input_names=list(self.bounds))
        y = truth.simulate(self.theta) + self.sigma * rng.standard_normal(blank.shape)
        return np.abs(y) if self.unsigned else y


def campaign(case, seed, criterion=None, **options):
    """The winner, or None, and the number of extra experiments. The criterion may be "random"."""
    rng = np.random.default_rng(seed)
    x = case.random_designs(case.starts, rng)
    y = case.measure(x, rng)
    for extra in range(case.budget + 1):
        weights = compare(case.problems(x, y), max_evals=case.max_evals, rng=rng)
        if weights[weights.best] >= DECIDED:
            return weights.best, extra
        if criterion == "random":
            new = case.random_designs(1, rng)
        else:
            new = next_experiment(weights, case.bounds, criterion=criterion, rng=rng, **options).x[
                None
            ]
        x, y = np.vstack([x, new]), np.concatenate([y, case.measure(new, rng)])
    return None, case.budget


def numbered(models, parameters):
    each = parameters if isinstance(parameters, list) else [parameters] * len(models)
    return {str(k + 1): pair for k, pair in enumerate(zip(models, each, strict=True))}


def _methanol():
    below = [
        "(t1 + t2*a + t3*b + t4*c)^2",
        "(t1 + t2*a + t3*b + t4*a*b)",
        "(b^2 * (t1 + t2*c + t3*b) + t4*b*c)",
        "(b * (t1 + t2*a + t3*c/b + t4*c)^2)",
        "(t1 + t2*b + t3*a*b + t4*c)^2",
    ]
    ranges = {"t1": (1, 1e4), "t2": (1e-2, 10), "t3": (1e-4, 1), "t4": (1, 1e3), "K": (1e-10, 1)}
    rivals = numbered([f"(a*b^2 - c/K) / {text}" for text in below], ranges)
    bounds = {"a": (15, 25), "b": (200, 250), "c": (5, 10)}
    return Case(rivals, bounds, "5", [1704, 4.25, 0.241, 444.6, 1.7e-5], 4e-7**0.5, 8, 40)


def _two_rates():
    both, first = "(1 + t3*a + t4*b)", "(1 + t3*a)"
    below = [
        (both, both),
        (f"{both}^2", f"{first}^2"),
        ("(1 + t3*b)^2", "(1 + t4*a)^2"),
        (both, first),
    ]
    models = [[f"t1*a*b / {one}", f"t2*a*b / {two}"] for one, two in below]
    rivals = numbered(models, dict.fromkeys(["t1", "t2", "t3", "t4"], (1e-4, 1)))
    sigma = np.sqrt([0.35, 2.3e-3])
    return Case(rivals, {"a": (5, 55), "b": (5, 55)}, "1", [0.1, 0.01, 0.1, 0.01], sigma, 5, 40)


def _ammonia():
    h = (
        "(0.75*(1 - z) * P * exp(P*exp(0.541 - 3.8402*T^0.125) - P^2*exp(-15.98 - 0.1263*sqrt(T))"
        " + 300*exp(-5.941 - 0.011901*T)*(exp(-P/300) - 1)))"
    )
    n = (
        "(0.25*(1 - z) * P * (0.93431737 + 3.101804e-4*T + 2.958960e-4*P - 2.707279e-7*T^2"
        " + 4.775207e-7*P^2))"
    )
    a = "(z*P * (0.14389960 + 2.028538e-3*T - 4.487672e-4*P - 1.142945e-6*T^2 + 2.761216e-7*P^2))"
    k = "exp(log(10)*(2.6899 - 5.519265e-5*T + 1.848863e-7*T^2 + 2001.6/T) - 2.691122*log(T))"
    c1, c2, c3 = (f"exp(u{j} - v{j}*(T - 700)/T)" for j in (1, 2, 3))
    drive = f"(sqrt({n}*{h}^3) - {a}/{k})"
    models = [
        f"({n} - {a}^2/({h}^3*{k}^2)) / ({c1}*{a}/{h}^1.5)",
        f"({n}*{h} - {a}^2/({h}*{k})^2) / ({c1}*{a})",
        f"{drive} / ({c1}*{a} + {c2}*sqrt({n}/{h}))",
        f"{drive} / ({c1}*{a} + {c2}*{n} + {c3}*{a}/{n})",
    ]
    ranges = [(f"{v}{j}", (0.1, top)) for j in (1, 2, 3) for v, top in (("u", 10), ("v", 100))]
    rivals = numbered(models, [dict(ranges[:count]) for count in (2, 2, 4, 6)])
    bounds = {"T": (703, 753), "P": (300, 350), "z": (0.1, 0.2)}
    return Case(rivals, bounds, "1", [3.68064, 11.80406], 90**0.5, 5, 40)


def segregated_second_order(s, c, plug, k):
    rate = k * s * c
    inverse = 1 / np.maximum(rate, 1.5e-3)
    tank = np.where(rate < 1.5e-3, 1.0, np.exp(inverse) * exp1(inverse) * inverse)
    return np.where(plug, 1 / (1 + rate), tank)


def _mixing():
    models = [
        "max(1 - k*s/c, 0)",
        "where(plug, max(1 - k*s/c, 0), 1 - k*s/c + k*s/c * exp(-c/(k*s)))",
        "where(plug, exp(-k*s), 1 / (1 + k*s))",
        "where(plug, 1 / (1 + k*s*c), 2 / (sqrt(1 + 4*k*s*c) + 1))",
        segregated_second_order,
    ]
    bounds = {"s": (1, 100), "c": (0.01, 1), "plug": Categorical([0, 1])}
    return Case(numbered(models, {"k": (1e-6, 0.1)}), bounds, "3", [0.015], 0.05, 2, 20, True)


def _monomials():
    terms = ["1", "a", "b", "c", "a*b", "a*c", "b*c", "a*b*c", "a^2*b", "a*b^2"]
    rivals = numbered([f"t * {term}" for term in terms], {"t": (0, 1000)})
    return Case(rivals, {"a": (0, 10), "b": (0, 10), "c": (0, 100)}, "9", [1], 1.0, 1, 20)


def _nested():
    terms = ["t1*x", "t2*x^2", "t3*sin(x^3/5)", "t4*x*sin(2*x)"]
    models = [" + ".join(terms[:count]) for count in range(1, 5)]
    ranges = [{f"t{j + 1}": (-10, 10) for j in range(count)} for count in range(1, 5)]
    return Case(numbered(models, ranges), {"x": (-2.5, 2.5)}, "3", [-1, 0.5, -6], 0.5**0.5, 5, 20)


def _signalling():
    names = [*(f"k{j}" for j in range(1, 11)), "A", "B", "C", "D"]
    ranges = dict.fromkeys(names, (1e-5, 1)) | {"k10": (1e-5, 2)}
    rates = [0.1554, 0.0090, 0.1247, 0.1000, 0.1144, 0.0178, 0.1517, 0.0175, 0.0294, 1.3218]
    theta = [*rates, 0.4837, 0.4547, 0.4710, 0.4526]
    rivals = numbered([kinetics.Signalling(feedback) for feedback in range(4)], ranges)
    bounds = {"time": (1, 100), "stimulus": Categorical([0, 1]), "species": Categorical(range(5))}
    return Case(rivals, bounds, "1", theta, 0.03, 20, 20, max_evals=3000)


def _mechanisms():
    rivals = {}
    for name, (steps, a, e) in kinetics.MECHANISMS.items():
        ranges = {f"a{j}": (value - 3, value + 3) for j, value in enumerate(a)}
        ranges |= {f"e{j}": (value / 2, value * 1.5) for j, value in enumerate(e)}
        rivals[name] = kinetics.MassAction(steps), ranges
    bounds = {"ratio": (0.1, 0.8), "mass": (10, 200), "T": (320, 360), "hours": (0, 5)}
    theta = np.concatenate(kinetics.MECHANISMS["1"][1:])
    return Case(rivals, bounds, "1", theta, np.array([0.01, 0.01]), 3, 10, True, max_evals=600)


CASES = {
    "bff1983": _methanol(),
    "bffeh1984": _two_rates(),
    "bffc1990a": _ammonia(),
    "mixing": _mixing(),
    "msm2010": _monomials(),
    "vthr2014linear": _nested(),
    "vthr2014ode": _signalling(),
    "tandogan2017": _mechanisms(),
}
