"""What has happened at one site.

The site reports to it from any thread, from weakref callbacks and from within its own reports.
It holds text and numbers, and nothing of the program's that the site does not hold.
"""

from __future__ import annotations

import sys
import time
import weakref
from types import FrameType
from typing import TYPE_CHECKING, Any

from pyhook import _core
from pyhook._errors import CannotGuard, MissingLibrary, Refusal, type_name
from pyhook._observe import counters, log
from pyhook._observe.accounts import Account
from pyhook._observe.advice import Blame
from pyhook._observe.events import Difference, Event, What, listed, listeners
from pyhook._observe.log import harmless
from pyhook._observe.status import Compiling
from pyhook._observe.tally import Tally
from pyhook._observe.text import counted, duration, one_line

if TYPE_CHECKING:
    from pyhook._frame import Frame
    from pyhook._held import Held
    from pyhook._site import Site

_MOST_WARNINGS = 256
_REFUSALS = (
    (MissingLibrary, "missing_library"),
    (CannotGuard, "cannot_guard"),
    (Refusal, "refused"),
)

_libraries_missed: set[str] = set()


class Journal:
    def __init__(self, site: Site) -> None:
        self._site = weakref.ref(site)
        self._clear()

    def _clear(self) -> None:
        self._cache: _core.Box | None = None
        self._function = "", "", 0
        self._settled = counters.zeros()
        self.tally = Tally()
        self.advice: list[str] = []
        self.seconds_saved: float | None = None  # by entries that are gone
        self._entries_made = 0
        self._started = 0.0
        self._last_miss: tuple[Difference, ...] = ()
        self._cause: tuple[Difference, ...] = ()  # of the compile that is running
        self._freed: Difference | None = None
        self._blame = Blame()
        self._warned: set[str] = set()
        self.accounts: dict[Held, Account] = {}  # last, as freeing an entry can run any code

    def __del__(self, listeners: list[Any] = listeners) -> None:
        if listeners:
            _core.call_under(None, self.settle)

    def is_watched(self) -> bool:
        return bool(listeners) or log.is_enabled(log.INFO)

    @harmless
    def reset(self) -> None:
        try:
            if listeners:
                _core.call_under(None, self._drop_all)
        finally:
            self._clear()

    @harmless
    def missed(self, frame: Frame, caller: FrameType | None) -> None:
        where = None if caller is None else (caller.f_code.co_filename, caller.f_lineno or 0)
        kind, reason, differences, entry = self._why_missed(frame)
        self._last_miss = differences
        event = self._event("miss", kind, reason, 1, where, differences, entry)
        self._record(event, log.INFO)

    def compiling(self) -> Compiling:
        self._cause = self._last_miss
        compiling = Compiling(self._function)
        self._started = compiling.started
        return compiling

    @harmless
    def compiled(self, held: Held) -> None:
        number = self._open(held).number
        reason = f"compiled entry {number} in {duration(held.seconds)}"
        event = self._event("compile", "compiled", reason, 1, None, (), number, held.seconds)
        self._record(event, log.INFO)
        if advice := self._blame.compiled(self._cause, is_per_object=held.owner is not None):
            self._warn("recompiles", *advice)

    @harmless
    def skipped(self, held: Held) -> None:
        self._refuse(held, "skipped", held.reason, log.INFO)

    @harmless
    def refused(self, held: Held | None, error: Exception, reason: str, *, raises: bool) -> None:
        kinds = (kind for cls, kind in _REFUSALS if isinstance(error, cls))
        kind, reason = next(kinds, "compiler_error"), one_line(reason)
        if raises:
            self._record(self._refusal(kind, reason, None), log.INFO)
            return
        warned = _libraries_missed if kind == "missing_library" else self._warned
        is_news = held is not None and reason not in warned and len(warned) < _MOST_WARNINGS
        if is_news:
            warned.add(reason)
        self._refuse(held, kind, reason, log.WARNING if is_news else log.INFO)

    @harmless
    def changed_while_compiling(self, held: Held, frame: Frame) -> None:
        from pyhook._observe.comparing import differences_from

        differences = differences_from(Account(held, 0), self._bind(), frame)
        reason = f"state changed while compiling: {listed(differences)}"
        self._refuse(None, "state_changed", reason.removesuffix(": "), log.INFO)

    @harmless
    def fell_back(self, kind: str, reason: str) -> None:
        # The engine counts no fallback for a recorded call that raised.
        what: What = "refusal" if kind == "raised" else "fallback"
        self._record(self._event(what, kind, one_line(reason)), log.INFO)

    @harmless
    def ran_while_recording(self, held: Held | None) -> None:
        """The call that made this refusal was interpreted before its entry could count it."""
        if held is not None and (account := self.accounts.get(held)) is not None:
            account.counted -= 1

    @harmless
    def limit_reached(self, is_first: bool) -> None:
        self._record(self._event("fallback", "entry_limit", counters.AT_LIMIT), log.INFO)
        site = self._site()
        if is_first and site is not None:
            self._warn(
                "entry_limit", *self._blame.at_limit(site.options.max_entries, self._last_miss)
            )

    @harmless
    def target_declined(self, held: Held | None, fallback: BaseException) -> None:
        from pyhook._observe.values import show

        parts = [part if type(part) is str else show(part) for part in fallback.args]
        reason = one_line(", ".join(parts)) or "the target raised Fallback"
        account = None if held is None else self.accounts.get(held)
        entry = None if account is None else account.number
        self._record(self._event("fallback", "target", reason, 1, None, (), entry), log.INFO)

    @harmless
    def trial_ended(self, held: Held, won: bool) -> None:
        account = self.accounts[held]
        self._settle_entry(account)
        times = account.trial_text()
        if not won:
            account.kind, account.reason = "slower", f"the compiled code is slower: {times}"
        verdict = "won" if won else "lost"
        reason = f"trial {verdict} by entry {account.number}: {times}"
        event = self._event("trial", verdict, reason, 1, None, (), account.number)
        self._record(event, log.DEBUG if won else log.SILENT)
        if not won:
            self._log(self._event("fallback", account.kind, account.reason), log.INFO)

    @harmless
    def dropped(self, held: Held) -> None:
        if (account := self.accounts.pop(held, None)) is None or sys.is_finalizing():
            return
        from pyhook._observe.comparing import freed_object

        self._settle_entry(account)
        if (saved := account.seconds_saved()) is not None:
            self.seconds_saved = (self.seconds_saved or 0.0) + saved
        self._freed = freed = freed_object(held.checks)
        reason = f"entry {account.number}: {freed}"
        event = self._event("drop", "freed", reason, 1, None, (freed,), account.number)
        self._record(event, log.INFO)

    @harmless
    def debugger_seen(self) -> None:
        self._log(self._event("fallback", "debugger", counters.DEBUGGER), log.INFO)

    @harmless
    def settle(self) -> None:
        """Turns the calls that C++ has counted since the last time into events."""
        cache, settled = self._cache, self._settled
        if cache is None:
            return
        for what, kind, reason, calls in counters.news(cache, settled):
            self._count(what, kind, reason, calls)
        for account in list(self.accounts.values()):
            self._settle_entry(account)

    def _settle_entry(self, account: Account) -> None:
        total = _core.entry_state(account.held.native)[2]
        if total > account.counted:
            calls, account.counted = total - account.counted, total
            self._count("fallback", account.kind, account.reason, calls, account.number)

    def _count(
        self, what: What, kind: str, reason: str, calls: int, entry: int | None = None
    ) -> None:
        if calls > 0:
            event = Event(*self._function, what, kind, reason, calls, None, (), entry)
            self._record(event, log.SILENT, remember=what != "hit")

    def _drop_all(self) -> None:
        self.settle()
        if self.accounts:
            reason = f"{counted(len(self.accounts), 'entry', 'entries')}: reset"
            self._count("drop", "reset", reason, len(self.accounts))

    def _bind(self) -> _core.Box:
        """Copies what it needs from the site, which is gone by the time of the last report."""
        if self._cache is None:
            site = self._site()
            assert site is not None and site.cache is not None
            self._function = site.name, site.filename, site.line
            self._cache = site.cache
        return self._cache

    def _event(self, what: What, kind: str, reason: str, *details: Any) -> Event:
        self._bind()
        return Event(*self._function, what, kind, reason, *details)

    def _record(self, event: Event, level: int, *, remember: bool = True) -> None:
        self.tally.add(event, remember=remember)
        for listener in listeners[:]:
            listener(self, event)
        self._log(event, level)

    def _log(self, event: Event, level: int) -> None:
        if log.is_enabled(level):
            log.write(level, str(event), event.caller or (event.file, event.line))

    def _why_missed(self, frame: Frame) -> tuple[str, str, tuple[Difference, ...], int | None]:
        freed, self._freed = self._freed, None
        accounts = list(self.accounts.values())
        if not accounts:
            if freed is not None:
                return "freed", f"its entry was dropped when {freed}", (freed,), None
            return "no_entry", "it has no entry" if self.tally.counts else "first call", (), None
        try:
            from pyhook._observe.comparing import closest

            account, differences = closest(accounts, self._bind(), frame)
        except Exception as error:
            return (
                "unexplained",
                f"comparing it with the entries raised {type_name(error)}",
                (),
                None,
            )
        if not differences:
            reason = f"entry {account.number} did not match, but does on a second look"
            return "unsteady", reason, (), account.number
        return differences[0].kind, listed(differences), differences, account.number

    def _open(self, held: Held) -> Account:
        self._entries_made += 1
        account = Account(held, self._entries_made)
        site = self._site()
        if site is not None and held.native in site.held:
            self.accounts[held] = account
        return account

    def _refusal(self, kind: str, reason: str, entry: int | None) -> Event:
        seconds = time.perf_counter() - self._started if self._started else 0.0
        return self._event("refusal", kind, reason, 1, None, (), entry, seconds)

    def _refuse(self, held: Held | None, kind: str, reason: str, level: int) -> None:
        fallback = self._event("fallback", kind, reason)
        if held is None:
            self._record(self._refusal(kind, reason, None), log.SILENT, remember=False)
            self._record(fallback, level)
            return
        account = self._open(held)
        account.kind, account.reason = kind, reason
        self._record(self._refusal(kind, reason, account.number), log.SILENT, remember=False)
        self._log(fallback, level)  # the entry counts this call

    def _warn(self, kind: str, text: str, difference: Difference | None) -> None:
        differences = () if difference is None else (difference,)
        self.advice = [*self.advice[-7:], text]
        event = self._event("advice", kind, text, 1, None, differences)
        self._record(event, log.WARNING, remember=False)
