"""A plant given by Python functions, which is linearised along its estimated states."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from inverse.faults.plants.linear import Linearised, Names, Plant
from inverse.faults.plants.log import Log
from metaheuristics.compiled.arrays import Floats
from metaheuristics.support.errors import InputError

Function = Callable[[Floats, Floats, Floats], ArrayLike]
NUDGE = 1e-7
MAX_SUBSTEPS = 1000
TURN = 0.25  # the most that the fastest mode may turn or decay in one Runge-Kutta step


class NonlinearPlant(Plant):
    """x′ = dynamics(x, u, θ) and y = measure(x, u, θ), where the faults θ are 0 in health.

    x0: roughly the state at which the log begins.
    u0: a typical value of each input.
    faults: a name for each entry of θ.
    dt: the sample time of a discrete plant, for which x′ is the next state.

    Its matrices are the slopes near x0 and u0. They show which equation holds which variable.
    """

    is_linear = False

    def __init__(
        self,
        dynamics: Function,
        measure: Function,
        *,
        x0: ArrayLike,
        u0: ArrayLike,
        faults: Sequence[str],
        dt: float | None = None,
        states: Names = None,
        inputs: Names = None,
        outputs: Names = None,
    ) -> None:
        self.dynamics, self.measure = dynamics, measure
        self.x0, typical = np.ravel(x0).astype(float), np.ravel(u0).astype(float)
        n, m = len(self.x0), len(typical)
        self._x, self._u, self._faults = slice(n), slice(n, n + m), slice(n + m, None)
        point = np.concatenate([self.x0, typical, np.zeros(len(faults))])
        point[: n + m] += 0.01 * (np.abs(point[: n + m]) + 1 / np.arange(1, n + m + 1))
        try:
            A, B, Ef = self._split(self._slopes(dynamics, point)[1])
            C, D, Ff = self._split(self._slopes(measure, point)[1])
        except Exception as error:
            raise InputError(
                f"The plant's functions must take (x, u, faults) of lengths {n}, {m} and "
                f"{len(faults)}, and return numbers, but: {error!r}"
            ) from error
        if len(A) != n:
            raise InputError(f"dynamics returns {len(A)} values, but x0 has {n}.")
        super().__init__(
            A,
            B,
            C,
            D,
            Ef=Ef,
            Ff=Ff,
            dt=dt,
            faults=faults,
            states=states,
            inputs=inputs,
            outputs=outputs,
        )

    def linearise(self, log: Log, around: tuple[Floats, Floats] | None = None) -> Linearised:
        states, faults = around or (self._track(log), np.zeros((len(log.t), len(self.faults))))
        points, steps = np.hstack([states, log.u, faults]), log.steps
        expected, reading = map(
            np.array, zip(*(self._slopes(self.measure, p) for p in points), strict=True)
        )
        reached, moving = map(np.array, zip(*map(self._advance, points, steps), strict=True))
        for row in np.flatnonzero(~np.isfinite(np.hstack([expected, reached])).all(axis=1)):
            raise _lost(log.t[row], states[row])
        (A, B, Ef), (C, _, Ff) = self._split(moving), self._split(reading)
        transition, hold = self.discretise(A, steps)
        x, theta = states[:, :, None], faults[:, :, None]
        return Linearised(
            transition,
            reached - (transition @ x + hold @ Ef @ theta)[:, :, 0],
            hold @ Ef,
            self.noise_paths(hold, B, steps),
            log.doubt,
            C.copy(),
            log.y - expected + (C @ x + Ff @ theta)[:, :, 0],
            Ff.copy(),
        )

    def _track(self, log: Log) -> Floats:
        """First states to linearise about, from an extended Kalman filter that trusts sensors."""
        states, steps = np.empty((len(log.t), len(self.x0))), log.steps
        point = np.concatenate([self.x0, log.u[0], np.zeros(len(self.faults))])
        sizes = np.where(self.x0 == 0, 1, np.abs(self.x0))
        covariance, wander = np.diag(sizes**2), np.diag((0.01 * sizes) ** 2)
        noise = np.array([1e-3 * np.var(y[~np.isnan(y)]) + 1e-12 for y in log.y.T])
        for row, seen in enumerate(~np.isnan(log.y)):
            point[self._u] = log.u[row]
            expected, slopes = self._slopes(self.measure, point)
            C = slopes[seen, self._x]
            gain = np.linalg.solve(C @ covariance @ C.T + np.diag(noise[seen]), C @ covariance).T
            point[self._x] += gain @ (log.y[row] - expected)[seen]
            states[row] = point[self._x]
            point[self._x], slopes = self._advance(point, steps[row])
            if not np.isfinite(point).all():
                raise _lost(log.t[row], states[row])
            (F,), _ = self.discretise(slopes[:, self._x], steps[row : row + 1])
            covariance = F @ (covariance - gain @ C @ covariance) @ F.T + wander
        return states

    def _advance(self, point: Floats, step: float) -> tuple[Floats, Floats]:
        """The state one step on, and the slopes of the dynamics."""
        x, u, faults = self._split(point)
        value, slopes = self._slopes(self.dynamics, point)
        if self.dt or not np.isfinite(slopes).all():
            return value + 0 * slopes.sum(), slopes
        fastest = np.abs(np.linalg.eigvals(slopes[:, self._x])).max()
        count = min(int(step * fastest / TURN) + 1, MAX_SUBSTEPS)
        h = step / count
        for _ in range(count):
            rates = [np.ravel(self.dynamics(x, u, faults))]
            for reach in (h / 2, h / 2, h):
                rates.append(np.ravel(self.dynamics(x + reach * rates[-1], u, faults)))
            x = x + h / 6 * (rates[0] + 2 * rates[1] + 2 * rates[2] + rates[3])
        return x, slopes

    def _slopes(self, function: Function, point: Floats) -> tuple[Floats, Floats]:
        nudges = NUDGE * np.maximum(np.abs(point), 0.1)
        points = np.vstack([point, point + np.diag(nudges)])
        values = np.array(list(map(function, *self._split(points))), dtype=float)
        values = values.reshape(len(points), -1)
        return values[0], (values[1:] - values[0]).T / nudges

    def _split(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        return values[..., self._x], values[..., self._u], values[..., self._faults]


def _lost(time: float, state: Floats) -> InputError:
    return InputError(
        f"The plant's functions give no finite value at t = {time:g}, where the state seems to be "
        f"{state}. Check x0 and the units, and guard roots and logarithms."
    )
