"""An emulator of the model's outputs that is exact where it matters: among the likeliest runs."""

import numpy as np
from scipy.special import chdtri

from inverse.bayes.archive import Archive
from inverse.bayes.score import Score, in_chunks
from inverse.emulation.emulator import Emulator
from metaheuristics.compiled.arrays import Flags, Floats, Integers
from metaheuristics.execution.threads import one_blas_thread

KERNEL = "matern52"
MAX_TRAINING = 600
NEGLIGIBLE = 1e-3  # a pattern in the outputs of this many σ, over all runs and observations
WILD = 1e12  # as a ratio of sums of squares
BULK = 1e-3  # the share of a Gaussian posterior that lies outside its bulk


class Surrogate:
    """Emulates the principal components of the outputs' change from the best run, in units of σ.

    It learns from the runs that are likeliest, or that the `earlier` surrogate took to be.
    """

    def __init__(self, archive: Archive, score: Score, earlier: "Surrogate | None") -> None:
        self.cube, outputs = archive.cube, archive.outputs
        best = outputs[np.nanargmax(score(outputs))]
        self.score = score = score.around(best, self.cube.size)
        scores = score(outputs)
        believed = np.maximum(scores, earlier.scores(archive.places)) if earlier else scores
        usable = np.isfinite(scores) & _is_tame(score, outputs, self.cube.size)
        self.rows = _likeliest(np.where(usable, believed, np.nan), self.cube.size)
        self._best: Floats = best
        self._true_scores = scores[self.rows]
        with np.errstate(invalid="ignore"):  # outputs that are not compared may be infinite
            self._components, self._patterns = self._reduce(outputs[self.rows] - best)
        remoteness = (self._components**2).sum(axis=1)
        self.emulator: Emulator = Emulator(
            self.cube.centred(archive.places[self.rows]),
            self._components,
            KERNEL,
            scale=1.0,
            slack=(remoteness / (remoteness.max() or 1.0)) ** 2,
            start=earlier.emulator.hyperparameters if earlier else None,
        )
        noise = score.likelihood
        white = np.vstack([noise.whiten(best), -noise.whiten_changes(self._patterns)])
        by_output = white.reshape(len(white), *noise.observed.shape).transpose(2, 0, 1).copy()
        self._products = by_output @ by_output.transpose(0, 2, 1)

    def outputs(self, places: Floats) -> Floats:
        return self._best + self.emulator.mean(self.cube.centred(places)) @ self._patterns

    def scores(self, places: Floats) -> Floats:
        return self._score(self.emulator.mean(self.cube.centred(places)))

    def variance(self, places: Floats, other: Floats | None = None) -> Floats:
        """The expected square of the error, over all observations and in units of σ."""
        other = None if other is None else self.cube.centred(other)
        doubt = self.emulator.doubt(self.cube.centred(places), other)
        return np.asarray(doubt * self.emulator.amplitude.sum())

    def error(self, posterior: Floats) -> float:
        """How wrong the log-likelihood typically is among these draws.

        It is the worse of what the emulator expects, and what leaving out each run in the bulk of
        the posterior shows. Without enough such runs it is infinite.
        """
        predicted = self._score(self._components - self.emulator.left_out_errors())
        edge = self.scores(posterior).max() - chdtri(self.cube.size, BULK) / 2
        errors = (predicted - self._true_scores)[np.maximum(predicted, self._true_scores) > edge]
        if len(errors) < self.cube.size + 3:
            return np.inf
        expected = np.sqrt(self.variance(posterior).mean())
        return float(max(np.hypot.reduce(errors) / len(errors) ** 0.5, expected))

    @one_blas_thread
    def _reduce(self, changes: Floats) -> tuple[Floats, Floats]:
        """Components (runs, r) and patterns (r, m), whose product is nearly the changes."""
        noise = self.score.likelihood
        factors = self.score.factors(self.score.sums(self._best[None])[0])
        white = noise.whiten_changes(changes) / np.tile(factors, len(noise.observed))
        if white.shape[1] > len(white):
            white = np.transpose(np.linalg.qr(white.T, mode="r"))
        loadings, sizes, _ = np.linalg.svd(white, full_matrices=False)
        kept = max(1, (sizes > max(NEGLIGIBLE, 1e-12 * sizes[0])).sum())
        loadings, sizes = loadings[:, :kept], np.maximum(sizes[:kept], NEGLIGIBLE)
        return loadings * sizes, (loadings / sizes).T @ changes

    def _score(self, components: Floats) -> Floats:
        if not self.score.is_quadratic:
            return in_chunks(
                lambda some: self.score(self._best + some @ self._patterns),
                components,
                len(self._best),
            )
        # A quadratic form in the components, so the cost does not grow with the record.
        terms = np.column_stack([np.ones(len(components)), components])
        return self.score.of_squares(np.einsum("knr,nr->nk", terms @ self._products, terms))


def _is_tame(score: Score, outputs: Floats, size: int) -> Flags:
    """Which runs are not so wild that rounding their outputs would drown the best few."""
    with np.errstate(over="ignore"):
        squares = score.sums(outputs)[0].sum(axis=1)
    return np.asarray(squares / WILD <= np.sort(squares)[size + 2])


def _likeliest(scores: Floats, size: int) -> Integers:
    """The runs to learn from. Those with the worst fit would only stretch the emulator."""
    usable = int(np.isfinite(scores).sum())
    count = min(max(0.7 * usable, 3 * size + 6), max(30 * size, usable / 3), MAX_TRAINING, usable)
    return np.argsort(-scores, kind="stable")[: int(count)]
