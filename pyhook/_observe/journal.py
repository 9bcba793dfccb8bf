"""What has happened at one site.

The site reports to it from any thread, from weakref callbacks and from within its own reports.
It holds text and numbers, and nothing of the program's that the site does not hold.
"""

from __future__ import annotations

import functools
import time
import weakref
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pyhook import _core
from pyhook._errors import CannotGuard, MissingLibrary, Refusal, type_name
from pyhook._observe import advice, log
from pyhook._observe.accounts import Account
from pyhook._observe.events import Difference, Event, What, listeners
from pyhook._observe.status import Compiling
from pyhook._observe.tally import Tally
from pyhook._observe.text import counted, duration, one_line

if TYPE_CHECKING:
    from pyhook._frame import Frame
    from pyhook._held import Held
    from pyhook._site import Site

COMPILES_BEFORE_ADVICE = 8
_MOST_DIFFERENCES_SAID = 10
_MOST_REMEMBERED = 256  # guards blamed for compiles; warnings given
_REFUSALS = (
    (MissingLibrary, "missing_library"),
    (CannotGuard, "cannot_guard"),
    (Refusal, "refused"),
)
_AT_LIMIT = "its entries are at their limit"
_DEBUGGER = "a debugger is tracing"
_TOO_DEEP = "the stack is too deep to compile"
# What each of `cache_counters` stands for, where no Python code has seen the call.
_COUNTED_IN_CPP: tuple[tuple[tuple[What, str, str], ...], ...] = (
    (("hit", "hit", ""),),
    (),
    (),
    (("fallback", "debugger", _DEBUGGER),),
    (("miss", "stack_depth", _TOO_DEEP), ("fallback", "stack_depth", _TOO_DEEP)),
    (
        ("miss", "unexplained", f"not compared, since {_AT_LIMIT}"),
        ("fallback", "entry_limit", _AT_LIMIT),
    ),
)
_FALLBACKS = 2

_libraries_missed: set[str] = set()

F = TypeVar("F", bound=Callable[..., None])


def _harmless(method: F) -> F:
    """A failure to report must not become the program's failure."""

    @functools.wraps(method)
    def report(*args: Any, **kwargs: Any) -> None:
        try:
            method(*args, **kwargs)
        except Exception as error:
            try:
                log.write(log.DEBUG, f"pyhook could not report an event: {type_name(error)}")
            except Exception:
                return

    return cast(F, report)


