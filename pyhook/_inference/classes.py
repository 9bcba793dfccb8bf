"""What `isinstance` and `issubclass` read."""

from __future__ import annotations

import _abc  # type: ignore[import-not-found]
import abc
import types
from typing import TYPE_CHECKING, Any

from . import contents
from .objects import is_a

if TYPE_CHECKING:
    from .ledger import Ledger


def _guard_checkers(ledger: Ledger, classes: Any, name: str) -> None:
    """A checker that is written in Python is followed when it runs."""
    if is_a(classes, tuple):
        for each in contents.read_items(ledger, classes):
            _guard_checkers(ledger, each, name)
    elif type(classes) is types.UnionType:
        for each in classes.__args__:
            _guard_checkers(ledger, each, name)
    else:
        ledger.class_attribute(type(classes), name)


def check_instance(ledger: Ledger, value: object, classes: object) -> None:
    ledger.guard_bases(type(value))
    ledger.class_attribute(type(value), "__class__")
    _guard_checkers(ledger, classes, "__instancecheck__")


def check_subclass(ledger: Ledger, cls: object, classes: object) -> None:
    if is_a(cls, type):
        ledger.guard_bases(cls)
    _guard_checkers(ledger, classes, "__subclasscheck__")


def check_abstract(ledger: Ledger, abstract: abc.ABCMeta, cls: type) -> None:
    """A class can be registered later, but never unregistered: only a "no" can go stale."""
    ledger.guard_bases(cls)
    if not _abc._abc_subclasscheck(abstract, cls):
        label = f"issubclass({ledger.trust(cls).label}, {ledger.trust(abstract).label})"
        ledger.query(_abc._abc_subclasscheck, abstract, cls, label=label)
