"""The `hydrology` task."""

from retrodict.tasks.hydrology.task import Hydrology

__all__ = ["Hydrology"]
