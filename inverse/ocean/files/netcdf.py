"""Opening netCDF files, old and new."""

import os
from pathlib import Path
from typing import Any

from metaheuristics.support.errors import InputError


def is_netcdf(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".nc", ".nc4")


def open_group(path: Path, group: str | None = None, **options: Any) -> Any:
    """A dataset that reads only what is asked of it, with scale factors and fill values applied."""
    import xarray

    try:
        return xarray.open_dataset(path, group=group, cache=False, **options)
    except (OSError, ValueError, TypeError) as error:
        part = f"the group {group} of " if group else ""
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"Cannot read {part}{path} as netCDF ({cause}).") from error
