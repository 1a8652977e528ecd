"""The options of a diagnosis, checked, and the diagnosis of one stretch of a log under them."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from inverse.faults.diagnosis import Diagnosis
from inverse.faults.inference.adequacy import leftover
from inverse.faults.inference.explanation import Case, Explanation
from inverse.faults.inference.noise import Limits, Noise, plausible
from inverse.faults.inference.scanning import KINDS, p_value
from inverse.faults.plants.linear import Plant
from inverse.faults.plants.log import Log
from inverse.faults.plants.screening import blanked, flat_tails, screen
from inverse.faults.verdict import FAULT_COST, Verdict, assemble, conclude, stuck_events
from metaheuristics.support.errors import InputError, unknown, whole_number

FROM_THE_START = 0.05  # the prior chance that a fault is older than the log
LEFTOVER_SHARE = 0.1  # of the false alarms, for logs that no fault explains
RESTLESS = 0.01  # a healthy stretch with a p-value below this sets the thresholds
USUAL_CHI2 = 6.0  # the largest χ² of a typical healthy log
MAX_CELLS = 5e7  # rows × states², each of which takes about a hundred bytes


class Options(TypedDict, total=False):
    noise: Noise
    healthy: float | tuple[float, float] | None
    refit: bool | None
    kinds: Sequence[str]
    onset: float | None
    false_alarms: float
    max_faults: int


@dataclass(frozen=True)
class Examiner:
    """The checked options, and what a healthy stretch taught."""

    plant: Plant
    noise: Limits
    kinds: tuple[str, ...]
    refit: bool
    onset: float | None
    false_alarms: float
    max_faults: int
    begins: float  # the whole log's first time
    sound: tuple[float, float] = (math.inf, math.inf)  # the times between which no fault began
    learned_from: float = math.inf  # rows
    inflation: float = 1.0
    strictness: float = 1.0

    @classmethod
    def of(cls, plant: Plant, log: Log, options: Options) -> "Examiner":
        for name in options.keys() - Options.__annotations__:
            raise unknown("option", name, Options.__annotations__)
        kinds, healthy = tuple(options.get("kinds", KINDS)), options.get("healthy")
        for kind in set(kinds) - KINDS.keys():
            raise unknown("kind of fault", kind, KINDS)
        false_alarms, onset = options.get("false_alarms", 0.005), options.get("onset")
        if not 0 < false_alarms < 1:
            raise InputError(f"false_alarms is a share such as 0.005, not {false_alarms!r}.")
        if onset is not None and not log.t[0] <= onset <= log.t[-1]:
            raise InputError(
                f"onset is {onset:g}, outside the log's {log.t[0]:g} to {log.t[-1]:g}."
            )
        refit = healthy is not None if options.get("refit") is None else bool(options["refit"])
        noise = options.get("noise", Noise()).limits(plant)
        most = whole_number("max_faults", options.get("max_faults", 4), 100)
        examiner = cls(plant, noise, kinds, refit, onset, false_alarms, most, log.t[0])
        if healthy is None:
            return examiner
        first, last = healthy if isinstance(healthy, Sequence) else (log.t[0], healthy)
        return examiner._taught(log.part(log.between(first, last)))

    def _taught(self, log: Log) -> "Examiner":
        """Take the noise from a healthy stretch, and raise any threshold that it would trip."""
        found = Explanation.healthy(replace(self, onset=None).case(screen(log)[0]))
        restless = p_value(found.scans) < RESTLESS
        left = leftover(found.fit.residuals, found.kalman.seen, math.inf).p_value
        return replace(
            self,
            noise=plausible(found.kalman, self.noise, *found.columns),
            sound=(log.t[0], log.t[-1]),
            learned_from=math.inf if np.array_equal(*self.noise) else len(log.t) / 2,
            inflation=max(s.chi2.max() for s in found.scans) / USUAL_CHI2 if restless else 1.0,
            strictness=left**4 if left < RESTLESS else 1.0,
        )

    def case(self, log: Log) -> Case:
        if len(log.t) * len(self.plant.A) ** 2 > MAX_CELLS:
            raise InputError(
                f"{len(log.t):,} rows of this plant are too many at once. Use a window."
            )
        prior = np.full(len(log.t), (1 - FROM_THE_START) / len(log.t))
        prior[0] += FROM_THE_START
        if self.onset is not None:
            prior = 1.0 * (np.arange(len(log.t)) == np.abs(log.t - self.onset).argmin())
        prior[(self.sound[0] <= log.t) & (log.t < self.sound[1])] = 0
        return Case(self.plant, log, self.noise, self.kinds, prior, self.refit, self.inflation)

    def diagnose(self, log: Log) -> Diagnosis:
        screened, freezes, spikes = screen(log)
        verdict = self._verdict(screened)
        for tail in flat_tails(screened) if verdict.events else ():
            # A stuck sensor may still be noisy: its tail is then a constant, not the plant.
            readings = screened.y[tail.rows, tail.output]
            with contextlib.suppress(InputError):  # the state may be lost without this sensor
                rival = self._verdict(blanked(verdict.best.case.log, tail))
                noise = max(readings.var(), rival.best.kalman.variances[tail.output])
                flat = len(readings) * (math.log(noise) + readings.var() / noise)
                if rival.cost + flat + FAULT_COST < verdict.cost:
                    verdict, freezes = rival._replace(cost=rival.cost + flat), [*freezes, tail]
        verdict.events.extend(stuck_events(self.plant, log, freezes))
        cautions = verdict.cautions
        if any(event.faults and event.onset == self.begins for event in verdict.events):
            cautions.append("What is there from the first row may be an error of the model.")
        if spikes:
            cautions.append(f"{spikes:,} lone spike(s) were left out.")
        if self.inflation > 1:
            cautions.append(
                "The model fits the healthy stretch imperfectly, so thresholds and standard errors "
                f"were raised {math.sqrt(self.inflation):.1f} times."
            )
        return assemble(log, verdict)

    def _verdict(self, log: Log) -> Verdict:
        healthy = Explanation.healthy(self.case(log))
        strictness = min(self.strictness, LEFTOVER_SHARE * self.false_alarms)
        return conclude(healthy, self.false_alarms, self.max_faults, self.learned_from, strictness)
