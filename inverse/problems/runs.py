"""Running a problem's model on batches of points: on workers, and never twice with a journal."""

from functools import partial
from typing import Self

import numpy as np

from inverse.models.functions import Interpreted
from inverse.models.model import Compiled, Forward
from metaheuristics.compiled.arrays import Flags, Floats
from metaheuristics.execution.evaluator import Checkpoint, Evaluator
from metaheuristics.execution.workers import Workers, count_workers, is_count

PATIENCE = 40  # failed runs, with no success, after which we ask the model why


class Runs:
    """Call it with points (n, d) for the flattened outputs (n, m), within a `with` block.

    `count` is the number of runs asked for, and `failures` how many of them gave NaN or infinity
    where `needed`. The journal holds outputs, so it outlives a change of data, noise or bounds.
    `seed(rng)` and `batch_size(requested)` are the `Evaluator`'s, and the same on resuming.
    """

    def __init__(
        self, forward: Forward, needed: Flags, workers: Workers = 1, checkpoint: Checkpoint = None
    ) -> None:
        self.forward, self.count, self.failures = forward, 0, 0
        self._needed, self._last = needed, np.empty((0, 0))
        compiled, plain = isinstance(forward, Compiled), checkpoint is None and is_count(workers)
        self.threads = 0
        """The threads for an optimiser that may run the model itself, in compiled code; or 0."""
        if compiled and (plain or not forward.costly):
            self.threads = count_workers(workers) if is_count(workers) else 1
        in_process = isinstance(forward, Compiled | Interpreted)
        self._direct = not forward.costly or (in_process and plain and workers == 1)
        whole = forward.vectorized and not (compiled and checkpoint is not None)
        self.evaluator = Evaluator(
            partial(_run_batch, forward) if whole else forward.run_one,
            workers if forward.costly else 1,
            vectorized=whole,
            checkpoint=checkpoint,
            threads=compiled,
        )
        self.seed, self.batch_size = self.evaluator.seed, self.evaluator.batch_size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.evaluator.__exit__(*error)

    def __call__(self, points: Floats) -> Floats:
        if self._direct:
            outputs = self.forward(points)
        else:
            outputs = np.empty((len(points), self.forward.size))
            for row, output in enumerate(self.evaluator(points)):
                outputs[row] = output  # a failed run is a single NaN
        tried, self._last = self.count, points
        self.count += len(points)
        if not np.isfinite(outputs).all():
            self.failures += int((~np.isfinite(outputs) & self._needed).any(axis=1).sum())
            if tried < PATIENCE <= self.count:
                self.explain_failure()
        return outputs

    def explain_failure(self) -> None:
        """If no run has worked, raise the error that the model meets, should there be one."""
        if 0 < self.count == self.failures and not self.evaluator.failures:
            self.count, self.failures = self.count + 1, self.failures + 1
            self.forward.explain_failure(self._last[-1])


def _run_batch(forward: Forward, points: Floats) -> Floats:
    return forward(points.T).T
