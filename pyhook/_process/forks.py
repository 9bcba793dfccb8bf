"""Keeps a fork from copying a compile that is half done.

A child has only the thread that forked. A lock that another thread held, such as a module's or
LLVM's, would stay held there for good.
"""

from __future__ import annotations

import _thread
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

PATIENCE = 10.0  # seconds that a fork waits, since the compile may be waiting for the fork
_POLL = 0.002  # seconds

_forking = _thread.RLock()
_busy_threads: set[int] = set()
_locks: list[Any] = []
_taken: list[Any] = []
_is_torn = False


@contextmanager
def postponed() -> Iterator[None]:
    """A fork on another thread waits for this block."""
    thread = _thread.get_ident()
    if thread in _busy_threads:
        yield
        return
    try:
        with _forking:
            _busy_threads.add(thread)
        yield
    finally:
        _busy_threads.discard(thread)


def hold_across_fork(lock: Any) -> None:
    """For a lock that is also taken outside a compile, as when compiled code is freed."""
    _locks.append(lock)


def is_torn() -> bool:
    """Whether this process comes from a fork that did not wait to the end."""
    return _is_torn


def _others_are_busy() -> bool:
    return bool(_busy_threads - {_thread.get_ident()})


def _pause() -> None:
    """`logging` may have taken its lock for this fork already, and the compile may need it."""
    lock = getattr(sys.modules.get("logging"), "_lock", None)
    if lock is not None and lock._is_owned():
        sys.modules["threading"].Condition(lock).wait(_POLL)
    else:
        time.sleep(_POLL)


def _before() -> None:
    _forking.acquire()
    _taken.append(_forking)
    deadline = time.monotonic() + PATIENCE
    while _others_are_busy() and time.monotonic() < deadline:
        _pause()
    _taken.extend(lock for lock in _locks if lock.acquire(timeout=PATIENCE))


def _after() -> None:
    taken, _taken[:] = _taken[:], []
    for lock in reversed(taken):
        lock.release()


def _after_in_child() -> None:
    global _is_torn
    _is_torn = _is_torn or _others_are_busy() or any(lock not in _taken for lock in _locks)
    _busy_threads.intersection_update({_thread.get_ident()})
    _after()


os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after_in_child)
