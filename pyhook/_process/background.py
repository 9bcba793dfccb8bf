"""The thread that compiles in the background. It exists only while it has work."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NamedTuple

from pyhook import _core
from pyhook._process import forks

_GRACE = 0.2  # seconds that exit or a fork gives a job which it can do without
_POLL = 0.002  # seconds
# A fault must reach `faulthandler`, and the last one is for `park_at_exit`.
_UNBLOCKED = {_signal.SIGSEGV, _signal.SIGBUS, _signal.SIGFPE, _signal.SIGILL, _signal.SIGRTMAX}


class _Job(NamedTuple):
    run: Callable[[], None]
    delays_forks: bool


class _Worker:
    """Its callers take no lock, so a signal handler or a finalizer may interrupt them anywhere."""

    def __init__(self) -> None:
        self._jobs: deque[_Job] = deque()  # The first stays until it has ended.
        self._working = _thread.allocate_lock()
        self._started = self._begun = 0  # threads
        self._ident = self._native_id = 0  # of the last thread that worked
        self._is_closed = False

    def submit(self, job: _Job) -> None:
        if not self._is_closed:
            self._jobs.append(job)
            self._start()

    def wait(self) -> None:
        while self._jobs and not self._is_closed and not self._is_this_thread():
            self._start()
            time.sleep(_POLL)

    def _is_this_thread(self) -> bool:
        return self._working.locked() and self._ident == _thread.get_ident()

    def _start(self) -> None:
        if not self._working.locked() and self._started <= self._begun:
            try:
                _thread.start_new_thread(self._run, ())
                self._started += 1
            except RuntimeError:  # The system has no more threads.
                self._work()

    def _run(self) -> None:
        self._begun += 1
        _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals() - _UNBLOCKED)
        self._work()

    def _work(self) -> None:
        while self._jobs and not self._is_closed and self._working.acquire(False):
            try:
                self._ident, self._native_id = _thread.get_ident(), _thread.get_native_id()
                if self._jobs:
                    self._run_first()
            finally:
                self._working.release()

    def _run_first(self) -> None:
        try:
            with forks.postponed() if self._jobs[0].delays_forks else nullcontext():
                self._jobs[0].run()
        except (Exception, SystemExit):
            if not self._is_closed:
                import logging

                logging.getLogger("pyhook").warning("a background compile failed", exc_info=True)
        finally:
            _hide_from_threading()
            self._jobs.popleft()

    def before_fork(self) -> None:
        """Both sides get the finished code, and Python has no other thread to warn about."""
        start = time.monotonic()
        while not self._is_this_thread() and self._has_thread():
            is_needed = any(job.delays_forks for job in self._jobs.copy())
            if time.monotonic() - start > (forks.PATIENCE if is_needed else _GRACE):
                return
            forks._pause()

    def _has_thread(self) -> bool:
        if self._working.locked() or self._started > self._begun:
            return True
        # The system counts a thread for a moment longer than Python does.
        is_another = self._native_id != _thread.get_native_id()
        if is_another and os.path.exists(f"/proc/self/task/{self._native_id}"):
            return True
        self._native_id = 0
        return False

    def close(self) -> None:
        """A job that runs Python code unwinds. One that is inside a library is left behind."""
        self._is_closed = True
        if self._working.locked() and not self._is_this_thread():
            _core.park_at_exit(self._native_id)
            _core.stop_thread(self._ident)
            if self._working.acquire(timeout=_GRACE):
                self._working.release()


def _hide_from_threading() -> None:
    """`logging` has `threading` list any thread that it is called on."""
    with suppress(KeyError, AttributeError):
        threading = sys.modules["threading"]
        if isinstance(threading._active[_thread.get_ident()], threading._DummyThread):
            del threading._active[_thread.get_ident()]


_worker = _Worker()


def submit(job: Callable[[], None], *, delays_forks: bool = True) -> None:
    """Runs `job` on pyhook's own thread, after those before it. What it raises is logged.

    A fork waits for it, though not for ever, and the child drops what has not ended by then.
    """
    _worker.submit(_Job(job, delays_forks))


def wait() -> None:
    """Returns once no compile is pending in the background."""
    _core.call_under(None, _worker.wait)


def _after_fork_in_child() -> None:
    global _worker
    _worker._is_closed, _worker = True, _Worker()


os.register_at_fork(before=lambda: _worker.before_fork(), after_in_child=_after_fork_in_child)
atexit.register(lambda: _worker.close())
