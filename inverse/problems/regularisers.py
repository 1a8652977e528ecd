"""Penalties Ω on a profile. Calibration minimises χ² + α Ω.

Each is a sum of one convex function over the entries of `operator @ profile - offset`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from metaheuristics.compiled.arrays import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Rule = Literal["auto", "discrepancy", "gcv", "l-curve"]


@dataclass(frozen=True)
class Regulariser(ABC):
    """`alpha` is the penalty's weight, or the rule that chooses it.

    "auto" is the discrepancy principle if the noise is known, and otherwise generalised
    cross-validation ("gcv"). "l-curve" takes the corner of the curve of misfit against penalty.
    """

    _: KW_ONLY
    alpha: float | Rule = "auto"

    @abstractmethod
    def operator(self, shape: tuple[int, ...]) -> "csr_array":
        """The matrix that takes a flattened profile to the quantities that are penalised."""

    @abstractmethod
    def terms(self, values: Floats, profile: Floats, span: float) -> tuple[Floats, Floats, Floats]:
        """Each quantity's penalty, its slope, and a curvature with which Newton steps descend.

        `values` is `operator @ profile` along the last axis; `span` is the width of the bounds.
        """

    def fault(self, shape: tuple[int, ...], bounds: tuple[float, float]) -> str:
        """Why this cannot regularise such a profile, or nothing."""
        if self.alpha in get_args(Rule):
            return ""
        if isinstance(self.alpha, str) or not 0 <= self.alpha < math.inf:
            rules = ", ".join(get_args(Rule))
            return f"alpha must be a number from 0 up or one of {rules}, not {self.alpha!r}"
        return ""


@dataclass(frozen=True)
class Tikhonov(Regulariser):
    """The sum of squared values (order 0), steps (1) or bends (2). It favours smooth profiles."""

    order: int = 2

    def operator(self, shape: tuple[int, ...]) -> "csr_array":
        return _differences(shape, self.order)

    def terms(self, values: Floats, profile: Floats, span: float) -> tuple[Floats, Floats, Floats]:
        return values**2, 2 * values, np.full_like(values, 2.0)

    def fault(self, shape: tuple[int, ...], bounds: tuple[float, float]) -> str:
        if self.order not in (0, 1, 2):
            return f"Tikhonov's order must be 0, 1 or 2, not {self.order!r}"
        if min(shape) <= self.order:
            return f"Tikhonov of order {self.order} needs more than {self.order} points each way"
        return super().fault(shape, bounds)


def _differences(shape: tuple[int, ...], order: int) -> "csr_array":
    """Differences of the given order along each axis of a flattened grid."""
    from scipy import sparse

    identity = sparse.eye_array(math.prod(shape), format="csr")
    if order == 0:
        return identity
    cells = np.arange(math.prod(shape)).reshape(shape)
    blocks = []
    for axis in range(len(shape)):
        windows = np.lib.stride_tricks.sliding_window_view(cells, order + 1, axis=axis)
        stencil = np.diff(np.eye(order + 1), order, axis=0)[0]
        blocks.append(sum(w * identity[windows[..., k].ravel()] for k, w in enumerate(stencil)))
    return sparse.vstack(blocks, format="csr")
