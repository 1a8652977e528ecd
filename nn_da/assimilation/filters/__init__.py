"""The classical methods. To add one, write its module and list its settings here."""

from metaheuristics.support.errors import unknown
from nn_da.assimilation.filters.adaptive import AdaptiveKalman
from nn_da.assimilation.filters.base import Free, Method, Settings
from nn_da.assimilation.filters.ensemble import EnKF
from nn_da.assimilation.filters.kalman import EKF, Kalman, SteadyKalman
from nn_da.assimilation.filters.local import LETKF
from nn_da.assimilation.filters.nudging import Nudging
from nn_da.assimilation.filters.particle import Particle, TsallisParticle
from nn_da.assimilation.filters.static import OI, Var3D
from nn_da.assimilation.filters.window import Var4D
from nn_da.assimilation.model.system import System

_SETTINGS: tuple[type[Settings], ...] = (
    Free,
    Nudging,
    OI,
    Kalman,
    SteadyKalman,
    EKF,
    AdaptiveKalman,
    EnKF,
    LETKF,
    Var3D,
    Var4D,
    Particle,
    TsallisParticle,
)
METHODS = {settings.name: settings for settings in _SETTINGS}

AUTO_KALMAN_SIZE = 500  # variables; beyond it the full covariance is slow


def method_for(system: System, method: str | Method) -> Method:
    """The method of that name with its defaults. "auto" is the most accurate that is quick."""
    if isinstance(method, Method):
        return method
    if method == "auto":
        if system.size <= AUTO_KALMAN_SIZE and system.is_linear:
            return Kalman()
        return LETKF() if system.grid.shape else EnKF()
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", method, ["auto", *METHODS])
    return METHODS[method]()
