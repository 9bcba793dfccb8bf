"""`enable`: every function call on a thread is offered to a compiler."""

from __future__ import annotations

import _thread
from types import MethodType

from pyhook import _core
from pyhook._dispatch import auto, backends
from pyhook._dispatch.compilers import Compiler
from pyhook._dispatch.handler import Handler
from pyhook._dispatch.options import Options
from pyhook._process.environment import switched_on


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
        later = [each for each in enabled[enabled.index(self) + 1 :] if type(each) is Enabled]
        enabled.remove(self)
        if later:  # asyncio tasks leave their blocks in any order
            later[0]._outer = self._outer
        else:
            _core.set_handler(self._outer)
        self._handler = self._outer = None


class Sampled(Enabled):
    """One `enable()`. It covers all threads, and leaves this one's compiler as it is."""

    def _begin(self) -> None:
        _core.call_under(None, auto.sampling.begin)
        _thread_state.enabled.append(self)
        self._is_on = True

    def _end(self) -> None:
        if vars(self).pop("_is_on", False):
            if self in _thread_state.enabled:
                _thread_state.enabled.remove(self)
            _core.call_under(None, auto.sampling.end)

    def __reduce__(self) -> tuple[type, tuple[None]]:
        """Dask sends back what `client.run(pyhook.enable)` gives."""
        return Enabled, (None,)


def enable(compiler: str | Compiler | None = None) -> Enabled:
    """Finds the hot functions and loops of all threads, and compiles them in the background.

    Given a compiler or a back end, it offers that every function call on this thread instead.
    It acts at once, lasts until `disable()`, nests, and is also a context manager.
    """
    if compiler is not None:
        enabled = Enabled(_core.call_under(None, _handler_for, compiler))
    else:
        enabled = Enabled(None) if switched_on("PYHOOK_DISABLE") else Sampled(None)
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
