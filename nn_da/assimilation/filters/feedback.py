"""Learning from the innovations how wrong the forecasts are.

Whitened innovations d at m stations have E[d.d] = m + trace(H P H.T), where P is the covariance of
the forecast's error (Desroziers et al. 2005).
"""

import math

from metaheuristics.compiled.arrays import Floats

MEMORY = 100  # cycles
RATE = 0.01
ALARM = 4.0


class ForecastError:
    """A running estimate of trace(H P H.T) / m."""

    def __init__(self) -> None:
        self._cycles = 0
        self._excess = 0.0

    def update(self, innovations: Floats) -> float:
        stations = len(innovations)
        self._cycles = min(self._cycles + 1, MEMORY)
        excess = float(innovations @ innovations) / stations - 1
        self._excess += (excess - self._excess) / self._cycles
        # An excess below its own standard error is not evidence of a perfect forecast.
        return max(self._excess, math.sqrt(2 / (stations * self._cycles)))


class Inflation:
    """The factor on the forecast's covariance: fixed, or (None) steered by the innovations."""

    def __init__(self, fixed: float | None, least: float = 1.0) -> None:
        self._fixed = fixed
        self._least = least
        self._factor = least
        self._excess = self._expected = 0.0

    def update(self, innovations: Floats, expected: float) -> float:
        """The factor for this cycle, given the trace(H P H.T) that the filter expects."""
        if self._fixed is not None:
            return self._fixed
        stations = len(innovations)
        excess = float(innovations @ innovations) - stations
        expected = max(self._factor * expected, 1e-300)
        noise = math.sqrt(2 / stations) * (stations + expected)
        surprise = (excess - expected) / noise
        self._factor = max(self._least, self._factor * math.exp(RATE * min(surprise, ALARM)))
        self._excess = 0.8 * self._excess + 0.6 * surprise
        if self._excess > ALARM and excess > expected:
            self._excess = 0.0
            return self._factor * min(excess / expected, 100.0)
        return self._factor
