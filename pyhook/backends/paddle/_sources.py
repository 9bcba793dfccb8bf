"""Guards on what Paddle's Python read from modules, classes and functions in a watched run.

A profiler sees which code runs, but not what it reads. So each name in that code is looked up in
every module and class that the code had to hand, which guards more than was read.
"""

import builtins
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import resolve_name
from operator import eq
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import paddle

from pyhook import guards as g
from pyhook.backends.paddle._layers import is_library_code, is_library_file
from pyhook.backends.paddle._untracked import is_fixed
from pyhook.compiler import MISSING, CallExpr, ObjectExpr, Place, Step, class_lookup, instructions

_TENSORS = (paddle.Tensor, paddle.base.framework.EagerParamBase)
_IMPLICIT = {"__getattr__", "__bool__", "__len__", "__iter__", "__contains__"}
_PARTS = {
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    MethodType: ("__func__",),
    partial: ("func",),
}
_IMMUTABLE_TYPE = 1 << 8
_OWN_FOLDER = os.path.dirname(__file__)
_NO_FRAME = SimpleNamespace(f_locals={}, f_globals={}, f_builtins={})


@dataclass
class _Scope:
    """What one code object had to hand, in all its runs."""

    code: CodeType
    namespace: dict[str, Any]
    strings: set[str] = field(default_factory=set)  # Any of these may be given to `getattr`.
    held: dict[int, object] = field(default_factory=dict)

    def hold(self, value: object, *, with_parts: bool = True) -> None:
        cls = type(value)
        if isinstance(value, str):
            self.strings.add(value)
        elif cls is FunctionType or cls in _PARTS or issubclass(cls, type | ModuleType):
            self.held[id(value)] = value
        else:
            self.held[id(cls)] = cls
        if with_parts and issubclass(cls, paddle.nn.Layer):
            for part in vars(value).values():  # The entry guards which these are.
                self.hold(part, with_parts=False)


@dataclass
class _Names:
    """The attributes that one code object may read, and the objects that they were looked up in."""

    written: set[str] = field(default_factory=set)
    computed: set[str] = field(default_factory=set)
    has_super: bool = False
    reached: set[int] = field(default_factory=set)


