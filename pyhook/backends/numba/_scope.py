"""Reads the state outside a call, and guards exactly what was read.

Translation sees the outside only through `Scope.read`, which answers in plain data. So the list of
its answers both keys the disk cache and rebuilds the guards in another process.
"""

from __future__ import annotations

import hashlib
import os
import types
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyhook import _core
from pyhook import guards as g
from pyhook._errors import Refusal
from pyhook.guards import _lookups as raw

from . import _kinds as k
from . import _library, _values
from ._blueprint import Location, Read

ROOT: k.Path = (("function", None),)
ABSENT = k.Outside((), "absent", "")
MAX_PATH = 24
_MAX_FROZEN_TEXT = 1024

_FIELDS = (types.MemberDescriptorType, type(namedtuple("_", "field").field))  # type: ignore[attr-defined]
_WRAPPERS: dict[type, str] = {property: "fget", staticmethod: "__func__", classmethod: "__func__"}


@dataclass(frozen=True)
class Place:
    """Where a value is: for guards an expression, for the kernel a start and steps from there."""

    value: Any
    expr: Any
    label: str
    parameter: int = -1
    root: Any = None
    steps: tuple[tuple[bool, Any], ...] = ()  # (is attribute, key)

    def then(self, value: Any, expr: Any, label: str, *steps: tuple[bool, Any]) -> Place:
        expr.label = label
        return replace(self, value=value, expr=expr, label=label, steps=self.steps + steps)


def digest(code: types.CodeType) -> str:
    constants = [
        digest(each) if isinstance(each, types.CodeType) else repr(each) for each in code.co_consts
    ]
    fields = (
        code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars,
        code.co_cellvars, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount,
        code.co_flags, code.co_exceptiontable, code.co_linetable, code.co_firstlineno, code.co_name,
    )  # fmt: skip
    return hashlib.sha256(ascii(fields).encode()).hexdigest()


