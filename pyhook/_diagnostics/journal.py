"""What has happened to one function.

Its methods may be called from any thread, from weakref callbacks, and from within one another.
It keeps no object of the program's alive that the cache does not.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from pyhook import _core
from pyhook._call import Call
from pyhook._diagnostics import counters, log
from pyhook._diagnostics.advice import RecompileCauses
from pyhook._diagnostics.entry_stats import BEING_TIMED, EntryStats
from pyhook._diagnostics.events import Event, EventName, Function, listed
from pyhook._diagnostics.log import never_raises
from pyhook._diagnostics.status import Compiling
from pyhook._diagnostics.tally import Tally
from pyhook._errors import type_name
from pyhook._process import forks
from pyhook._process.registry import WeakRegistry
from pyhook._text import counted, duration, one_line
from pyhook.guards._differences import Difference
from pyhook.guards._nodes import Check
from pyhook.guards._show import show

if TYPE_CHECKING:  # It is imported at the first recompile, to keep `import pyhook` quick.
    from pyhook._diagnostics.comparing import Comparer

_MOST_WARNINGS = 256
_MOST_ADVICE = 8

# Open traces and the blocks of `pyhook.testing` add themselves here.
listeners: list[Callable[[Journal, Event], None]] = []
_journals: WeakRegistry[Journal] = WeakRegistry()
_libraries_missed: set[str] = set()


def flush_all() -> None:
    """Tells the listeners of all calls that the core has counted so far."""
    for journal in _journals:
        journal.flush()


class Report(NamedTuple):
    """One function at one moment, with the functions that are counted under it."""

    journal: Journal
    stats: counters.Stats
    notes: dict[str, object]
    children: list[Report]

    def with_children(self) -> list[Report]:
        return [self, *(each for child in self.children for each in child.with_children())]


class Journal:
    def __init__(self) -> None:
        self.function = Function("", "", 0)
        self._cache: _core.Box | None = None
        self._clear()
        _journals.add(self)

    def _clear(self) -> None:
        self.tally = Tally()
        self.advice: list[str] = []
        self.seconds_saved: float | None = None  # by entries that are gone
        self._unreported = counters.Unreported()
        self._entries_made = 0
        self._started = 0.0
        self._last_miss: tuple[Difference, ...] = ()
        self._cause: tuple[Difference, ...] = ()  # of the compile that is running
        self._freed: Difference | None = None
        self._has_waited = False
        self._causes = RecompileCauses()
        self._warned: set[str] = set()
        self._is_idle = True  # The counters may still be those from before a reset.
        # These go last, since freeing an entry can run any code.
        self._comparer: Comparer | None = None
        self.entries: dict[_core.Box, EntryStats] = {}

    def __del__(self, listeners: list[Any] = listeners) -> None:
        if listeners:
            _core.call_under(None, self.flush)

    def follow(self, name: str, code: CodeType, cache: _core.Box) -> None:
        self.function, self._cache = Function(name, code.co_filename, code.co_firstlineno), cache

    def is_watched(self) -> bool:
        return bool(listeners) or log.is_enabled(log.INFO)

    @never_raises
    def reset(self) -> None:
        try:
            if listeners:
                _core.call_under(None, self._drop_all)
        finally:
            self._clear()

    @never_raises
    def missed(self, call: Call, caller: FrameType | None) -> None:
        where = None if caller is None else (caller.f_code.co_filename, caller.f_lineno or 0)
        kind, reason, differences, entry = self._why_missed(call)
        self._last_miss = differences
        event = self._event("miss", kind, reason, caller=where, entry=entry)
        self._record(event._replace(differences=differences), log.INFO)

    def compiling(self) -> Compiling:
        self._cause = self._last_miss
        compiling = Compiling(self.function)
        self._started = compiling.started
        return compiling

    @never_raises
    def entry_added(self, entry: _core.Box, checks: list[Check], origin: str, took: float) -> None:
        self._entries_made += 1
        self.entries[entry] = EntryStats(entry, checks, origin, self._entries_made, took)

    @never_raises
    def compiled(self, entry: _core.Box, *, is_per_object: bool) -> None:
        number, seconds = self.entries[entry].number, self.entries[entry].seconds
        reason = f"compiled entry {number} in {duration(seconds)}"
        event = self._event("compile", "compiled", reason, entry=number, seconds=seconds)
        self._record(event, log.INFO)
        if advice := self._causes.compiled(self._cause, is_per_object=is_per_object):
            self._warn("recompiles", *advice)

    @never_raises
    def failed(self, kind: str, reason: str) -> None:
        """Compiling gave no entry, and no call falls back for that."""
        self._record(self._refusal(kind, one_line(reason), None), log.INFO)

    @never_raises
    def refused(self, entry: _core.Box | None, kind: str, reason: str, *, warns: bool) -> None:
        """This call is interpreted, and so are those that match `entry`."""
        reason, level = one_line(reason), log.INFO
        is_missing = kind == "missing_library"
        warned = _libraries_missed if is_missing else self._warned
        if (warns or is_missing) and reason not in warned and len(warned) < _MOST_WARNINGS:
            warned.add(reason)
            level = log.WARNING
        stats = None if entry is None else self.entries.get(entry)
        if stats is not None:
            stats.kind, stats.reason = kind, reason
        number = None if stats is None else stats.number
        self._record(self._refusal(kind, reason, number), log.SILENT, remember=False)
        # An entry counts its calls itself, this one included.
        (self._record if entry is None else self._log)(self._event("fallback", kind, reason), level)

    @never_raises
    def put_off(self, entry: _core.Box, kind: str, reason: str) -> None:
        """The calls that match `entry` are interpreted until a compile would be repaid."""
        if (stats := self.entries.get(entry)) is not None:
            stats.kind, stats.reason = kind, reason
        self._log(self._event("fallback", kind, reason), log.INFO)

    @never_raises
    def wait_ended(self, entries: list[_core.Box]) -> None:
        self._has_waited = True
        for entry in entries:
            if (stats := self.entries.pop(entry, None)) is not None:
                self._flush_entry(stats)
                if self._comparer is not None:
                    self._comparer.forget(stats)

    def changes_since(self, checks: list[Check], call: Call) -> str:
        """Says why guards fail on the very call that they were made for."""
        try:
            changes = listed(self._compare().differences(checks, call))
        except Exception:
            changes = ""
        return f"state changed while compiling: {changes}".removesuffix(": ")

    @never_raises
    def fell_back(self, kind: str, reason: str) -> None:
        # The core counts no fallback for a recorded call that raised.
        what: EventName = "refusal" if kind == "raised" else "fallback"
        self._record(self._event(what, kind, one_line(reason)), log.INFO)

    @never_raises
    def ran_while_recording(self, entry: _core.Box | None) -> None:
        """The call that made this refusal was interpreted before its entry could count it."""
        if entry is not None and entry in self.entries:
            self.entries[entry].reported -= 1

    @never_raises
    def limit_reached(self, limit: int, *, is_first: bool) -> None:
        self._record(self._event("fallback", "entry_limit", counters.AT_LIMIT), log.INFO)
        if is_first:
            self._warn("entry_limit", *self._causes.at_limit(limit, self._last_miss))

    @never_raises
    def target_declined(self, entry: _core.Box, fallback: BaseException) -> None:
        parts = [part if type(part) is str else show(part) for part in fallback.args]
        reason = one_line(", ".join(parts)) or "the target raised Fallback"
        number = self.entries[entry].number if entry in self.entries else None
        self._record(self._event("fallback", "target", reason, entry=number), log.INFO)

    @never_raises
    def trial_ended(self, entry: _core.Box, won: bool, compiled: int, interpreted: int) -> None:
        if (stats := self.entries.get(entry)) is None:
            return
        self._flush_entry(stats)
        times = f"{duration(compiled / 1e9)} compiled, {duration(interpreted / 1e9)} interpreted"
        verdict = "won" if won else "lost"
        reason = f"trial {verdict} by entry {stats.number}: {times}"
        event = self._event("trial", verdict, reason, entry=stats.number)
        self._record(event, log.DEBUG if won else log.SILENT)
        if won:
            stats.kind, stats.reason = BEING_TIMED
        else:
            stats.kind, stats.reason = "slower", f"the compiled code is slower: {times}"
            self._log(self._event("fallback", stats.kind, stats.reason), log.INFO)

    @never_raises
    def dropped(self, entry: _core.Box) -> None:
        if (stats := self.entries.pop(entry, None)) is None or sys.is_finalizing():
            return
        self._flush_entry(stats)
        if (saved := stats.seconds_saved()) is not None:
            self.seconds_saved = (self.seconds_saved or 0.0) + saved
        self._freed = freed = self._compare().forget(stats)
        event = self._event("drop", "freed", f"entry {stats.number}: {freed}", entry=stats.number)
        self._record(event._replace(differences=(freed,)), log.INFO)

    @never_raises
    def debugger_seen(self) -> None:
        self._log(self._event("fallback", "debugger", counters.DEBUGGER), log.INFO)

    @never_raises
    def flush(self) -> None:
        """Turns the calls that the core has counted since the last time into events."""
        if self._cache is None or self._is_idle:
            return
        for what, kind, reason, calls in self._unreported.take(self._cache):
            self._count(what, kind, reason, calls)
        for stats in list(self.entries.values()):
            self._flush_entry(stats)

    def _flush_entry(self, stats: EntryStats) -> None:
        total = _core.entry_state(stats.native).fallbacks
        if total > stats.reported:
            calls, stats.reported = total - stats.reported, total
            self._count("fallback", stats.kind, stats.reason, calls, stats.number)

    def _count(
        self, what: EventName, kind: str, reason: str, calls: int, entry: int | None = None
    ) -> None:
        event = Event(*self.function, what, kind, reason, times=calls, entry=entry)
        self._record(event, log.SILENT, remember=what != "hit")

    def _drop_all(self) -> None:
        self.flush()
        if count := len(self.entries):
            self._count("drop", "reset", f"{counted(count, 'entry', 'entries')}: reset", count)

    def _event(self, what: EventName, kind: str, reason: str, **details: Any) -> Event:
        self._is_idle = False
        return Event(*self.function, what, kind, reason, **details)

    def _refusal(self, kind: str, reason: str, entry: int | None) -> Event:
        seconds = time.perf_counter() - self._started if self._started else 0.0
        return self._event("refusal", kind, reason, entry=entry, seconds=seconds)

    def _record(self, event: Event, level: int, *, remember: bool = True) -> None:
        self.tally.add(event, remember=remember)
        for listener in listeners[:]:
            listener(self, event)
        self._log(event, level)

    def _log(self, event: Event, level: int) -> None:
        if log.is_enabled(level):
            log.write(level, str(event), event.caller or (event.file, event.line))

    def _warn(self, kind: str, text: str, difference: Difference | None) -> None:
        self.advice = [*self.advice, text][-_MOST_ADVICE:]
        event = self._event("advice", kind, text, differences=(difference,) if difference else ())
        self._record(event, log.WARNING, remember=False)

    def _compare(self) -> Comparer:
        if self._comparer is None:
            with forks.postponed():
                from pyhook._diagnostics.comparing import Comparer
            assert self._cache is not None
            self._comparer = Comparer(self._cache)
        return self._comparer

    def _why_missed(self, call: Call) -> tuple[str, str, tuple[Difference, ...], int | None]:
        freed, self._freed = self._freed, None
        has_waited, self._has_waited = self._has_waited, False
        if has_waited:
            return "no_entry", "it has run long enough to repay a compile", (), None
        if not (entries := list(self.entries.values())):
            if freed is not None:
                return "freed", f"its entry was dropped when {freed}", (freed,), None
            return "no_entry", "it has no entry" if self.tally.counts else "first call", (), None
        try:
            closest, differences = self._compare().closest(entries, call)
        except Exception as error:
            reason = f"comparing it with the entries raised {type_name(error)}"
            return "unexplained", reason, (), None
        if not differences:
            reason = f"entry {closest.number} did not match, but does on a second look"
            return "unsteady", reason, (), closest.number
        return differences[0].kind, listed(differences), differences, closest.number
