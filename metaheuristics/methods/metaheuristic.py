"""What ACO, fuzzy ACO and MPCA share: they explore, and a local search refines what they find."""

import math
from abc import abstractmethod
from dataclasses import dataclass

from metaheuristics.methods import cmaes
from metaheuristics.methods.contract import Landscape, Method, Search, Stage
from metaheuristics.methods.local import levenberg_marquardt, quasi_newton
from metaheuristics.methods.stagnation import Stagnation

LONG = 60.0
BRIEF = 2.0
THOROUGH = 50.0
POLISH = 0.03


@dataclass(frozen=True, kw_only=True)
class Metaheuristic(Method):
    """`refine` ends each search with a local one. `published` is the plain algorithm: one endless
    search, without mends, restarts or refinement."""

    refine: bool = True
    published: bool = False

    @abstractmethod
    def explorers(self, landscape: Landscape, stagnation: Stagnation) -> list[Search]: ...

    def stages(self, landscape: Landscape) -> list[Stage]:
        def explorers(patience: float, negligible: float) -> list[Search]:
            return self.explorers(landscape, Stagnation(patience * landscape.dim, negligible))

        if self.published:
            return [Stage(explorers(math.inf, 0.0)[0])]
        if not self.refine or landscape.box.cell.all():
            return [Stage(search) for search in explorers(LONG, 0.0)]
        refinement = descent(landscape)
        searches = explorers(THOROUGH, 1e-3)
        if self.restarts:
            searches = explorers(BRIEF, 1.0) + searches
        return [Stage(search, then=refinement) for search in searches]


def descent(landscape: Landscape) -> Stage:
    """Follow the derivatives, and at a new best point see whether kinks or noise hid a better."""
    local = levenberg_marquardt if landscape.has_residuals else quasi_newton
    polish = Stage(cmaes.search(landscape), radius=POLISH, leader_only=True)
    return Stage(local.search(landscape), radius=0.1, then=polish)
