"""Fault diagnosis: from a plant's model and its log to which fault, since when and how large."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
