"""GR4J for one candidate, as the paper writes it and as users write it in Numba today."""

import numba
import numpy as np

BOUNDS = {"x1": (10, 3000), "x2": (-10, 10), "x3": (1, 1000), "x4": (0.5, 10)}
BEST_NSE = {"J421191001": 0.9574, "H622101001": 0.9413, "K731261001": 0.9172}
RIVERS = {"J421191001": "Odet", "H622101001": "Aisne", "K731261001": "Indre"}


def catchment(public_data, code):
    """Precipitation, evaporation and flow of a CAMELS-FR station from 1999 to 2009."""
    import pandas as pd

    table = pd.read_csv(public_data / "hydrology" / "camels_fr" / f"{code}.csv")
    return np.ascontiguousarray(table[table.Date < "2010"][["Ptot", "Evap", "Qmmd"]].to_numpy().T)


@numba.njit
def _first_curve(t, x4):
    return min(t / x4, 1.0) ** 2.5


@numba.njit
def _second_curve(t, x4):
    return 0.5 * (t / x4) ** 2.5 if t < x4 else 1 - 0.5 * max(2 - t / x4, 0.0) ** 2.5


@numba.njit(error_model="numpy")
def gr4j(x, rain, evaporation):
    x1, x2, x3, x4 = x[0], x[1], x[2], x[3]
    n1, n2 = int(np.ceil(x4)), int(np.ceil(2 * x4))
    uh1, uh2, held1, held2 = np.empty(n1), np.empty(n2), np.zeros(n1 + 1), np.zeros(n2 + 1)
    for j in range(n1):
        uh1[j] = _first_curve(j + 1.0, x4) - _first_curve(j + 0.0, x4)
    for j in range(n2):
        uh2[j] = _second_curve(j + 1.0, x4) - _second_curve(j + 0.0, x4)
    s, r, flow = 0.3 * x1, 0.5 * x3, np.empty(len(rain))
    for day in range(len(rain)):
        net = rain[day] - evaporation[day]
        t = np.tanh(abs(net) / x1)
        if net > 0:
            ps = x1 * (1 - (s / x1) ** 2) * t / (1 + s / x1 * t)
            s, pr = s + ps, net - ps
        else:
            s, pr = s - s * (2 - s / x1) * t / (1 + (1 - s / x1) * t), 0.0
        percolation = s * (1 - 1 / np.sqrt(np.sqrt(1 + (4 / 9 * s / x1) ** 4)))
        s, pr = s - percolation, pr + percolation
        for j in range(n1):
            held1[j] = held1[j + 1] + 0.9 * pr * uh1[j]
        for j in range(n2):
            held2[j] = held2[j + 1] + 0.1 * pr * uh2[j]
        exchange = x2 * (r / x3) ** 3 * np.sqrt(r / x3)
        r = max(0.0, r + held1[0] + exchange)
        qr = r * (1 - 1 / np.sqrt(np.sqrt(1 + (r / x3) ** 4)))
        r -= qr
        flow[day] = qr + max(0.0, held2[0] + exchange)
    return flow