class Sources:
    """The Python that one run of a graph went through."""

    def __init__(self) -> None:
        self._nodes: list[g.GuardNodeBase] = []
        self._places: dict[int, Place] = {}  # by the id of the object
        self._scopes: dict[tuple[int, int], _Scope] = {}
        self._ran: dict[int, CodeType] = {}
        self._callees: list[object] = []
        self._accounted: set[int] = set()  # the code whose function is guarded, or made by a call
        self._made: set[int] = set()
        self.has_users_code = False

    def note_callee(self, callee: object) -> None:
        self._callees.append(callee)

    def note(self, frame: FrameType, result: object) -> bool:
        """For a frame that starts or ends. Whether a guard has to lead to its code."""
        code, namespace = frame.f_code, frame.f_globals
        self._ran[id(code)] = code
        if code.co_filename.startswith(_OWN_FOLDER):
            is_paddles = False
        elif not is_library_file(code.co_filename):
            self.has_users_code = True
            return False
        elif not (is_paddles := str(namespace.get("__name__")).partition(".")[0] == "paddle"):
            return False
        scope = self._scopes.setdefault((id(code), id(namespace)), _Scope(code, namespace))
        for value in frame.f_locals.values():
            scope.hold(value)
        caller = frame.f_back
        if caller and (outer := self._scopes.get((id(caller.f_code), id(caller.f_globals)))):
            outer.hold(result)
        return is_paddles

    def check(self) -> Callable[[], int | None]:
        """A function that gives None once any of it has changed. No stand-in may be in place."""
        for code in self._ran.values():
            self._made.update(id(each) for each in code.co_consts if type(each) is CodeType)
        for scope in self._scopes.values():
            self._guard_scope(scope)
        for callee in self._callees:
            self._reach_held(callee, _Names())
        return partial(g.GuardTree([self._nodes]).lookup, _NO_FRAME)

    def covers(self, codes: Iterable[int]) -> bool:
        """Whether the guards lead to all this code, given by id."""
        return all(code in self._accounted or code in self._made for code in codes)

    def _guard_scope(self, scope: _Scope) -> None:
        code = scope.code
        strings = {each for each in (*scope.strings, *code.co_consts) if type(each) is str}
        is_dynamic = not {"getattr", "hasattr", "__dict__"}.isdisjoint(code.co_names)
        names = _Names({code.co_name}, set(filter(str.isidentifier, strings if is_dynamic else ())))
        names.has_super = "super" in code.co_names
        variables, modules = set(), []
        decoded = instructions(code)
        for index, instruction in enumerate(decoded):
            if instruction.name == "LOAD_GLOBAL":
                variables.add(instruction.value)
            elif instruction.name in ("LOAD_ATTR", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
                names.written.add(instruction.value)
            elif instruction.name == "IMPORT_NAME":
                relative = "." * decoded[index - 2].value + instruction.value
                modules.append(
                    sys.modules.get(resolve_name(relative, scope.namespace["__package__"]))
                )
        for value in self._of_globals(scope.namespace, variables):
            self._reach(value, names)
        for value in (*scope.held.values(), *modules, *_TENSORS):
            self._reach_held(value, names)

    def _reach_held(self, value: Any, names: _Names) -> None:
        """The run may have made this value, and a guard on it would end when it is freed."""
        if type(value) in _PARTS:
            for part in _PARTS[type(value)]:
                self._reach_held(getattr(value, part), names)
        elif type(value) is FunctionType:
            if id(value.__code__) not in self._made:
                self._reach(value, names)
        else:
            self._reach(value if isinstance(value, type | ModuleType) else type(value), names)

    def _reach(self, value: Any, names: _Names) -> None:
        """Guards what the code may read from a value."""
        cls = type(value)
        if value is MISSING or is_fixed(value) or id(value) in names.reached:
            return
        names.reached.add(id(value))
        parts: Iterable[object]
        if cls in _PARTS:
            parts = [getattr(value, part) for part in _PARTS[cls]]
        elif issubclass(cls, type):
            parts = self._of_class(value, names)
        elif cls is FunctionType:
            parts = self._of_function(value)
        elif cls in (dict, list, tuple, set):
            parts = self._of_container(value)
        else:
            parts = self._of_object(value, names)
        for part in parts:
            self._reach(part, names)

    def _of_globals(self, namespace: dict[str, Any], variables: set[str]) -> Iterator[object]:
        module = sys.modules.get(namespace["__name__"])
        is_module = getattr(module, "__dict__", None) is namespace
        for name in variables:
            if is_module:
                yield self._read(module, "attribute", name)
            elif name in namespace:
                yield self._read(namespace, "item", name)
            if name not in namespace:
                yield self._read(builtins, "attribute", name)

    def _of_class(self, cls: type, names: _Names) -> Iterator[object]:
        wanted = names.written | names.computed
        if self._place(cls).first_time("special"):
            special = (n for base in cls.__mro__ for n in vars(base) if n.startswith("__"))
            wanted |= _IMPLICIT | {n for n in special if callable(class_lookup(cls, n))}
        for owner in cls.__mro__ if names.has_super else (cls,):
            if not owner.__flags__ & _IMMUTABLE_TYPE:
                # A name that is missing is guarded too, since it would hide an instance's.
                yield from (self._read(owner, "class attribute", name) for name in wanted)

    def _of_function(self, function: FunctionType) -> Iterator[object]:
        if id(function.__code__) not in self._ran:
            return
        self._accounted.add(id(function.__code__))
        yield self._read(function, "field", "__code__")
        if not is_library_code(function):
            return  # It runs on each call, and may well change what it holds.
        for name in ("__defaults__", "__kwdefaults__"):
            yield self._read(function, "field", name)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                yield self._read(cell, "field", "cell_contents")

    def _of_container(self, container: Any) -> Iterator[object]:
        if container is sys.modules:
            return
        place, cls = self._place(container), type(container)
        keys = list(container) if cls is dict else range(len(container))
        # Other keys, such as dtypes, would be hashed on each hit. `==` uses the stored hashes.
        by_item = cls is not set and all(map(is_fixed, keys))
        if place.first_time("contents"):
            if by_item:
                node = g.GuardNode(g.LengthMatchGuard(len(keys)), [place.expr])
            else:
                copy = g.ExternVarExprNode("its contents", container.copy())
                node = g.GuardNode(g.ValueMatchGuard(True), [CallExpr(eq, place.expr, copy)])
            self._nodes.append(node)
        if by_item:
            yield from (self._read(container, "item", key) for key in keys)

    def _of_object(self, value: object, names: _Names) -> Iterator[object]:
        yield type(value)
        # What Paddle keeps for each thread are its modes, which the entry guards.
        if type(value).__dictoffset__ and not isinstance(value, threading.local):
            for name in (names.written & vars(value).keys()) | names.computed:
                yield self._read(value, "attribute", name)

    def _place(self, value: object) -> Place:
        if id(value) not in self._places:
            label = type(value).__name__
            self._places[id(value)] = Place(ObjectExpr(value, label), label, Step("object", value))
        return self._places[id(value)]

    def _read(self, owner: object, kind: Any, key: Any) -> object:
        """Guards one step from an object, and gives what it leads to."""
        place = self._place(owner).at(kind, key)
        if not place.is_read:
            value = getattr(owner, key) if kind == "field" else Step(kind, key).read(owner)
            place.is_read, place.value = True, value
            by_value = type(value) in (int, float, str)
            guard = g.ValueMatchGuard(value) if by_value else g.IdMatchGuard(value)
            self._nodes.append(g.GuardNode(guard, [place.expr]))
        return place.value
