"""A model whose runs the user carries out, anywhere: we ask for them, and are told the results.

No optimiser or sampler has to be paused for this. The work is simply done again from its start,
with the runs so far answering at once, until it comes to points that have not been run.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from inverse.models.model import Forward, Setting
from inverse.simulators.exchange import Exchange
from inverse.simulators.outputs import Outputs, split_by_run
from inverse.simulators.workspace import PARAMETERS, PathLike, Workspace
from inverse.tables import Table, read_table
from metaheuristics.compiled.arrays import Flags, Floats
from metaheuristics.execution.identity import fingerprint
from metaheuristics.support.errors import InputError
from metaheuristics.support.files import replacing

FORMAT = 1
TOLERANCE = 1e-5  # between a parameter as it was asked for and as the results repeat it


class RunsNeeded(BaseException):
    """The work waits for the runs in `table`. Like an interrupt, this is no error."""

    def __init__(self, table: Path, runs: list[int]) -> None:
        super().__init__(table, runs)
        self.table, self.runs = table, runs


@dataclass(frozen=True)
class StandAlone(Exchange):
    """A simulator that the user runs, such as on a batch queue.

    Whatever needs new runs raises `RunsNeeded`, having listed them in parameters.csv in the folder
    `asked`, and made a folder for each there if there are templates. Give the results to
    `problem.forward.tell`, and call it again with the same seed. See `Exchange` for the options.
    """

    asked: PathLike = "asked"

    def bind(self, setting: Setting) -> "Queue":
        workspace = self.workspace(setting)
        workspace.check({})
        return Queue(self.locate(self.asked), workspace, self.outputs(setting), setting.size)


@dataclass
class _Ledger:
    """Every run so far. A run's number is its row, counted from 1."""

    points: Floats
    outputs: Floats  # NaN for a run that failed
    waiting: Flags


@dataclass(frozen=True)
class Queue(Forward):
    """A stand-alone model bound to a problem."""

    folder: Path
    workspace: Workspace
    outputs: Outputs
    size: int
    vectorized: bool = True

    def __call__(self, points: Floats) -> Floats:
        ledger = self._load()
        rows = {point.tobytes(): row for row, point in enumerate(ledger.points)}
        wanted = [rows.setdefault(point.tobytes(), len(rows)) for point in np.array(points, float)]
        if new := len(rows) - len(ledger.points):
            ledger = _Ledger(
                np.array([np.frombuffer(key) for key in rows]),
                np.vstack([ledger.outputs, np.full((new, self.size), np.nan)]),
                np.append(ledger.waiting, np.ones(new, dtype=bool)),
            )
            self._save(ledger)
        if lacking := sorted({row + 1 for row in wanted if ledger.waiting[row]}):
            self._ask(ledger, lacking)
            raise RunsNeeded(self.folder / PARAMETERS, lacking)
        return ledger.outputs[wanted]

    def tell(self, tables: Iterable[PathLike] = (), failed: Collection[int] = ()) -> list[int]:
        """Take in results, and return the numbers of the runs that are still awaited.

        A table has the column `run`, at least one of the parameters, and the outputs, with as many
        rows for each run as it needs. Without tables, outputs are looked for in the runs' folders.
        Nothing is kept if anything is amiss.
        """
        ledger, tables = self._load(), list(tables)
        told = [(run, np.full(self.size, np.nan)) for run in failed]
        for path in tables:
            parts = split_by_run(read_table(path, **self.outputs.options))
            told += [(run, self._take(run, part, ledger)) for run, part in parts.items()]
        for run in [] if tables else self._awaited(ledger):
            if run not in failed and (path := self._output_of(run)).exists():
                told.append((run, self._values(read_table(path, **self.outputs.options))))
        for run, values in told:
            self._require_asked(run, ledger, "")
            known = ledger.outputs[run - 1]
            if not ledger.waiting[run - 1] and not np.array_equal(known, values, equal_nan=True):
                raise InputError(f"Run {run} was told before, with another result.")
            ledger.outputs[run - 1], ledger.waiting[run - 1] = values, False
        if not told:
            raise InputError(
                f"No results were found, such as {self._output_of(len(ledger.points))}. Name the "
                "table that holds them, or set `output`."
            )
        self._save(ledger)
        if not ledger.waiting.any():
            (self.folder / PARAMETERS).unlink(missing_ok=True)
        return self._awaited(ledger)

    def _take(self, run: int, table: Table, ledger: _Ledger) -> Floats:
        self._require_asked(run, ledger, f"{table.where(0)}: ")
        space = self.workspace.space
        asked = zip(space.labels, ledger.points[run - 1], space.free, strict=True)
        repeated = {name: value for name, value, free in asked if free and name in table.columns}
        if not repeated:
            raise InputError(
                f"{table.source.path} has none of the parameters' columns. Repeat them beside "
                "`run`, so that results cannot be taken for those of other points."
            )
        for name, value in repeated.items():
            given = table.numbers(name, complete=True)
            if (differs := np.abs(given - value) > TOLERANCE * abs(value)).any():
                row = int(differs.argmax())
                raise InputError(
                    f"{table.where(row)}: {name} is {given[row]:.8g}, but run {run} was asked for "
                    f"at {value:.8g}. Are these the results of another table?"
                )
        return self._values(table)

    def _values(self, table: Table) -> Floats:
        if np.isnan(table.numbers(self.outputs.columns)).any():
            return np.full(self.size, np.nan)
        return self.outputs.take(table)

    def _require_asked(self, run: int, ledger: _Ledger, place: str) -> None:
        if not 1 <= run <= len(ledger.points):
            raise InputError(f"{place}There is no run {run}: {len(ledger.points)} were asked for.")

    def _awaited(self, ledger: _Ledger) -> list[int]:
        return [int(row) + 1 for row in np.flatnonzero(ledger.waiting)]

    def _output_of(self, run: int) -> Path:
        return self.folder / f"run-{run}" / self.outputs.file_of(run)

    def _ask(self, ledger: _Ledger, runs: list[int]) -> None:
        points = ledger.points[np.array(runs) - 1]
        for run, point in zip(runs, points, strict=True):
            # parameters.csv is written last. Where it exists, a job may be at work.
            folder = self.folder / f"run-{run}"
            if self.workspace.has_files and not (folder / PARAMETERS).exists():
                self.workspace.lay_out(folder, point[None], [run])
        self.workspace.write_tables(self.folder, points, runs)

    def _load(self) -> _Ledger:
        path = self.folder / "ledger.npz"
        if not path.exists():
            points = np.empty((0, self.workspace.space.size))
            return _Ledger(points, np.empty((0, self.size)), np.empty(0, dtype=bool))
        with np.load(path) as stored:
            if stored["format"] > FORMAT:
                raise InputError(f"{path} was written by a newer retrodict. Upgrade to use it.")
            if stored["identity"] != self._identity():
                raise InputError(f"{self.folder} holds another model's runs. Name a new folder.")
            return _Ledger(stored["points"], stored["outputs"], stored["waiting"])

    def _save(self, ledger: _Ledger) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / "ledger.npz") as draft:
            np.savez(draft, format=FORMAT, identity=self._identity(), **vars(ledger))

    def _identity(self) -> str:
        given = self.workspace
        names = [*given.space.labels, *self.outputs.columns]
        return fingerprint(names, self.size, given.inputs, given.templates, given.files)