class Journal:
    def __init__(self, site: Site) -> None:
        self._site = weakref.ref(site)
        self._clear()

    def _clear(self) -> None:
        self._cache: _core.Box | None = None
        self._function = "", "", 0
        self._settled = [0] * len(
            _COUNTED_IN_CPP
        )  # the cache's counters, as last turned into events
        self.tally = Tally()
        self.advice: list[str] = []
        self.seconds_saved: float | None = None  # by entries that are gone
        self._entries_made = 0
        self._started = 0.0
        self._last_miss: tuple[Difference, ...] = ()
        self._cause: tuple[Difference, ...] = ()  # of the compile that is running
        self._freed: Difference | None = None
        self._blame: dict[str, int] = {}
        self._warned: set[str] = set()
        self.accounts: dict[Held, Account] = {}  # last, as freeing an entry can run any code

    def __del__(self, listeners: list[Any] = listeners) -> None:
        if listeners:
            _core.call_under(None, self.settle)

    def is_watched(self) -> bool:
        return bool(listeners) or log.is_enabled(log.INFO)

    @_harmless
    def reset(self) -> None:
        try:
            if listeners:
                _core.call_under(None, self._drop_all)
        finally:
            self._clear()

    @_harmless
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

    @_harmless
    def compiled(self, held: Held) -> None:
        number = self._open(held).number
        reason = f"compiled entry {number} in {duration(held.seconds)}"
        event = self._event("compile", "compiled", reason, 1, None, (), number, held.seconds)
        self._record(event, log.INFO)
        self._advise(held)

    @_harmless
    def skipped(self, held: Held) -> None:
        self._refuse(held, "skipped", held.reason, log.INFO)

    @_harmless
    def refused(self, held: Held | None, error: Exception, reason: str, *, raises: bool) -> None:
        kinds = (kind for cls, kind in _REFUSALS if isinstance(error, cls))
        kind, reason = next(kinds, "compiler_error"), one_line(reason)
        if raises:
            self._record(self._refusal(kind, reason, None), log.INFO)
            return
        warned = _libraries_missed if kind == "missing_library" else self._warned
        is_news = held is not None and reason not in warned and len(warned) < _MOST_REMEMBERED
        if is_news:
            warned.add(reason)
        self._refuse(held, kind, reason, log.WARNING if is_news else log.INFO)

    @_harmless
    def changed_while_compiling(self, held: Held, frame: Frame) -> None:
        from pyhook._observe.comparing import differences_from

        differences = differences_from(Account(held, 0), self._bind(), frame)
        reason = f"state changed while compiling: {_listed(differences)}"
        self._refuse(None, "state_changed", reason.removesuffix(": "), log.INFO)

    @_harmless
    def fell_back(self, kind: str, reason: str) -> None:
        # The engine counts no fallback for a recorded call that raised.
        what: What = "refusal" if kind == "raised" else "fallback"
        self._record(self._event(what, kind, one_line(reason)), log.INFO)

    @_harmless
    def ran_while_recording(self, held: Held | None) -> None:
        """The call that made this refusal was interpreted before its entry could count it."""
        if held is not None and (account := self.accounts.get(held)) is not None:
            account.counted -= 1

    @_harmless
    def limit_reached(self, is_first: bool) -> None:
        self._record(self._event("fallback", "entry_limit", _AT_LIMIT), log.INFO)
        site = self._site()
        if is_first and site is not None:
            text = f"reached max_entries={site.options.max_entries}, so calls that miss now run "
            text += "in the interpreter"
            worst = max(self._last_miss, key=self._blame_of, default=None)
            if worst is not None:
                text += f". The guard that keeps failing: {_with_remedy(worst)}"
            self._warn("entry_limit", text, worst)

    @_harmless
    def target_declined(self, held: Held | None, fallback: BaseException) -> None:
        from pyhook._observe.values import show

        parts = [part if type(part) is str else show(part) for part in fallback.args]
        reason = one_line(", ".join(parts)) or "the target raised Fallback"
        account = None if held is None else self.accounts.get(held)
        entry = None if account is None else account.number
        self._record(self._event("fallback", "target", reason, 1, None, (), entry), log.INFO)

    @_harmless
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

    @_harmless
    def dropped(self, held: Held) -> None:
        from pyhook._observe.comparing import freed_object

        if (account := self.accounts.pop(held, None)) is None:
            return
        self._settle_entry(account)
        if (saved := account.seconds_saved()) is not None:
            self.seconds_saved = (self.seconds_saved or 0.0) + saved
        self._freed = freed = freed_object(held.checks)
        reason = f"entry {account.number}: {freed}"
        event = self._event("drop", "freed", reason, 1, None, (freed,), account.number)
        self._record(event, log.INFO)

    @_harmless
    def debugger_seen(self) -> None:
        self._log(self._event("fallback", "debugger", _DEBUGGER), log.INFO)

    @_harmless
    def settle(self) -> None:
        """Turns the calls that C++ has counted since the last time into events."""
        cache, settled = self._cache, self._settled
        if cache is None:
            return
        for index, total in enumerate(_core.cache_counters(cache)):
            # No call comes between the read and the write, so no other thread does.
            if total > settled[index]:
                calls, settled[index] = total - settled[index], total
                for what, kind, reason in _COUNTED_IN_CPP[index]:
                    self._count(what, kind, reason, calls)
                if index == _FALLBACKS:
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
        if not self.accounts:
            if freed is not None:
                return "freed", f"its entry was dropped when {freed}", (freed,), None
            return "no_entry", "it has no entry" if self.tally.counts else "first call", (), None
        try:
            from pyhook._observe.comparing import closest

            account, differences = closest(list(self.accounts.values()), self._bind(), frame)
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
        return differences[0].kind, _listed(differences), differences, account.number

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

    def _blame_of(self, difference: Difference) -> int:
        return self._blame.get(difference.expression, 0)

    def _advise(self, held: Held) -> None:
        # Each object of a class is meant to get entries of its own.
        if held.owner is not None and any(
            each.kind in ("identity", "freed") and each.expression in ("self", "cls")
            for each in self._cause
        ):
            return
        culprits = []
        for each in self._cause:
            if each.expression in self._blame or len(self._blame) < _MOST_REMEMBERED:
                self._blame[each.expression] = self._blame_of(each) + 1
                if self._blame_of(each) == COMPILES_BEFORE_ADVICE:
                    culprits.append(each)
        for each in culprits[:1]:
            text = f"was recompiled {COMPILES_BEFORE_ADVICE} times for one guard: "
            self._warn("recompiles", text + _with_remedy(each), each)

    def _warn(self, kind: str, text: str, difference: Difference | None) -> None:
        differences = () if difference is None else (difference,)
        self.advice = [*self.advice[-7:], text]
        event = self._event("advice", kind, text, 1, None, differences)
        self._record(event, log.WARNING, remember=False)


def _listed(differences: tuple[Difference, ...]) -> str:
    more = len(differences) - _MOST_DIFFERENCES_SAID
    parts = map(str, differences[:_MOST_DIFFERENCES_SAID])
    return "; ".join(parts) + (f"; and {more} more" if more > 0 else "")


def _with_remedy(difference: Difference) -> str:
    remedy = advice.for_miss(difference.kind, difference.expression)
    return f"{difference}. To stop this, {remedy}" if remedy else str(difference)
