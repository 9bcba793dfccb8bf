"""One function as pyhook serves it. The core serves the hits, and calls its site for the rest."""

from __future__ import annotations

import _thread
import os
import sys
from types import CodeType, FunctionType
from typing import Any, Protocol

from pyhook import _core
from pyhook._call import Call
from pyhook._diagnostics.counters import Stats
from pyhook._diagnostics.journal import Journal, Report
from pyhook._dispatch.background import BackgroundCompilation
from pyhook._dispatch.cache import Cache, CacheEntry
from pyhook._dispatch.compilation import Compilation, Miss
from pyhook._dispatch.compilers import Backend, Compiler, ScanBudget
from pyhook._dispatch.functions import AcceleratedFunction
from pyhook._dispatch.options import Options
from pyhook._dispatch.quota import Claim, Owner
from pyhook._dispatch.replaced_builtins import replaced_builtin
from pyhook._process.environment import switched_on
from pyhook._process.registry import WeakRegistry

# A full cache that nobody watches has its first misses explained, and then only a sample.
_EXPLAINED_AT_LIMIT = 100
_UNEXPLAINED_IN_A_ROW = 1000
_SHORT_CALL = 0.005  # seconds, for a back end of which nothing is known
_IN_BACKGROUND = "it is being compiled in the background"
_IN_FOREGROUND = "not used, since this back end compiles during the call that it is given"

all_sites: WeakRegistry[Site] = WeakRegistry()


class SharedCompiler(Protocol):
    """What the frame hook passes with a miss, since its sites must not keep a compiler alive."""

    compiler: Compiler
    scans: ScanBudget


