"""A made-up scene in the layout of NASA's Level-2 ocean colour files."""

import h5netcdf
import numpy as np

from inverse import ocean
from inverse.ocean.bands import wavelengths_of

FLAGS = (
    "ATMFAIL LAND PRODWARN HIGLINT HILT HISATZEN COASTZ SPARE STRAYLIGHT CLDICE COCCOLITH TURBIDW "
    "HISOLZEN SPARE LOWLW CHLFAIL NAVWARN ABSAER SPARE MAXAERITER MODGLINT CHLWARN ATMWARN SPARE "
    "SEAICE NAVFAIL FILTER SPARE BOWTIEDEL HIPOL PRODFAIL SPARE"
)
LAND, GLINT, SHALLOW, CLOUD = 2, 8, 64, 512
AXES = ("number_of_lines", "pixels_per_line")
SCALE, OFFSET, FILL = np.float32(2e-6), np.float32(0.05), np.int16(-32767)


def write_scene(path, lines, pixels, sensor="modis"):
    """A bloom off a coast, under clouds. Returns the true chlorophyll and the flags."""
    y, x = np.meshgrid(np.linspace(0, 1, lines), np.linspace(0, 1, pixels), indexing="ij")
    offshore = 0.9 + 0.05 * np.sin(9 * y) - x
    eddy = np.exp(-((x - 0.4) ** 2 + (y - 0.55) ** 2) / 0.02) * (1 + 0.4 * np.sin(25 * x + 14 * y))
    logs = -1.1 + 1.7 * np.exp(-np.abs(offshore) / 0.15) + 0.9 * eddy
    flags = LAND * (offshore < 0) + SHALLOW * (offshore < 0.05) + GLINT * (x + y < 0.15)
    flags += CLOUD * (np.sin(7 * x + 2 * y) * np.sin(8 * y - 3 * x) > 0.7)
    grid, wavelengths = np.linspace(-1.2, 1, 12), wavelengths_of(sensor)
    spectra = np.log([ocean.simulate(10**level, [0], sensor).Rrs for level in grid])
    rng = np.random.default_rng(0)
    with h5netcdf.File(path, "w") as file:
        file.dimensions = dict(zip(AXES, (lines, pixels), strict=True))
        file.attrs.update(title="A simulated scene", time_coverage_start="2024-06-01T12:00:00Z")
        data, place = file.create_group("geophysical_data"), file.create_group("navigation_data")
        packing = {"compression": "gzip", "chunks": (min(lines, 256), pixels), "shuffle": True}
        for wavelength, spectrum in zip(wavelengths, spectra.T, strict=True):
            rrs = np.exp(np.interp(logs, grid, spectrum) + rng.normal(0, 0.02, logs.shape))
            counts = np.where(flags & (LAND | CLOUD), FILL, ((rrs - OFFSET) / SCALE).round())
            band = data.create_variable(f"Rrs_{wavelength:g}", AXES, "i2", counts, FILL, **packing)
            band.attrs.update(scale_factor=SCALE, add_offset=OFFSET, units="sr^-1")
        masks = (1 << np.arange(32)).astype(np.int32)
        described = data.create_variable("l2_flags", AXES, "i4", flags, **packing).attrs
        described.update(flag_masks=masks, flag_meanings=FLAGS)
        for name, values in (("latitude", 44 - 4 * y + x / 2), ("longitude", -14 + 5 * x + y / 2)):
            place.create_variable(name, AXES, "f4", values, np.float32(-999), **packing)
    return 10**logs, flags
