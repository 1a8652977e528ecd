"""Write the simulated data of the examples aquifer and rival-models."""

import runpy
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "retrodict" / "examples"


def aquifer():
    rng, model = (
        np.random.default_rng(3),
        runpy.run_path(EXAMPLES / "aquifer/aquifer.py")["drawdown"],
    )
    field, lines = rng.random((8, 4)), ["well,x,y,drawdown"]
    for x, column in ((45, "A"), (115, "B"), (185, "C"), (255, "D")):
        for y, row in ((25, 1), (75, 2), (125, 3)):
            fall = model(np.array([x]), np.array([y]), field)[0] + rng.normal(0, 0.02)
            lines.append(f"{column}{row},{x},{y}," + ("" if column == "C" else f"{fall:.2f}"))
    (EXAMPLES / "aquifer/wells.csv").write_text("\n".join(lines) + "\n")


def rival_models():
    lab = runpy.run_path(EXAMPLES / "rival-models/lab.py")
    lab["DATA"].write_text("a,b,r1,r2\n")
    for design in ((20, 20), (30, 20), (20, 30), (30, 30), (25, 25)):
        lab["measure"](*design)


if __name__ == "__main__":
    aquifer()
    rival_models()
