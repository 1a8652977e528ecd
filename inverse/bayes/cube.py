"""The unit cube in which samplers work: an axis for each free value, logarithmic if it is."""

import numpy as np

from inverse.problems.problem import Problem
from metaheuristics.compiled.arrays import Floats


class Cube:
    """Maps places (n, size) in the cube to points `theta` and back. An integer owns a cell."""

    def __init__(self, problem: Problem) -> None:
        self.problem, space = problem, problem.parameters
        self.free = np.flatnonzero(space.free)
        self.size = len(self.free)
        log = np.zeros(space.size, dtype=bool)
        log[[space.slices[name].start for name, p in space.scalars.items() if p.log]] = True
        self._whole = space.integer[self.free]
        self._log = log[self.free] & ~self._whole
        self._low = self._scaled(space.lower)
        self._span = self._scaled(space.upper) - self._low + self._whole
        scalars = space.scalars.values()
        self._is_flat = all(p.prior is None and not (p.log and p.integer) for p in scalars)

    def points(self, places: Floats) -> Floats:
        space, values = self.problem.parameters, self._low + places * self._span
        values[:, self._log] = np.exp(values[:, self._log])
        values[:, self._whole] = np.floor(values[:, self._whole])
        points = np.tile(space.lower, (len(places), 1))
        points[:, self.free] = values
        return np.clip(points, space.lower, space.upper)

    def places(self, points: Floats) -> Floats:
        return np.asarray((self._scaled(points) - self._low + self._whole / 2) / self._span)

    def centred(self, places: Floats) -> Floats:
        """The same places, with each integer in the middle of its cell."""
        return self.places(self.points(places)) if self._whole.any() else places

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Quasi-random places from the prior."""
        within_cells = (rng.random((count, self.size)) - 0.5) * self._whole / self._span
        places = self.places(self.problem.sample_prior(count, rng)) + within_cells
        return np.asarray(places.clip(0, 1))

    def log_prior(self, places: Floats) -> Floats:
        """The density in the cube. The constraints cut it off, and leave the rest as it is."""
        allowed = np.flatnonzero((np.abs(places - 0.5) <= 0.5).all(axis=1))
        if self.problem.constraints:
            allowed = allowed[self.problem.constraints.met(self.points(places[allowed]))]
        density = np.full(len(places), -np.inf)
        density[allowed] = 0.0 if self._is_flat else self._stated_density(places[allowed])
        return density

    def _stated_density(self, places: Floats) -> Floats:
        points = self.points(places)
        stretch = np.log(self._span).sum() + self._scaled(points)[:, self._log].sum(axis=1)
        return np.asarray(self.problem.parameters.log_prior(points) + stretch)

    def _scaled(self, points: Floats) -> Floats:
        values = points[..., self.free]
        values[..., self._log] = np.log(values[..., self._log])
        return values
