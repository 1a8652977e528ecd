"""Running a problem's model on batches of points: on workers, and never twice with a journal."""

import os
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import numpy as np

import metaheuristics
from inverse.models.model import Forward
from metaheuristics.compiled.arrays import Flags, Floats, Seed

Checkpoint = str | os.PathLike[str] | None
PATIENCE = 40  # failed runs, with no success, after which we ask the model why


class Runs(ExitStack):
    """Call it with points (n, d) for the flattened outputs (n, m), within a `with` block.

    `count` is the number of runs asked for, and `failures` how many of them gave NaN or infinity
    where `needed`. The journal holds outputs, so it outlives a change of data, noise or bounds.
    """

    def __init__(
        self, forward: Forward, needed: Flags, workers: Any = 1, checkpoint: Checkpoint = None
    ) -> None:
        super().__init__()
        self.forward, self.count, self.failures = forward, 0, 0
        self._needed, self._workers, self._checkpoint = needed, workers, checkpoint
        self._evaluator: Any = None
        self.direct = (workers == 1 and checkpoint is None) or not forward.costly
        """Whether the model is simply called, with no workers or journal in between."""

    def __enter__(self) -> Self:
        if self._checkpoint is not None or not self.direct:
            vectorized = self.forward.vectorized
            self._evaluator = self.enter_context(
                metaheuristics.Evaluator(
                    partial(_run_batch if vectorized else _run_point, self.forward),
                    workers=1 if self.direct else self._workers,
                    vectorized=vectorized,
                    checkpoint=self._checkpoint,
                )
            )
        return self

    def __call__(self, points: Floats) -> Floats:
        outputs = self.forward(points) if self.direct else np.array(self._evaluator(points))
        tried = self.count
        self.count += len(points)
        self.failures += int((~np.isfinite(outputs) & self._needed).any(axis=1).sum())
        if tried < PATIENCE <= self.count == self.failures:
            self.forward.explain_failure(points[-1])
        return outputs

    def seed(self, rng: Seed) -> np.random.Generator:
        """A generator that is the same on resuming, even if `rng` is None."""
        generator: np.random.Generator = (
            np.random.default_rng(rng) if self._evaluator is None else self._evaluator.seed(rng)
        )
        return generator

    def batch_size(self, requested: int | None = None) -> int | None:
        """A batch size that keeps the workers busy, and that is the same on resuming."""
        size: int | None = requested if self.direct else self._evaluator.batch_size(requested)
        return size


def _run_point(forward: Forward, point: Floats) -> Floats:
    outputs: Floats = forward(point[None])[0]
    return outputs


def _run_batch(forward: Forward, points: Floats) -> Floats:
    return forward(points.T).T
