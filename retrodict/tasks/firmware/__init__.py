"""The `firmware` task."""

from retrodict.tasks.firmware.task import Firmware

__all__ = ["Firmware"]
