"""Compiled kernels are reused by later processes, and never when their sources have changed."""

import subprocess
import sys

import numba
import numpy as np

from metaheuristics import minimize

NEW_OBJECTIVE = """
import numba, numpy as np
from numba.core import event
from metaheuristics import minimize

@numba.njit
def unseen(x):
    return abs(x[0] - 3) + x[1] ** 4

with event.install_recorder("numba:run_pass") as passes:
    minimize(unseen, [(-5, 5)] * 2, max_evals=5000, rng=0)
print(*{step.data["module"] for _, step in passes.buffer})
"""


def python(code):
    command = [sys.executable, "-B", "-c", code]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_second_process_compiles_only_its_own_objective():
    minimize(numba.njit(lambda x: np.sum(x)), [(0, 1)], max_evals=10)
    compiled = python(NEW_OBJECTIVE).split()
    assert "__main__" in compiled
    assert not [module for module in compiled if module.startswith("metaheuristics")]


def test_editing_a_callee_recompiles_its_caller(tmp_path):
    package = tmp_path / "mine"
    package.mkdir()
    header = "from metaheuristics.compiled.kernels import kernel\n"
    (package / "caller.py").write_text(
        f"{header}from mine.callee import inner\n@kernel\ndef outer():\n    return inner()\n"
    )
    for value in (1, 2):
        (package / "callee.py").write_text(f"{header}@kernel\ndef inner():\n    return {value}\n")
        found = f"import sys; sys.path.append({str(tmp_path)!r})"
        assert int(python(f"{found}; from mine.caller import outer; print(outer())")) == value


DESCENT = """
from scipy.optimize import rosen
from metaheuristics import QuasiNewton, minimize

print(minimize(rosen, [(-5, 5)] * 10, QuasiNewton(), max_evals=1000, rng=1).history.tolist())
"""


def test_the_run_that_compiles_gives_the_digits_of_later_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert python(DESCENT) == python(DESCENT)
