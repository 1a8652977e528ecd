"""`diagnose` a log, `monitor` it through a window, or pose it as a `Problem`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import ArrayLike

from inverse.faults.diagnosis import Diagnosis, Watch, name_of
from inverse.faults.examiner import Examiner, Options
from inverse.faults.inference.explanation import Explanation
from inverse.faults.inference.scanning import forcing_by
from inverse.faults.plants.linear import Plant
from inverse.faults.plants.log import read_log
from inverse.faults.plants.screening import screen
from metaheuristics.compiled.arrays import Floats
from metaheuristics.execution.threads import one_blas_thread
from metaheuristics.support.errors import InputError, unknown
from metaheuristics.support.progress import track

if TYPE_CHECKING:
    from inverse.problems.problem import Problem


@one_blas_thread
def diagnose(
    plant: Plant, t: ArrayLike, u: ArrayLike | None, y: ArrayLike, **options: Unpack[Options]
) -> Diagnosis:
    """Find the faults in a log: which, since when, how large and how surely.

    t: rising times (rows,). They may jitter, and rows may be lost.
    u, y: the inputs (rows, inputs), each held until the next row, and the readings (rows, outputs).
        NaN is missing. The plant may be unstable, and under feedback.
    noise: a `Noise`. What it leaves out is estimated.
    healthy: the time up to which the plant was sound, or a pair (from, to). The noise and the
        thresholds then come from that stretch.
    refit: whether constant offsets, and small errors in A and B, are fitted beside the faults. A
        fault that is older than the log then goes unseen. Default: if `healthy` is given.
    kinds: among "step", "drift" and "gain". Default: all. Stuck sensors are always looked for.
    onset: the time at which any fault began, if that is known.
    false_alarms: the share of healthy logs that may raise an alarm. Default: 0.005.
    max_faults: a log that needs more is called unexplained. Default: 4.
    """
    log = read_log(t, u, y, (len(plant.inputs), len(plant.outputs)), plant.dt)
    return Examiner.of(plant, log, options).diagnose(log)


def monitor(
    plant: Plant,
    t: ArrayLike,
    u: ArrayLike | None,
    y: ArrayLike,
    window: float,
    step: float | None = None,
    **options: Unpack[Options],
) -> Watch:
    """Diagnose each stretch of `window` time units, moving on by `step` (default: a quarter).

    The options are those of `diagnose`, and `false_alarms` is still for the whole log. A fault that
    is older than a window has its onset at the window's start, or with `refit` drops out of sight.
    """
    log = read_log(t, u, y, (len(plant.inputs), len(plant.outputs)), plant.dt)
    step = window / 4 if step is None else step
    if not np.median(log.steps) <= step <= window:
        raise InputError("step must be at least one sample long, and no longer than the window.")
    ends = np.append(np.arange(log.t[0] + window, log.t[-1] - step / 100, step), log.t[-1])
    examiner = Examiner.of(plant, log, options)
    examiner = replace(examiner, false_alarms=examiner.false_alarms / len(ends))
    windows = []
    with track("diagnosing", len(ends)) as update:
        for end in ends:
            windows.append(examiner.diagnose(log.part(log.between(end - window, end))))
            update(len(windows))
    return Watch(tuple(windows))


def as_problem(
    plant: Plant,
    t: ArrayLike,
    u: ArrayLike | None,
    y: ArrayLike,
    sizes: Mapping[str | int, tuple[float, float]],
    **options: Unpack[Options],
) -> "Problem":
    """Steps in several faults at one `onset`, as a problem for `calibrate` or `posterior`.

    `sizes` has the bounds of each fault to fit, and the options are those of `diagnose`. The
    observations are the whitened innovations, under the noise that the diagnosis finds.
    """
    from inverse.problems.problem import Problem

    for name in sizes.keys() - set(plant.faults):
        raise unknown("fault", name, map(str, plant.faults))
    log = read_log(t, u, y, (len(plant.inputs), len(plant.outputs)), plant.dt)
    examiner = Examiner.of(plant, log, options)
    noise = examiner.diagnose(log).noise.limits(plant)
    healthy = Explanation.healthy(replace(examiner, noise=noise).case(screen(log)[0]))
    faults, steps = [plant.faults.index(name) for name in sizes], log.steps
    basis = healthy.fit.basis.reshape(log.y.size, -1)

    def signature(theta: Floats) -> Floats:
        begun = np.clip((log.t + steps - theta[-1]) / steps, 0, 1)
        forcing = forcing_by(healthy.sound, faults, np.outer(begun, theta[:-1]))
        white, _ = healthy.kalman.forward(forcing, np.zeros((len(plant.A), len(faults))))
        total = white.sum(axis=2).ravel()
        return np.asarray(total - basis @ (basis.T @ total))

    bounds = {name_of(name): ends for name, ends in sizes.items()}
    observed = np.where(healthy.kalman.seen, healthy.fit.residuals, np.nan).ravel()
    return Problem(signature, bounds | {"onset": (log.t[0], log.t[-1])}, observed, sigma=1.0)
