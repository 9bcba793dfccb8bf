"""Locks that no other thread holds."""

from __future__ import annotations

import _thread
from typing import Any

from ..ir.graph import FRAMES
from ..specialise.builder import Builder, class_guess
from ..specialise.registry import function, instruction
from ..specialise.values import Boxed, Value, Virtual, is_none
from . import containers

_CLASSES: tuple[Any, ...] = _thread.LockType, _thread.RLock


def _methods(*names: str) -> list[Any]:
    return [vars(cls)[name] for cls in _CLASSES for name in names]


def _bound(b: Builder, lock: Value, name: str) -> Value | None:
    if type(lock) is not Boxed or (cls := class_guess(lock)) not in _CLASSES:
        return None
    b.narrow(lock, cls)
    return Virtual("method", b.constant(vars(cls)[name]), lock, detail=vars(cls)[name])


@instruction("LOAD_SPECIAL")
def _load_special(b: Builder, lock: Value) -> Value | None:
    return _bound(b, lock, b.step.value)


@instruction("BIND_MANAGER")
def _bind_manager(b: Builder, lock: Value) -> list[Value | None] | None:
    methods = [_bound(b, lock, name) for name in ("__exit__", "__enter__")]
    return methods if all(methods) else None


@function(*_methods("__enter__", "acquire"))
def _acquire(b: Builder, lock: Value, /) -> Value:
    """To wait is left to the interpreter."""
    cls = b.callee.__objclass__
    pointers = containers.exact_pointer_to(b, lock, cls), b.object(False)
    b.before_effect()
    b.anchor()
    operands = containers.calling(b, cls.acquire, *pointers)
    b.succeeded(b.call("builtin_is_true", "i64", *operands, writes=FRAMES), "locked")
    return b.constant(True)


@function(*_methods("__exit__", "release"))
def _release(b: Builder, lock: Value, /, *error: Value) -> Value | None:
    cls = b.callee.__objclass__
    if len(error) != 3 * (b.callee.__name__ == "__exit__") or not all(map(is_none, error)):
        return None
    operands = containers.calling(b, cls.release, containers.exact_pointer_to(b, lock, cls))
    return containers.change(b, "perform_builtin", *operands, writes=FRAMES)
