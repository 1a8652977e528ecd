"""From many columns to a few scores, and for a target back again."""

from typing import Any

import numpy as np
from scipy.fft import dct, idct
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.utils.extmath import randomized_svd

from inverse.evidence.regression import left_out
from metaheuristics.compiled.arrays import Floats
from metaheuristics.support.errors import InputError

MAX_DATA_COMPONENTS = 200
MAX_TARGET_COMPONENTS = 128
EXACT_UP_TO = 400  # rows or columns; past that a randomised SVD keeps the time linear
LONG_CURVE = 40  # columns
RANK_TOLERANCE = 1e-6
LEVELS = np.linspace(-2.4, 2.4, 9)  # the normal scores between which the warp is straight


def spread(columns: Floats) -> Floats:
    """Standard deviations, with 1 for a column that varies by no more than rounding."""
    sizes = columns.std(axis=0)
    return np.where(sizes > 1e-13 * np.abs(columns[0]), sizes, 1.0)


def principal_axes(centred: Floats, most: int) -> Floats:
    """Up to `most` orthonormal directions (columns, k), without those in which nothing varies."""
    if min(centred.shape) > EXACT_UP_TO:
        _, sizes, axes = randomized_svd(centred, most, n_iter=2, random_state=0)
        return np.asarray(axes[sizes > RANK_TOLERANCE * sizes[0]].T)
    wide = centred.shape[1] > len(centred)
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = np.flatnonzero(squares > RANK_TOLERANCE**2 * squares[-1])[::-1][:most]
    return centred.T @ vectors[:, kept] / np.sqrt(squares[kept]) if wide else vectors[:, kept]


class NormalScores:
    """A rising map of each column that makes its values about Gaussian."""

    def __init__(self, columns: Floats) -> None:
        ranks = np.rint(ndtr(LEVELS) * (len(columns) - 1)).astype(int)
        self._knots = np.sort(columns, axis=0)[ranks]
        # Tied values, such as zeros before a plume arrives, must not make a cliff.
        self._widths = np.maximum(np.diff(self._knots, axis=0), 1e-3 * spread(columns))

    def __call__(self, columns: Floats) -> Floats:
        scores = np.zeros(columns.shape)
        for piece, width in enumerate(self._widths):
            low, high = -2 * (piece == 0), 1 + 2 * (piece == len(self._widths) - 1)
            scores += np.clip((columns - self._knots[piece]) / width, low, high)
        return scores


