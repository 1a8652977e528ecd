"""The `diagnose` task: the faults in a plant's log."""

from retrodict.tasks.diagnose.task import Diagnose

__all__ = ["Diagnose"]
