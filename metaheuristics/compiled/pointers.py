"""Passing one compiled function to another by address.

A kernel that takes a jitted function as a plain argument is compiled anew for each function, and
cannot be cached. One that takes a `Pointer` is compiled once per signature.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.experimental.function_type import FunctionModel
from numba.extending import NativeValue, intrinsic, register_model, unbox


class PointerType(types.FunctionType):
    """A first-class function that is called in Numba's convention, so exceptions get through."""


register_model(PointerType)(FunctionModel)


class Pointer:
    """A jitted `function`, compiled for Numba's `argument_types`, that a kernel can call."""

    def __init__(self, function: Any, argument_types: tuple[Any, ...]) -> None:
        function.compile(argument_types)
        self._compiled = function.overloads[argument_types]  # keeps the machine code alive
        self.return_type = self._compiled.signature.return_type
        self.address: int = self._compiled.library.get_pointer_to_function(
            self._compiled.fndesc.llvm_func_name
        )
        self._numba_type_ = PointerType(self._compiled.signature)


def _function_at(context: Any, builder: Any, pointer_type: PointerType, address: Any) -> Any:
    function = cgutils.create_struct_proxy(pointer_type)(context, builder)
    function.jit_addr = address
    return function._getvalue()


@unbox(PointerType)
def _unbox(pointer_type: PointerType, pointer: Any, c: Any) -> Any:
    boxed = c.pyapi.object_getattr_string(pointer, "address")
    address = c.pyapi.long_as_voidptr(boxed)
    c.pyapi.decref(boxed)
    return NativeValue(_function_at(c.context, c.builder, pointer_type, address))


@intrinsic
def function_at(typing_context: Any, pointer_type: Any, address: Any) -> Any:
    """In a kernel: the function of the given `PointerType` at a `Pointer.address`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = builder.inttoptr(arguments[1], cgutils.voidptr_t)
        return _function_at(context, builder, signature.return_type, target)

    return pointer_type.instance_type(pointer_type, address), generate
