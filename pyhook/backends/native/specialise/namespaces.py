"""What compiled code assumes of a module's dict: where it has some names, and that it lacks others.

One check on the version of its keys covers all of that, so each global is then one load.
"""

from __future__ import annotations

import sys
from typing import Any

from .._runtime import OFFSETS, place_in_namespace
from ..ir.graph import KEYS, NAMESPACES, STRUCTURE, Op, named
from .builder import Builder, Unsupported
from .classes import MOST_CHANGES

_MEMORY = STRUCTURE | NAMESPACES


def find(b: Builder, name: str, *spaces: dict[str, Any]) -> Op:
    """The value in the first of them that has the name now."""
    name = sys.intern(name)
    for space in spaces:
        place = place_in_namespace(space, name)
        if not _is_steady(b, space, place):
            break
        keys = _checked_keys(b, space, name, place)
        if place >= 0:
            return b.load("ptr", keys, place, STRUCTURE | named(name))
    raise Unsupported


def pinned(b: Builder, space: dict[str, Any], name: str, reason: str) -> Any:
    """What the dict has under the name, after a check that it still does."""
    value, found = space.get(name), find(b, name, space)
    b.check(b.binary("icmp eq", found, b.object(value)), reason)
    return value


def slot(b: Builder, name: str, space: dict[str, Any]) -> Op:
    """The address of the word that holds the value, until any dict gains or loses a key."""
    place = place_in_namespace(space, name := sys.intern(name))
    if place < 0 or not _is_steady(b, space, place):
        raise Unsupported
    return b.offset(_checked_keys(b, space, name, place, _MEMORY | KEYS), place)


def require_absent(b: Builder, name: str, space: dict[str, Any]) -> None:
    place = place_in_namespace(space, name := sys.intern(name))
    if place >= 0 or not _is_steady(b, space, place):
        raise Unsupported
    _checked_keys(b, space, name, place)


def _is_steady(b: Builder, space: dict[str, Any], place: int) -> bool:
    return place != OFFSETS["namespace.none"] and b.task.feedback.changes[id(space)] <= MOST_CHANGES


def _checked_keys(
    b: Builder, space: dict[str, Any], name: str, place: int, memory: int = _MEMORY
) -> Op:
    task = b.task
    if id(space) not in task.places:
        places: dict[str, int] = {}
        words = -1, id(space), id(places), 0
        task.places[id(space)] = places, task.table.add(("names", id(space)), places, *words)
    places, record = task.places[id(space)]
    if places.setdefault(name, place) != place:  # Another thread has just changed it.
        raise Unsupported
    operands = b.leaf("table", "ptr", record), b.object(space)
    return b.exiting(b.emit("namespace_keys", "ptr", *operands, reads=memory), "namespace")
