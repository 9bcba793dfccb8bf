"""All that calls LLVM."""

from __future__ import annotations

import functools
from typing import Any

import llvmlite.binding as llvm

from pyhook.compiler import hold_across_fork

from .._runtime import SYMBOLS, unmap_llvm
from .lowering import ENTRY
from .writer import PREFIX

hold_across_fork(llvm.ffi.lib._lock._lock)  # Any thread that frees an engine takes it.


@functools.cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in SYMBOLS.items():
        llvm.add_symbol(PREFIX + name, address)
    unmap_llvm()  # Its start has read much that no compile does.
    return llvm.Target.from_triple(llvm.get_process_triple())


def processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.cache
def _machine(level: int) -> Any:
    # Constants and calls are then relative to the code, and need no register for their addresses.
    is_ours = llvm.get_process_triple().startswith("x86_64")  # for the run-time's own loader
    model = {"reloc": "pic", "codemodel": "small"} if is_ours else {}
    return _target().create_target_machine(*processor(), opt=level, jit=True, **model)


def assemble(text: str, level: int) -> bytes:
    """An object file. Only level 2 runs LLVM's own passes."""
    machine = _machine(level)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if level == 2:
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            options.loop_vectorization = options.slp_vectorization = True
            with llvm.create_pass_builder(machine, options) as builder:
                passes = builder.getModulePassManager()
                passes.run(module, builder)
                llvm.NewPassManager._dispose(passes)  # llvmlite's own `close` does not free it.
                passes.detach()
        return bytes(machine.emit_object(module))


def load(code: bytes) -> tuple[object, int]:
    """For an object file that the run-time cannot load: its owner, and its entry's address."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target().create_target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine, engine.get_function_address(ENTRY)
