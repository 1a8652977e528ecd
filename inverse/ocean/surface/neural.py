"""Networks from log reflectance to log chlorophyll. Their inputs' names say which bands."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import nn_da
from inverse.ocean import optics
from inverse.ocean.bands import Bands, find, listed, split_name, wavelengths_of
from inverse.ocean.files.spectra import Spectra
from inverse.ocean.surface.water import Flag, Water, flag
from inverse.ocean.transfer.light import Transfer
from metaheuristics.compiled.arrays import Floats, Seed
from metaheuristics.support.errors import InputError, whole_number

INPUT, OUTPUT = "log10_rrs", "log10_chlorophyll"
CHLOROPHYLL = (0.02, 50.0)
DISSOLVED = (0.001, 0.1)  # at 1 mg/m³
SCATTERING = (0.1, 0.6)
SUN_ZENITHS = (10, 30, 45, 60)
MODEL_ERROR = 0.27  # what NOMAD adds to the error of a network that knows only simulations
MOST_SPECTRA = 10**6
CANDIDATES = 60
SPACE = nn_da.Space(layers=(2, 2), neurons=(16, 32), weight_decay=(1e-6, 1e-3))
LEAST_CRUISES = 10


def simulate_spectra(
    bands: Bands, count: int = 4000, noise: float = 0.03, rng: Seed = None
) -> Spectra:
    """Spectra of well-mixed water by radiative transfer, for `learn`.

    Chlorophyll runs from 0.02 to 50 mg/m³, and dissolved matter, scattering and the sun vary
    besides. `noise` is the relative error that is added to each band.
    """
    wavelengths, generator = wavelengths_of(bands), np.random.default_rng(rng)
    count, ranges = (
        whole_number("count", count, MOST_SPECTRA),
        np.log([CHLOROPHYLL, DISSOLVED, SCATTERING]),
    )
    drawn = np.exp(generator.uniform(ranges[:, 0], ranges[:, 1], (count, 3)))
    parts = []
    for sun, part in zip(SUN_ZENITHS, np.array_split(drawn, len(SUN_ZENITHS)), strict=True):
        chlorophyll, dissolved, scattering = part.T
        water = optics.properties(
            chlorophyll[None], wavelengths, dissolved * chlorophyll**0.65, scattering
        )
        parts.append(Transfer(sun).solve(np.inf, *water).Rrs)
    errors = np.exp(generator.normal(0, noise, (count, len(wavelengths))))
    return Spectra(np.concatenate(parts) * errors, wavelengths, drawn[:, 0], {}, MODEL_ERROR)


def learn(spectra: Spectra, **options: Any) -> nn_da.Network:
    """Configure and train a network on spectra with known chlorophyll, measured or simulated.

    It learns from the rows that have every band, so choose those first with `Spectra.at`. A fifth
    of them, in whole cruises if there is a column `cruise`, judge the candidates, and the winner's
    error there, with the spectra's `model_error`, is the uncertainty that `invert` reports.
    `options` are those of `nn_da.search`, such as `max_evals`, `space` and `rng`.
    """
    pairs = matchups_for_learning(spectra)
    assert pairs.chlorophyll is not None
    logs = np.log10(pairs.rrs)
    # The bands rise and fall together, and the colour is in their differences.
    steps = np.eye(len(pairs.wavelengths)) - np.eye(len(pairs.wavelengths), k=-1)
    x, y = logs @ steps, np.log10(pairs.chlorophyll)
    usual = {"space": SPACE, "max_evals": CANDIDATES, "test": 0, **_by_cruise(pairs)}
    search = nn_da.search(x, y, output_names=[OUTPUT], **usual | options)
    found, held = search.network, search.split.validation
    error = float(np.sqrt(np.mean((search.finalists[0].predict(x[held])[:, 0] - y[held]) ** 2)))
    judged = {"error": error, "uncertainty": float(np.hypot(error, pairs.model_error))}
    first = found.weights[0] / found.input_scale[:, None]
    centre = logs.mean(axis=0)
    return found.replace(
        weights=[steps @ first, *found.weights[1:]],
        biases=[found.biases[0] + (centre @ steps - found.input_offset) @ first, *found.biases[1:]],
        input_offset=centre,
        input_scale=1.0,
        input_names=[f"{INPUT}{wavelength:g}" for wavelength in pairs.wavelengths],
        input_ranges=np.column_stack([logs.min(axis=0), logs.max(axis=0)]),
        metadata=found.metadata | {"ocean": judged},
    )


def _by_cruise(pairs: Spectra) -> dict[str, Any]:
    """A cruise's stations share their errors, so they stay together and each counts for less."""
    labels = pairs.labels.get("cruise", np.empty(0))
    _, cruise, stations = np.unique(labels, return_inverse=True, return_counts=True)
    if len(stations) < LEAST_CRUISES:
        return {}
    return {"groups": cruise, "row_weights": stations[cruise] ** -0.5}


def matchups_for_learning(spectra: Spectra) -> Spectra:
    pairs = spectra.matchups()
    if len(pairs) < 50:
        raise InputError(
            f"Only {len(pairs)} of {len(spectra):,} spectra have chlorophyll and all of "
            f"{listed(spectra.wavelengths)}. A network needs 50: choose fewer bands."
        )
    return pairs


def bands_of(network: nn_da.Network) -> Sequence[float]:
    parts = [part for part in map(split_name, network.input_names) if part and part[0] == INPUT]
    if len(parts) < len(network.input_names) or OUTPUT not in network.output_names:
        raise InputError(
            f"A network for ocean colour takes inputs such as {INPUT}443 and gives {OUTPUT}. This "
            f"one takes {', '.join(network.input_names[:8])} and gives {network.output_names[0]}."
        )
    return [wavelength for _, wavelength in parts]


def apply_network(rrs: Floats, wavelengths: Floats, network: nn_da.Network) -> Water:
    trained = bands_of(network)
    places = find(trained, wavelengths)
    if (places < 0).any():
        raise InputError(
            f"The network was trained on {listed(trained)}, but these spectra have "
            f"{listed(wavelengths)}. Train one on their bands."
        )
    values = rrs[:, places]
    logs = np.log10(np.where(values > 0, values, np.nan))
    chlorophyll = 10 ** network.predict(logs)[:, network.output_names.index(OUTPUT)]
    flags = flag(Flag.MISSING_BANDS, np.isnan(values).any(axis=1))
    flags |= flag(Flag.OUT_OF_RANGE, network.outside(logs) | (values <= 0).any(axis=1))
    error = network.metadata.get("ocean", {}).get("uncertainty", np.nan)
    return Water("network", chlorophyll, 0 * chlorophyll + error, flags)
