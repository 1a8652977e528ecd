"""The `ocean` task: chlorophyll from a cast of light, or from spectra of reflectance."""

from retrodict.tasks.ocean.task import Ocean

__all__ = ["Ocean"]
