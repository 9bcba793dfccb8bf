"""A background thread that exists only while it has work, and never across a fork."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import os
import time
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
        if self._thread_id == _thread.get_native_id():
            return
        deadline = time.monotonic() + _LONGEST_WAIT
        if self._running.locked():
            if self._alarm.locked():
                self._alarm.release()
            if self._running.acquire(timeout=_LONGEST_WAIT):
                self._running.release()
        # The system counts a thread for a moment longer than Python does.
        while self._thread_id and os.path.exists(f"/proc/self/task/{self._thread_id}"):
            if time.monotonic() > deadline:
                return
            time.sleep(0.0002)
        self._thread_id = None

    def _run(self, delay: float, running: _thread.LockType, alarm: _thread.LockType) -> None:
        self._thread_id = _thread.get_native_id()
        try:
            _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())  # the program's
            while not alarm.acquire(timeout=delay):
                self._is_wanted = False
                if (following := self._tick()) is not None:
                    delay = following
                elif not self._is_wanted:
                    return
        finally:
            running.release()
