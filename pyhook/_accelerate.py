"""`accelerate`: one function or model gets a cache of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar, overload

from pyhook import _core, backends
from pyhook._entry import Compiler
from pyhook._errors import type_name
from pyhook._functions import AcceleratedFunction
from pyhook._models import Accelerated
from pyhook._options import Options, switched_on
from pyhook._site import Site

F = TypeVar("F", bound=Callable[..., Any])

_NOT_GIVEN: Any = object()


class Recipe:
    """The arguments of `accelerate`. It pickles, which a cache does not."""

    def __init__(self, backend: str | Compiler, options: Options) -> None:
        self._backend = backend
        self._options = options

    def __call__(self, fn: Any) -> Any:
        if isinstance(fn, staticmethod | classmethod):
            return type(fn)(self(fn.__func__))
        if not callable(fn):
            raise TypeError(f"fn: expected a function or a callable object, got {type_name(fn)}")
        if switched_on("PYHOOK_DISABLE"):
            return fn
        if type(fn) is Accelerated:
            return self(fn.__wrapped__)
        if isinstance(fn, FunctionType | AcceleratedFunction):
            return self._function(fn)
        if isinstance(fn, MethodType) and isinstance(
            fn.__func__, FunctionType | AcceleratedFunction
        ):
            return Accelerated.around(fn, self, self._function(fn.__func__), fn.__self__, None)
        call = _core.class_lookup(type(fn), "__call__")
        if isinstance(call, FunctionType):
            return Accelerated.around(fn, self, self._function(call, type_name(fn)), fn, call)
        return Accelerated.around(fn, self, self._function(_caller_of(fn)), fn, None)

    def _function(
        self, original: FunctionType | AcceleratedFunction, name: str = ""
    ) -> AcceleratedFunction:
        function: Any = original._function if isinstance(original, _core.Dispatcher) else original
        site = Site(self._options, backends.make_compiler(self._backend), name=name)
        dispatcher = AcceleratedFunction(function, original, site)
        functools.update_wrapper(dispatcher, original)
        dispatcher._recipe = self
        return dispatcher


def _caller_of(fn: object) -> FunctionType:
    """For a callable with no Python code of its own, such as a partial."""

    def call(self: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        return self(*args, **kwargs)

    name = str(getattr(fn, "__name__", type_name(fn)))
    # With our globals it would pass for one of pyhook's own functions, which nothing watches.
    return FunctionType(call.__code__.replace(co_name=name, co_qualname=name), {"__name__": name})


@overload
def accelerate(
    fn: F,
    *,
    backend: str | Compiler = "auto",
    max_entries: int = 64,
    fallback: bool = True,
    strict: bool = False,
) -> F: ...
@overload
def accelerate(
    *,
    backend: str | Compiler = "auto",
    max_entries: int = 64,
    fallback: bool = True,
    strict: bool = False,
) -> Callable[[F], F]: ...
def accelerate(
    fn: Any = _NOT_GIVEN,
    *,
    backend: str | Compiler = "auto",
    max_entries: int = 64,
    fallback: bool = True,
    strict: bool = False,
) -> Any:
    """Runs compiled code in place of a function, a method or a model, wherever that is safe.

    backend: "auto", "numba", "torch", "paddle", "jax", a plug-in's name, or a compiler.
    max_entries: how many compiled versions to keep; past that, new kinds of call are interpreted.
    fallback: False raises `CompileError` where compiling fails, and skips the speed trial.
    strict: checks every lookup against the slow reference evaluator.
    """
    backends.check(backend)
    if not isinstance(max_entries, int) or isinstance(max_entries, bool):
        raise TypeError(f"max_entries: expected an int, got {type_name(max_entries)}")
    if max_entries < 1:
        raise ValueError(f"max_entries: expected 1 or more, got {max_entries}")
    for name, flag in (("fallback", fallback), ("strict", strict)):
        if not isinstance(flag, int):
            raise TypeError(f"{name}: expected a bool, got {type_name(flag)}")
    built_in = backends.is_built_in(backend)
    options = Options(max_entries, fallback, strict, trial=built_in and fallback, built_in=built_in)
    recipe = Recipe(backend, options)
    return recipe if fn is _NOT_GIVEN else recipe(fn)
