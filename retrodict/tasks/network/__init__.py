"""The `network` section: fit a network to the study's table."""

from retrodict.tasks.network.task import Network

__all__ = ["Network"]
