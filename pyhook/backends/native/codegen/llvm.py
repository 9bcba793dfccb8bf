"""Has LLVM turn a module into machine code, or finds that on disk, and loads it.

A module's text is all that its machine code depends on, so the text is the key.
"""

from __future__ import annotations

import functools
import os
import threading
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from pyhook.compiler import hold_across_fork, load_artefact, store_artefact

from .._runtime import SYMBOLS
from .lowering import ENTRY, PREFIX

_lock = threading.RLock()
hold_across_fork(llvm.ffi.lib._lock._lock)  # Any thread that frees a kernel takes it.


@functools.cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in SYMBOLS.items():
        llvm.add_symbol(PREFIX + name, address)
    return llvm.Target.from_triple(llvm.get_process_triple())


@functools.cache
def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _library() -> str | None:
    return os.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in os.confstr_names else None


@functools.cache
def _machine(level: int) -> Any:
    cpu, features = _processor()
    return _target().create_target_machine(cpu, features, opt=level, jit=True)


def _assemble(text: str, is_numeric: bool) -> bytes:
    machine = _machine(2 if is_numeric else 1)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if is_numeric:
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            options.loop_vectorization = options.slp_vectorization = True
            with llvm.create_pass_builder(machine, options) as builder:
                with builder.getModulePassManager() as passes:
                    passes.run(module, builder)
        return bytes(machine.emit_object(module))


class MachineCode:
    """It has an engine of its own, so that it is unmapped when it is dropped."""

    def __init__(self, text: str, is_numeric: bool) -> None:
        key = ascii(("native", llvmlite.__version__, _processor(), _library(), is_numeric)) + text
        stored = load_artefact(key)
        self.is_from_disk = stored is not None
        with _lock:
            code = stored or _assemble(text, is_numeric)
            machine = _target().create_target_machine()
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self.address: int = self._engine.get_function_address(ENTRY)
        if stored is None:
            store_artefact(key, code)
