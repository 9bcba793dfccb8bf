"""Asks the compiler about one call, and turns its answer into an entry."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

from pyhook import _core
from pyhook import guards as g
from pyhook._call import Call, variadic_names
from pyhook._diagnostics.journal import Journal
from pyhook._dispatch.cache import Cache, CacheEntry
from pyhook._dispatch.compilers import Backend, Compiler, Protection, ScanBudget
from pyhook._dispatch.entry import SKIP, Entry, Target, guard_nodes, positional_target
from pyhook._dispatch.frame import Frame, OriginalCall, Scan
from pyhook._dispatch.options import Options
from pyhook._dispatch.patience import NotYet
from pyhook._dispatch.quota import Claim, Owner
from pyhook._errors import (
    AnswerTypeError,
    AnswerValueError,
    BadAnswer,
    CompileError,
    Refusal,
    type_name,
)
from pyhook._process import forks, signals
from pyhook.guards._nodes import flatten, pack
from pyhook.guards._tensors import KindGuard

_SKIPPED = "the compiler answered SKIP"
_MOST_VARIADIC_ITEMS = 16  # whose kinds a refusal is remembered by
# Seconds. A target that learns from its calls may be a hundred times faster than the interpreter.
_SHORT_NATIVE_CALL = 0.0005


class Miss(NamedTuple):
    call: Call
    owner: Owner | None
    compiler: Compiler
    scans: ScanBudget


class Compilation:
    def __init__(self, miss: Miss, cache: Cache, site: Any) -> None:
        self._call, self._owner, self._compiler, self._scans = miss
        self._cache = cache
        self._site = site
        self._journal: Journal = site.journal
        self._options: Options = site.options
        self._backend = miss.compiler if isinstance(miss.compiler, Backend) else None
        self._protection = Protection()
        around = nullcontext if self._backend is None else self._protection.lifted
        self._original = OriginalCall(miss.call, around)
        self._scan = Scan(miss.call)
        self._started = time.perf_counter()

    def run(self) -> _core.Box:
        """Gives the answer to the miss."""
        try:
            entry = self._compile_or_refuse(self._frame())
            if self._original.outcome is None:
                return _core.answer_entry(entry.native) if entry else _core.answer_interpret(0)
            if self._original.outcome.error is not None:
                raise self._original.outcome.error
            if entry is None or not entry.claim.is_compiled:
                self._cache.count_fallback()
                self._journal.ran_while_recording(entry and entry.native)
            return _core.answer_result(self._original.outcome.result)
        finally:
            self._original.close()

    def _frame(self) -> Frame:
        return Frame(self._call, self._original, self._scan, self._site)

    def _compile_or_refuse(self, frame: Frame) -> CacheEntry | None:
        try:
            with self._protection:
                answer = self._ask(frame)
                if not self._original.holds_signals:
                    self._protection.close()
                return self._accept(answer, frame)
        except Exception as error:
            passed_on = () if self._backend is None else self._backend.passes_on
            if isinstance(error, (BadAnswer, *passed_on)) or signals.is_from_handler(error):
                raise
            if self._original.outcome is not None and self._original.outcome.error is not None:
                self._journal.fell_back("raised", "the recorded call raised an exception")
                return None
            return self._refuse(error)

    def _ask(self, frame: Frame) -> object:
        with self._journal.compiling():
            if self._options.trial:
                self._cache.patience.require_lasting_entries()
            if self._backend is not None:
                return self._ask_backend(frame)
            return self._ask_compiler(frame, self._scan_beforehand())

    def _ask_backend(self, frame: Frame) -> object:
        if forks.is_torn():
            raise Refusal("this process was forked in the middle of a compile", guards=[])
        self._protection.begin()
        return self._compiler(frame)

    def _scan_beforehand(self) -> bool:
        is_scanned = not self._scans.is_spent()
        if is_scanned:
            self._scans.charge(self._scan.take())
        return is_scanned

    def _ask_compiler(self, frame: Frame, is_scanned: bool) -> object:
        """Asks a plain compiler, which may rely on a scan of the state from before it ran."""
        answer = self._compiler(frame)
        if not self._scan.was_used and not (isinstance(answer, Entry) and answer.guards is None):
            return answer
        self._scans.refill()
        if is_scanned or not isinstance(answer, Entry):
            return answer
        # Nothing shows that the state now is the state that the compiler saw.
        if not self._original.may_run:
            raise Refusal("its state was not scanned before the compiler ran", retry=True)
        self._scan.take()
        return self._compiler(frame)

    def _accept(self, answer: object, frame: Frame) -> CacheEntry | None:
        if answer is None:
            self._journal.fell_back("declined", "the compiler answered None")
            return None
        if answer is SKIP:
            entry = self._entry([], None, may_pin=False)
            self._keep(entry, "skipped")
            self._journal.refused(entry.native, "skipped", _SKIPPED, warns=False)
            return entry
        if not isinstance(answer, Entry):
            raise AnswerTypeError(
                f"compiler: expected it to answer an Entry, None or SKIP, got {type_name(answer)}"
            )
        target = positional_target(answer.target, self._call.code)
        entry = self._entry(guard_nodes(answer, frame), target)
        with self._original.as_on_entry():
            if self._is_stale(entry):
                return self._discard(entry)
        if self._keep(entry, "compiled"):
            self._journal.compiled(entry.native, is_per_object=entry.claim.owner is not None)
        return entry

    def _is_stale(self, entry: CacheEntry) -> bool:
        may_be_stale = self._backend is not None or self._scan.was_used
        return may_be_stale and not self._cache.matches(entry, self._call)

    def _discard(self, entry: CacheEntry) -> CacheEntry | None:
        """For an entry whose guards fail on the very call that it was made for."""
        reason = self._journal.changes_since(entry.checks, self._call)
        if self._backend is None or self._cache.quota.allows_discard():
            self._journal.refused(None, "state_changed", reason, warns=False)
            return None
        entry = self._entry(_kinds(self._call), None)
        self._keep(entry, "refused")
        self._journal.refused(entry.native, "state_changed", reason, warns=self._options.warns)
        return entry

    def _entry(
        self, nodes: Iterable[g.GuardNodeBase], target: Target | None, *, may_pin: bool = True
    ) -> CacheEntry:
        """Without a target, the calls that match are interpreted."""
        owner = self._owner
        if owner is not None and may_pin and self._cache.quota.is_spent():
            nodes = [owner.pin(), *nodes]
        try:
            checks = flatten(nodes)
        except ValueError as error:
            raise AnswerValueError(error) from None
        is_inferred = self._scan.was_used or self._original.outcome is not None
        claim = Claim.of(owner, checks, is_compiled=target is not None, is_inferred=is_inferred)
        native = _core.make_entry(pack(checks), target)
        if self._options.trial and target is not None and getattr(target, "needs_trial", True):
            learns = hasattr(type(target), "is_warming_up") and getattr(target, "learns", True)
            short = int(1e9 * (_SHORT_NATIVE_CALL if learns else self._site.short_call))
            arguments, recorded = self._call.arguments, self._original.nanoseconds
            _core.put_on_trial(native, short, not learns, arguments, recorded)
        return CacheEntry(native, checks, claim, time.perf_counter() - self._started)

    def _keep(self, entry: CacheEntry, kind: str) -> bool:
        try:
            is_kept = self._cache.add(entry, self._call.code)
        except ValueError as error:  # A guard names a local that the function does not have.
            raise AnswerValueError(error) from None
        if is_kept:
            seconds = 0.0 if entry.is_waiting else time.perf_counter() - self._started
            self._journal.entry_added(entry.native, entry.checks, kind, seconds)
        return is_kept

    def _refuse(self, error: Exception) -> CacheEntry | None:
        if isinstance(error, NotYet):
            return self._put_off(error)
        refusal = error if isinstance(error, Refusal) else Refusal(_describe(error))
        kind, reason = refusal.kind if refusal is error else "compiler_error", str(refusal)
        if not self._options.fallback:
            self._journal.failed(kind, reason)
            name = self._journal.function.name
            raise CompileError(f"{name} could not be compiled: {reason}") from error
        if refusal.retry:
            self._journal.refused(None, kind, reason, warns=False)
            return None
        entry = None if refusal.guards is None else self._entry(refusal.guards, None)
        if entry is None or not self._may_match_again(entry):
            entry = self._entry(_kinds(self._call), None)
        self._keep(entry, "refused")
        self._journal.refused(entry.native, kind, reason, warns=self._options.warns)
        return entry

    def _put_off(self, wait: NotYet) -> CacheEntry:
        nodes = [] if self._cache.patience.begin_wait() else _kinds(self._call)
        entry = self._entry(nodes, None, may_pin=False)._replace(is_waiting=True)
        _core.let_wait(entry.native, int(wait.seconds * 1e9))
        self._keep(entry, wait.kind)
        self._journal.put_off(entry.native, wait.kind, str(wait))
        return entry

    def _may_match_again(self, refusal: CacheEntry) -> bool:
        """Guards that never pass would have every call compiled again."""
        if self._cache.matches(refusal, self._call):
            return True
        return self._original.outcome is not None and self._cache.quota.allows_stale_refusal()


def _describe(error: Exception) -> str:
    try:
        return f"the compiler raised {type_name(error)}: {error}"
    except Exception:
        return f"the compiler raised {type_name(error)}"


def _kinds(call: Call) -> Iterator[g.GuardNode]:
    for name, value in call.parameters().items():
        expr = g.LocalVarExprNode(name)
        yield g.GuardNode(KindGuard(value), [expr])
        if name in variadic_names(call.code):  # A model's tensors arrive in *args and **kwargs.
            items = list(value.items() if type(value) is dict else enumerate(value))
            for key, item in items[:_MOST_VARIADIC_ITEMS]:
                yield g.GuardNode(KindGuard(item), [g.ItemExprNode(expr, g.ConstantExprNode(key))])
