from . import systems as systems
from .assimilation import Analyser as Analyser
from .assimilation import Assimilation as Assimilation
from .assimilation import Assimilator as Assimilator
from .assimilation import System as System
from .assimilation import assimilate as assimilate
from .assimilation import learn as learn
from .networks.network import Network as Network
