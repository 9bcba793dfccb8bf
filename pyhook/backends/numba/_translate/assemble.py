"""Has Numba's code generator optimise a module and turn it into an object file."""

from __future__ import annotations

import functools
from typing import Any

from numba.core import codegen
from numba.core.compiler_lock import global_compiler_lock

from .._link import llvm_lock


class _ObjectCodegen(codegen.JITCPUCodegen):  # type: ignore[misc]
    """Numba's settings for this processor, but the code is not loaded into Numba's own engine."""

    _library_class = codegen.AOTCodeLibrary

    def _add_module(self, module: Any) -> None:
        pass


@functools.cache
def _codegen() -> _ObjectCodegen:
    return _ObjectCodegen("pyhook")


def assemble(module: Any) -> tuple[bytes, bool]:
    """The object file, and whether any place where the code gives up is left in it."""
    with global_compiler_lock, llvm_lock:
        library = _codegen().create_library("pyhook")
        empty = library.create_ir_module("pyhook")
        module.triple, module.data_layout = empty.triple, empty.data_layout
        library.add_ir_module(module)
        machine_code = library.emit_native_object()
    return machine_code, b"pyhook_attempt" in machine_code
