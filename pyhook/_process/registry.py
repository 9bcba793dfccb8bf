"""A weak set that can be walked while other threads add to it, which `WeakSet` cannot."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class WeakRegistry(Generic[T]):
    def __init__(self) -> None:
        self._members: dict[int, weakref.ref[T]] = {}

    def add(self, member: T) -> None:
        key, members = id(member), self._members
        members[key] = weakref.ref(member, lambda _: members.pop(key, None))

    def __iter__(self) -> Iterator[T]:
        found = [reference() for reference in self._members.copy().values()]
        return iter([member for member in found if member is not None])
