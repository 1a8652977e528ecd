"""The `evidence` task."""

from retrodict.tasks.evidence.task import Evidence

__all__ = ["Evidence"]
