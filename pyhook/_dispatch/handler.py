"""A compiler, with the caches that the frame hook has made for it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import CodeType

from pyhook import _core
from pyhook._dispatch.compilers import Compiler, ScanBudget
from pyhook._dispatch.options import Options
from pyhook._dispatch.replaced_builtins import replaced_builtin
from pyhook._dispatch.site import Site
from pyhook._process.registry import WeakRegistry


class Handler:
    """A compiler, as the frame hook holds it. Its entries are its own, unless it shares a key."""

    def __init__(
        self,
        compiler: Compiler,
        options: Options,
        *,
        parent: Site | None = None,
        offers: Callable[[CodeType], bool] | None = None,
        key: tuple[object, object] | None = None,
    ) -> None:
        self.compiler = compiler
        self.scans = ScanBudget()
        self._options = options
        self._parent = parent
        self._offers = offers
        self._sites: WeakRegistry[Site] = WeakRegistry()
        self.key = key or (self._sites, None)
        if key is None:
            weakref.finalize(self, _reset, self._sites).atexit = False

    def make_cache(self, code: CodeType) -> _core.Box | None:
        if replaced_builtin():
            return None
        is_offered = self._offers is None or self._offers(code)
        # Code that is not offered has no parent, so its calls are not counted as fallbacks.
        site = Site(self._options, parent=self._parent if is_offered else None)
        cache = site.cache_for(code)
        if is_offered:
            self._sites.add(site)
        else:
            site.skip(code)
        return cache

    def reset(self) -> None:
        _reset(self._sites)


def _reset(sites: WeakRegistry[Site]) -> None:
    for site in sites:
        site.reset()
