"""The folders iter0, iter1, ... in which GrainLearning leaves its simulations."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inverse.bayes.archive import FinishedRuns
from inverse.grainlearning.pickled import read_pickled
from inverse.grainlearning.samples import read_samples
from inverse.problems.problem import Problem
from inverse.tables import read_table
from metaheuristics.compiled.arrays import Floats
from metaheuristics.support.errors import InputError

TOLERANCE = 1e-5  # between a table and a run's own record of its parameters
NEW_NAME = re.compile(r".*_Sample(\d+)(?:_sim\.txt|\.npy)")
OLD_NAME = re.compile(r".*_\d+(?:_[-+]?\d[\d.]*(?:[eE][-+]?\d+)?)+\.(?:txt|npy)")


class Run(NamedTuple):
    path: Path
    values: dict[str, float]  # of the parameters, as far as its files record them
    columns: dict[str, Floats]


def read_runs(folder: str | os.PathLike[str], problem: Problem) -> FinishedRuns:
    """The runs in one folder iter<i>, or in all of those below `folder`, to `start=` from.

    Parameters and outputs are matched to the problem's by name, and rows by position. If a table
    is lost, the values come from the runs' own files. Old file names hold them in the order of the
    problem's parameters. A run that is missing or cut short counts as failed.
    """
    below = [path for path in Path(folder).glob("iter*") if re.fullmatch(r"iter\d+", path.name)]
    folders = sorted(below, key=lambda path: int(path.name[4:])) or [Path(folder)]
    runs = [(i, *run) for i, path in enumerate(folders) for run in _read_iteration(path, problem)]
    if not runs:
        raise InputError(
            f"{folder} has no runs such as iter0/sim_Iter0_Sample00_sim.txt, "
            "iter0/sim_Iter0_Sample00.npy or iter0/sim_0_1.5e9_0.2.txt."
        )
    iterations, points, outputs = map(np.array, zip(*runs, strict=True))
    if np.isnan(outputs).all():
        raise InputError(f"No run in {folder} has the {len(problem.observed)} rows of the data.")
    return FinishedRuns(points, outputs, iterations)


def _read_iteration(folder: Path, problem: Problem) -> Iterator[tuple[Floats, Floats]]:
    space = problem.parameters
    free = [label for label, is_free in zip(space.labels, space.free, strict=True) if is_free]
    listed = _listed(folder)
    runs = _read_files(folder, list(next(iter(listed.values()), free)))
    if not runs:  # GrainLearning writes the next table before it is run
        return
    for name in next(iter(listed.values()), {}).keys() - set(space.labels):
        if len({row[name] for row in listed.values()}) > 1:
            raise InputError(f"The runs in {folder} vary {name!r}. Make it one of the parameters.")
    for key in sorted(listed.keys() | runs.keys()):
        row, run = listed.get(key, {}), runs.get(key)
        values = row if run is None else _agreed(run, row)
        for name in (name for name in free if name not in values):
            raise InputError(f"Nothing in {folder} gives {name!r} for the run with key {key}.")
        point = [values.get(name, low) for name, low in zip(space.labels, space.lower, strict=True)]
        inside = np.clip(point, space.lower, space.upper)  # rounding can carry it past a bound
        yield (
            np.where(np.isclose(point, inside, TOLERANCE, 0), inside, point),
            _outputs(run, problem),
        )


def _listed(folder: Path) -> dict[int, dict[str, float]]:
    """The rows of the iteration's table by their keys. Old versions keep it a folder higher."""
    tables = [*sorted(folder.glob("*_Samples.txt")), *sorted(folder.glob("smcTable*.txt"))]
    tables += folder.parent.glob(f"smcTable{folder.name.removeprefix('iter')}.txt")
    if not tables:
        return {}
    columns = read_samples(tables[0])
    keys = columns.pop("key")
    return {int(key): {n: c[row] for n, c in columns.items()} for row, key in enumerate(keys)}


def _read_files(folder: Path, names: Sequence[str]) -> dict[int, Run]:
    runs: dict[int, Run] = {}
    for path in sorted(folder.glob("*")):
        if named := NEW_NAME.fullmatch(path.name):
            key, columns = int(named[1]), _columns(path)
            record = path.with_name(path.name.removesuffix("_sim.txt") + "_param.txt")
            own = _columns(record) if record.exists() else columns
            values = {name: own[name][0] for name in names if len(own.get(name, ())) == 1}
        elif OLD_NAME.fullmatch(path.name):
            (key, values), columns = _from_name(path, names), _columns(path)
        else:
            continue
        if key in runs:
            raise InputError(f"{path} and {runs[key].path.name} are both run {key}. Remove one.")
        runs[key] = Run(path, values, columns)
    return runs


def _from_name(path: Path, names: Sequence[str]) -> tuple[int, dict[str, float]]:
    """From <sim>_<key>_<p0>_..._<pN>. The name of the simulation may hold anything."""
    fields = path.stem.split("_")[1:][-len(names) - 1 :]
    try:
        return int(fields[0]), dict(zip(names, map(float, fields[1:]), strict=True))
    except ValueError:
        raise InputError(
            f"The name of {path} does not end in a key and the values of {', '.join(names)}."
        ) from None


def _columns(path: Path) -> dict[str, Floats]:
    """Empty if the run died before it wrote a row."""
    contents = path.read_bytes().strip()
    if not contents or (contents.startswith(b"#") and b"\n" not in contents):
        return {}
    if path.suffix == ".npy":
        return read_pickled(path)
    table = read_table(path)
    return {name: table.numbers(name) for name in table.columns if table.kind(name) == "number"}


def _agreed(run: Run, row: Mapping[str, float]) -> dict[str, float]:
    for name in run.values.keys() & row.keys():
        if not abs(run.values[name] - row[name]) <= TOLERANCE * abs(row[name]):
            raise InputError(
                f"{run.path} was run with {name} = {run.values[name]:.8g}, but its table has "
                f"{row[name]:.8g}. If the table is another iteration's, move it away."
            )
    return {**run.values, **row}


def _outputs(run: Run | None, problem: Problem) -> Floats:
    shape, failed = problem.observed.shape, np.full(problem.observed.shape, np.nan)
    if run is None or not run.columns:
        return failed
    for name in (name for name in problem.output_names if name not in run.columns):
        raise InputError(f"{run.path} has no column {name!r}, only {', '.join(run.columns)}.")
    series = [run.columns[name] for name in problem.output_names]
    if (rows := max(map(len, series))) > shape[0]:
        raise InputError(f"{run.path} has {rows} rows, but the data has {shape[0]}.")
    return np.column_stack(series).reshape(shape) if min(map(len, series)) == shape[0] else failed
