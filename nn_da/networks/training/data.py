"""A user's arrays, checked and given regular shapes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import norm

from metaheuristics.compiled.arrays import Flags, Floats, Integers
from metaheuristics.support.errors import InputError
from nn_da.networks.network import Network, column_names, named_columns


@dataclass(frozen=True)
class Data:
    """A table in the user's units. NaN marks what is unknown."""

    x: Floats  # (rows, inputs)
    y: Floats  # (rows, outputs)
    gradients: Floats | None  # (rows, outputs, inputs)
    row_weights: Floats  # (rows,)
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]

    def shape(self) -> tuple[int, int, int]:
        """The number of inputs, of outputs, and of values and derivatives to fit."""
        channels = 1
        if self.gradients is not None:
            channels += int(np.count_nonzero(~np.isnan(self.gradients).all(axis=(0, 1))))
        return self.x.shape[1], self.y.shape[1], self.y.size * channels

    def pairs(self, network: Network, rows: Integers) -> Iterator[tuple[str, Floats, Floats]]:
        """The name, data and network's answers for each output, then each known derivative."""
        yield from zip(
            self.output_names, self.y[rows].T, network.predict(self.x[rows]).T, strict=True
        )
        if self.gradients is not None:
            given, found = self.gradients[rows], network.jacobian(self.x[rows])
            for j, i in np.argwhere(~np.isnan(given).all(axis=0)):
                name = f"d{self.output_names[j]}/d{self.input_names[i]}"
                yield name, given[:, j, i], found[:, j, i]

    def errors(self, network: Network, rows: Integers) -> dict[str, float]:
        """The weighted RMS error of each of the `pairs` that has data in these rows."""
        errors = {}
        for name, given, found in self.pairs(network, rows):
            if (known := ~np.isnan(given)).any():
                shares = self.row_weights[rows][known] / self.row_weights[rows][known].sum()
                errors[name] = float(
                    norm((found - given)[known] * np.sqrt(shares), check_finite=False)
                )
        return errors

    def usable(self) -> Flags:
        """The rows that have all their inputs, some weight, and something to fit."""
        known = ~np.isnan(self.y).all(axis=1)
        if self.gradients is not None:
            known |= ~np.isnan(self.gradients).all(axis=(1, 2))
        return np.asarray(known & ~np.isnan(self.x).any(axis=1) & (self.row_weights > 0))


def check_data(
    x: ArrayLike,
    y: ArrayLike,
    gradients: ArrayLike | None,
    row_weights: ArrayLike | None,
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    like: Network | None = None,
) -> Data:
    """Refuse what cannot be trained on. With `like`, the columns must be that network's."""
    if like is not None:
        x = named_columns(x, like.input_names, "x")
        y = named_columns(y, like.output_names, "y")
        input_names, output_names = like.input_names, like.output_names
    inputs, outputs = _columns(x, "x"), _columns(y, "y")
    rows = len(inputs)
    if len(outputs) != rows:
        raise InputError(f"x has {rows} rows but y has {len(outputs)}; give one example per row.")
    if like is not None and (inputs.shape[1], outputs.shape[1]) != (like.sizes[0], like.sizes[-1]):
        raise InputError(f"x {inputs.shape} and y {outputs.shape} do not fit the start, {like}.")
    weights = np.ones(rows) if row_weights is None else _numbers(row_weights, "row_weights")
    if weights.shape != (rows,) or not (weights >= 0).all():
        raise InputError(f"row_weights must be {rows} numbers, none of them negative or NaN.")
    shape = (rows, outputs.shape[1], inputs.shape[1])
    return Data(
        inputs,
        outputs,
        None if gradients is None else _gradients(gradients, shape),
        weights,
        _names(x, input_names, inputs.shape[1], "x"),
        _names(y, output_names, outputs.shape[1], "y"),
    )


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.ma.filled(np.asanyarray(values, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}.") from None
    if np.isinf(array).any():
        place = ", ".join(map(str, np.argwhere(np.isinf(np.atleast_1d(array)))[0]))
        raise InputError(
            f"{name}[{place}] is infinite. Correct it, or mark it as missing with NaN."
        )
    return np.asarray(array)


def _columns(values: ArrayLike, name: str) -> Floats:
    array = _numbers(values, name)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise InputError(f"{name} must be (rows, columns), but has shape {array.shape}.")
    return array if array.ndim == 2 else array[:, None]


def _gradients(values: ArrayLike, shape: tuple[int, int, int]) -> Floats:
    array = _numbers(values, "gradients")
    if array.shape[:1] != shape[:1] or array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise InputError(
            f"gradients must be (rows, outputs, inputs) = {shape}, with NaN for the derivatives "
            f"that are unknown, but has shape {array.shape}."
        )
    return array.reshape(shape)


def _names(values: Any, names: Sequence[str] | None, count: int, letter: str) -> tuple[str, ...]:
    """The given names, else those of a data frame's columns or of a series."""
    if names is not None:
        return column_names(names, count, letter)
    own = list(getattr(values, "columns", [getattr(values, "name", None)]))
    named = len(own) == count and all(isinstance(name, str) for name in own)
    return column_names(own if named else None, count, letter)
