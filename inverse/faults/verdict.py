"""From the best explanation of a log to the events that are reported."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inverse.faults.diagnosis import Diagnosis, Event, name_of
from inverse.faults.inference.adequacy import change_point, leftover
from inverse.faults.inference.explanation import Explanation, search
from inverse.faults.inference.kalman import Filter
from inverse.faults.inference.noise import Noise
from inverse.faults.inference.scanning import p_value
from inverse.faults.plants.linear import Plant
from inverse.faults.plants.log import Log
from inverse.faults.plants.screening import Freeze

RIVAL = 0.1  # a fault that is this likely, beside the likeliest, is named with it
MATERIAL = 0.1  # of the χ² that the faults remove: more left over, and they are no explanation
FAULT_COST = 20.0  # the deviance that one more fault must save


class Verdict(NamedTuple):
    healthy: Explanation
    best: Explanation
    events: list[Event]
    cautions: list[str]
    cost: float  # the deviance, and a charge for each fault


def conclude(
    healthy: Explanation, false_alarms: float, most: int, learned_from: float, strictness: float
) -> Verdict:
    """Search, and judge what is left over, which counts below a p-value of `strictness`."""
    best = search(healthy, false_alarms, most)
    events = [_event(best, index) for index in range(len(best.suspects))]
    left = leftover(best.fit.residuals, best.kalman.seen, learned_from)
    cost = best.fit.deviance + FAULT_COST * len(events)
    if left.p_value >= strictness and len(events) <= most:
        return Verdict(healthy, best, events, [], cost)
    removed = healthy.fit.deviance - best.fit.deviance
    if 0 < len(events) <= most and left.excess < MATERIAL * removed:
        return Verdict(
            healthy, best, events, ["A small part of the log is left unexplained."], cost
        )
    t = healthy.case.log.t
    onset = float(t[_departure(healthy)])
    chance = min(left.p_value, p_value(healthy.scans))
    advice = (
        f"No set of up to {most} of the plant's faults explains the log. Look for a fault that is "
        "not listed, and check the model, its operating point and the noise."
    )
    advice += "" if healthy.case.refit else " A `healthy` stretch lets those be refitted."
    closest = [f"The closest attempt was {'; '.join(map(repr, events))}."] if events else []
    unexplained = Event((), "unexplained", onset, (t[0], t[-1]), p_value=chance)
    return Verdict(healthy, healthy, [unexplained], [advice, *closest], cost)


def _departure(healthy: Explanation) -> int:
    """Where the log leaves the model. Fitted forcing hides that, so most of it is taken off."""
    kalman, variances = healthy.kalman, healthy.kalman.variances.copy()
    variances[kalman.seen.shape[1] :] /= 100
    stiff = Filter(kalman.model, np.maximum(variances, healthy.case.noise.low))
    return change_point(replace(healthy, kalman=stiff).fit.residuals, kalman.seen)


def _event(best: Explanation, index: int) -> Event:
    suspect, scans = best.suspects[index], best.without(index).scans
    plant, t = best.case.plant, best.case.log.t
    own = next((s for s in scans if (s.fault, s.kind) == suspect[:2]), scans[0])
    odds = np.zeros(len(plant.faults))
    for scan in scans:
        odds[scan.fault] += np.exp(scan.evidence - scans[0].evidence)
    rivals = [k for k in np.argsort(-odds) if k != own.fault and odds[k] >= RIVAL * odds[own.fault]]
    first, last = own.posterior.cumsum().searchsorted([0.025, 0.975])
    return Event(
        faults=tuple(plant.faults[k] for k in (suspect.fault, *rivals)),
        kind=suspect.kind,
        onset=float(t[suspect.onset]),
        onset_interval=(
            float(t[max(min(first, suspect.onset) - 1, 0)]),
            float(t[max(last, suspect.onset)]),
        ),
        size=float(best.fit.sizes[index]),
        stderr=max(own.stderr, float(best.fit.stderr[index] * best.case.inflation**0.5)),
        p_value=p_value(scans),
        probability=float(odds[suspect.fault] / odds.sum()),
        role=plant.roles[suspect.fault].name,
    )


def stuck_events(plant: Plant, log: Log, freezes: Sequence[Freeze]) -> Iterator[Event]:
    """A sensor can stick whether or not the plant lists a fault for it."""
    roles = zip(plant.faults, plant.roles, strict=True)
    listed = {role.channel: fault for fault, role in roles if role.name == "sensor"}
    for output, rows in freezes:
        name, onset = listed.get(output, f"{plant.outputs[output]} sensor"), float(log.t[rows[0]])
        readings = log.y[rows, output]
        reading, stderr = float(readings.mean()), float(readings.std() / len(rows) ** 0.5)
        interval = (float(log.t[max(rows[0] - 1, 0)]), float(log.t[rows[1]]))
        yield Event((name,), "stuck", onset, interval, reading, stderr, 0.0, 1.0, "sensor")


def assemble(log: Log, verdict: Verdict) -> Diagnosis:
    healthy, best, events, cautions, _ = verdict
    plant = best.case.plant
    alone = Explanation(best.case, best.sound, best.kalman, best.states) if best.suspects else best
    evidence = {name: np.zeros(len(log.t)) for name in plant.faults}
    for scan in alone.scans:
        name = plant.faults[scan.fault]
        evidence[name] = np.maximum(evidence[name], scan.chi2 * (scan.prior > 0))
    seen = {plant.faults[scan.fault] for scan in alone.scans}.union(*(e.faults for e in events))
    if unseen := [name_of(fault) for fault in plant.faults if fault not in seen]:
        cautions.append(f"This log cannot show: {', '.join(unseen)}.")
    before, after = (np.where(e.kalman.seen, e.fit.residuals, np.nan) for e in (alone, best))
    return Diagnosis(
        events=tuple(sorted(events, key=lambda event: event.onset)),
        p_value=min([p_value(healthy.scans), *(event.p_value for event in events)]),
        noise=Noise.of(plant, best.kalman.variances),
        cautions=tuple(cautions),
        plant=plant,
        t=log.t,
        y=log.y,
        signals=best.signals,
        before=before,
        after=after,
        evidence=evidence,
    )
