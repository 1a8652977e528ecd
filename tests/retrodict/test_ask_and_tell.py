import subprocess
from pathlib import Path

import numpy as np
import pytest

from inverse.tables import read_table, write_table

ASKED = Path("runs/study-001/asked")
TIMES = np.arange(4.0)
CALIBRATE = "calibrate: {max_evals: 60, batch_size: 12}"


@pytest.fixture(autouse=True)
def _external(desk):
    desk.edit("study.yaml", "a * exp(-k * t)", "external")
    desk.edit("study.yaml", "calibrate: {}", CALIBRATE)


def results(keep=slice(None), **changes):
    """Do the runs that were asked for, last first, and write one table of them."""
    run, a, k = read_table(ASKED / "parameters.csv").numbers(["run", "a", "k"])[keep][::-1].T
    outputs = np.concatenate([one * np.exp(-rate * TIMES) for one, rate in zip(a, k, strict=True)])
    columns = {"run": run.repeat(4), "k": k.repeat(4), "y": outputs} | changes
    write_table("results.csv", {name: v for name, v in columns.items() if v is not None})
    return "results.csv"


def test_the_answer_is_that_of_a_direct_run(desk):
    while "needs" in desk("ask", "."):
        desk("tell", ".", results())
    assert not (ASKED / "parameters.csv").exists()
    desk.write("f.py", "import numpy as np\ndef f(t, a, k):\n    return a * np.exp(-k * t)")
    desk("run", ".", "--set", "model=f.py:f", "--out", "direct")
    by_hand, direct = (desk.result(f)["calibrate"] for f in ("runs/study-001", "direct"))
    for name in "ak":
        assert by_hand["parameters"][name]["value"] == pytest.approx(
            direct["parameters"][name]["value"], rel=1e-9
        )


def test_results_may_come_in_parts_and_runs_may_fail(desk):
    desk("ask", ".")
    assert "awaited: runs 11 12" in desk("tell", ".", results(slice(10)))
    desk("tell", ".", "--out", str(ASKED.parent), "results.csv")  # twice does no harm
    assert "needs 2 runs" in desk("ask", ".")
    assert "All runs" in desk("tell", ".", results(slice(1), y=[np.nan] * 4), "--failed", "12")
    desk("ask", ".")
    assert read_table(ASKED / "parameters.csv").numbers("run")[0] == 13


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"k": [0.5] * 4}, "line 2: k is 0.5, but run 1 was asked for"),
        ({"k": None}, "none of the parameters"),
        ({"run": [99] * 4}, "no run 99"),
        ({"run": None}, "Unknown column"),
        ({"y": [1, 2, 3, "x"]}, "line 5"),
    ],
)
def test_results_that_do_not_match_are_refused(desk, changes, message):
    desk("ask", ".")
    assert message in desk("tell", ".", results(slice(1), **changes), status=2)
    assert "needs 12 runs" in desk("ask", ".")


def test_a_result_cannot_be_changed_or_told_to_a_changed_study(desk):
    desk("ask", ".")
    desk("tell", ".", results(slice(1)))
    assert "told before" in desk("tell", ".", results(slice(1), y=[1] * 4), status=2)
    assert "as it is now" in desk("tell", ".", "results.csv", "--set", "seed=1", status=2)


def test_templates_give_each_run_a_folder(desk):
    desk.write("job.awk", 'BEGIN { print "t y"; for (t = 0; t < 9; t += 4) print t, {{a}}+{{k}} }')
    desk.edit("study.yaml", "external", "{name: external, templates: job.awk, along: t}")
    desk("ask", ".")
    assert "No results were found" in desk("tell", ".", status=2)
    for folder in ASKED.glob("run-*"):
        printed = subprocess.check_output(["awk", "-f", "job.awk"], cwd=folder)
        (folder / "stdout.log").write_bytes(printed)
    assert "All runs" in desk("tell", ".")
