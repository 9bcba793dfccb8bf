"""Keeps Ctrl-C from cutting an import short.

A library that is left half imported cannot be imported again, so its back end would never work in
this process. Handlers still run at once. Only what they raise waits for the import to end.

A back end that traces may hold the handlers themselves back, as a long call into C does, since they
would meet its stand-ins and the writes that it has undone.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from pyhook import _core
from pyhook._process.ticker import Ticker

_LONGEST_DELAY = 10.0  # seconds, so that an import which hangs can be interrupted too
_POLL = 0.01  # seconds

_waiting: list[_Handler] = []


def _import_depth(frame: FrameType | None) -> int:
    depth = 0
    while frame is not None:
        depth += frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        frame = frame.f_back
    return depth


class _Handler:
    """Stands in for the program's handler of one signal."""

    def __init__(
        self, number: int, original: Callable[..., object], depth: int, holds: bool
    ) -> None:
        self.number: Any = number
        self._original = original
        self._depth: int | None = depth  # of the imports that were running already
        self._thread = _thread.get_ident()
        self._error: BaseException | None = None
        self._is_delayed = False
        self._deadline = 0.0
        self._holds = holds and original is not _signal.default_int_handler
        self._is_owed = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self._holds:
            self._is_owed = True
            return
        if not self._is_delayed:
            try:
                self._original(number, frame)
                return
            except BaseException as error:
                self._error, self._deadline = error, time.monotonic() + _LONGEST_DELAY
        self._is_delayed = self.must_wait()
        _waiting[:] = [each for each in _waiting if each is not self] + [self] * self._is_delayed
        if self._is_delayed:
            _ticker.start(_POLL)
        else:
            self._raise()

    def must_wait(self) -> bool:
        if self._depth is None or time.monotonic() > self._deadline:
            return False
        return _import_depth(sys._current_frames().get(self._thread)) > self._depth

    def restore(self) -> None:
        """Raises the error again, since a back end may have taken it for a failure of its own."""
        self._depth, self._is_delayed, self._holds = None, False, False
        if _signal.getsignal(self.number) is self:  # A library may have set its own.
            _core.replace_signal_handler(self.number, self._original)
        try:
            if self._is_owed:
                self(self.number, sys._getframe())
            self._raise()
        finally:
            self._error = None

    def _raise(self) -> None:
        if self._error is not None:
            raise self._error


def is_from_handler(error: BaseException) -> bool:
    """Whether the program's own signal handler raised it within `imports_completed`."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_code is not _Handler._raise.__code__:
        trace = trace.tb_next
    return trace is not None


def _wake_handlers() -> float | None:
    for handler in _waiting[:]:
        if not handler.must_wait() and handler in _waiting:
            _waiting.remove(handler)
            _thread.interrupt_main(handler.number)
    return _POLL if _waiting else None


def _restore(handlers: list[_Handler]) -> None:
    """Each is restored, even if an earlier one raises."""
    if handlers:
        try:
            handlers[0].restore()
        finally:
            _restore(handlers[1:])


@contextmanager
def imports_completed(*, holds_handlers: bool = False) -> Iterator[None]:
    """An import that starts in this block runs to its end, whatever a signal handler raises."""
    handlers = []
    try:
        depth = _import_depth(sys._getframe())
        for number in _signal.valid_signals() if _core.handles_signals() else ():
            if callable(original := _signal.getsignal(number)):
                handlers.append(_Handler(number, original, depth, holds_handlers))
                _core.replace_signal_handler(number, handlers[-1])
        yield
    finally:
        _waiting.clear()
        _restore(handlers)


_ticker = Ticker(_wake_handlers)
