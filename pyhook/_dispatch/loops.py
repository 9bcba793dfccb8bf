"""Guesses whether a call may loop in Python code. It runs none of the program's code."""

from __future__ import annotations

import gc
import itertools
import opcode
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

from pyhook import _core

_JUMPS_BACK = frozenset(
    number
    for name, number in opcode.opmap.items()
    if "BACKWARD" in name and "NO_INTERRUPT" not in name
)
_CALLS = frozenset(number for name, number in opcode.opmap.items() if name.startswith("CALL"))
_LEAVES = (int, float, complex, bool, str, bytes, type(None), BuiltinFunctionType)
_MOST_FUNCTIONS, _MOST_VALUES, _MOST_ITEMS = 32, 200, 16


def may_loop(function: FunctionType, arguments: Iterable[object]) -> bool:
    """Whether it has a loop, or can reach a function that has one or that is recursive."""
    visits = itertools.count()

    def search(function: FunctionType, given: list[Any], callers: list[CodeType]) -> bool:
        codes = list(_with_nested(function.__code__))
        operations = {number for code in codes for number in code.co_code[::2]}
        if operations & _JUMPS_BACK or any(codes[0] is each for each in callers):
            return True
        if not operations & _CALLS:
            return False
        if next(visits) > _MOST_FUNCTIONS:
            return True
        names = [name for code in codes for name in code.co_names]
        own = [dict.get(function.__globals__, name) for name in names]
        own += gc.get_referents(*function.__closure__ or (), function.__defaults__)
        reached = _reachable([*given, *own], names)
        # Any of the objects may be passed on, but a function that is passed is searched here.
        passed = [each for each in reached if not callable(each)]
        return any(type(each) is GeneratorType for each in reached) or any(
            search(each, passed, [*callers, codes[0]])
            for each in reached
            if type(each) is FunctionType
        )

    return search(function, list(arguments), [])


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _with_nested(constant)


def _reachable(values: list[Any], names: list[str]) -> list[Any]:
    found: dict[int, Any] = {}
    for value in values:
        is_leaf = value is _core.MISSING or any(type(value) is each for each in _LEAVES)
        if not is_leaf and id(value) not in found and len(found) < _MOST_VALUES:
            found[id(value)] = value
            values += _parts(value, names)
    return list(found.values())


def _parts(value: Any, names: list[str]) -> list[Any]:
    """What code that uses these names may get from the value, or call through it."""
    cls = type(value)
    if cls is FunctionType:
        return []
    if cls is list or cls is tuple or cls is dict:
        # A chain makes its iterator at the first step, so no thread can resize the dict between.
        lazy = itertools.chain(value.values() if cls is dict else value)
        return list(itertools.islice(lazy, _MOST_ITEMS))
    if issubclass(cls, _core.Dispatcher):
        return [value._function]
    if issubclass(cls, type):
        return [_core.class_lookup(value, name) for name in (*names, "__init__")]
    if cls is ModuleType:
        return [vars(value).get(name) for name in names]
    if _core.is_python_class(cls):
        parts = [_core.class_lookup(cls, name) for name in (*names, "__call__")]
        return parts + [_core.own_attribute(value, name) for name in names]
    # A bound method, a partial, a property and their like refer to their functions.
    is_wrapper = callable(value) or cls is classmethod or cls is property
    return gc.get_referents(value)[:_MOST_ITEMS] if is_wrapper else []
