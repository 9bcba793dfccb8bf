"""Guards on any object."""

from collections.abc import Iterator
from types import MethodType, UnionType
from typing import Any

from pyhook._core import MISSING, adopt_guard
from pyhook.guards._arguments import Argument
from pyhook.guards._base import CompositeGuard, ExpectingGuard, GuardBase
from pyhook.guards._differences import (
    Difference,
    changed,
    length_differences,
    replaced,
    said,
    value_differences,
)
from pyhook.guards._show import class_name, show
from pyhook.guards._snapshots import projection_for

_COMPARED_BY_VALUE = (int, float, complex, str, bytes, MethodType)


class _ClassGuard(ExpectingGuard):
    def _freed(self, name: str) -> str | None:
        return f"type({name})" if self._expected() is MISSING else None


class _ExactGuard(ExpectingGuard):
    """A guard that passes only one value, which may be MISSING."""

    def _presence(self, name: str, value: object) -> Difference | None:
        old = self._expected()
        is_absent = value is MISSING or old is MISSING
        return changed("presence", name, show(value), show(old)) if is_absent else None


class TypeMatchGuard(_ClassGuard):
    """`type(value) is py_type`."""

    def __init__(self, py_type: type) -> None:
        if not issubclass(type(py_type), type):
            raise Argument(self, 1, "py_type").wrong("a type", py_type)
        self._make("type", py_type)

    def _presence(self, name: str, value: object) -> Difference | None:
        if self._expected() is type(MISSING):
            return changed("presence", name, show(value), "missing")
        return super()._presence(name, value)

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        yield replaced("type", f"type({name})", type(value), self._expected())


class InstanceCheckGuard(_ClassGuard):
    """`isinstance(value, isinstance_obj)`."""

    _RUNS_USER_CODE = True

    def __init__(self, isinstance_obj: type | UnionType | tuple[type, ...]) -> None:
        classes: Any = isinstance_obj
        if isinstance(classes, UnionType):  # Nothing else keeps a union alive.
            classes = classes.__args__
        for each in classes if isinstance(classes, tuple) else [classes]:
            if not isinstance(each, type):
                raise Argument(self, 1, "isinstance_obj").wrong("a type or a tuple of types", each)
        self._make("instance", classes)

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        new, old = class_name(type(value)), show(self._expected())
        yield said("type", f"type({name})", f"is {new}, was a subclass of {old}", new, old)


class IdMatchGuard(_ExactGuard):
    """`value is py_obj`. The object is held weakly, if it can be."""

    def __init__(self, py_obj: object) -> None:
        self._make("identity", py_obj)

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        yield replaced("identity", name, value, self._expected())

    def _freed(self, name: str) -> str | None:
        return name if self._expected() is MISSING and not self.check(MISSING) else None


class WeakRefMatchGuard(IdMatchGuard):
    """`value is func`, for as long as that lives."""

    def __init__(self, func: object) -> None:
        super().__init__(func)


class ValueMatchGuard(_ExactGuard):
    """The same type and value as `py_value` has now, all the way down. NaN matches NaN."""

    def __init__(self, py_value: object) -> None:
        self._make("value", py_value, projection_for)

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        return value_differences(name, value, self._expected())


class LengthMatchGuard(ExpectingGuard):
    """`len(value) == length`."""

    _RUNS_USER_CODE = True

    def __init__(self, length: int) -> None:
        self._length = Argument(self, 1, "length").count(length)
        self._make("length", self._length)

    def _expected(self) -> int:
        return self._length

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        return length_differences(name, value, self._length)


class ContextGuard(GuardBase):
    """A context variable that holds this very object."""

    def __init__(self, expected: object) -> None:
        self._make("context", expected)

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        yield said("value", name, "has changed")


class AttributeMatchGuard(CompositeGuard):
    """The value's attribute is the one that `obj` has now: the same object, or an equal scalar."""

    def __init__(self, obj: object, attr_name: str) -> None:
        name = Argument(self, 2, "attr_name").text(attr_name)
        attribute = getattr(obj, name)
        guard = ValueMatchGuard if type(attribute) in _COMPARED_BY_VALUE else IdMatchGuard
        self._parts, self._depth = [(guard(attribute), name)], 1


class LayerMatchGuard(CompositeGuard):
    """The same layer, in the same training mode."""

    def __init__(self, layer_obj: Any) -> None:
        if not hasattr(layer_obj, "training"):
            raise Argument(self, 1, "layer_obj").wrong("a layer", layer_obj)
        mode = ValueMatchGuard(layer_obj.training)
        self._parts, self._depth = [(IdMatchGuard(layer_obj), None), (mode, "training")], 1


class ExtensionGuard(GuardBase):
    """A guard written in C++. `pyhook::to_python` makes it, and knows its module."""

    _RUNS_USER_CODE = True

    def __init__(self, capsule: object, name: str) -> None:
        self._native = adopt_guard(capsule)
        self._name = name

    def __repr__(self) -> str:
        return self._name
