from .support.errors import InputError as InputError
from .support.errors import RunError as RunError
