"""Finds a back end by its name. Each is imported when a call first needs it, as a plug-in is."""

from __future__ import annotations

import functools
import importlib
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from pyhook import _core
from pyhook import guards as g
from pyhook._call import SUSPENDS
from pyhook._dispatch.compilers import Backend, Compiler
from pyhook._dispatch.entry import SKIP, Entry, guard_nodes
from pyhook._dispatch.frame import Frame
from pyhook._dispatch.patience import WORTH_A_COMPILE, NotYet
from pyhook._errors import MissingLibrary, Refusal, type_name
from pyhook._libraries import LIBRARIES, library_among
from pyhook._process.environment import is_installed
from pyhook.guards._lookups import FunctionExpr

_FOR_PYTHON = "native"  # It is offered the calls that have no tensor library's values.
# Each built-in back end's library, as pip knows it.
_DISTRIBUTIONS = {_FOR_PYTHON: "llvmlite"} | {
    library.name: library.distribution for library in LIBRARIES if library.value_classes
}
_OTHER_NAMES = {"numba": _FOR_PYTHON}
_BUILT_IN = ("auto", *_DISTRIBUTIONS, *_OTHER_NAMES)
# Eager mode is seldom many times slower, so a call of this many seconds may still be timed in it.
_SHORT_TENSOR_CALL = 0.05


class Factory(NamedTuple):
    """Makes a back end for each function."""

    source: str | Callable[[], Backend]  # a built-in one's name, or a plug-in's class

    def make(self) -> Backend:
        return _BuiltIn(self.source) if isinstance(self.source, str) else self.source()


def _plug_ins() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group="pyhook.backends")


def check(backend: object, argument: str) -> None:
    if not isinstance(backend, str):
        if not callable(backend):
            raise TypeError(f"{argument}: expected a name or a compiler, got {type_name(backend)}")
    elif backend not in _BUILT_IN and backend not in (names := _plug_ins().names):
        known = ", ".join(map(repr, [*_BUILT_IN, *sorted(names)]))
        raise ValueError(f"{argument}: expected a compiler or one of {known}, got {backend!r}")


def load(backend: str | Compiler) -> Factory | Compiler:
    if isinstance(backend, str) and backend in _BUILT_IN:
        return Factory(_OTHER_NAMES.get(backend, backend))
    found: Compiler = _plug_ins()[backend].load() if isinstance(backend, str) else backend
    if not callable(found):
        raise TypeError(f"backend: {backend!r} names a {type_name(found)}, not a compiler")
    return Factory(found) if isinstance(found, type) and issubclass(found, Backend) else found


def _choose(frame: Frame) -> str:
    """Searches the arguments, and then the globals that the code names."""
    named = [frame.f_globals.get(name) for name in frame.f_code.co_names]
    return library_among(list(frame.f_locals.values())) or library_among(named) or _FOR_PYTHON


class _BuiltIn(Backend):
    compiles_in_background = True  # until a back end is chosen

    def __init__(self, name: str) -> None:
        self._name = name
        self._loaded: dict[str, Compiler] = {}

    def __call__(self, frame: Frame) -> object:
        name = _choose(frame) if self._name == "auto" else self._name
        if name != _FOR_PYTHON:
            _require_plain_function(frame)
        if name not in self._loaded:
            _require_library(name)
        if name == _FOR_PYTHON:
            _require_enough_work(frame)
        else:
            frame._site.short_call = _SHORT_TENSOR_CALL
        if name not in self._loaded:
            self._loaded[name] = import_built_in(name).make_compiler()
        frame._site.notes["back end"] = ", ".join(self._loaded)
        self.compiles_in_background = getattr(self._loaded[name], "compiles_in_background", False)
        return self._loaded[name](frame)


def _require_plain_function(frame: Frame) -> None:
    if frame.f_code.co_flags & SUSPENDS:
        raise Refusal("generators and coroutines are not compiled", guards=[])


def _require_enough_work(frame: Frame) -> None:
    """Code that neither loops nor has arrays gains so little on each call that it has to wait."""
    site = frame._site
    if not site.options.trial or site.cache.patience.is_hot:
        return
    array = getattr(sys.modules.get("numpy"), "ndarray", ())
    if any(issubclass(type(value), array) for value in frame.arguments):
        return
    from pyhook._dispatch.loops import may_loop

    if not may_loop(frame.function, frame.arguments):
        raise NotYet("it has no loop", WORTH_A_COMPILE)


def import_built_in(name: str) -> Any:
    _require_library(name)
    return importlib.import_module(f"pyhook.backends.{name}")


def _require_library(name: str) -> None:
    from importlib.util import find_spec

    # The library itself is not imported here, since code from the disk cache may not need it.
    if find_spec(_DISTRIBUTIONS[name] if name == _FOR_PYTHON else name) is None:
        raise MissingLibrary(
            f"the {name} back end needs a library that is missing; "
            f"install it with: pip install {_DISTRIBUTIONS[name]}"
        )


class _Learner(functools.partial[Any]):
    @property
    def is_warming_up(self) -> object:
        return self.args[-1].is_warming_up

    @property
    def may_be_slower(self) -> object:
        return getattr(self.args[-1], "may_be_slower", False)


class _EveryFunction(Backend):
    """A back end under `enable`, where each function's code gets an instance of its own."""

    def __init__(self, factory: Factory) -> None:
        self._factory = factory
        self._made: weakref.WeakKeyDictionary[object, Backend] = weakref.WeakKeyDictionary()

    def __call__(self, frame: Frame) -> object:
        source, chosen = self._factory.source, _choose(frame)
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        # Of installed code, only models and their like are worth a compile that nobody asked for.
        if is_installed(frame.f_code.co_filename) and chosen in (_FOR_PYTHON, package):
            return SKIP
        if isinstance(source, str):  # Only a decorator may change the class of a generator.
            _require_plain_function(frame)
        if source in _DISTRIBUTIONS and source != chosen:
            raise Refusal(f"its values are for the {chosen} back end, not for {source}")
        if frame._site not in self._made:
            self._made[frame._site] = self._factory.make()
        # A back end takes the function for granted, but closures share their code's entries.
        same = g.GuardNode(g.IdMatchGuard(frame.function), [FunctionExpr()])
        answer = self._made[frame._site](frame)
        if not isinstance(answer, Entry):
            return answer
        target = answer.target
        if callable(target):  # What compiled code calls is not to be compiled again.
            learns = hasattr(type(target), "is_warming_up")
            target = (_Learner if learns else functools.partial)(_core.call_under, None, target)
        return Entry(target, [same, *guard_nodes(answer, frame)])


@functools.cache
def for_every_function(factory: Factory) -> Backend:
    """There is one for each back end, so that its entries outlast an `enable` block."""
    return _EveryFunction(factory)
