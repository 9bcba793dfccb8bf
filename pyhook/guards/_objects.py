"""Guards on any object."""

from __future__ import annotations

from types import MethodType, UnionType
from typing import Any

from pyhook import _core
from pyhook.guards._arguments import Argument
from pyhook.guards._base import CompositeGuard, ExpectingGuard, GuardBase
from pyhook.guards._state import projection_for

_COMPARED_BY_VALUE = (int, float, complex, str, bytes, MethodType)


class TypeMatchGuard(ExpectingGuard):
    """`type(value) is py_type`."""

    __slots__ = ()

    def __init__(self, py_type: type) -> None:
        if not issubclass(type(py_type), type):
            raise Argument(self, 1, "py_type").wrong("a type", py_type)
        self._native = _core.type_guard(py_type)


class InstanceCheckGuard(ExpectingGuard):
    """`isinstance(value, isinstance_obj)`."""

    __slots__ = ()

    def __init__(self, isinstance_obj: type | UnionType | tuple[type, ...]) -> None:
        classes: Any = isinstance_obj
        if isinstance(classes, UnionType):  # a temporary, which a weak reference would lose
            classes = classes.__args__
        for each in classes if isinstance(classes, tuple) else [classes]:
            if not isinstance(each, type):
                raise Argument(self, 1, "isinstance_obj").wrong("a type or a tuple of types", each)
        self._native = _core.instance_guard(classes)


class IdMatchGuard(ExpectingGuard):
    """`value is py_obj`. The object is held weakly, if it can be."""

    __slots__ = ()

    def __init__(self, py_obj: object) -> None:
        self._native = _core.identity_guard(py_obj)


class WeakRefMatchGuard(IdMatchGuard):
    """`value is func`, for as long as that lives."""

    __slots__ = ()

    def __init__(self, func: object) -> None:
        super().__init__(func)


class ValueMatchGuard(ExpectingGuard):
    """The same type and value as `py_value` has now, all the way down. NaN matches NaN."""

    __slots__ = ()

    def __init__(self, py_value: object) -> None:
        self._native = _core.value_guard(py_value, projection_for)


class LengthMatchGuard(ExpectingGuard):
    """`len(value) == length`."""

    __slots__ = ("_length",)

    def __init__(self, length: int) -> None:
        self._length = Argument(self, 1, "length").count(length)
        self._native = _core.length_guard(self._length)

    def _expected(self) -> int:
        return self._length


class AttributeMatchGuard(CompositeGuard):
    """The value's attribute is the one that `obj` has now: the same object, or an equal scalar."""

    __slots__ = ()

    def __init__(self, obj: object, attr_name: str) -> None:
        name = Argument(self, 2, "attr_name").text(attr_name)
        attribute = getattr(obj, name)
        guard = ValueMatchGuard if type(attribute) in _COMPARED_BY_VALUE else IdMatchGuard
        self._parts, self._depth = [(guard(attribute), name)], 1


class LayerMatchGuard(CompositeGuard):
    """The same layer, in the same training mode."""

    __slots__ = ()

    def __init__(self, layer_obj: Any) -> None:
        if not hasattr(layer_obj, "training"):
            raise Argument(self, 1, "layer_obj").wrong("a layer", layer_obj)
        mode = ValueMatchGuard(layer_obj.training)
        self._parts, self._depth = [(IdMatchGuard(layer_obj), None), (mode, "training")], 1


class ExtensionGuard(GuardBase):
    """A guard written in C++. `pyhook::to_python` makes it."""

    __slots__ = ("_name",)

    def __init__(self, capsule: object, name: str) -> None:
        self._native = _core.adopt_guard(capsule)
        self._name = name

    def __repr__(self) -> str:
        return self._name
