"""A line on the terminal while a compile takes long."""

from __future__ import annotations

import _thread
import os
import sys
import time

from pyhook._process.ticker import Ticker
from pyhook._text import title

PATIENCE = 2.0  # seconds
_REFRESH = 0.25
_ERASE = "\x1b[K"

_running: dict[Compiling, None] = {}
_drawing = _thread.RLock()


class Compiling:
    """A `with` block around one compile, which shows the line once PATIENCE has passed."""

    def __init__(self, function: tuple[str, str, int] | None) -> None:
        self._function = function
        self._is_shown = False
        self.started = time.perf_counter()

    def __enter__(self) -> None:
        self._terminal = _terminal() if _is_programs_thread() else None
        if self._terminal is not None:
            _running[self] = None
            _ticker.start(_REFRESH)

    def __exit__(self, *_: object) -> None:
        if self._terminal is not None:
            with _drawing:
                _running.pop(self, None)
                if self._is_shown:
                    self._write("")

    def draw(self) -> None:
        seconds = time.perf_counter() - self.started
        if seconds >= PATIENCE:
            self._is_shown = True
            name = f" {title(*self._function)}" if self._function else ""
            self._write(f"pyhook: compiling{name}, {seconds:.0f} s")

    def _write(self, text: str) -> None:
        """Leaves the cursor at the start, so that the program's own output replaces the line."""
        assert self._terminal is not None
        try:
            width = os.get_terminal_size(self._terminal).columns or 80
            os.write(self._terminal, f"\r{text[: width - 1]}{_ERASE}\r".encode())
        except OSError:
            self._is_shown = False


def _is_programs_thread() -> bool:
    """Nobody waits for pyhook's own threads, which `threading` does not start."""
    if _thread.get_native_id() == os.getpid():
        return True
    threading = sys.modules.get("threading")
    thread = getattr(threading, "_active", {}).get(_thread.get_ident())
    return thread is not None and type(thread).__name__ != "_DummyThread"


def _terminal() -> int | None:
    try:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            return sys.stderr.fileno()
    except Exception:  # stderr may be closed, None, or an object with only `write`.
        return None
    return None


def _tick() -> float | None:
    with _drawing:
        for oldest in list(_running)[:1]:
            oldest.draw()
    return _REFRESH if _running else None


def _after_fork() -> None:
    global _drawing
    _drawing = _thread.RLock()
    _running.clear()


_ticker = Ticker(_tick)
os.register_at_fork(after_in_child=_after_fork)
