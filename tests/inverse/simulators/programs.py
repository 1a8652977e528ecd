"""Small external programs, and a look at which of their processes are alive."""

import time
from contextlib import suppress

import numpy as np
import psutil

TIMES = np.linspace(0, 4, 9)
BOUNDS = {"a": (0, 10), "k": (0.01, 5)}

# Prints a * exp(-k t) at the times in inputs.csv.
DECAY = """#!/bin/sh
awk -v a="$1" -v k="$2" 'NR == 1 { print "t y"; next } { printf "%s %.17g\\n", $1, a * exp(-k * $1) }' inputs.csv
"""  # noqa: E501


def decay(a, k):
    return a * np.exp(-k * TIMES)


def script(path, text):
    path.write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def unreliable(log, crashes=20, hangs=5):
    """DECAY, but in those percentages of points it crashes, or hangs and logs its processes."""
    trouble = f"""
lot=$(($(echo "$@" | cksum | cut -d' ' -f1) % 100))
if [ $lot -lt {crashes} ]; then echo "diverged" >&2; exit 3; fi
if [ $lot -lt {crashes + hangs} ]; then sleep 600 & echo $$ $! >> '{log}'; wait; fi
"""
    return DECAY.replace("\n", trouble, 1)


def survivors(log, patience=5.0):
    """The processes listed in the file that are still alive after a short wait."""
    deadline = time.monotonic() + patience
    while (alive := [p for p in log.read_text().split() if _is_alive(int(p))]) and (
        time.monotonic() < deadline
    ):
        time.sleep(0.05)
    return alive


def _is_alive(number):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(number).status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
