"""The two ways in which a job can fail."""

import importlib
from collections.abc import Iterable
from difflib import get_close_matches
from types import ModuleType


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """The input was sound, but the job could not produce a result that can be trusted."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the `known` ones, with the likeliest correction."""
    choices = list(known)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RunError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In a checkout of retrodict, run: pip install ".[{extra}]"'
        ) from error
