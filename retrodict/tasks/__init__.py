"""The things that a study can ask for. The task `name` is the class `Name` in the module `name`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retrodict.study.task import Task

TASKS = (
    "calibrate",
    "hydrology",
    "posterior",
    "evidence",
    "design",
    "diagnose",
    "assimilate",
    "ocean",
    "network",
    "firmware",
)
"""In the order in which they run."""


def task_class(name: str) -> "type[Task]":
    """Import the task behind a section of a study."""
    found: type[Task] = getattr(importlib.import_module(f"{__name__}.{name}"), name.capitalize())
    return found
