"""The result of many calibrations."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from inverse.calibration.named import ByName
from inverse.problems.parameters import Space
from metaheuristics.compiled.arrays import Flags, Floats, Integers
from metaheuristics.support.plots import figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Fits:
    """A row for each fit. `x` and `stderr` are (fits, d), and `stderr["k"]` is one column.

    `fun` is χ², or the plain sum of squares if σ is not known. A standard error is infinite on a
    bound, or where the data do not determine the value. A row that has no observations, or whose
    runs all failed, is NaN.
    """

    parameters: Space
    x: Floats
    _stderr: Floats
    fun: Floats
    nfev: Integers

    @property
    def params(self) -> dict[str, Floats]:
        """The values by name, with the fits along the first axis."""
        named = ByName.of(self.x, self.parameters)
        return {name: named[name] for name in self.parameters}

    @property
    def stderr(self) -> ByName:
        return ByName.of(self._stderr, self.parameters)

    @property
    def success(self) -> Flags:
        return ~np.isnan(self.fun)

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        lacking = "" if self.success.all() else f", {(~self.success).sum():,} without a result"
        lines = [f"{len(self):,} fits ({self.nfev.sum():,} runs{lacking})"]
        for name in self.parameters.scalars:
            values, errors = self.params[name][self.success], self.stderr[name][self.success]
            low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
            text = f"{name}: median {middle:.4g}, 90% from {low:.4g} to {high:.4g}"
            text += f", typically ± {np.median(errors):.2g}"
            doubted = np.isinf(errors).sum()
            lines.append(text + (f"; {doubted:,} on a bound or not determined" if doubted else ""))
        return "\n  ".join(lines)

    def plot(self) -> "Figure":
        """A histogram of each parameter over the fits."""
        canvas, panels = figure(len(self.parameters))
        for (name, values), axes in zip(self.params.items(), panels, strict=True):
            axes.hist(values[self.success].ravel(), bins=50)
            axes.set(xlabel=name, ylabel="fits")
        return canvas
