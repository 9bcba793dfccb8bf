"""`accelerate`: one function or model gets a cache of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar, overload

from pyhook import _core
from pyhook._dispatch import backends
from pyhook._dispatch.compilers import Compiler
from pyhook._dispatch.functions import AcceleratedFunction
from pyhook._dispatch.models import Accelerated
from pyhook._dispatch.options import Options
from pyhook._dispatch.site import Site
from pyhook._dispatch.submodules import ModelForward
from pyhook._errors import type_name
from pyhook._process.environment import switched_on

F = TypeVar("F", bound=Callable[..., Any])
BackendChoice = str | Compiler | type

_NOT_GIVEN: Any = object()


def _caller_of(fn: object) -> FunctionType:
    """For a callable with no Python code of its own, such as a partial."""

    def call(self: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        return self(*args, **kwargs)

    name = str(getattr(fn, "__name__", type_name(fn)))
    # With pyhook's globals it would pass for one of its own functions, which nothing records.
    return FunctionType(call.__code__.replace(co_name=name, co_qualname=name), {"__name__": name})


@overload
def accelerate(
    fn: F,
    *,
    backend: BackendChoice = "auto",
    max_entries: int = 64,
    fallback: bool = True,
    strict: bool = False,
    background: bool = False,
) -> F: ...
@overload
def accelerate(
    *,
    backend: BackendChoice = "auto",
    max_entries: int = 64,
    fallback: bool = True,
    strict: bool = False,
    background: bool = False,
) -> Callable[[F], F]: ...
def accelerate(
    fn: Any = _NOT_GIVEN,
    *,
    backend: BackendChoice = "auto",
    max_entries: int = 64,
    fallback: bool = True,
    strict: bool = False,
    background: bool = False,
) -> Any:
    """Runs compiled code in place of a function, a method or a model, wherever that is safe.

    backend: "auto", "native", "torch", "paddle", "jax", a plug-in's name, or a compiler.
    max_entries: how many compiled versions to keep; past that, new kinds of call are interpreted.
    fallback: False raises `CompileError` where compiling fails, and skips the speed trial.
    strict: checks every lookup against the slow reference evaluator.
    background: interprets calls while another thread compiles; `pyhook.wait()` waits for that.
    """
    backends.check(backend, "backend")
    if not isinstance(max_entries, int) or isinstance(max_entries, bool):
        raise TypeError(f"max_entries: expected an int, got {type_name(max_entries)}")
    if max_entries < 1:
        raise ValueError(f"max_entries: expected 1 or more, got {max_entries}")
    for name, flag in (("fallback", fallback), ("strict", strict), ("background", background)):
        if not isinstance(flag, int):
            raise TypeError(f"{name}: expected a bool, got {type_name(flag)}")
    # This pickles by public names alone, and the copy of a decorated function is made with it.
    decorator = functools.partial(
        accelerate,
        backend=backend,
        max_entries=max_entries,
        fallback=fallback,
        strict=strict,
        background=background,
    )
    return decorator if fn is _NOT_GIVEN else _decorate(fn, decorator)


accelerate.__module__ = "pyhook"


def _decorate(fn: Any, decorator: functools.partial[Any]) -> Any:
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(_decorate(fn.__func__, decorator))
    if not callable(fn):
        raise TypeError(f"fn: expected a function or a callable object, got {type_name(fn)}")
    if switched_on("PYHOOK_DISABLE"):
        return fn
    if type(fn) is Accelerated:
        return _decorate(fn.__wrapped__, decorator)
    if isinstance(fn, FunctionType | AcceleratedFunction):
        return _dispatcher(fn, decorator)
    if isinstance(fn, MethodType) and isinstance(fn.__func__, FunctionType | AcceleratedFunction):
        return Accelerated.around(fn, _dispatcher(fn.__func__, decorator), fn.__self__, None)
    call = _core.class_lookup(type(fn), "__call__")
    if isinstance(call, FunctionType):
        dispatcher = _dispatcher(call, decorator, type_name(fn))
        site = dispatcher._site
        forward = ModelForward(fn, lambda part, name: _dispatcher(part, decorator, name, site))
        return Accelerated.around(fn, dispatcher, fn, call, forward)
    return Accelerated.around(fn, _dispatcher(_caller_of(fn), decorator), fn, None)


def _dispatcher(
    original: FunctionType | AcceleratedFunction,
    decorator: functools.partial[Any],
    name: str = "",
    parent: Site | None = None,
) -> AcceleratedFunction:
    settings = dict(decorator.keywords)
    compiler, options = backends.load(settings.pop("backend")), Options(**settings)
    if isinstance(compiler, backends.Factory):
        compiler, options = compiler.make(), options._replace(trial=options.fallback)
    function: Any = original._function if isinstance(original, _core.Dispatcher) else original
    dispatcher = AcceleratedFunction(function, original, Site(options, compiler, parent, name))
    functools.update_wrapper(dispatcher, original)
    dispatcher._decorator = decorator
    return dispatcher
