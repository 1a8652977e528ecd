"""Two independent solutions of the radiative transfer equation."""

import warnings

import numpy as np

G, ANISOTROPY = 0.924, 0.835


def moments(particles, pure, count):
    """Legendre moments (layers, count) of the mixed phase function."""
    water = np.zeros(count)
    water[[0, 2]] = 1, 2 * ANISOTROPY / (15 + 5 * ANISOTROPY)
    mixed = np.outer(particles, G ** np.arange(count)) + np.outer(pure, water)
    return mixed / mixed[:, :1]


def pythonic_disort(thickness, absorption, particles, pure, sun_zenith, streams, corrected=False):
    """Ed and nadir Lu at every level, with no surface and no sky."""
    from PythonicDISORT import pydisort, subroutines

    extinction, sun = absorption + particles + pure, np.cos(np.radians(sun_zenith))
    tau, legendre = np.cumsum(extinction * thickness), moments(particles, pure, 256)
    albedo, levels = 1 - absorption / extinction, np.r_[0, tau]
    options = {"NFourier": 1, "f_arr": legendre[:, streams], "NT_cor": corrected}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about so many streams
        _, _, down, mean, whole = pydisort(
            tau, albedo, streams, legendre, sun, 1 / sun, 0, cache_asso_leg="mu0", **options
        )
        if corrected:
            return sum(down(levels)), subroutines.interpolate(whole, "eval")(1.0, levels, 0.0)
        return sum(down(levels)), subroutines.interpolate(mean)(1.0, levels)


def _reflectance(cosine, ratio):
    """Fresnel's, by the angles, for light that meets a medium of `ratio` times the index."""
    incident = np.arccos(np.minimum(cosine, 1 - 1e-12))
    refracted = np.arcsin(np.minimum(np.sin(incident) / ratio, 1))
    less, more = incident - refracted, incident + refracted
    return ((np.sin(less) / np.sin(more)) ** 2 + (np.tan(less) / np.tan(more)) ** 2) / 2


def _turn(mu, g, rng):
    """New cosines after Henyey-Greenstein scattering."""
    turn = (1 + g**2 - ((1 - g**2) / (1 - g + 2 * g * rng.random(len(mu)))) ** 2) / (2 * g)
    sines = np.sqrt(np.maximum((1 - mu**2) * (1 - turn**2), 0))
    return mu * turn + sines * np.cos(2 * np.pi * rng.random(len(mu)))


def monte_carlo(edges, absorption, scattering, g, *, sun_zenith=0, diffuse=0, source=None, count):
    """Ed, Eu and Lu at the `edges` of layers under a refracting surface, photon by photon.

    The light is the sun's and the sky's, or else that of `source` (per m³ in each layer). Lu sums
    each photon's chance, as it is born or scattered, of going straight up to each level.
    """
    rng, index, tally = np.random.default_rng(0), 1.34, np.zeros((3, len(edges)))
    tau = np.r_[0, np.cumsum((absorption + scattering) * np.diff(edges))]

    def send_up(z, strength):
        between = np.interp(z, edges, tau) - tau[:, None]
        tally[2] += ((between > 0) * np.exp(-between)) @ strength / (4 * np.pi)

    if source is None:
        mu = np.where(
            rng.random(count) < diffuse, np.sqrt(rng.random(count)), np.cos(np.radians(sun_zenith))
        )
        weight = (1 - _reflectance(mu, index)) / count
        mu, z, layer = np.sqrt(1 - (1 - mu**2) / index**2), np.zeros(count), np.zeros(count, int)
    else:
        power = source * np.diff(edges)
        layer = rng.choice(len(power), count, p=power / power.sum())
        z, mu = rng.uniform(edges[layer], edges[layer + 1]), rng.uniform(-1, 1, count)
        weight = np.full(count, power.sum() / count)
        send_up(z, weight)
    tally[0, 0] = weight.sum() if source is None else 0
    while len(z):
        level = layer + (mu > 0)
        wall, free = (edges[level] - z) / mu, rng.exponential(size=len(z)) / scattering[layer]
        crosses, path = wall < free, np.minimum(wall, free)
        z, weight = z + mu * path, weight * np.exp(-absorption[layer] * path)
        for row, counted in enumerate([mu > 0, mu < 0]):
            tally[row] += np.bincount(level, weight * (crosses & counted), len(edges))
        layer = layer + crosses * np.where(mu > 0, 1, -1)
        phase = (1 - g**2) / (1 + g**2 + 2 * g * mu[~crosses]) ** 1.5
        send_up(z[~crosses], weight[~crosses] * phase)
        mu[~crosses] = _turn(mu[~crosses], g, rng)
        top = layer < 0
        mu[top], layer[top] = -mu[top], 0
        weight[top] *= _reflectance(mu[top], 1 / index)
        tally[0, 0] += weight[top].sum()
        alive = (layer < len(edges) - 1) & (weight > 1e-4 / count)
        z, mu, layer, weight = z[alive], mu[alive], layer[alive], weight[alive]
    return tally