class DataReduction:
    """The leading principal components of the data: as many as help to predict the target.

    The axes come from the `clean` runs, where noise cannot tilt them. Smoothing does the same for
    curves that came with their noise.
    """

    def __init__(
        self, clean: Floats, noisy: Floats, target: Floats, *, warped: bool, smoothed: bool
    ) -> None:
        self._warp = NormalScores(noisy) if warped else np.asarray
        signal = self._warp(clean)
        seen = signal if noisy is clean else self._warp(noisy)
        scale = spread(seen if noisy is clean else seen - signal)
        self._centre = signal.mean(axis=0)
        most = min(MAX_DATA_COMPONENTS, len(clean) // 2)
        standard = (signal - self._centre) / scale
        if smoothed:
            slow = dct(standard, norm="ortho")[:, : len(scale) // 5]
            axes = idct(principal_axes(slow, most), n=len(scale), axis=0, norm="ortho")
        else:
            axes = principal_axes(standard, most)
        axes = axes / scale[:, None]
        self.error, count = _best_count((seen - self._centre) @ axes, target)
        self._axes = axes[:, :count]

    def transform(self, data: Floats) -> Floats:
        return np.asarray((self._warp(data) - self._centre) @ self._axes)


def reduce_data(clean: Floats, noisy: Floats, target: Floats) -> DataReduction:
    """The way to reduce the data that best predicts the target."""
    smoothings = (False, True) if noisy is clean and clean.shape[1] >= LONG_CURVE else (False,)
    options = (
        DataReduction(clean, noisy, target, warped=warped, smoothed=smoothed)
        for warped in (False, True)
        for smoothed in smoothings
    )
    return min(options, key=lambda reduction: reduction.error)


def _best_count(scores: Floats, target: Floats) -> tuple[float, int]:
    """The least error of a regression on the first few scores, over runs left out."""
    if not scores.size:
        return np.inf, 0
    basis = np.linalg.qr(scores - scores.mean(axis=0))[0]
    residuals, leverage = target - target.mean(axis=0), np.full(len(basis), 1 / len(basis))
    counts = np.unique(np.geomspace(1, basis.shape[1], 24).round().astype(int))
    errors = []
    for added in np.split(basis, counts[:-1], axis=1):
        residuals = residuals - added @ (added.T @ residuals)
        leverage += (added**2).sum(axis=1)
        errors.append(float((left_out(residuals, leverage) ** 2).sum()))
    # A straight line cannot tell whether the first few matter, so they stay.
    return min(errors), max(int(counts[np.argmin(errors)]), min(3, basis.shape[1]))


def is_gaussian(columns: Floats) -> bool:
    """Whether skewness and kurtosis are small, or no larger than chance would make them."""
    some = columns[:, :: 1 + columns.shape[1] // 500]
    standard = (some - some.mean(axis=0)) / spread(some)
    squares = standard**2
    skewness, excess = (squares * standard).mean(axis=0), (squares**2).mean(axis=0) - 3
    return bool(np.mean(skewness**2 + excess**2 / 4) < 0.1 + 30 / len(columns))


class Quantiles:
    """A target's `scores` by rank, which are exactly Gaussian, and the way back from them."""

    def __init__(self, columns: Floats) -> None:
        self._sorted = np.sort(columns, axis=0)
        self.scores: Floats = ndtri((rankdata(columns, axis=0) - 0.5) / len(columns))

    def values(self, scores: Floats) -> Floats:
        runs = len(self._sorted)
        places = np.clip(ndtr(scores) * runs - 0.5, 0, runs - 1)
        below = np.minimum(places.astype(int), runs - 2)
        low, high = (np.take_along_axis(self._sorted, below + k, axis=0) for k in (0, 1))
        return np.asarray(low + (places - below) * (high - low))


class TargetReduction:
    """The principal components of a target, after the user's `pipeline`, and by rank if `ranked`.

    What they or the pipeline leave out is not lost: each draw gets that part of a random run.
    """

    def __init__(self, target: Floats, pipeline: Any = None, *, ranked: bool) -> None:
        self._pipeline = fitted(pipeline, target, "target_pipeline", invertible=True)
        columns = self._pipeline.transform(target)
        self._outer = _remainder(target, self._pipeline.inverse_transform(columns))
        self._quantiles = Quantiles(columns) if ranked else None
        columns = self._quantiles.scores if self._quantiles else columns
        self._centre, scale = columns.mean(axis=0), spread(columns)
        standard = (columns - self._centre) / scale
        most = min(MAX_TARGET_COMPONENTS, len(target) // 4)
        axes = principal_axes(standard, most)
        self.scores: Floats = standard @ axes
        self.total = float(np.vdot(standard, standard))
        """The sum of squares of the standardised target, of which `scores` hold a part."""
        self._back = axes.T * scale
        self._inner = _remainder(columns, self.scores @ self._back + self._centre)
        self._floor = np.where(target.min(axis=0) >= 0, 0.0, -np.inf)

    def restore(self, scores: Floats, rng: np.random.Generator) -> Floats:
        """Targets (n, cells) in their own units. One that no run makes negative stays so."""
        runs = rng.integers(len(self.scores), size=len(scores))
        columns = scores @ self._back
        columns += self._centre
        if self._inner is not None:
            columns += self._inner[runs]
        columns = self._quantiles.values(columns) if self._quantiles else columns
        target = self._pipeline.inverse_transform(columns)
        if self._outer is not None:
            target += self._outer[runs]
        return np.asarray(np.maximum(target, self._floor, out=target))


def _remainder(whole: Floats, part: Floats) -> Floats | None:
    if part is whole:
        return None
    rest = whole - part
    return rest if (np.ptp(rest, axis=0) > 1e-7 * spread(whole)).any() else None


class Step:
    """A fitted copy of a user's transformer, or with None a step that changes nothing."""

    def __init__(self, transformer: Any, name: str) -> None:
        self._transformer, self._name = transformer, name

    def transform(self, values: Floats) -> Floats:
        return self._apply("transform", values)

    def inverse_transform(self, values: Floats) -> Floats:
        return self._apply("inverse_transform", values)

    def _apply(self, method: str, values: Floats) -> Floats:
        if self._transformer is None:
            return values
        result = np.array(getattr(self._transformer, method)(values.copy()), dtype=float)
        if not np.isfinite(result).all():
            raise InputError(f"The {method} of {self._name} gave NaN or infinity.")
        return result


def fitted(transformer: Any, values: Floats, name: str, *, invertible: bool = False) -> Step:
    if transformer is None:
        return Step(None, name)
    for method in ("fit", "transform", "inverse_transform")[: 2 + invertible]:
        if not hasattr(transformer, method):
            raise InputError(f"{name} must be a scikit-learn transformer that has {method}.")
    return Step(clone(transformer).fit(values.copy()), name)
