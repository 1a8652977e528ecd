"""Stands in for the laboratory: `python lab.py A B` measures both rates, and adds the row."""

import sys
from pathlib import Path

import numpy as np

DATA = Path(__file__).with_name("rates.csv")


def measure(a: float, b: float) -> None:
    rng = np.random.default_rng(len(DATA.read_text().splitlines()))
    r1, r2 = rng.normal(np.array([0.1, 0.01]) * a * b / (1 + 0.1 * a + 0.01 * b), [0.59, 0.048])
    with DATA.open("a") as file:
        file.write(f"{a:g},{b:g},{r1:.2f},{r2:.3f}\n")


if __name__ == "__main__":
    measure(*map(float, sys.argv[1:]))
