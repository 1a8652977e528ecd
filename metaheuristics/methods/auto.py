"""The default: a portfolio in which each kind of search gets a share of the evaluations."""

from dataclasses import dataclass, replace

from metaheuristics.methods import cmaes, coordinate
from metaheuristics.methods.ants.fuzzy_aco import FuzzyACO
from metaheuristics.methods.contract import Landscape, Method, Stage
from metaheuristics.methods.metaheuristic import descent
from metaheuristics.methods.mpca import MPCA
from metaheuristics.methods.stagnation import Stagnation


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """Descents from many starts, with CMA-ES, MPCA and fuzzy ACO exploring between them.

    A stage that finds a new best point earns a larger share.
    """

    def stages(self, landscape: Landscape) -> list[Stage]:
        stagnation = Stagnation(patience=20.0 * landscape.dim, negligible=1e-2)
        (particles,) = MPCA().explorers(landscape, stagnation)
        (ants,) = FuzzyACO().explorers(landscape, stagnation)
        evolution = cmaes.search(landscape, growth=2.0)
        if landscape.box.cell.all():
            return [Stage(particles), Stage(ants), Stage(evolution, radius=0.2)]
        local = descent(landscape)
        if landscape.has_residuals:
            local = replace(local, then=None)
            return [
                replace(local, share=8),
                replace(local, share=4, inherit=0.6),
                Stage(particles, then=local),
                Stage(ants, share=0.5, then=local),
                Stage(evolution, radius=0.2, then=local),
            ]
        return [
            replace(local, share=4),
            Stage(coordinate.search(landscape), share=1, then=local),
            Stage(evolution, share=8, radius=0.2),
            Stage(particles, share=0.1, then=local),
            Stage(ants, share=0.1, then=local),
        ]
