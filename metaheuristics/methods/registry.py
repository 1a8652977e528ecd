"""The methods by name."""

from metaheuristics.methods.ants.aco import ACO
from metaheuristics.methods.ants.fuzzy_aco import FuzzyACO
from metaheuristics.methods.auto import Auto
from metaheuristics.methods.cmaes import CMAES
from metaheuristics.methods.contract import Method
from metaheuristics.methods.local.levenberg_marquardt import LevenbergMarquardt
from metaheuristics.methods.local.quasi_newton import QuasiNewton
from metaheuristics.methods.mpca import MPCA
from metaheuristics.support.errors import unknown

METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "aco": ACO,
    "fuzzy-aco": FuzzyACO,
    "mpca": MPCA,
    "cmaes": CMAES,
    "quasi-newton": QuasiNewton,
    "levenberg-marquardt": LevenbergMarquardt,
}


def find_method(method: str | Method) -> Method:
    """The settings for a name, or the settings as they were given."""
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method.lower() not in METHODS:
        raise unknown("method", method, METHODS)
    return METHODS[method.lower()]()
