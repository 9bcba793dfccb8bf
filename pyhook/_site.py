"""One cache and all that is known about it. C++ serves the hits, and calls here for the rest."""

from __future__ import annotations

import _thread
import os
import sys
import weakref
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from pyhook import _core
from pyhook._builtins import replaced_builtin
from pyhook._compiling import Compilation
from pyhook._entry import Compiler, parameter_names
from pyhook._frame import Frame
from pyhook._held import Held
from pyhook._observe.journal import Journal
from pyhook._options import Options, switched_on
from pyhook._quota import Owner, Quota

if TYPE_CHECKING:
    from pyhook._enabling import Handler

# A full cache that nobody watches has its first misses explained, and then only a sample.
_EXPLAINED_AT_LIMIT = 100
_UNEXPLAINED_IN_A_ROW = 1000

_sites: dict[int, weakref.ref[Site]] = {}


def all_sites() -> list[Site]:
    return [site for reference in _sites.copy().values() if (site := reference()) is not None]


def _after_fork() -> None:
    """A compile that another thread was running will never end in the child."""
    for site in all_sites():
        site.compile_lock = _thread.allocate_lock()


os.register_at_fork(after_in_child=_after_fork)


class Site:
    """It refers to neither the function nor its code, so that `co_extra` may own it."""

    def __init__(
        self,
        options: Options,
        compiler: Compiler | None = None,
        parent: Site | None = None,
        name: str = "",
    ) -> None:
        """Without a compiler, each miss comes with the handler that has one."""
        self.options = options._replace(strict=options.strict or switched_on("PYHOOK_STRICT"))
        self.compiler = compiler
        self.name = self._given_name = name
        self.filename, self.line = "", 0
        self.cache: _core.Box | None = None
        self._code: weakref.ref[CodeType] | None = None
        self.held: dict[_core.Box, Held] = {}
        self.compiles = 0
        self.unused_scans = 0
        self.notes: dict[str, object] = {}
        self.children: weakref.WeakSet[Site] = weakref.WeakSet()
        self.compile_lock = _thread.allocate_lock()
        self.journal = Journal(self)
        self._owned: list[object] = []
        self.quota = Quota(options.max_entries)
        self._misses_at_limit = 0
        key, sites = id(self), _sites
        _sites[key] = weakref.ref(self, lambda _: sites.pop(key, None))
        if parent is not None:
            parent.children.add(self)

    def cache_for(self, code: CodeType) -> _core.Box:
        """Starts afresh, for this code."""
        self.reset()
        self.name = self._given_name or code.co_qualname
        self.filename, self.line = code.co_filename, code.co_firstlineno
        places = {name: index for index, name in enumerate(parameter_names(code))}
        places.update((name, ~index) for index, name in enumerate(code.co_freevars))
        places = {sys.intern(name): place for name, place in places.items()}
        self._code = weakref.ref(code)
        self.cache = _core.make_cache(self, places, self.compiler is not None, self.options.strict)
        return self.cache

    def reset(self) -> None:
        if self.cache is None:
            return
        self.journal.reset()
        # Freeing an entry can run any code, so the old ones go last.
        old, self.held, self.quota = self.held, {}, Quota(self.options.max_entries)
        self.compiles = self._misses_at_limit = 0
        _core.reset_cache(self.cache)
        del old
        for child in list(self.children):
            child.reset()

    def child(self, function: FunctionType, compiler: Compiler, name: str = "") -> _core.Dispatcher:
        """A dispatcher that lives as long as this site, and is counted under it."""
        from pyhook._functions import AcceleratedFunction

        dispatcher = AcceleratedFunction(
            function, function, Site(self.options, compiler, self, name)
        )
        self._owned.append(dispatcher)
        return dispatcher

    def handler(self, compiler: Compiler) -> Handler:
        """A handler whose functions are counted under this site."""
        from pyhook._enabling import Handler

        return Handler(compiler, self.options, parent=self)

    def keep(self, held: Held, code: CodeType) -> bool:
        """False if the function has got other code, or a guarded object has died, meanwhile."""
        if self.cache is None or self._code is None or self._code() is not code:
            return False
        self.held[held.native] = held
        self.quota.add(held)
        try:
            if _core.add_entry(self.cache, held.native):
                self.compiles += held.is_compiled
                return True
        except BaseException:
            self._forget(held.native)
            raise
        self._forget(held.native)
        return False

    def _forget(self, entry: _core.Box) -> Held | None:
        held = self.held.pop(entry, None)
        if held is not None:
            self.quota.remove(held)
        return held

    def miss(
        self, function: FunctionType, arguments: tuple[Any, ...], handler: Handler | None
    ) -> object:
        """None, or how many more misses to interpret unasked; an entry to run; or (result,)."""
        assert self.cache is not None
        if replaced := replaced_builtin():
            self.journal.fell_back("builtin_replaced", f"the builtin {replaced} has been replaced")
            return None
        frame = Frame(function, arguments, self)
        self.journal.missed(frame, sys._getframe().f_back)
        owner = Owner.of(frame)
        if not self.quota.allows(owner):
            return self._miss_at_limit()
        lock = self.compile_lock
        if not lock.acquire(False):
            self.journal.fell_back("busy", "another call is compiling this function")
            return None
        try:
            # Another thread may have made the entry since this one looked.
            if self.held and _thread._count():
                if (entry := _core.find_entry(self.cache, frame._described())) is not None:
                    return entry
                if not self.quota.allows(owner):
                    return self._miss_at_limit()
            compiler = self.compiler if handler is None else handler.compiler
            assert compiler is not None
            return Compilation(self, frame, compiler, owner).run()
        finally:
            lock.release()

    def _miss_at_limit(self) -> int | None:
        self._misses_at_limit += 1
        self.journal.limit_reached(is_first=self._misses_at_limit == 1)
        sample = self._misses_at_limit > _EXPLAINED_AT_LIMIT and not self.journal.is_watched()
        return _UNEXPLAINED_IN_A_ROW if sample and self.quota.is_spent() else None

    def target_declined(self, entry: _core.Box, fallback: BaseException) -> None:
        self.journal.target_declined(self.held.get(entry), fallback)

    def trial_ended(self, entry: _core.Box, won: bool, compiled: int, interpreted: int) -> None:
        if (held := self.held.get(entry)) is not None:
            held.trial_ns = compiled, interpreted
            self.journal.trial_ended(held, won)

    def entry_died(self, entry: _core.Box) -> None:
        if (held := self._forget(entry)) is not None:
            self.journal.dropped(held)

    def debugger_seen(self) -> None:
        self.journal.debugger_seen()
