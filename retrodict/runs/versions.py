"""The software that a result came from."""

import platform
import sys
from contextlib import suppress
from importlib import metadata

_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "sklearn", "hls4ml", "amaranth", "keras")


def versions() -> dict[str, str]:
    """The versions of retrodict, of Python, and of the libraries used so far."""
    found = {"retrodict": "(not installed)", "python": platform.python_version()}
    with suppress(metadata.PackageNotFoundError):
        found["retrodict"] = metadata.version("retrodict")
    used = [name for name in _LIBRARIES if name in sys.modules]
    return found | {name: getattr(sys.modules[name], "__version__", "?") for name in used}
