"""The NIST StRD nonlinear regression problems, read from their own files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Dataset:
    name: str
    formula: str  # in terms of b1, b2, ... and x (x1 and x2 for Nelson)
    x: np.ndarray  # (n,) or (2, n)
    y: np.ndarray
    certified: np.ndarray
    stderr: np.ndarray
    rss: float

    @property
    def model(self) -> Callable:
        """`model(b, x)`, which Numba can compile."""
        body = re.sub(r"\bb(\d)", lambda match: f"b[{int(match[1]) - 1}]", self.formula)
        body = body.replace("x1", "x[0]").replace("x2", "x[1]")
        names = {name: getattr(np, name) for name in ("exp", "sin", "cos", "arctan", "pi")}
        return eval(f"lambda b, x: {body}", names)

    @property
    def target(self):
        """The residual sum of squares that counts as solved."""
        return 1e-20 if self.name == "Lanczos1" else 1.0001 * self.rss

    def box(self, kind, rng):
        """Bounds that hide the answer: B spans four decades of the right sign, C spans zero."""
        c, u = self.certified, rng.uniform(0.1, 0.9, self.certified.size)
        if kind == "B":
            return np.sort([c / 10 ** (4 * u), c * 10 ** (4 - 4 * u)], axis=0).T
        return np.column_stack([c - 20 * abs(c) * u, c + 20 * abs(c) * (1 - u)])


def read(path: Path) -> Dataset:
    text = path.read_text()
    formula = re.search(r"^\s*(?:y|log\[y\])\s*=(.*?)\+\s*e\s*$", text, re.S | re.M)[1]
    table = np.array(re.findall(r"^\s*b\d+\s*=\s*\S+\s+\S+\s+(\S+)\s+(\S+)", text, re.M), float)
    y, *x = np.loadtxt(text.splitlines()[60:]).T.copy()
    return Dataset(
        name=path.stem,
        formula=" ".join(formula.replace("[", "(").replace("]", ")").split()),
        x=x[0] if len(x) == 1 else np.array(x),
        y=np.log(y) if path.stem == "Nelson" else y,
        certified=table[:, 0].copy(),
        stderr=table[:, 1].copy(),
        rss=float(re.search(r"Residual Sum of Squares:\s*(\S+)", text)[1]),
    )


def read_all(public_data: Path) -> list[Dataset]:
    return [read(path) for path in sorted((public_data / "nist").glob("*.dat"))]
