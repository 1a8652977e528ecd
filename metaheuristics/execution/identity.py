"""A digest of a function and the data that it uses, to notice when a checkpoint no longer applies.

The user's own functions and classes count by their code and by whatever they refer to, except for
the logs and counters that they write to. Installed libraries count by name. Files that a function
opens are not seen.
"""

import dataclasses
import dis
import functools
import hashlib
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from metaheuristics.compiled.kernels import PACKAGES
from metaheuristics.compiled.pointers import Pointer

OURS = (*PACKAGES, "retrodict")
MUTATORS = {"append", "extend", "add", "insert", "update", "setdefault", "put", "write"}
Plain = str | int | float | complex | np.generic | PurePath | range | slice | None


def fingerprint(*things: object) -> str:
    """A digest that is the same in another process unless code or data have changed."""
    digest = hashlib.sha256()
    waiting = list(things)
    seen: dict[int, object] = {}  # holds the objects, so that their ids are not used again
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, bytes):
            digest.update(b"%d:" % len(thing))
            digest.update(thing)
        elif isinstance(thing, Plain):
            waiting.append(repr(thing).encode())
        elif isinstance(thing, tuple | np.ndarray) or id(thing) not in seen:
            seen[id(thing)] = thing
            waiting += (type(thing).__name__, *_parts(thing))
    return digest.hexdigest()


def _parts(thing: Any) -> Iterator[object]:
    match thing:
        case np.ndarray():
            yield from (str(thing.dtype), thing.shape)
            yield thing.tolist() if thing.dtype.hasobject else thing.tobytes()
        case list() | tuple():
            yield from (len(thing), *thing)
        case set() | frozenset():
            yield from sorted(map(fingerprint, thing))
        case Mapping():
            yield from thing.items()
        case types.CodeType():
            yield from (thing.co_code, thing.co_consts, thing.co_names)
        case types.FunctionType():
            yield from _function_parts(thing)
        case types.MethodType():
            yield from (thing.__func__, thing.__self__)
        case functools.partial():
            yield from (thing.func, thing.args, thing.keywords)
        case type() if not _is_installed(thing.__module__):
            yield thing.__bases__
            yield {k: v for k, v in vars(thing).items() if callable(v) or not k.startswith("_")}
        case type() | types.ModuleType() | types.BuiltinFunctionType() | np.ufunc():
            yield thing.__name__
        case Pointer():
            yield thing.function
        case _ if hasattr(thing, "py_func"):
            yield thing.py_func
        case _ if hasattr(thing, "__array__"):  # tables and labelled arrays
            yield np.asarray(thing)
        case _:
            yield from (type(thing), _attributes(thing))


def _attributes(thing: Any) -> dict[str, object]:
    kind = type(thing)
    if dataclasses.is_dataclass(thing):
        held = {f.name: getattr(thing, f.name) for f in dataclasses.fields(thing) if f.compare}
    elif _package(kind.__module__) in sys.stdlib_module_names and not _may_be_data(thing):
        held = {}  # files, locks and loggers have a state, but it is not the problem's
    else:
        held = getattr(thing, "__dict__", {})
    methods = [f for name, f in vars(kind).items() if "init" not in name and hasattr(f, "__code__")]
    written = set() if _is_installed(kind.__module__) else _written(*(f.__code__ for f in methods))
    return {name: value for name, value in held.items() if name not in written}


def _may_be_data(thing: object) -> bool:
    return callable(thing) or type(thing).__name__.endswith("Namespace")


def _function_parts(function: types.FunctionType) -> Iterator[object]:
    code = function.__code__
    written = _written(code)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    yield [cell.cell_contents for name, cell in cells if name not in written]
    if _is_installed(function.__module__):
        yield function.__qualname__
        return
    yield from (code, function.__defaults__, function.__kwdefaults__)
    names = sorted({name for inner in _with_inner(code) for name in inner.co_names} - written)
    for used in map(function.__globals__.get, names):
        yield used
        if isinstance(used, types.ModuleType) and not _is_installed(used.__name__):
            yield [vars(used).get(name) for name in names]


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner(constant)


def _written(*codes: types.CodeType) -> set[str]:
    """Names that the code assigns, appends to, or adds to as in `calls[0] += 1`."""
    written = set()
    for code in (inner for outer in codes for inner in _with_inner(outer)):
        steps = list(dis.get_instructions(code))
        for step, second, third in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"):
                appends = (
                    second.opname in ("LOAD_ATTR", "LOAD_METHOD") and second.argval in MUTATORS
                )
                writes = appends or (third.opname, third.arg) == ("COPY", 2)
            else:
                writes = step.opname in ("STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF")
            if writes:
                written.add(step.argval)
    return written


def _package(module_name: str | None) -> str:
    return (module_name or "").partition(".")[0]


@functools.cache
def _is_installed(module_name: str | None) -> bool:
    if _package(module_name) in {*OURS, *sys.stdlib_module_names}:
        return True
    file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
