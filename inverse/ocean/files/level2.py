"""NASA's Level-2 ocean colour scenes, read a strip at a time."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from inverse.ocean.bands import Bands, choose, split_name, visible, wavelengths_of
from inverse.ocean.files.netcdf import open_group
from metaheuristics.compiled.arrays import Floats
from metaheuristics.support.errors import InputError, unknown

MASKED = (
    "ATMFAIL LAND HIGLINT HILT HISATZEN STRAYLIGHT CLDICE COCCOLITH HISOLZEN LOWLW NAVWARN "
    "MAXAERITER ATMWARN SEAICE NAVFAIL"
)
"""The flags that say that a pixel's reflectance is absent, or not that of open water."""


@dataclass(frozen=True)
class Level2:
    """An open scene. Its variables are (lines, pixels), and are read when they are sliced."""

    attributes: dict[str, Any]
    wavelengths: Floats
    bands: list[Any]
    flags: Any
    latitude: Any
    longitude: Any

    def rrs(self, lines: slice) -> Floats:
        return np.stack([band[lines].values for band in self.bands], axis=-1, dtype=float)

    def bits(self, names: Iterable[str] | None) -> int:
        """The bits of `l2_flags` with these names, by the file's own table. None is `MASKED`."""
        described = self.flags.attrs
        if not {"flag_meanings", "flag_masks"} <= described.keys():
            raise InputError("l2_flags lacks flag_meanings or flag_masks, so clouds are unknown.")
        masks = dict(zip(described["flag_meanings"].split(), described["flag_masks"], strict=False))
        bits = 0
        for name in masks.keys() & MASKED.split() if names is None else names:
            if name.upper() not in masks:
                raise unknown("flag", name, masks)
            bits |= int(masks[name.upper()])
        return bits


@contextmanager
def open_level2(path: Path, chosen: Bands | None = None) -> Iterator[Level2]:
    with ExitStack() as stack:

        def group(name: str | None, **options: Any) -> Any:
            return stack.enter_context(open_group(path, name, **options))

        attributes = dict(group(None).attrs)
        data = group("geophysical_data", mask_and_scale={"l2_flags": False})
        place, named = group("navigation_data"), {name: split_name(name) for name in data}
        bands = {parts[1]: data[n] for n, parts in named.items() if parts and parts[0] == "rrs"}
        if (
            not bands
            or "l2_flags" not in data
            or not {"latitude", "longitude"} <= {*place.variables}
        ):
            raise InputError(
                f"{path} is not a Level-2 ocean colour scene: it needs variables such as Rrs_443, "
                "l2_flags, latitude and longitude."
            )
        if place["latitude"].shape != data["l2_flags"].shape:
            raise InputError(f"{path} does not give the position of every pixel.")
        wavelengths = wavelengths_of(sorted(bands))
        wavelengths = wavelengths[
            visible(wavelengths) if chosen is None else choose(chosen, wavelengths)
        ]
        variables = [bands[wavelength] for wavelength in wavelengths]
        yield Level2(
            attributes,
            wavelengths,
            variables,
            data["l2_flags"],
            place["latitude"],
            place["longitude"],
        )
