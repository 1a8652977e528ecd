"""Real catchments, and plain loops to check the models against."""

import numpy as np
import pandas as pd

from inverse.hydrology import Catchment

DURANCE = "X031001001"


def french(public_data, code):
    table = pd.read_csv(public_data / "hydrology" / "camels_fr" / f"{code}.csv")
    return Catchment(
        table.Date, table.Ptot, table.Qmmd, pet=table.Evap, temperature=table.Temp, name=code
    )


def airgr(public_data):
    table = pd.read_csv(public_data / "hydrology" / "airGR_L0123001.csv")
    return Catchment(table.DatesR, table.P, table.Qmm, pet=table.E)


def melted(precipitation, temperature, threshold, factor, spread):
    water = np.zeros(len(precipitation))
    for height in (-1, -0.5, 0, 0.5, 1):
        pack = 0
        for day, warmth in enumerate(temperature + height * spread):
            snowfall = precipitation[day] * np.interp(warmth, [-1, 3], [1, 0])
            melt = min(pack + snowfall, factor * max(warmth - threshold, 0))
            pack += snowfall - melt
            water[day] += (precipitation[day] - snowfall + melt) / 5
    return water


def hymod(x, rain, pet):
    cmax, bexp, alpha, ks, kq = x
    capacity, soil, slow, quick, flow = cmax / (1 + bexp), 0, 0, np.zeros(3), []
    for water, demand in zip(rain, pet, strict=True):
        critical = cmax * (1 - (1 - soil / capacity) ** (1 / (1 + bexp)))
        wetted = capacity * (1 - (1 - min((critical + water) / cmax, 1)) ** (1 + bexp))
        excess, soil = water - (wetted - soil), max(wetted - demand * wetted / capacity, 0)
        slow, passing = slow + (1 - alpha) * excess, alpha * excess
        for k in range(3):
            passing, quick[k] = kq * (quick[k] + passing), (1 - kq) * (quick[k] + passing)
        flow.append(passing + ks * slow)
        slow *= 1 - ks
    return np.array(flow)
