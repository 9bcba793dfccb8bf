"""A graph's machine code and call sequence, detached from Inductor.

A bundle goes to the disk cache, and another process loads it without importing the compiler.
"""

import ast
import importlib.util
import os
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import torch

from pyhook.backends.torch._runtime import Call
from pyhook.backends.torch._scratch import keep_scratch

FORMAT_VERSION = 2
_DEFAULTS = {("addmm", "alpha=1"), ("addmm", "beta=1")}


class Code(NamedTuple):
    source: str  # a module that defines `call`, given the kernels
    kernels: dict[str, tuple[str, bytes]]
    """For each name in the source: the extension module's name and its shared library."""

    def load(self) -> Call:
        namespace = {name: _load_kernel(*kernel) for name, kernel in self.kernels.items()}
        namespace["spare_scratch"] = []
        exec(compile(self.source, "<pyhook inductor>", "exec"), namespace)
        call: Call = namespace.pop("call")
        return call


class LiveCode(NamedTuple):
    """Code that only the process that compiled it can run, such as a GPU's."""

    call: Call

    def load(self) -> Call:
        return self.call


class Backward(NamedTuple):
    """The backward pass. The forward one gives its outputs, then tensors and sizes for this."""

    code: Code | LiveCode
    outputs: int
    saved_sizes: int
    tangents: dict[int, str]
    """For each output that has a gradient: the memory format that the code expects of it."""


class Bundle(NamedTuple):
    forward: Code | LiveCode
    backward: Backward | None
    conditions: list[str]
    is_cautious: bool  # how the graph was split

    @property
    def is_portable(self) -> bool:
        passes = [self.forward, self.backward.code] if self.backward else [self.forward]
        return all(isinstance(code, Code) for code in passes)


_loaded: dict[str, Any] = {}  # A shared library is never unloaded, so each is loaded once.


def _load_kernel(module_name: str, library: bytes) -> Any:
    if module_name not in _loaded:
        # Inductor's kernels find this function through the environment, not the linker.
        guards: Any = torch._C._dynamo.guards
        address = guards._torchinductor_pyobject_tensor_data_ptr
        os.environ["_TORCHINDUCTOR_PYOBJECT_TENSOR_DATA_PTR"] = str(address)
        with tempfile.NamedTemporaryFile(suffix=sysconfig.get_config_var("EXT_SUFFIX")) as file:
            file.write(library)
            file.flush()
            spec = importlib.util.spec_from_file_location(module_name, file.name)
            assert spec is not None
            module = importlib.util.module_from_spec(spec)
        # Python has listed the module. Inductor would reuse it, and find that its file is gone.
        if sys.modules.get(module_name) is module:
            del sys.modules[module_name]
        _loaded[module_name] = getattr(module, module_name.rpartition(".")[2])
    return _loaded[module_name]


class _DirectCalls(ast.NodeTransformer):
    """Names torch's functions directly, and drops arguments that only repeat a default."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._extern_kernels = namespace.get("extern_kernels")

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        match node.func:
            case ast.Attribute(ast.Name("extern_kernels") as owner, name):
                if getattr(torch, name, None) is getattr(self._extern_kernels, name):
                    owner.id = "torch"
                    node.keywords = [
                        keyword
                        for keyword in node.keywords
                        if (name, ast.unparse(keyword)) not in _DEFAULTS
                    ]
        return node


def _defined_names(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.Import(names) | ast.ImportFrom(_, names):
            return {alias.asname or alias.name.partition(".")[0] for alias in names}
        case ast.Assign([ast.Name(name)]) | ast.FunctionDef(name):
            return {name}
    return set()


def _is_kernel(value: object) -> bool:
    return isinstance(value, BuiltinFunctionType) and hasattr(value.__self__, "key")


def _library_of(value: Any) -> tuple[str, bytes] | None:
    """The shared library that Inductor built for this function, if it built one."""
    if not _is_kernel(value):
        return None
    spec = value.__self__.__spec__
    _loaded.setdefault(spec.name, value)
    return spec.name, Path(spec.origin).read_bytes()


def extract(source: str, namespace: dict[str, Any]) -> Code:
    """Keep `call` of Inductor's generated module, and only the statements that it needs."""
    kept: list[ast.stmt] = []
    kernels = {}
    needed = {"call"}
    for statement in reversed(ast.parse(source).body):
        for name in _defined_names(statement) & needed:
            if library := _library_of(namespace.get(name)):
                kernels[name] = library
            elif statement not in kept:
                if name == "call" and isinstance(statement, ast.FunctionDef):
                    keep_scratch(statement, lambda callee: _is_kernel(namespace.get(callee)))
                kept.append(_DirectCalls(namespace).visit(statement))
                needed |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return Code("\n".join(map(ast.unparse, reversed(kept))), kernels)
