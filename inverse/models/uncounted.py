"""Kernels without reference counts, for those that are called millions of times on small arrays."""

from typing import Any

from metaheuristics.compiled.kernels import Function


def uncounted(compiled: Function) -> Function:
    """Put this above `@kernel` on a function that, with all it calls by name, makes no array.

    Counting references to the arrays in a tuple took longer than evaluating a small model.
    """
    dispatcher: Any = compiled
    dispatcher.targetoptions["_nrt"] = False
    return compiled
