from .models.model import Model as Model
from .problems.noise import Noise as Noise
from .problems.parameters import Parameter as Parameter
from .problems.parameters import Profile as Profile
from .problems.problem import Problem as Problem
from .problems.regularisers import Tikhonov as Tikhonov
