"""`enable`: every function call on a thread is offered to a compiler."""

from __future__ import annotations

import _thread
import weakref
from types import CodeType, MethodType

from pyhook import _core
from pyhook._builtins import replaced_builtin
from pyhook._entry import Compiler
from pyhook._errors import type_name
from pyhook._options import Options, switched_on
from pyhook._site import Site


class Handler:
    """A compiler, as the frame hook holds it. Its entries are its own, unless it shares a key."""

    def __init__(
        self,
        compiler: Compiler,
        options: Options,
        *,
        parent: Site | None = None,
        key: tuple[object, object] | None = None,
    ) -> None:
        self.compiler = compiler
        self.options = options
        self._parent = parent
        self._sites: weakref.WeakSet[Site] = weakref.WeakSet()
        self.key = key or (self._sites, None)
        if key is None:
            weakref.finalize(self, _reset, self._sites).atexit = False

    def make_cache(self, code: CodeType) -> _core.Box | None:
        if replaced_builtin():
            return None
        site = Site(self.options, parent=self._parent)
        self._sites.add(site)
        return site.cache_for(code)

    def reset(self) -> None:
        _reset(self._sites)


def _reset(sites: weakref.WeakSet[Site]) -> None:
    for site in list(sites):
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


def enable(compiler: Compiler) -> Enabled:
    """Offers every function call on this thread to `compiler`, until `disable()`.

    It acts at once, nests, and is also a context manager.
    """
    if not callable(compiler):
        raise TypeError(f"compiler: expected a callable, got {type_name(compiler)}")
    is_method = isinstance(compiler, MethodType)
    key = (compiler.__func__, compiler.__self__) if is_method else (compiler, None)  # type: ignore[attr-defined]
    disabled = switched_on("PYHOOK_DISABLE")
    enabled = Enabled(None if disabled else Handler(compiler, Options(), key=key))
    enabled._begin()
    return enabled


def disable() -> None:
    """Ends this thread's latest `enable`, if there is one."""
    if _thread_state.enabled:
        _thread_state.enabled[-1]._end()
