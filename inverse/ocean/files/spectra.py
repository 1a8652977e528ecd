"""Spectra of reflectance from SeaBASS files, NOMAD and plain tables."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inverse.ocean.bands import Bands, choose, listed, wavelengths_of
from inverse.ocean.files.seabass import band_columns, measured_chlorophyll, read_seabass
from inverse.tables import Table
from metaheuristics.compiled.arrays import Flags, Floats, Integers
from metaheuristics.support.errors import InputError, unknown

LABELS = "id station cruise date time date_time year month day lat lon latitude longitude"


@dataclass(frozen=True, repr=False, eq=False)
class Spectra:
    """Remote-sensing reflectance (stations, wavelengths) in 1/sr, with NaN for missing.

    chlorophyll: measured, in mg/m³, if there is any.
    labels: as text, the columns that say where and when, such as `cruise`, `lat` and `lon`.
    model_error: if they are simulated, how far the log10 chlorophyll of real water may stray.
    """

    rrs: Floats
    wavelengths: Floats
    chlorophyll: Floats | None
    labels: dict[str, NDArray[np.str_]]
    model_error: float = 0.0

    def __len__(self) -> int:
        return len(self.rrs)

    def __repr__(self) -> str:
        return f"<Spectra: {len(self):,} at {listed(self.wavelengths)}>"

    def at(self, bands: Bands) -> "Spectra":
        """Only these bands, each from the nearest wavelength within 3 nm."""
        places = choose(bands, self.wavelengths)
        return replace(self, rrs=self.rrs[:, places], wavelengths=self.wavelengths[places])

    def rows(self, kept: Flags | Integers) -> "Spectra":
        """Only these stations."""
        chlorophyll = None if self.chlorophyll is None else self.chlorophyll[kept]
        labels = {name: values[kept] for name, values in self.labels.items()}
        return replace(self, rrs=self.rrs[kept], chlorophyll=chlorophyll, labels=labels)

    def matchups(self) -> "Spectra":
        """The stations that have chlorophyll, and a positive reflectance in every band."""
        if self.chlorophyll is None:
            raise InputError("These spectra have no column chl, chl_a or chlorophyll.")
        return self.rows((self.rrs > 0).all(axis=1) & (self.chlorophyll > 0))


def read_spectra(
    path: str | os.PathLike[str], prefix: str | None = None, **options: Any
) -> Spectra:
    """Read columns such as Rrs443 or Rrs_443, or else divide those of Lw by those of Es.

    prefix: what comes before the wavelength, if there are several sets, such as "insitu_rrs".
    options: those of `read_table`.
    """
    table, _ = read_seabass(path, **options)
    wavelengths, rrs = _reflectance(table, prefix)
    labels = {name: table.text(name) for name in LABELS.split() if name in table}
    return Spectra(rrs, wavelengths_of(wavelengths), measured_chlorophyll(table), labels)


def _reflectance(table: Table, prefix: str | None) -> tuple[list[float], Floats]:
    columns, path = band_columns(table), table.source.path
    if prefix and prefix.lower().rstrip("_") not in columns:
        raise unknown(f"prefix in {path.name}", prefix, columns)
    sets = [prefix.lower().rstrip("_")] if prefix else [q for q in columns if q.endswith("rrs")]
    if len(sets) > 1:
        raise InputError(
            f"{path} has several sets of spectra. Set `prefix` to {' or '.join(sets)}."
        )
    if sets:
        return list(columns[sets[0]]), table.numbers(list(columns[sets[0]].values()))
    shared = [band for band in columns.get("lw", ()) if band in columns.get("es", ())]
    if not shared:
        raise InputError(
            f"{path} has no columns such as Rrs443, nor such as Lw443 with Es443. It has "
            f"{', '.join(table.columns[:20])}."
        )
    leaving, falling = (table.numbers([columns[q][band] for band in shared]) for q in ("lw", "es"))
    return shared, leaving / np.where(falling > 0, falling, np.nan)
