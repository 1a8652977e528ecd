"""Running a function at many points, on workers, without ever running one point twice."""

import os
import time
from collections.abc import Callable, MutableMapping
from functools import partial
from typing import Any, Self

import numpy as np
from numba.extending import is_jitted

from metaheuristics.compiled.arrays import Floats, Seed
from metaheuristics.execution.identity import fingerprint
from metaheuristics.execution.journal import Entry, Journal
from metaheuristics.execution.workers import Pool, Workers
from metaheuristics.support.errors import FailedRun, InputError, RunError

Checkpoint = str | os.PathLike[str] | Journal | None
"""A path, or an open `Journal`, whose evaluations are then taken on trust."""

FIRST_RUNS = 8  # if so many fail before any succeeds, the fault is not in the points
CHEAP_SECONDS = 0.005
CHEAP_BYTES = 64 << 20  # past this much from cheap runs, it is better to repeat than to store them


class Evaluator:
    """Calls `function(point)`, which returns any number of floats, for rows of points.

    With `vectorized`, the function gets (variables, n) and returns the n points on its last axis.
    With a `checkpoint`, each result is stored as it finishes, so a job that is run again from its
    start resumes. `identity` (by default a digest of the function) guards against reuse for
    another problem. A count of `workers` means processes, or threads if the function is jitted.
    """

    def __init__(
        self,
        function: Callable[[Floats], Any],
        workers: Workers = 1,
        vectorized: bool = False,
        checkpoint: Checkpoint = None,
        identity: str | None = None,
        threads: bool = False,
    ) -> None:
        self._pool = Pool(
            partial(_run, function, vectorized), workers, threads or is_jitted(function)
        )
        self._vectorized, self._owns_journal = vectorized, not isinstance(checkpoint, Journal)
        if checkpoint is None or isinstance(checkpoint, Journal):
            self.journal = checkpoint
        else:
            self.journal = Journal(checkpoint, identity or fingerprint(function))
        self.settings: MutableMapping[str, Any] = (
            {} if self.journal is None else self.journal.settings
        )
        self.calls = 0
        """The number of points that were run, and not found in the journal."""
        self.failures: list[Entry] = []
        """The runs among them that raised `FailedRun`."""
        self.has_worked = self.journal is not None and len(self.journal) > 0
        self._unstored: list[Entry] = []
        self._cheap_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.close()
        if self.journal is not None and self._owns_journal:
            self.journal.close()

    def batch_size(self, requested: int | None = None, own: int = 4) -> int | None:
        """The `batch_size` to use. Unless given, it is None until workers outnumber `own`."""
        if requested is not None:
            self.settings["batch_size"] = int(requested)
        raised = self._pool.size if self._pool.size > own else None
        kept: int | None = self.settings.setdefault("batch_size", raised)
        return kept

    def seed(self, rng: Seed) -> np.random.Generator:
        """A generator from `rng`. For None, a resumed run gets the one that it began with."""
        if rng is None:
            rng = self.settings.setdefault("entropy", np.random.SeedSequence().entropy)
        return np.random.default_rng(rng)

    def __call__(self, points: Floats) -> list[Floats]:
        """The output for each row. A failed run gives one NaN."""
        points = np.asarray(points, dtype=float)
        journal = self.journal
        outputs: list[Any] = [None if journal is None else journal.get(point) for point in points]
        missing = np.array([row for row, output in enumerate(outputs) if output is None], dtype=int)
        count = min(self._pool.size, missing.size) if self._vectorized else missing.size
        jobs = np.array_split(missing, count) if count else []
        for job, (entries, seconds) in self._pool.map(points[rows] for rows in jobs):
            self._keep(entries, seconds)
            for row, entry in zip(jobs[job], entries, strict=True):
                outputs[row] = entry.output
            if self._pool.is_serial:
                self._give_up_if_nothing_works()
        self._give_up_if_nothing_works()
        return outputs

    def _keep(self, entries: list[Entry], seconds: float) -> None:
        self.calls += len(entries)
        self.failures += [entry for entry in entries if entry.failure is not None]
        self.has_worked = self.has_worked or any(np.isfinite(e.output).any() for e in entries)
        if seconds < CHEAP_SECONDS * len(entries):
            self._cheap_bytes += sum(entry.output.nbytes + entry.point.nbytes for entry in entries)
            if self._cheap_bytes > CHEAP_BYTES:
                return
        if self.journal is not None:
            self._unstored += entries
            # Failures from a missing licence or a wrong path must not outlive their cause.
            if self.has_worked:
                self.journal.extend(self._unstored)
                self._unstored = []

    def _give_up_if_nothing_works(self) -> None:
        if not self.has_worked and len(self.failures) >= FIRST_RUNS:
            raise RunError(
                f"All of the first {len(self.failures)} runs failed. "
                f"The first said:\n{self.failures[0].failure}"
            )


def _run(
    function: Callable[[Floats], Any], vectorized: bool, points: Floats
) -> tuple[list[Entry], float]:
    began = time.perf_counter()
    try:
        if vectorized:
            outputs = by_point(function(points.T.copy()), len(points))
        else:
            outputs = as_numbers(function(points[0].copy())).reshape(1, -1)
        entries = list(map(Entry, points, outputs))
    except FailedRun as failure:
        entries = [Entry(point, np.full(1, np.nan), str(failure)) for point in points]
    return entries, time.perf_counter() - began


def as_numbers(returned: Any) -> Floats:
    """A copy, since functions often return the same buffer every time."""
    try:
        numbers = np.array(returned)
    except ValueError as error:
        raise InputError(f"The function must return numbers in a regular shape: {error}") from None
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"The function must return real numbers, not {returned!r:.200}.")
    return numbers.astype(float, copy=False)


def by_point(returned: Any, count: int) -> Floats:
    """What a vectorized function returned, with one row for each of the `count` points."""
    numbers = as_numbers(returned)
    if np.atleast_1d(numbers).shape[-1] != count:
        raise InputError(
            f"A vectorized function gets an array of (variables, {count} candidates) and must "
            f"return the candidates on its last axis, as in scipy. It returned {numbers.shape}."
        )
    return np.ascontiguousarray(numbers.reshape(-1, count).T)
