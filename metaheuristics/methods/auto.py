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

    The stage that holds the best point gets a larger share of the evaluations.
    """

    def stages(self, landscape: Landscape) -> list[Stage]:
        stagnation = Stagnation(patience=20.0 * landscape.dim, negligible=1e-2)
        (particles,) = MPCA().explorers(landscape, stagnation)
        (ants,) = FuzzyACO().explorers(landscape, stagnation)
        # Descents see to smooth problems, so CMA-ES starts with a crowd that suits rough ones.
        crowd = max(int(2.5 * cmaes.usual_population(landscape.dim)), landscape.batch_size)
        coarse = landscape.has_residuals and not landscape.box.cell.any()  # a descent follows
        evolution = cmaes.search(landscape, crowd, growth=1.4, finest=3e-3 if coarse else 1e-14)
        if landscape.box.cell.all():
            return [Stage(particles), Stage(ants), Stage(evolution, radius=0.2)]
        local = descent(landscape)
        if landscape.has_residuals:
            return [
                local,
                replace(local, share=5, wait=10, hops=True),
                Stage(particles, share=0.1, wait=100, then=local),
                Stage(evolution, share=0.1, wait=100, radius=0.15, then=local),
                Stage(ants, share=0.1, wait=300, then=local),
            ]
        return [
            local,
            Stage(coordinate.search(landscape), share=0.1, then=local),
            Stage(evolution, wait=45, radius=0.15),
            Stage(particles, share=0.1, wait=300, then=local),
            Stage(ants, share=0.1, wait=300, then=local),
        ]