class Site:
    """It refers to neither the function nor its code, so that `co_extra` may own it."""

    def __init__(
        self,
        options: Options,
        compiler: Compiler | None = None,
        parent: Site | None = None,
        name: str = "",
    ) -> None:
        self.options = options._replace(strict=options.strict or switched_on("PYHOOK_STRICT"))
        if parent is not None and not getattr(compiler, "compiles_in_background", False):
            # Its compiler is part of a back end, which needs the answer now.
            self.options = self.options._replace(background=False)
        # The trial may interpret a call whose compiled code takes less than this.
        self.short_call: float = _SHORT_CALL if parent is None else parent.short_call
        self.cache: Cache | None = None
        self.journal = Journal()
        self.notes: dict[str, object] = {}
        self._compiler = compiler
        self._scans = ScanBudget()
        self._name = name
        self._children: WeakRegistry[Site] = WeakRegistry()
        self._dispatchers: list[AcceleratedFunction] = []
        self._compiling = _thread.allocate_lock()
        self._pending: BackgroundCompilation | None = None
        self._background_error: Exception | None = None
        self._misses_at_limit = 0
        all_sites.add(self)
        if parent is not None:
            parent._children.add(self)

    def stats(self) -> Stats:
        return Stats() if self.cache is None else self.cache.stats()

    def report(self) -> Report:
        children = [child.report() for child in self._children]
        return Report(self.journal, self.stats(), self.notes, children)

    def reset(self) -> None:
        if self.cache is not None:
            self._misses_at_limit, self._background_error = 0, None
            self.journal.reset()
            self.cache.clear()
        for child in self._children:
            child.reset()

    def child(self, function: FunctionType, compiler: Compiler, name: str = "") -> _core.Dispatcher:
        """A dispatcher that lives as long as this site, and is counted under it."""
        site = Site(self.options, compiler, self, name)
        self._dispatchers.append(dispatcher := AcceleratedFunction(function, function, site))
        return dispatcher

    def cache_for(self, code: CodeType) -> _core.Box:
        """Starts afresh, for this code."""
        if self.cache is not None:
            self.reset()
            self.cache.retire()
        self.cache = Cache(self, code, self.options, self._compiler is not None)
        self.journal.follow(self._name or code.co_qualname, code, self.cache.native)
        return self.cache.native

    def skip(self, code: CodeType) -> None:
        """Has every call interpreted, without a word to the compiler or the journal."""
        assert self.cache is not None
        claim = Claim.of(None, [], is_compiled=False, is_inferred=False)
        self.cache.add(CacheEntry(_core.make_entry((), None), [], claim), code)

    def miss(
        self, function: FunctionType, arguments: tuple[Any, ...], shared: SharedCompiler | None
    ) -> _core.Box:
        cache, lock = self.cache, self._compiling
        assert cache is not None
        if replaced := replaced_builtin():
            self.journal.fell_back("builtin_replaced", f"the builtin {replaced} has been replaced")
            return _core.answer_interpret(0)
        call = Call(function, function.__code__, arguments)
        self.journal.missed(call, sys._getframe().f_back)
        owner = Owner.of(call, one_function=shared is None)
        if not cache.quota.allows(owner):
            return self._miss_at_limit(cache)
        if (pending := self._pending) is not None:
            pending.look_for_changes()
            self.journal.fell_back("background", _IN_BACKGROUND)
            return _core.answer_interpret(0)
        if not lock.acquire(False):
            self.journal.fell_back("busy", "another call is compiling this function")
            return _core.answer_interpret(0)
        try:
            # Another thread may have made the entry since this one looked.
            if cache.entries and (_thread._count() or self.options.background):
                if (entry := cache.find(call)) is not None:
                    return _core.answer_entry(entry)
                if not cache.quota.allows(owner):
                    return self._miss_at_limit(cache)
            compiler = self._compiler if shared is None else shared.compiler
            assert compiler is not None
            miss = Miss(call, owner, compiler, self._scans if shared is None else shared.scans)
            if self.options.background and not isinstance(compiler, Backend):
                return self._compile_in_background(miss, cache)
            answer = Compilation(miss, cache, self).run()
            if self.options.background and not getattr(compiler, "compiles_in_background", False):
                self.notes["background"] = _IN_FOREGROUND
            return answer
        finally:
            lock.release()

    def _compile_in_background(self, miss: Miss, cache: Cache) -> _core.Box:
        error, self._background_error = self._background_error, None
        if error is not None:
            raise error
        self.journal.fell_back("background", _IN_BACKGROUND)
        if self._pending is None:
            try:
                self._pending = pending = BackgroundCompilation(miss, cache, self)
                pending.start()
            except BaseException:
                self._pending = None
                raise
        return _core.answer_interpret(0)

    def background_ended(self, compilation: BackgroundCompilation) -> None:
        if self._pending is compilation:
            self._pending, self._background_error = None, compilation.error

    def _miss_at_limit(self, cache: Cache) -> _core.Box:
        self._misses_at_limit += 1
        self.journal.limit_reached(self.options.max_entries, is_first=self._misses_at_limit == 1)
        samples = self._misses_at_limit > _EXPLAINED_AT_LIMIT and not self.journal.is_watched()
        unasked = _UNEXPLAINED_IN_A_ROW if samples and cache.quota.is_spent() else 0
        return _core.answer_interpret(unasked)

    def target_declined(self, entry: _core.Box, fallback: BaseException) -> None:
        self.journal.target_declined(entry, fallback)

    def trial_ended(self, entry: _core.Box, won: bool, compiled: int, interpreted: int) -> None:
        self.journal.trial_ended(entry, won, compiled, interpreted)

    def wait_ended(self) -> None:
        if self.cache is not None:
            self.journal.wait_ended(self.cache.end_wait())

    def entry_died(self, entry: _core.Box) -> None:
        if self.cache is not None:
            self.cache.forget(entry)
            self.journal.dropped(entry)

    def debugger_seen(self) -> None:
        self.journal.debugger_seen()

    @staticmethod
    def after_fork() -> None:
        """A compile that another thread was running will never end in the child."""
        for site in all_sites:
            site._compiling, site._pending = _thread.allocate_lock(), None


os.register_at_fork(after_in_child=Site.after_fork)
