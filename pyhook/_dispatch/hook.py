"""`enable`: every function call on a thread is offered to a compiler."""

from __future__ import annotations

import _thread
import weakref
from collections.abc import Callable
from types import CodeType, MethodType

from pyhook import _core
from pyhook._dispatch import backends
from pyhook._dispatch.compilers import Compiler, ScanBudget
from pyhook._dispatch.options import Options
from pyhook._dispatch.replaced_builtins import replaced_builtin
from pyhook._dispatch.site import Site
from pyhook._process.environment import switched_on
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


class _Thread(_thread._local):
    def __init__(self) -> None:
        self.enabled: list[Enabled] = []


_thread_state = _Thread()


class Enabled:
    """One `enable`. As a context manager, it ends with its block."""

    def __init__(self, handler: Handler | None) -> None:
        self._handler = handler
        self._outer: Handler | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._end()

    def _begin(self) -> None:
        _thread_state.enabled.append(self)
        self._outer = _core.set_handler(self._handler)

    def _end(self) -> None:
        enabled = _thread_state.enabled
        if self not in enabled:  # disable() has ended it
            return
        position = enabled.index(self)
        del enabled[position]
        if position < len(enabled):  # asyncio tasks leave their blocks in any order
            enabled[position]._outer = self._outer
        else:
            _core.set_handler(self._outer)
        self._handler = self._outer = None


def enable(compiler: str | Compiler) -> Enabled:
    """Offers every function call on this thread to a compiler or a back end, until `disable()`.

    It acts at once, nests, and is also a context manager.
    """
    enabled = Enabled(_core.call_under(None, _handler_for, compiler))
    enabled._begin()
    return enabled


def _handler_for(given: str | Compiler) -> Handler | None:
    backends.check(given, "compiler")
    if switched_on("PYHOOK_DISABLE"):
        return None
    compiler = backends.load(given)
    options = Options()
    if isinstance(compiler, backends.Factory):
        compiler, options = backends.for_every_function(compiler), Options(trial=True, warns=False)
    if isinstance(compiler, MethodType):
        return Handler(compiler, options, key=(compiler.__func__, compiler.__self__))
    return Handler(compiler, options, key=(compiler, None))


def disable() -> None:
    """Ends this thread's latest `enable`, if there is one."""
    if _thread_state.enabled:
        _thread_state.enabled[-1]._end()
