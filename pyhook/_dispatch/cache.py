"""The entries of one code object, as Python knows them. The core's cache serves the hits."""

from __future__ import annotations

import sys
import weakref
from types import CodeType
from typing import NamedTuple

from pyhook import _core
from pyhook._call import Call, local_slots
from pyhook._diagnostics.counters import Stats
from pyhook._dispatch.options import Options
from pyhook._dispatch.patience import Patience
from pyhook._dispatch.quota import Claim, Quota
from pyhook.guards._nodes import Check


class CacheEntry(NamedTuple):
    native: _core.Box
    checks: list[Check]
    claim: Claim
    seconds: float = 0.0  # that it took to make
    is_waiting: bool = False


class Cache:
    """It refers to neither the function nor its code, so that `co_extra` may own it."""

    def __init__(self, site: object, code: CodeType, options: Options, one_function: bool) -> None:
        slots = {sys.intern(name): slot for name, slot in local_slots(code).items()}
        self.native = _core.make_cache(site, slots, one_function, options.strict)
        self.entries: dict[_core.Box, CacheEntry] = {}
        self.quota = Quota(options.max_entries)
        self.patience = Patience()
        self._code: weakref.ref[CodeType] | None = weakref.ref(code)
        self._limit = options.max_entries
        self._compiles = 0

    def stats(self) -> Stats:
        counters = _core.cache_counters(self.native)
        held = sum(entry.claim.is_compiled for entry in list(self.entries.values()))
        return Stats(counters.hits, counters.misses, self._compiles, counters.fallbacks, held)

    def find(self, call: Call) -> _core.Box | None:
        return _core.find_entry(self.native, call.for_core())

    def matches(self, entry: CacheEntry, call: Call) -> bool:
        return not _core.list_failures(self.native, entry.native, call.for_core())

    def add(self, entry: CacheEntry, code: CodeType) -> bool:
        """False if the function has got other code, or a guarded object has died, meanwhile."""
        if self._code is None or self._code() is not code:
            return False
        self.entries[entry.native] = entry
        self.quota.add(entry.claim)
        is_added = False
        try:
            is_added = _core.add_entry(self.native, entry.native)
        finally:
            if not is_added:
                self.forget(entry.native)
        self._compiles += is_added and entry.claim.is_compiled
        return is_added

    def forget(self, native: _core.Box) -> None:
        if (entry := self.entries.pop(native, None)) is not None:
            state = _core.entry_state(native)
            self.quota.remove(entry.claim, was_hit=state.hits > 0)
            if not entry.is_waiting:
                self.patience.note_death(state.hits + state.fallbacks, entry.seconds)

    def end_wait(self) -> list[_core.Box]:
        """Drops the entries that put off a compile, and gives them."""
        self.patience.end_wait()
        waiting = [entry.native for entry in list(self.entries.values()) if entry.is_waiting]
        for native in waiting:
            _core.remove_entry(self.native, native)
            self.forget(native)
        return waiting

    def count_fallback(self) -> None:
        _core.count_fallback(self.native)

    def clear(self) -> None:
        self.patience = Patience()
        # Freeing an entry can run any code, so the old ones go last.
        old, self.entries, self.quota, self._compiles = self.entries, {}, Quota(self._limit), 0
        _core.reset_cache(self.native)
        del old

    def retire(self) -> None:
        """The function has got other code, so a compile that is under way adds nothing."""
        self._code = None
