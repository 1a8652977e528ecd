"""NASA's NOMAD v2 as a plain table of log reflectances, log chlorophyll and cruise."""

import numpy as np
import pandas as pd

BANDS = ["log_rrs411", "log_rrs443", "log_rrs489", "log_rrs510", "log_rrs555"]
OC4_V6 = [0.3272, -2.9940, 2.7218, -1.2259, -0.5683]


def read_nomad(public_data):
    """The 2,813 stations with chlorophyll and all five bands. Logarithms are to base 10."""
    path = public_data / "ocean" / "nomad_seabass_v2.a_2008200.txt"
    raw = pd.read_csv(path, comment="!", na_values=[-999], encoding="latin-1")
    table = pd.DataFrame({name: raw[f"lw{name[-3:]}"] / raw[f"es{name[-3:]}"] for name in BANDS})
    table["log_chl"] = raw["chl_a"].where(raw["chl_a"] > 0, raw["chl"])
    logs = np.log10(table.where(table > 0))
    return logs.assign(cruise=raw["cruise"]).dropna().reset_index(drop=True)


def oc4(table):
    """NASA's band-ratio estimate of log10 chlorophyll."""
    ratio = table[BANDS[1:4]].max(axis=1) - table["log_rrs555"]
    return np.polynomial.polynomial.polyval(ratio.to_numpy(), OC4_V6)
