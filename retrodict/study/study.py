"""A whole study: the keys that its tasks share, and the objects built from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import NonNegativeInt

from metaheuristics.support.errors import InputError
from retrodict.study.document import Document
from retrodict.study.section import Names, Section, TableFile
from retrodict.study.task import Task

if TYPE_CHECKING:
    from inverse.tables import Table


class Data(TableFile):
    """The measurements."""

    inputs: Names = []
    """The columns that the model is given."""
    observed: Names = []
    """The columns that the model should reproduce."""


class Shared(Section):
    """The top-level keys of a study, apart from its tasks."""

    title: str | None = None
    """The heading of the report. Default: the name of the study's folder."""
    description: str = ""
    """What the study is about, for the report."""
    seed: NonNegativeInt = 0
    """Fixes every random choice."""
    data: Data | None = None
    """The measurements."""


@dataclass
class Study:
    """A checked study file. Its table and problem are built when first asked for."""

    document: Document
    shared: Shared
    tasks: dict[str, Task]

    @property
    def path(self) -> Path:
        return self.document.path

    @property
    def title(self) -> str:
        return self.shared.title or self.path.resolve().parent.name

    @property
    def seed(self) -> int:
        return self.shared.seed

    @property
    def data(self) -> Data:
        if self.shared.data is None:
            raise InputError("The study needs a table. Add, for example, data: {file: data.csv}.")
        return self.shared.data

    @cached_property
    def table(self) -> "Table":
        with self.blaming("data"):
            return self.data.read()

    def check(self) -> dict[str, list[str]]:
        """Check every task, and return what each of them understood."""
        understood = {}
        for name, task in self.tasks.items():
            with self.blaming(name):
                understood[name] = task.check(self)
        return understood

    @contextmanager
    def blaming(self, *key: str) -> Iterator[None]:
        """Put the file and line of a key before any InputError that does not have them yet."""
        try:
            yield
        except InputError as error:
            if str(error).startswith((str(self.path), "--set")):
                raise
            raise InputError(f"{self.document.where(key)}: {error}") from error
