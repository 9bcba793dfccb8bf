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
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyhook import Frame
from pyhook import guards as g
from pyhook.compiler import MISSING, GuardBuilder, Place, Refusal, unwrap

from . import _kinds as k
from . import _library, _values
from ._blueprint import Location, Read

ROOT: k.Path = (("function", None),)
ABSENT = k.Outside((), "absent", "")
MAX_PATH = 24
_MAX_FROZEN_TEXT = 1024

_STEPS: dict[str, Any] = {
    "item": "item", "own": "attribute", "field": "field", "class": "class attribute"
}  # fmt: skip
_FIELDS = (types.MemberDescriptorType, type(namedtuple("_", "field").field))  # type: ignore[attr-defined]
_WRAPPERS: dict[type, str] = {property: "fget", staticmethod: "__func__", classmethod: "__func__"}


class Fetch(NamedTuple):
    """How the kernel gets to a value: from a parameter or an object, by these steps."""

    parameter: int = -1
    root: Any = None
    steps: tuple[tuple[bool, Any], ...] = ()  # (is attribute, key)

    def then(self, *steps: tuple[bool, Any]) -> Fetch:
        return self._replace(steps=self.steps + steps)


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
    def __init__(self, frame: Frame, may_freeze: Callable[[k.Path, Any], bool]) -> None:
        self._guards = GuardBuilder(frame)
        self.nodes = self._guards.nodes
        self.places: dict[k.Path, Place] = {}
        self.fetches: dict[k.Path, Fetch] = {}
        self.reads: dict[k.Path, Read] = {}
        self.location: Location | None = None  # of the code that reads
        self._names = frame.f_code.co_varnames
        self._may_freeze = may_freeze
        self._pinned: dict[int, k.Outside] = {}

    def read(self, path: k.Path) -> k.Kind:
        """A `Constant` to compile in, an `Outside` to read on from, or the kind of an input."""
        if path not in self.reads:
            if len(path) > MAX_PATH:
                raise Refusal(f"a chain of attributes and helpers is longer than {MAX_PATH}")
            if (at := self.location) is not None:
                self._guards.where = self.object_at(at.function).__code__.co_filename, at.line
            self.places[path], self.fetches[path] = self._locate(path)
            self.reads[path] = Read(path, self._classify(path, self.places[path]), self.location)
        return self.reads[path].kind

    def object_at(self, path: k.Path) -> Any:
        return self.places[path].value

    def position(self, function: k.Path, line: int) -> str:
        return f"{os.path.basename(self.object_at(function).__code__.co_filename)}:{line}"

    def _locate(self, path: k.Path) -> tuple[Place, Fetch]:
        guards, (step, key) = self._guards, path[-1]
        if step == "function":
            return guards.function, Fetch()
        if step == "argument":
            return guards.variable(self._names[key]), Fetch(key)
        owner, fetch = self.places[path[:-1]], self.fetches[path[:-1]]
        if step == "type":
            return guards.constant(type(owner.value)), Fetch()
        if step not in _STEPS:
            return self._locate_in_function(owner, step, key)
        if owner.value is np and key in ("linalg", "random"):
            getattr(np, key)  # NumPy imports these on first use.
        return guards.follow(owner, _STEPS[step], key), fetch.then((step != "item", key))

    def _locate_in_function(self, owner: Place, step: str, key: Any) -> tuple[Place, Fetch]:
        function, follow = owner.value, self._guards.follow
        if step == "global":
            space = function.__globals__ if key in function.__globals__ else function.__builtins__
            if type(space) is not dict or type(function.__globals__) is not dict:
                raise Refusal("its globals are not a plain dict")
            if space is not function.__globals__ and _values.is_data(space.get(key, MISSING)):
                raise Refusal(f"{key} is a variable in the builtins")
            return follow(owner, "global", key), Fetch(root=space).then((False, key))
        if step == "cell":
            fetch = Fetch(root=function.__closure__[key]).then((True, "cell_contents"))
            return follow(owner, "cell", function.__code__.co_freevars[key]), fetch
        field = "__defaults__" if step == "default" else "__kwdefaults__"
        try:
            getattr(function, field)[key]
        except (TypeError, LookupError):
            raise Refusal(f"a call of {owner.label} lacks an argument") from None
        fetch = Fetch(root=function).then((True, field), (False, key))
        return follow(follow(owner, "field", field), "item", key), fetch

    def _classify(self, path: k.Path, place: Place) -> k.Kind:
        value = place.value
        if value is MISSING:
            return ABSENT
        if _values.is_constant(value) and self._freezes(path, value):
            self._guards.require(g.ValueMatchGuard(value), place.expr)
            return k.Constant(value)
        if _values.is_data(value):
            return self._input(path, place)
        if type(value) is dict or _is_plain_instance(value):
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
            self._guards.require(guard, expr)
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
            return k.Outside(path, role, name)
        self._guards.pin(place)
        if role == "decorated":
            value = unwrap(value)
            role, name = _role(value)
        if id(value) not in self._pinned:
            self._pinned[id(value)] = k.Outside(path, role, name)
            place = self.places[path] = self._guards.constant(value, place.label)
            self.fetches[path] = Fetch(root=value)
            if role == "function":
                self._guards.pin(self._guards.follow(place, "field", "__code__"))
            elif role == "module":
                self._guards.require(g.TypeMatchGuard(types.ModuleType), place)
        return self._pinned[id(value)]


def _is_plain_instance(value: object) -> bool:
    """An object of a class written in Python, whose state is in its attributes."""
    cls = type(value)
    if cls is types.SimpleNamespace:
        return True
    bases = [base for base in cls.__mro__ if not _is_written_in_python(base)]
    return bases in ([object], [tuple, object]) and cls is not object


def _is_written_in_python(cls: type) -> bool:
    heap_type, immutable = 1 << 9, 1 << 8
    has_c_slots = any(type(each) is types.WrapperDescriptorType for each in vars(cls).values())
    return cls.__flags__ & (heap_type | immutable) == heap_type and not has_c_slots


def _role(value: Any) -> tuple[str, str]:
    cls = type(value)
    if name := _library.name_of(value):
        return "library", name
    if cls is types.FunctionType:
        return "function", digest(value.__code__)
    if unwrap(value) is not value and type(unwrap(value)) is types.FunctionType:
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
