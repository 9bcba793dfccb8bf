"""`copy.copy` of an instance, and `copy.deepcopy` of plain data, as single calls of the run-time.

The module's own code would also give each instance a dict, and so slow down its attributes.
"""

from __future__ import annotations

import copy
import copyreg
from types import FunctionType, ModuleType
from typing import Any

from ..ir.graph import FRAMES, STRUCTURE, Op
from ..specialise import boxing, namespaces, references
from ..specialise.builder import Builder, Unsupported
from ..specialise.registry import function
from ..specialise.values import Value, guesses_for
from . import calls

# Each version of Python has some of these.
_SHALLOW = "dispatch_table", "_copy_dispatch", "_copy_atomic_types", "_copy_builtin_containers"
_DEEP = "dispatch_table", "_deepcopy_dispatch", "_atomic_types"
_COPIERS = "_deepcopy_atomic", "_deepcopy_list", "_deepcopy_tuple", "_deepcopy_dict"
_BUILTIN = list, dict, set, tuple


def _original(b: Builder, module: ModuleType, name: str) -> FunctionType | None:
    """One of its functions, after checks that it is as the library has it."""
    if name not in vars(module):
        return None
    found = namespaces.pinned(b, vars(module), name, "copy")
    if type(found) is not FunctionType or found.__globals__ is not vars(module):
        raise Unsupported
    code = found.__code__
    if (code.co_name, code.co_filename) != (name, module.__file__):
        raise Unsupported
    actual = b.load("ptr", b.object(found), "function.code", STRUCTURE)
    b.check(b.binary("icmp eq", actual, b.object(code)), "copy")
    return found


def _tables(b: Builder, names: tuple[str, ...]) -> tuple[Any, ...]:
    tables = tuple(namespaces.pinned(b, vars(copy), x, "copy") for x in names if x in vars(copy))
    if any(type(each) not in (dict, set) for each in tables):
        raise Unsupported
    _original(b, copy, b.callee.__name__)
    _original(b, copy, "_reconstruct")
    _original(b, copyreg, "__newobj__")
    return tables


def _call(b: Builder, routine: str, tables: tuple[Any, ...], source: Value, *rest: Op) -> Value:
    """src/native/copies.cpp has the layout of the tables."""
    expected = () if b.profiled else [each.detached() for each in guesses_for(source)]
    operands = b.run, b.object(tables), *boxing.lend(b, source), *rest
    made = b.call(routine, "ptr", *operands, writes=FRAMES)
    return b.boxed(references.adopt(b, b.present(made, "copy")), expected)


@function(copy.copy)
def _shallow(b: Builder, x: Value) -> Value | None:
    guesses = guesses_for(x)
    if not guesses or not all(calls.is_plain_class(each.cls) for each in guesses):
        return None
    return _call(b, "copy_instance", (_tables(b, _SHALLOW), *[None] * 6), x)


@function(copy.deepcopy)
def _deep(b: Builder, x: Value) -> Value | None:
    if not all(each.cls in _BUILTIN or calls.is_plain_class(each.cls) for each in guesses_for(x)):
        return None
    tables = _tables(b, _DEEP)
    if type(tables[1]) is not dict:
        return None
    atoms = tables[2] if tables[2:] else set()
    copiers = (_original(b, copy, name) for name in _COPIERS)
    return _call(b, "copy_deeply", (tables, tables[1], atoms, *copiers), x, b.leaf("left", "i64"))


@function(copy.copy, copy.deepcopy)
def _as_written(b: Builder, /, *given: Value, **named: Value) -> Any:
    return calls.inline(b, b.constant(b.callee), given, named)
