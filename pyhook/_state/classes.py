"""What `isinstance` and `issubclass` read."""

import _abc  # type: ignore[import-not-found]
import abc
import types
from typing import Any

from pyhook._state import contents, objects
from pyhook._state.builder import GuardBuilder
from pyhook._state.objects import is_a


def _guard_checkers(builder: GuardBuilder, classes: Any, name: str) -> None:
    """A checker that is written in Python is followed when it runs."""
    if is_a(classes, tuple):
        for each in contents.read_items(builder, classes):
            _guard_checkers(builder, each, name)
    elif type(classes) is types.UnionType:
        for each in classes.__args__:
            _guard_checkers(builder, each, name)
    else:
        builder.class_attribute(type(classes), name)


def check_instance(builder: GuardBuilder, value: object, classes: object) -> None:
    builder.guard_bases(type(value))
    builder.class_attribute(type(value), "__class__")
    _guard_checkers(builder, classes, "__instancecheck__")


def check_subclass(builder: GuardBuilder, cls: object, classes: object) -> None:
    if is_a(cls, type):
        builder.guard_bases(cls)
    _guard_checkers(builder, classes, "__subclasscheck__")


def check_abstract(builder: GuardBuilder, abstract: abc.ABCMeta, cls: type) -> None:
    """A class can be registered later, but never unregistered: only a "no" can go stale."""
    builder.guard_bases(cls)
    if not _abc._abc_subclasscheck(abstract, cls):
        label = f"issubclass({objects.class_name(cls)}, {objects.class_name(abstract)})"
        builder.query(_abc._abc_subclasscheck, abstract, cls, label=label)
