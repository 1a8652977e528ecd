"""NASA's NOMAD v2 as a plain table of log reflectances, log chlorophyll and cruise."""

import numpy as np
import pandas as pd

BANDS = ["log_rrs411", "log_rrs443", "log_rrs489", "log_rrs510", "log_rrs555"]
OC4_V6 = [0.3272, -2.9940, 2.7218, -1.2259, -0.5683]


def read_nomad(public_data):
    """The stations with chlorophyll and all five bands. Logarithms are to base 10."""
    path = public_data / "ocean" / "nomad_seabass_v2.a_2008200.txt"
    raw = pd.read_csv(path, comment="!", na_values=[-999], encoding="latin-1")

    def first_positive(*columns):
        table = pd.concat(columns, axis=1)
        return np.log10(table.where(table > 0).bfill(axis=1).iloc[:, 0])

    def reflectance(*bands):
        return first_positive(*(raw[f"lw{band}"] / raw[f"es{band}"] for band in bands))

    table = pd.DataFrame({f"log_rrs{band}": reflectance(band) for band in (411, 443, 489, 510)})
    table["log_rrs555"] = reflectance(555, 560, 550, 565)
    table["log_chl"] = first_positive(raw["chl_a"], raw["chl"])
    table["cruise"] = raw["cruise"]
    return table.dropna().reset_index(drop=True)


def oc4(table):
    """NASA's band-ratio estimate of log10 chlorophyll."""
    ratio = table[BANDS[1:4]].max(axis=1) - table["log_rrs555"]
    return np.polynomial.polynomial.polyval(ratio.to_numpy(), OC4_V6)
