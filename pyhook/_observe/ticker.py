"""A background thread that exists only while it has work, and never across a fork."""

from __future__ import annotations

import _thread
import atexit
import os
from collections.abc import Callable

_LONGEST_WAIT = 2.0  # seconds, for a thread to stop


class Ticker:
    """Calls `tick`, which answers the seconds until the next call, or None to end."""

    def __init__(self, tick: Callable[[], float | None]) -> None:
        self._tick = tick
        self._forget()
        # Python warns about a fork beside other threads. The next `start` brings this one back.
        os.register_at_fork(before=self.stop, after_in_child=self._forget)
        atexit.register(self.stop)

    def _forget(self) -> None:
        self._running = _thread.allocate_lock()
        self._alarm = _thread.allocate_lock()
        self._is_wanted = False
        self._thread_id: int | None = None

    def start(self, delay: float) -> None:
        self._is_wanted = True
        if self._running.acquire(False):
            self._alarm = alarm = _thread.allocate_lock()
            alarm.acquire()
            try:
                _thread.start_new_thread(self._run, (delay, self._running, alarm))
            except RuntimeError:  # no more threads, or the interpreter is ending
                self._running.release()

    def stop(self) -> None:
        if not self._running.locked() or self._thread_id == _thread.get_ident():
            return
        if self._alarm.locked():
            self._alarm.release()
        if self._running.acquire(timeout=_LONGEST_WAIT):
            self._running.release()

    def _run(self, delay: float, running: _thread.LockType, alarm: _thread.LockType) -> None:
        self._thread_id = _thread.get_ident()
        try:
            import signal

            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # the program's
            while not alarm.acquire(timeout=delay):
                self._is_wanted = False
                if (following := self._tick()) is not None:
                    delay = following
                elif not self._is_wanted:
                    return
        finally:
            self._thread_id = None
            running.release()
