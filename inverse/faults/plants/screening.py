"""What the readings show without a model: spikes, and sensors that have stopped moving."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inverse.faults.plants.log import MIN_ROWS, Log
from metaheuristics.compiled.arrays import Floats, Integers

SPIKE = 12.0  # median deviations from the neighbours' mean: 8 σ for Gaussian noise
FROZEN = 10  # times as long as a reading usually lasts
LIVELY = 30  # readings before a freeze that must show noise


class Freeze(NamedTuple):
    output: int
    rows: Integers


def screen(log: Log) -> tuple[Log, list[Freeze], int]:
    """Blank frozen readings and lone spikes. Returns the log, the freezes and the spikes' count."""
    y, freezes, spikes = log.y.copy(), [], 0
    moving = bool((np.fmax.reduce(y) > np.fmin.reduce(y)).any())
    for output, readings in enumerate(y.T):
        rows = np.flatnonzero(~np.isnan(readings))
        for run in _frozen(readings[rows]) if moving and len(rows) else ():
            freezes.append(Freeze(output, rows[run]))
            readings[rows[run]] = np.nan
        rows = np.flatnonzero(~np.isnan(readings))
        wild = rows[_spikes(readings[rows])]
        readings[wild], spikes = np.nan, spikes + len(wild)
    return log._replace(y=y), freezes, spikes


def _frozen(values: Floats) -> Iterator[slice]:
    """Runs of one value from a sensor whose noise, until then, was well above its resolution."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    lengths = np.diff(starts, append=len(values))
    if len(starts) == 1 and len(values) >= MIN_ROWS:
        yield slice(None)
    for run in np.flatnonzero(lengths > FROZEN * np.median(lengths)):
        before = values[max(starts[run] - LIVELY, 0) : starts[run]]
        levels = np.unique(before)
        if len(levels) > 4 and np.median(np.abs(np.diff(before, 3))) > 3 * np.diff(levels).min():
            yield slice(starts[run], starts[run] + lengths[run])


def _spikes(values: Floats) -> Integers:
    """Readings far from both neighbours, where those agree with each other."""
    if len(values) < MIN_ROWS:
        return np.empty(0, dtype=np.int64)
    deviation = np.abs(np.diff(values, 2)) / 2
    alone = np.abs(values[2:] - values[:-2]) < deviation
    usual = np.median(deviation) or np.inf
    return 1 + np.flatnonzero(alone & (deviation > SPIKE * usual))


def flat_tails(log: Log) -> Iterator[Freeze]:
    """Each sensor's last readings, as far back as they are a constant plus white noise."""
    for output, readings in enumerate(log.y.T):
        rows = np.flatnonzero(~np.isnan(readings))[::-1]
        values, length = readings[rows], MIN_ROWS
        if len(rows) < MIN_ROWS or np.ptp(values) == 0:
            continue
        for _ in range(3):
            level, noise = values[:length].mean(), np.mean(np.diff(values[:length]) ** 2) / 2
            fits = 3 * noise - (values - level) ** 2 + 1e-12 * values.var()
            length = max(int(fits.cumsum().argmax()) + 1, 3)
        if length >= MIN_ROWS and values[:length].var() <= 1.5 * noise + 1e-12 * values.var():
            yield Freeze(output, rows[:length][::-1])


def blanked(log: Log, freeze: Freeze) -> Log:
    y = log.y.copy()
    y[freeze.rows, freeze.output] = np.nan
    return log._replace(y=y)
