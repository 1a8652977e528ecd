"""Twin experiments: a known truth, observed with noise."""

from dataclasses import dataclass

import numpy as np

from metaheuristics.compiled.arrays import Floats, Seed
from nn_da.assimilation.model.checks import count
from nn_da.assimilation.model.system import System, blown_up


@dataclass(frozen=True, repr=False, eq=False)
class Twin:
    """A simulated `truth` (cycles, n), and its `observations` (cycles, stations)."""

    truth: Floats
    observations: Floats

    def __repr__(self) -> str:
        cycles, stations = self.observations.shape
        return f"Twin({cycles:,} cycles, {self.truth.shape[1]:,} variables, {stations:,} stations)"


def simulate(system: System, cycles: int, *, rng: Seed = None) -> Twin:
    """Run a truth that starts within the initial noise of x0, and observe it once a cycle.

    To study model error, simulate with one system and assimilate with another.
    """
    generator = np.random.default_rng(rng)
    state = system.x0[:, None] + system.initial_noise.sample(1, generator)
    truth = np.empty((count(cycles, "cycles"), system.size))
    with np.errstate(all="ignore"):
        for cycle in range(cycles):
            state = system.advance_noisily(state, system.steps_per_cycle, generator)
            if not np.isfinite(state).all():
                raise blown_up(f"in cycle {cycle + 1} of the simulated truth")
            truth[cycle] = state[:, 0]
    readings = system.observer(truth.T) + system.observation_noise.sample(cycles, generator)
    return Twin(truth, np.ascontiguousarray(readings.T))
