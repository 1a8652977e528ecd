"""Dataclasses as mutable Numba structs, so that kernels can write `state.damping *= 4`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import cgutils
from numba.experimental import structref
from numba.extending import intrinsic

from metaheuristics.compiled.kernels import kernel

State = TypeVar("State")


@structref.register
class RecordType(types.StructRef):
    """Numba's type for a packed dataclass."""


class Record(structref.StructRefProxy):
    """A packed dataclass, as Python holds it. `address` stands for it in a call by address."""

    address: int


structref.define_boxing(RecordType, Record)
_packers: dict[type, Callable[[tuple[Any, ...]], tuple[Record, int]]] = {}


def pack(state: State) -> State:
    """The dataclass as kernels take it. Arrays are shared with it; numbers are copied.

    Fields hold numbers, contiguous arrays, a generator or other packed dataclasses. Each keeps
    one type in all instances of its class.
    """
    if type(state) not in _packers:
        _packers[type(state)] = _packer(state)
    record, address = _packers[type(state)](tuple(vars(state).values()))
    record.address = address
    return cast(State, record)


def _packer(example: Any) -> Callable[[tuple[Any, ...]], tuple[Record, int]]:
    """Calls the compiled code directly: finding the fields' types anew would take far longer."""
    scalars: dict[Any, Any] = {float: types.float64, int: types.int64, bool: types.boolean}
    fields = {
        field.name: scalars.get(field.type) or numba.typeof(getattr(example, field.name))
        for field in dataclasses.fields(example)
    }
    record_type = RecordType(list(fields.items()))
    compiled = cast(Any, _pack).compile(
        (types.TypeRef(record_type), types.Tuple(list(fields.values())))
    )
    return functools.partial(compiled, record_type)


def address_of(record: object) -> int:
    return cast(Record, record).address


def type_of(record: object) -> RecordType:
    return cast(RecordType, cast(Record, record)._numba_type_)


def unpack(record: object) -> dict[str, Any]:
    """The present fields of a packed dataclass."""
    return dict(zip(type_of(record).field_dict, _unpack(record), strict=True))


def assign(record: object, **fields: Any) -> None:
    """Change fields of a packed dataclass from Python."""
    _assign(record, tuple((unpack(record) | fields).values()))


@kernel
def _pack(record_type: Any, values: tuple[Any, ...]) -> tuple[Record, int]:
    record = structref.new(record_type)
    return record, _store(record, values)


@kernel
def _assign(record: Any, values: tuple[Any, ...]) -> None:
    _store(record, values)


@kernel
def _unpack(record: Any) -> Any:
    return _load(record)


@intrinsic
def _store(typing_context: Any, record: Any, values: Any) -> Any:
    """Set every field from a tuple, and give the record's address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = cgutils.unpack_tuple(builder, arguments[1])
        for name, item_type, item in zip(record.field_dict, values, items, strict=True):
            setter = context.get_setattr(name, types.none(record, item_type))
            setter(builder, (arguments[0], item))
        return builder.ptrtoint(builder.extract_value(arguments[0], 0), cgutils.intp_t)

    return types.intp(record, values), generate


@intrinsic
def _load(typing_context: Any, record: Any) -> Any:
    """Every field, as a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = [
            context.get_getattr(record, name)(context, builder, record, arguments[0], name)
            for name in record.field_dict
        ]
        return context.make_tuple(builder, signature.return_type, items)

    return types.Tuple(list(record.field_dict.values()))(record), generate
