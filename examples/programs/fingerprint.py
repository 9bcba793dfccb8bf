"""A short digest of a value, so that results compare exactly and need not be kept."""

from __future__ import annotations

import array
import collections
import enum
import hashlib
import os
import traceback
from collections.abc import Iterable
from typing import Any

_ATOMS = (type(None), int, float, complex, str, bytes, bytearray, range, array.array, enum.Enum)
_COLLECTIONS = (list, tuple, set, frozenset, collections.deque)


def fingerprint(value: Any) -> str:
    """Covers types, every bit of a float, the order of iteration and shared mutable objects.

    A child process does the reading, since asking for an object's `__dict__` changes how CPython
    stores its attributes, and with that the speed of the program.
    """
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.write(writer, _digest(value).encode())
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        digest = pipe.read()
    os.waitpid(child, 0)
    if not digest:
        raise RuntimeError("the outcome of the call could not be read")
    return digest


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    seen: dict[int, tuple[int, Any]] = {}  # Holding an object keeps its id from being used again.
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, _ATOMS):
            text = hex(item) if type(item) is int else repr(item)  # `repr` refuses a huge int.
        elif isinstance(item, os.PathLike):
            text = ""  # Each contender writes to a temporary file of its own.
        elif id(item) in seen:
            text = f"@{seen[id(item)][0]}"
        else:
            # Python does not say whether equal immutable values are one object.
            if not isinstance(item, (tuple, frozenset)):
                seen[id(item)] = len(seen), item
            parts = list(_parts(item))
            pending += parts
            text = str(len(parts))
        digest.update(f"{type(item).__name__} {text};".encode())
    return digest.hexdigest()


def _parts(item: Any) -> Iterable[Any]:
    if callable(item) and hasattr(item, "__qualname__"):
        yield item.__qualname__
        return
    if isinstance(item, dict):
        yield from item.items()
    elif isinstance(item, _COLLECTIONS):
        yield from item
    elif hasattr(item, "__next__"):
        raise TypeError("an iterator must be consumed before it can be compared")
    elif hasattr(type(item), "tolist"):
        yield item.tolist()
    elif hasattr(type(item), "getstate"):
        yield item.getstate()
    yield from getattr(item, "__dict__", {}).items()
    for cls in type(item).__mro__:
        for name in vars(cls).get("__slots__", ()):
            if not name.startswith("__"):
                yield name, getattr(item, name, None)
