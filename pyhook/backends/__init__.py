"""Finds a back end by its name. Each is imported when a call first needs it."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

from pyhook._entry import SUSPENDS, Compiler
from pyhook._errors import MissingLibrary, Refusal, type_name

if TYPE_CHECKING:
    from pyhook._frame import Frame

__all__: list[str] = []

# Each back end's library, as pip knows it.
_DISTRIBUTIONS = {"numba": "numba", "torch": "torch", "paddle": "paddlepaddle", "jax": "jax"}
# The classes by which "auto" knows a back end's values. Numba is offered the rest.
_MARKS = {
    "torch": ("Tensor", "nn.Module"),
    "paddle": ("Tensor", "nn.Layer"),
    "jax": ("Array", "core.Tracer"),
}
_MOST_VALUES_SEARCHED = 256


def _plug_ins() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group="pyhook.backends")


def is_built_in(backend: object) -> bool:
    return isinstance(backend, str) and (backend == "auto" or backend in _DISTRIBUTIONS)


def check(backend: object) -> None:
    if not isinstance(backend, str):
        if not callable(backend):
            raise TypeError(f"backend: expected a name or a compiler, got {type_name(backend)}")
    elif not is_built_in(backend) and backend not in (names := _plug_ins().names):
        known = ", ".join(map(repr, ["auto", *_DISTRIBUTIONS, *sorted(names)]))
        raise ValueError(f"backend: expected a compiler or one of {known}, got {backend!r}")


def make_compiler(backend: str | Compiler) -> Compiler:
    if not isinstance(backend, str):
        return backend
    if is_built_in(backend):
        return _BuiltIn(backend)
    compiler: Compiler = _plug_ins()[backend].load()
    if not callable(compiler):
        raise TypeError(f"backend: {backend!r} names a {type_name(compiler)}, not a compiler")
    return compiler


class _BuiltIn:
    def __init__(self, name: str) -> None:
        self._name = name
        self._compilers: dict[str, Compiler] = {}

    def __call__(self, frame: Frame) -> object:
        if frame.f_code.co_flags & SUSPENDS:
            raise Refusal("generators and coroutines are not compiled", guards=[])
        name = _choose(frame) if self._name == "auto" else self._name
        if name not in self._compilers:
            self._compilers[name] = _load(name)
        frame._site.notes["back end"] = ", ".join(self._compilers)
        return self._compilers[name](frame)


def _load(name: str) -> Compiler:
    from importlib.util import find_spec

    # Not imported here: code from the disk cache may not need it.
    if find_spec(name) is None:
        raise MissingLibrary(
            f"the {name} back end needs a library that is missing; "
            f"install it with: pip install {_DISTRIBUTIONS[name]}"
        )
    compiler: Compiler = importlib.import_module(f"{__name__}.{name}").make_compiler()
    return compiler


def _marks(name: str) -> tuple[type, ...]:
    classes = []
    for path in _MARKS[name]:
        found: Any = sys.modules.get(name)
        for part in path.split("."):
            found = getattr(found, part, None)
        if isinstance(found, type):
            classes.append(found)
    return tuple(classes)


def _choose(frame: Frame) -> str:
    """Searches the arguments breadth first, and then the globals that the code names."""
    marks = {name: _marks(name) for name in _MARKS if sys.modules.get(name)}
    named = [frame.f_globals.get(name) for name in frame.f_code.co_names]
    for values in (list(frame.f_locals.values()), named) if marks else ():
        for value in values:
            for name, classes in marks.items():
                if isinstance(value, classes):
                    return name
            if len(values) < _MOST_VALUES_SEARCHED:
                values += _members(value)[:_MOST_VALUES_SEARCHED]
    return "numba"


def _members(value: Any) -> list[Any]:
    import gc

    cls = type(value)
    if cls in (list, tuple):
        return list(value[:_MOST_VALUES_SEARCHED])
    is_code = callable(value) or cls is type(sys)
    # Unlike `__dict__`, this runs none of the program's code and slows none of it.
    return [] if is_code else gc.get_referents(value)
