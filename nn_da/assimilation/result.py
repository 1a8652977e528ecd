"""What an assimilation found, and whether it kept track."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from metaheuristics.compiled.arrays import Floats
from metaheuristics.support.errors import InputError
from nn_da.assimilation.filters.base import Method
from nn_da.assimilation.model.checks import numbers
from nn_da.assimilation.model.system import System

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SPIN_UP = 0.1  # the share of a run that scores leave out
SPELL = 50  # cycles for which a method must have lost track
NOISE_LIMIT = 3.0  # squared innovations, in observation variances, that noise never sustains


class DivergenceWarning(RuntimeWarning):
    """A method has lost track of the observations."""


@dataclass(frozen=True, repr=False, eq=False)
class Assimilation:
    """The states that a method estimated, one row for each row of the observations."""

    system: System
    method: Method
    times: Floats
    """(cycles,), counted from x0."""
    observations: Floats
    forecast: Floats
    """(cycles, n): before each observation."""
    analysis: Floats
    """(cycles, n): after it."""
    spread: Floats | None
    """(cycles, n): the standard deviation that the method expects of the analysis' error."""
    forecast_seconds: float
    """The median time that one cycle's forecast took."""
    analysis_seconds: float
    """The median time that one cycle's analysis took."""

    @functools.cached_property
    def innovations(self) -> Floats:
        """(cycles, stations): the observations less what the forecast predicted."""
        return self.observations - self.system.observer(self.forecast.T).T

    def errors(self, truth: ArrayLike) -> Floats:
        """The root-mean-square error (cycles,) of each analysis."""
        states = numbers(truth, "truth")
        if states.shape != self.analysis.shape:
            raise InputError(f"truth has shape {states.shape}, not {self.analysis.shape}.")
        return np.asarray(np.sqrt(np.square(self.analysis - states).mean(axis=1)))

    def rmse(self, truth: ArrayLike) -> float:
        """The mean of `errors`, without the first tenth of the run."""
        return float(after_spin_up(self.errors(truth)).mean())

    @functools.cached_property
    def diverged_at(self) -> int | None:
        """The first cycle of a spell in which the forecasts were of no use, if there was one.

        Of no use means further from the observations than each station's own mean is, and than the
        noise explains. That takes no truth, so it holds for real data too.
        """
        reported = ~np.isnan(self.observations)
        cycles = np.flatnonzero(reported.any(axis=1))
        if len(cycles) < SPELL / 2:
            return None
        sd = self.system.observation_noise.sd
        readings = np.ma.masked_array(self.observations / sd, ~reported)
        limits = 1.25 * readings.var(axis=0).filled(0) + NOISE_LIMIT
        excess = np.where(reported, np.square(self.innovations / sd) - limits, 0).sum(axis=1)
        cycles = cycles[min(SPELL, len(cycles) // 2) :]  # a poor first guess is not divergence
        spell = min(SPELL, len(cycles))
        # Counting bad cycles, where a mean would not, passes over outliers.
        bad = np.convolve(excess[cycles] > 0, np.ones(spell), "valid") > spell / 2
        if not bad.any():
            return None
        first = cycles[bad.argmax() :]
        return int(first[np.argmax(excess[first] > 0)]) + 1

    @property
    def divergence(self) -> str:
        """A sentence on the divergence, or "" if there was none. A free run cannot diverge."""
        if self.method.name == "free" or self.diverged_at is None:
            return ""
        return (
            f"{self.method.name} diverged at about cycle {self.diverged_at}: its forecasts were "
            "further from the observations than their plain mean is. Check the noises, "
            "or raise the inflation, gain or number of members."
        )

    def plot(self, truth: ArrayLike | None = None) -> "Figure":
        """The estimate beside the observations, and its error (or innovations) over time."""
        from nn_da.assimilation.plots import plot_run

        return plot_run(self, None if truth is None else numbers(truth, "truth"))

    def __repr__(self) -> str:
        cycles, size = self.analysis.shape
        microseconds = 1e6 * (self.forecast_seconds + self.analysis_seconds)
        state = f", DIVERGED at cycle {self.diverged_at}" if self.divergence else ""
        return (
            f"Assimilation({self.method.name}, {cycles:,} cycles of {size:,} variables, "
            f"{microseconds:,.0f} µs a cycle{state})"
        )


def after_spin_up(values: Floats) -> Floats:
    return values[int(SPIN_UP * len(values)) :]
