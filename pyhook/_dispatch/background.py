"""Asks a user's own compiler about one call on another thread, while the program goes on."""

from __future__ import annotations

from typing import Any

from pyhook import _core
from pyhook._dispatch.cache import Cache, CacheEntry
from pyhook._dispatch.compilation import Compilation, Miss
from pyhook._dispatch.frame import Frame
from pyhook._errors import Refusal
from pyhook._process import background
from pyhook.guards._nodes import flatten, pack


class BackgroundCompilation(Compilation):
    def __init__(self, miss: Miss, cache: Cache, site: Any) -> None:
        super().__init__(miss, cache, site)
        self.error: Exception | None = None  # for the next caller who misses
        self._quota = cache.quota  # A reset replaces it.
        self._original.close()
        self._is_scanned = self._scan_beforehand()
        self._scanned = flatten(self._scan.guards_so_far())
        self._watch = _core.make_entry(pack(self._scanned), None)
        self._change = ""
        self._kept_frame = self._frame()

    def start(self) -> None:
        # The compiler may be waiting for the very thread that forks.
        background.submit(self._work, delays_forks=False)

    def look_for_changes(self) -> None:
        """The compiler may read state that is put back before it ends, so each miss looks too."""
        if not self._change and _core.list_failures(
            self._cache.native, self._watch, self._call.for_core()
        ):
            self._change = self._journal.changes_since(self._scanned, self._call)

    def _work(self) -> None:
        try:
            if not self._was_reset():
                self._compile_or_refuse(self._kept_frame)
        except Exception as error:
            self.error = None if self._was_reset() else error
        finally:
            self._site.background_ended(self)

    def _was_reset(self) -> bool:
        return self._cache.quota is not self._quota

    def _ask(self, frame: Frame) -> object:
        self._started = self._journal.compiling().started
        self.look_for_changes()
        return self._ask_compiler(frame, self._is_scanned)

    def _accept(self, answer: object, frame: Frame) -> CacheEntry | None:
        if answer is None:  # The calls have been counted as fallbacks already.
            self._journal.failed("declined", "the compiler answered None")
            return None
        return None if self._was_reset() else super()._accept(answer, frame)

    def _is_stale(self, entry: CacheEntry) -> bool:
        is_changed = self._scan.was_used and bool(self._change)
        return is_changed or not self._cache.matches(entry, self._call)

    def _discard(self, entry: CacheEntry) -> None:
        reason = self._change or self._journal.changes_since(entry.checks, self._call)
        self._journal.failed("state_changed", reason)

    def _keep(self, entry: CacheEntry, kind: str) -> bool:
        return not self._was_reset() and super()._keep(entry, kind)

    def _refuse(self, error: Exception) -> CacheEntry | None:
        if self._was_reset():
            return None
        if isinstance(error, Refusal) and error.retry:
            self._journal.failed(error.kind, str(error))
            return None
        return super()._refuse(error)
