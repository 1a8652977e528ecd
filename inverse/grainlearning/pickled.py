"""Reading a .npy file that holds a pickled dict of arrays, without running anything in it.

The pickle gets stand-ins for NumPy's constructors, which only take note of their arguments.
"""

import contextlib
import pickle
import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from metaheuristics.compiled.arrays import Floats
from metaheuristics.support.errors import InputError


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = state[1]

    def decode(self, stored: bytes | str) -> Floats:
        if not re.fullmatch(r"[<>|=][biuf]\d+", code := self.order + self.code):
            raise TypeError("not numbers")
        raw = stored.encode("latin1") if isinstance(stored, str) else stored  # from Python 2
        return np.frombuffer(raw, code).astype(float)


class _Array:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, _, self.type, _, self.stored = state


class _Scalar:
    def __init__(self, kind: _Type, stored: bytes | str) -> None:
        self.type, self.stored = kind, stored

    def __float__(self) -> float:
        return float(self.type.decode(self.stored).item())


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        stand_ins = {"_reconstruct": _Array, "ndarray": _Array, "dtype": _Type, "scalar": _Scalar}
        if module.partition(".")[0] != "numpy" or name not in stand_ins:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which will not be run")
        return stand_ins[name]


def read_pickled(path: Path) -> dict[str, Floats]:
    """The entries that are numbers, each as a flat array."""
    try:
        with path.open("rb") as file:
            entries = _entries(file)
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(
            f"{path} is not a dict of arrays, as np.save writes it: {error}."
        ) from None
    columns = {}
    for name, value in entries.items():
        with contextlib.suppress(TypeError, ValueError, AttributeError, OverflowError):
            columns[str(name)] = _numbers(value)
    return columns


def _entries(file: BinaryIO) -> dict[Any, Any]:
    is_first = npy.read_magic(file) == (1, 0)
    header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    if not header(file)[2].hasobject:
        raise ValueError("it holds a plain array")
    (entries,) = _Unpickler(file, encoding="latin1").load().stored
    return dict(entries)


def _numbers(value: Any) -> Floats:
    if isinstance(value, _Array):
        return np.asarray(value.type.decode(value.stored))
    return np.array(
        [float(item) for item in (value if isinstance(value, list | tuple) else [value])]
    )
