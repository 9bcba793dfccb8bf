"""An `import` inside a function, of a module that has been imported before."""

from __future__ import annotations

import builtins
import types
from importlib.machinery import ModuleSpec
from typing import Any

from pyhook.compiler import MISSING, own_attribute

from .._runtime import MODULES
from ..ir.graph import STRUCTURE, named
from ..specialise import namespaces
from ..specialise.builder import Builder, Unsupported
from ..specialise.namespaces import pinned
from ..specialise.registry import instruction
from ..specialise.values import Boxed, Value
from . import attributes, variables


def _is_original(hook: Any) -> bool:
    is_builtin = type(hook) is types.BuiltinFunctionType and hook.__self__ is builtins
    return is_builtin and hook.__name__ == "__import__"


def _loaded(b: Builder, name: str) -> Any:
    """CPython waits for a module that is still being imported, and that happens only once."""
    module = pinned(b, MODULES, name, "import")
    if type(module) is not types.ModuleType:
        raise Unsupported
    b.check(b.has_class(b.object(module), types.ModuleType), "import")
    spec = pinned(b, vars(module), "__spec__", "import")
    if spec is not None and (type(spec) is not ModuleSpec or vars(spec).get("_initializing")):
        raise Unsupported
    return module


def _package(b: Builder, space: dict[str, Any]) -> str:
    """CPython warns if a module's two accounts of it differ."""
    package, spec = (
        pinned(b, space, "__package__", "import"),
        pinned(b, space, "__spec__", "import"),
    )
    if type(package) is not str or type(spec) is not ModuleSpec:
        raise Unsupported
    for name in "name", "submodule_search_locations":
        operands = b.name_cache(name, ModuleSpec), b.object(spec)
        found = b.call("find_attribute", "ptr", *operands, reads=STRUCTURE | named(name))
        b.check(b.binary("icmp eq", found, b.object(own_attribute(spec, name))), "import")
    if type(own_attribute(spec, "name")) is not str or spec.parent != package:
        raise Unsupported
    return package


def _absolute(b: Builder, space: dict[str, Any], name: str, level: int) -> str:
    if not level:
        return name
    parts = _package(b, space).rsplit(".", level - 1)
    if len(parts) < level or not parts[0]:
        raise Unsupported
    return f"{parts[0]}.{name}" if name else parts[0]


@instruction("IMPORT_NAME")
def _import(b: Builder, dots: Value, wanted: Value) -> Value | None:
    level, names = getattr(dots, "original", MISSING), getattr(wanted, "constant", MISSING)
    if type(level) is not int or level < 0 or not (names is None or type(names) is tuple):
        return None
    space, builtin_space = variables.checked_spaces(b)
    if not _is_original(pinned(b, builtin_space, "__import__", "import")) or (level and not names):
        return None
    name = _absolute(b, space, b.step.value, level)
    module = _loaded(b, name)
    if not names:
        return b.constant(_loaded(b, name.partition(".")[0]) if "." in name else module)
    # The statement asks any module for its `__path__`, and a package for each name.
    if "__path__" not in vars(module):
        namespaces.require_absent(b, "__getattr__", vars(module))
    else:
        namespaces.find(b, "__path__", vars(module))
    for each in names:
        namespaces.find(b, each, vars(module))
    return b.constant(module)


@instruction("IMPORT_FROM")
def _import_from(b: Builder, module: Value) -> list[Value] | None:
    if type(module) is not Boxed or type(module.constant) is not types.ModuleType:
        return None
    value = attributes.by_name(b, module)
    return [module, value] if value else None
