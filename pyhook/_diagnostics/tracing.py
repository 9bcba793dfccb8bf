"""The traces that are open in this process, and in the workers that it starts.

A hit runs no Python code, so hits are collected from the counters: now and then by a thread,
and when a trace or the process ends. So is the profile: sampled times, and what each line became.
"""

import atexit
import contextlib
import os
import sys
import time

from pyhook import _core
from pyhook._diagnostics import log, program
from pyhook._diagnostics.events import INHERITED_VARIABLE, TRACE_VARIABLE, Event
from pyhook._diagnostics.journal import Journal, flush_all, listeners
from pyhook._diagnostics.lines import lines_in
from pyhook._diagnostics.trace_file import TraceFile
from pyhook._process.ticker import Ticker
from pyhook._text import one_line

# The pause between collections, in seconds, starts short because a worker may soon be killed.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0
_SHORTEST_PROFILE_PAUSE = 0.1

# A file that is traced to twice is listed twice, and written once.
_files: list[TraceFile] = []
_busy_since = _profile_due = 0.0
_has_worker_hook = False


class TraceBlock:
    """The `with` block that `pyhook.trace` gives."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._entered: list[TraceFile | None] = []

    def __enter__(self) -> None:
        self._entered.append(_core.call_under(None, _start, self._path))

    def __exit__(self, *_: object) -> None:
        _core.call_under(None, _stop, self._entered.pop())


def start_from_environment() -> None:
    for path in filter(None, os.environ.get(INHERITED_VARIABLE, "").split("\n")):
        _open(path)
    if path := os.environ.get(TRACE_VARIABLE, ""):
        file = _open(path, f" that {TRACE_VARIABLE} names")
        # A worker may start in another folder, and need not repeat a warning.
        os.environ[TRACE_VARIABLE] = "" if file is None else file.path
    _keep_collecting()  # A program that is only sampled has no event to start this.


def _start(path: str) -> TraceFile | None:
    flush_all()  # Earlier calls must not appear in this trace.
    file = _open(path)
    _keep_collecting()
    return file


def _open(path: str, origin: str = "") -> TraceFile | None:
    try:
        file = TraceFile(os.path.abspath(path) if path else path)
        if (same := next(filter(file.is_same, _files), None)) is None:
            file.begin()
    except OSError as error:
        _warn(path, error, origin)
        return None
    finally:
        _publish()
    _files.append(same or file)
    _publish()
    _flush_when_worker_ends()
    return same or file


def _stop(file: TraceFile | None) -> None:
    _write_everything()
    if file in _files:
        _files.remove(file)
    _publish()
    if not _files:
        _ticker.stop()


def _publish() -> None:
    """Tells journals, and processes that are started from now on, what is open."""
    if _files and _write not in listeners:
        listeners.append(_write)
    elif not _files and _write in listeners:
        listeners.remove(_write)
    paths = dict.fromkeys(file.path for file in _files[:] if "\n" not in file.path)
    if paths:
        os.environ[INHERITED_VARIABLE] = "\n".join(paths)
    else:
        with contextlib.suppress(KeyError):
            del os.environ[INHERITED_VARIABLE]


def _write(_: Journal, event: Event) -> None:
    for file in dict.fromkeys(_files):
        try:
            file.write(event)
        except OSError as error:
            _close_after_error(file, error)
    _keep_collecting()


def _close_after_error(file: TraceFile, error: OSError) -> None:
    if file in _files:  # Otherwise another thread has warned already.
        while file in _files:
            _files.remove(file)
        _publish()
        _warn(file.path, error)


def _warn(path: str, error: OSError, origin: str = "") -> None:
    text = f"cannot write the trace {path!r}{origin}: {error.strerror or error}"
    log.write(log.WARNING, one_line(f"pyhook {text}; the program goes on without it"))


def _keep_collecting() -> None:
    global _busy_since
    if _files:
        _busy_since = _busy_since or time.monotonic()
        _ticker.start(_SHORTEST_PAUSE)


def _collect() -> float | None:
    global _profile_due
    if not _files:
        return None
    started = time.thread_time()
    flush_all()
    flushed, now = time.thread_time(), time.monotonic()
    if now >= max(_profile_due, _busy_since + _SHORTEST_PROFILE_PAUSE):
        _write_profile()
        # Each is written out whole, so they come more and more seldom.
        cost = time.thread_time() - flushed
        _profile_due = now + max(_SHORTEST_PROFILE_PAUSE, (now - _busy_since) / 4, 100 * cost)
    pause = min((now - _busy_since) / 10, _LONGEST_PAUSE)
    # With very many functions, collecting still takes no more than 1% of the time.
    return max(pause, _SHORTEST_PAUSE, 100 * (flushed - started))


def _write_everything() -> None:
    flush_all()
    _write_profile()


@log.never_raises
def _write_profile() -> None:
    sampled = program.profiles()
    reports = [y for each in program.reporters for x in each() for y in x.with_children()]
    for file in dict.fromkeys(_files):
        cached = [
            program.HotSpot(*report.journal.function, 0.0, 0.0, "", lines)
            for report in reports
            if report.journal.function in file.functions and (lines := lines_in(report.notes))
        ]
        try:
            file.write_profile(program.combined([*sampled, (0.0, 0.0, cached)]))
        except OSError as error:
            _close_after_error(file, error)


def _finish() -> None:
    _ticker.stop()
    if _files:
        _core.call_under(None, _write_everything)
    _files.clear()
    if _write in listeners:
        listeners.remove(_write)
    _ticker.stop()


def _flush_when_worker_ends() -> None:
    """A forked worker of `multiprocessing` leaves through `os._exit`, past `atexit`."""
    global _has_worker_hook
    util = sys.modules.get("multiprocessing.util")
    if hasattr(util, "Finalize") and not _has_worker_hook:
        assert util is not None
        _has_worker_hook = True

        def register(_: object) -> None:
            util.Finalize(None, _core.call_under, (None, _write_everything), exitpriority=-100)

        register(None)
        # A worker clears the finalisers as it starts, and then runs these.
        util.register_after_fork(_ticker, register)


def _after_fork() -> None:
    global _busy_since, _profile_due
    if not _files:
        return
    listening, listeners[:] = listeners[:], []
    flush_all()  # This discards the counts so far, which the parent will report.
    listeners[:], _busy_since, _profile_due = listening, 0.0, 0.0
    for file in dict.fromkeys(_files):
        try:
            file.announce()
        except OSError as error:
            _close_after_error(file, error)
    _flush_when_worker_ends()
    _keep_collecting()


_ticker = Ticker(_collect)
atexit.register(_finish)
os.register_at_fork(after_in_child=lambda: _core.call_under(None, _after_fork))