class Scope:
    def __init__(self, frame: Any, may_freeze: Callable[[k.Path, Any], bool]) -> None:
        self.nodes: list[Any] = []
        self.places: dict[k.Path, Place] = {}
        self.reads: dict[k.Path, Read] = {}
        self.location: Location | None = None  # of the code that reads
        self._frame = frame
        self._may_freeze = may_freeze
        self._pinned: dict[int, k.Outside] = {}

    def read(self, path: k.Path) -> k.Kind:
        """A `Constant` to compile in, an `Outside` to read on from, or the kind of an input."""
        if path not in self.reads:
            if len(path) > MAX_PATH:
                raise Refusal(f"a chain of attributes and helpers is longer than {MAX_PATH}")
            place = self.places[path] = self._locate(path)
            self.reads[path] = Read(path, self._classify(path, place), self.location)
        return self.reads[path].kind

    def object_at(self, path: k.Path) -> Any:
        return self.places[path].value

    def position(self, function: k.Path, line: int) -> str:
        return f"{os.path.basename(self.object_at(function).__code__.co_filename)}:{line}"

    def _require(self, guard: Any, expr: Any) -> None:
        where = None
        if self.location is not None:
            where = self.object_at(self.location.function).__code__.co_filename, self.location.line
        self.nodes.append(g.GuardNode(guard, [expr], where=where))

    def _locate(self, path: k.Path) -> Place:
        step, key = path[-1]
        if step == "function":
            return Place(self._frame.function, raw.FunctionExpr(), self._frame.f_code.co_name)
        if step == "argument":
            name = self._frame.f_code.co_varnames[key]
            return Place(self._frame._arguments[key], g.LocalVarExprNode(name), name, key)
        owner = self.places[path[:-1]]
        if step in ("global", "cell", "default", "keyword default"):
            return self._locate_in_function(owner, step, key)
        label = f"{owner.label}.{key}"
        if step == "item":
            expr: Any = raw.DictLookupExpr(owner.expr, g.ConstantExprNode(key))
            value = owner.value.get(key, raw.MISSING)
            return owner.then(value, expr, f"{owner.label}[{key!r}]", (False, key))
        if step == "own":
            if owner.value is np and key in ("linalg", "random"):
                getattr(np, key)  # NumPy imports these on first use
            expr = raw.OwnAttributeExpr(owner.expr, key)
            return owner.then(raw.own_attribute(owner.value, key), expr, label, (True, key))
        if step == "field":
            expr = g.AttributeExprNode(owner.expr, key)
            return owner.then(getattr(owner.value, key), expr, label, (True, key))
        if step == "class":
            expr = raw.ClassLookupExpr(owner.expr, key)
            return owner.then(raw.class_lookup(owner.value, key), expr, label, (True, key))
        cls = type(owner.value)
        return Place(cls, raw.ObjectExpr(cls, cls.__name__), cls.__name__)

    def _locate_in_function(self, owner: Place, step: str, key: Any) -> Place:
        function = owner.value
        if step == "global":
            space = function.__globals__ if key in function.__globals__ else function.__builtins__
            if type(space) is not dict or type(function.__globals__) is not dict:
                raise Refusal("its globals are not a plain dict")
            expr: Any = raw.GlobalOfExpr(owner.expr, key)
            value = space.get(key, raw.MISSING)
            if space is not function.__globals__ and _values.is_data(value):
                raise Refusal(f"{key} is a variable in the builtins")
            return Place(value, expr, key, root=space, steps=((False, key),))
        if step == "cell":
            name, cell = function.__code__.co_freevars[key], function.__closure__[key]
            value = cell.cell_contents if cell != types.CellType() else raw.MISSING
            expr = raw.CellExpr(owner.expr, key, name)
            return Place(value, expr, name, root=cell, steps=((True, "cell_contents"),))
        field = "__defaults__" if step == "default" else "__kwdefaults__"
        try:
            value = getattr(function, field)[key]
        except (TypeError, LookupError):
            raise Refusal(f"a call of {owner.label} lacks an argument") from None
        expr = g.ItemExprNode(g.AttributeExprNode(owner.expr, field), g.ConstantExprNode(key))
        label = f"{owner.label}.{field}[{key!r}]"
        return owner.then(value, expr, label, (True, field), (False, key))

    def _classify(self, path: k.Path, place: Place) -> k.Kind:
        value = place.value
        if value is raw.MISSING:
            self._require(g.IdMatchGuard(value), place.expr)
            return ABSENT
        if _values.is_constant(value) and self._freezes(path, value):
            self._require(g.ValueMatchGuard(value), place.expr)
            return k.Constant(value)
        if _values.is_data(value):
            return self._input(path, place)
        if type(value) is dict or _is_plain_instance(value):
            self._require(g.TypeMatchGuard(type(value)), place.expr)
            return k.Outside(path, "dict" if type(value) is dict else "object", "")
        return self._pin(path, place)

    def _freezes(self, path: k.Path, value: Any) -> bool:
        if not _values.is_data(value):
            return True
        if path[0][0] == "argument" and type(value) is not str:
            return False
        if type(value) is str and len(value) > _MAX_FROZEN_TEXT:
            return False
        too_wide = type(value) is int and not -(2**63) <= value < 2**63
        return too_wide or self._may_freeze(path, value)

    def _input(self, path: k.Path, place: Place) -> k.Kind:
        value = place.value
        is_view = type(value) is np.ndarray and not value.flags.forc
        any_strides = is_view and not self._may_freeze(path, value.strides)
        checks = _values.strideless_checks if any_strides else _values.checks
        for guard, expr in checks(value, place.expr):
            self._require(guard, expr)
        try:
            kind = _values.kind_of(value, frozenset([path]))
        except Refusal as refusal:
            raise Refusal(f"{place.label} {refusal}") from None
        k.check_size(kind)
        return replace(kind, dense=False) if any_strides and isinstance(kind, k.Array) else kind

    def _pin(self, path: k.Path, place: Place) -> k.Kind:
        value = place.value
        role, name = _role(value)
        if role == "other":
            self._require(g.TypeMatchGuard(type(value)), place.expr)
            return k.Outside(path, role, name)
        self._require(g.IdMatchGuard(value), place.expr)
        if role == "decorated":
            value = value._function
            role, name = _role(value)
        if id(value) not in self._pinned:
            self._pinned[id(value)] = k.Outside(path, role, name)
            expr = raw.ObjectExpr(value, place.label)
            self.places[path] = Place(value, expr, place.label, root=value)
            if role == "function":
                code = g.AttributeExprNode(expr, "__code__")
                self._require(g.IdMatchGuard(value.__code__), code)
            elif role == "module":
                self._require(g.TypeMatchGuard(types.ModuleType), expr)
        return self._pinned[id(value)]


def _is_plain_instance(value: object) -> bool:
    """An object of a class written in Python, whose state is in its attributes."""
    cls = type(value)
    if cls is types.SimpleNamespace:
        return True
    bases = [base for base in cls.__mro__ if not _core.is_python_class(base)]
    return bases in ([object], [tuple, object]) and cls is not object


def _role(value: Any) -> tuple[str, str]:
    cls = type(value)
    if name := _library.name_of(value):
        return "library", name
    if cls is types.FunctionType:
        return "function", digest(value.__code__)
    if issubclass(cls, _core.Dispatcher):
        return "decorated", ""
    if cls is types.ModuleType:
        return "module", ""
    if issubclass(cls, type):
        if issubclass(value, BaseException):
            return "exception", f"{value.__module__}.{value.__qualname__}"
        return "class", "plain" if cls is type else "with a metaclass"
    if cls in _WRAPPERS:
        return cls.__name__, _WRAPPERS[cls]
    if cls in _FIELDS:
        return "field", value.__name__ if cls is types.MemberDescriptorType else ""
    if cls is types.WrapperDescriptorType:
        return "slot", value.__qualname__
    return "other", cls.__name__
