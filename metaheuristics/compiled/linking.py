"""Binding a kernel to its own copies of the kernels that it calls.

Numba copies each callee into its caller and optimises it again there, which may reorder a sum. The
call then goes to whichever copy the process loaded first. So the run that compiled a kernel and a
run that found it in the cache could differ in the last digit, and a resumed search go another way.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _SelfContainedLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            is_python = function.name.startswith("_ZN")  # and not one of Numba's own helpers
            if is_python and function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class SelfContainedCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _SelfContainedLibrary(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
