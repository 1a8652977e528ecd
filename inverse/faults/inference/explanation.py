"""A set of faults that might explain a log, and the search for the best such set."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inverse.faults.inference.kalman import Filter, Forcing
from inverse.faults.inference.noise import Limits, estimate, first_guess
from inverse.faults.inference.regression import Regression, joined, regress
from inverse.faults.inference.scanning import Scan, forcing_by, p_value, scan_all
from inverse.faults.plants.linear import Linearised, Plant
from inverse.faults.plants.log import Log
from metaheuristics.compiled.arrays import Floats

WORTH_TRYING = 0.1  # a p-value that may still fall below the alarm's once the noise is refitted
BETWEEN_ROWS = 14.0  # the χ² that shows an onset to lie between two rows
MAX_ROUNDS = 8
SETTLED = 1.0  # a change of deviance
MAX_CONSTANTS = 100  # entries of A and B that may be refitted


class Suspect(NamedTuple):
    fault: int
    kind: str
    onset: int
    between: bool = False  # whether it may begin up to a row sooner or later


class Case(NamedTuple):
    """What stays the same while faults are tried."""

    plant: Plant
    log: Log
    noise: Limits
    kinds: tuple[str, ...]
    prior: Floats  # (rows,) for the onset
    refit: bool
    inflation: float = 1.0  # how much larger χ² runs in health than it should
    skewed: bool = False  # whether the inputs act a little sooner or later than they are logged


@dataclass(frozen=True)
class Explanation:
    case: Case
    sound: Linearised  # with every sensor at its full gain
    kalman: Filter
    states: Floats  # (rows, states), as last estimated
    suspects: tuple[Suspect, ...] = ()

    @classmethod
    def healthy(cls, case: Case) -> "Explanation":
        model = case.plant.linearise(case.log)
        kalman = Filter(model, first_guess(model, case.noise))
        nothing = forcing_by(model, [], np.empty((len(case.log.t), 0)))
        return cls(case, model, kalman, regress(kalman, nothing, nothing).states).settled()

    @cached_property
    def predicted(self) -> Floats:
        """What sound sensors would read (rows, outputs), judging by the rows before."""
        known = np.nan_to_num(self.case.log.y - self.sound.readings)
        return np.asarray(np.einsum("kji,ki->kj", self.sound.sensing, self.states) + known)

    @cached_property
    def shapes(self) -> list[dict[str, Floats]]:
        """For each fault, the signal of each kind that it can take, at a size of 1."""
        log, shapes = self.case.log, []
        for role in self.case.plant.roles:
            kinds = {"step": np.ones(len(log.t)), "drift": log.t}
            if role.name != "process":
                passing = log.u if role.name == "actuator" else self.predicted
                kinds["gain"] = -role.scale * passing[:, role.channel]
            shapes.append({kind: kinds[kind] for kind in self.case.kinds if kind in kinds})
        return shapes

    def signal(self, suspect: Suspect, shift: int = 0) -> Floats:
        shape = self.shapes[suspect.fault][suspect.kind]
        onset = min(max(suspect.onset + shift, 0), len(shape) - 1)
        signal = shape - shape[onset] * (suspect.kind == "drift")
        signal[:onset] = 0
        return np.asarray(signal)

    @property
    def signals(self) -> Floats:
        """The fitted faults (rows, faults)."""
        signals = np.zeros((len(self.states), len(self.shapes)))
        for suspect, size in zip(self.suspects, self.fit.sizes, strict=False):
            signals[:, suspect.fault] += size * self.signal(suspect)
        return signals

    @cached_property
    def columns(self) -> tuple[Forcing, Forcing]:
        """The nuisance, and the faults: first each suspect, then the shifts of their onsets."""
        faults = [(s.fault, self.signal(s)) for s in self.suspects]
        for s in filter(lambda s: s.between, self.suspects):
            faults += [(s.fault, self.signal(s, shift) - self.signal(s)) for shift in (-1, 1)]
        signals = np.reshape([signal for _, signal in faults], (len(faults), len(self.states))).T
        forcing = forcing_by(self.sound, [fault for fault, _ in faults], signals)
        nuisance = [forcing_by(self.sound, [], signals[:, :0])]
        nuisance += [self._model_errors()] if self.case.refit else []
        nuisance += [self._skews()] if self.case.skewed else []
        return joined(*nuisance), forcing

    @cached_property
    def fit(self) -> Regression:
        return regress(self.kalman, *self.columns)

    @cached_property
    def scans(self) -> list[Scan]:
        """The evidence for one more fault, strongest first."""
        scans = scan_all(self.kalman, self.fit, self.shapes, self.case.prior)
        return sorted((s.scaled(1 / self.case.inflation) for s in scans), key=lambda s: -s.evidence)

    def without(self, index: int) -> "Explanation":
        return replace(self, suspects=self.suspects[:index] + self.suspects[index + 1 :])

    def extended(self) -> "Explanation":
        """With the likeliest further fault as the last suspect."""
        if not self.scans:
            return self
        best = self.scans[0]
        sharp, blurred = (
            replace(
                self, suspects=(*self.suspects, Suspect(best.fault, best.kind, best.onset, flag))
            )
            for flag in (False, True)
        )
        return blurred if sharp.fit.deviance - blurred.fit.deviance > BETWEEN_ROWS else sharp

    def settled(self) -> "Explanation":
        """Refit the states and the noise, then each suspect given the others, until they agree."""
        current = self
        for done in range(MAX_ROUNDS):
            before, current = current.fit.deviance, current._relinearised()
            kalman, noise = current.kalman, self.case.noise
            if self.suspects and not done:  # noise that soaked up a fault is a poor start
                kalman = Filter(kalman.model, first_guess(kalman.model, noise))
            kalman = estimate(kalman, noise, *current.columns)
            current = replace(current, kalman=kalman)
            for _ in current.suspects:
                current = current.without(0).extended()
            if abs(before - current.fit.deviance) < SETTLED:
                break
        return current

    def _relinearised(self) -> "Explanation":
        plant, states, sound = self.case.plant, self.fit.states, self.sound
        if not plant.is_linear:
            sound = plant.linearise(self.case.log, (states, self.signals))
        lost = np.zeros(sound.readings.shape)
        for suspect, size in zip(self.suspects, self.fit.sizes, strict=False):
            role = plant.roles[suspect.fault]
            if suspect.kind == "gain" and role.name == "sensor":
                lost[suspect.onset :, role.channel] += size
        if not lost.any() and sound is self.kalman.model:
            return replace(self, states=states)
        # A weakened sensor also sees less of the error in the predicted state.
        unseen = sound.sensing * lost[:, :, None]
        readings = sound.readings - np.einsum("kji,ki->kj", unseen, states)
        model = sound._replace(sensing=sound.sensing - unseen, readings=readings)
        return replace(
            self, sound=sound, kalman=Filter(model, self.kalman.variances), states=states
        )

    def retimed(self) -> "Explanation":
        """Allow for inputs that lag, or move between rows, just if the log shows that they do."""
        other = replace(self, case=self.case._replace(skewed=not self.case.skewed))
        plain, skewed = (other, self) if self.case.skewed else (self, other)
        gained = (plain.fit.residuals**2).sum() - (skewed.fit.residuals**2).sum()
        shown = gained > BETWEEN_ROWS + 2 * len(self.case.plant.inputs)
        return self if shown == self.case.skewed else other.settled()

    def _skews(self) -> Forcing:
        """Each input's last change. Under feedback, its next one would carry the noise to come."""
        u, (rows, outputs, states) = self.case.log.u, self.sound.sensing.shape
        pushes = self.sound.by_noise[:, :, states:] * np.diff(u, axis=0, prepend=u[:1])[:, None]
        return Forcing(pushes, np.zeros((rows, outputs, u.shape[1])))

    def _model_errors(self) -> Forcing:
        """Constant offsets, and to first order an error in each entry of A and B that is not 0."""
        plant, log = self.case.plant, self.case.log
        rows, outputs, states = self.sound.sensing.shape
        entries = np.hstack([plant.A, plant.B]) != 0
        entries &= entries.sum() <= MAX_CONSTANTS
        forced, cause = np.nonzero(np.column_stack([entries, np.ones(states)]))
        causes = np.column_stack([self.states, log.u, np.ones(rows)])
        hold = self.sound.by_noise * (1 if plant.dt else np.sqrt(log.steps)[:, None, None])
        pushes = hold.take(forced, axis=2) * causes.take(cause, axis=1)[:, None]
        return joined(
            Forcing(pushes, np.zeros((rows, outputs, len(cause)))),
            Forcing(np.zeros((rows, states, outputs)), np.tile(np.eye(outputs), (rows, 1, 1))),
        )


def search(healthy: Explanation, false_alarms: float, most: int) -> Explanation:
    """Add faults while they are significant, and drop those that later ones make needless."""
    current = healthy.retimed()
    for _ in range(2 * most):
        if len(current.suspects) > most or p_value(current.scans) > max(WORTH_TRYING, false_alarms):
            break
        trial = current.extended().settled()
        # Judge by the likelihood ratio, in which the noise and the other faults are refitted too.
        gained = (current.fit.deviance - trial.fit.deviance) / current.case.inflation
        factor = gained / current.scans[0].chi2[current.scans[0].onset]
        if factor <= 0 or p_value([s.scaled(factor) for s in current.scans]) > false_alarms:
            break
        current = _pruned(trial.retimed(), false_alarms)
    return current


def _pruned(current: Explanation, false_alarms: float) -> Explanation:
    while len(current.suspects) > 1:
        fewer = (current.without(index) for index in range(len(current.suspects)))
        weakest = max(fewer, key=lambda rest: p_value(rest.scans))
        if p_value(weakest.scans) <= false_alarms:
            break
        current = weakest.settled()
    return current
