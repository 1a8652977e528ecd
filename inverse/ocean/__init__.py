"""Ocean colour: chlorophyll from the light in the sea, and from the light that leaves it."""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
