"""Turns a blueprint into a callable kernel. It needs LLVM's linker, but not Numba."""

from __future__ import annotations

import ctypes
import functools
import importlib
import threading
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from pyhook import Fallback
from pyhook.compiler import hold_across_fork

from . import _kinds as k
from . import _operations
from ._abi import runtime
from ._blueprint import ENTRY_SYMBOL, Blueprint, Site
from ._layouts import Layouts
from ._scope import Scope

llvm_lock = threading.RLock()
hold_across_fork(llvm.ffi.lib._lock._lock)  # Any thread that frees a kernel takes it.


def link(blueprint: Blueprint, scope: Scope) -> Callable[..., Any]:
    layout = Layouts(scope, blueprint.written)
    with llvm_lock:
        engine = _load(blueprint.machine_code)
        address = engine.get_function_address(ENTRY_SYMBOL)
    on_float_error = functools.partial(_operations.report_float_errors, blueprint.compares_floats)
    return runtime.make_kernel(
        (
            address,
            engine,
            importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API,
            tuple(_input(scope, path, kind, layout) for path, kind in blueprint.inputs),
            layout(blueprint.result),
            tuple(_site(scope, site, layout) for site in blueprint.sites),
            tuple(map(layout, blueprint.allocated)),
            Fallback,
            on_float_error if blueprint.does_numpy_floats else None,
            blueprint.recursive,
            blueprint.may_give_up,
            blueprint.irreversible_at,
        )
    )


@functools.cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in runtime.runtime_symbols().items():
        llvm.add_symbol(name, address)
    for name in ("PyUnicode_GetLength", "PyUnicode_ReadChar"):
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    return llvm.Target.from_triple(llvm.get_process_triple())


def _load(machine_code: bytes) -> Any:
    """An engine of its own, so that the code is unmapped when its kernel is dropped."""
    machine = _target().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    return engine


def _input(scope: Scope, path: k.Path, kind: k.Kind, layout: Layouts) -> tuple[Any, ...]:
    reject = functools.partial(_operations.reject_input, scope.places[path].label, kind)
    return (*scope.fetches[path], layout(kind), reject)


def _site(scope: Scope, site: Site, layout: Layouts) -> tuple[Any, ...]:
    function, _, line = site.location
    return (
        layout(k.Group("tuple", site.operands)),
        layout(site.result),
        _operations.performer(site, scope.object_at(function)),
        functools.partial(_operations.give_up, site, scope.position(function, line)),
    )
