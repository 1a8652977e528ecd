"""The `assimilate` task."""

from retrodict.tasks.assimilate.task import Assimilate

__all__ = ["Assimilate"]
