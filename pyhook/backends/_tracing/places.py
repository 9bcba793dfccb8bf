"""Reads, and stands in for, the values that a recording found outside the call."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pyhook._entry import split_arguments
from pyhook.backends._tracing.company import is_alone
from pyhook.backends._tracing.source import Source
from pyhook.guards._lookups import MISSING, class_lookup, own_attribute

if TYPE_CHECKING:
    from pyhook import Frame

Path = tuple[tuple[str, Any], ...]
"""`Outside.path`: a root, then the steps from it."""


def _slot(owner: object, name: str) -> types.MemberDescriptorType | None:
    found = class_lookup(type(owner), name)
    return found if isinstance(found, types.MemberDescriptorType) else None


def _item_storage(container: object) -> Any:
    return next((base for base in (dict, list, tuple) if issubclass(type(container), base)), None)


def _cell(function: Any, name: str) -> Any:
    return function.__closure__[function.__code__.co_freevars.index(name)]


def _step(owner: object, kind: str, key: Any) -> Callable[[Any, Any], Any] | None:
    """A function of owner and key that takes this step and runs none of the user's code."""
    if kind == "global":
        return lambda function, name: function.__globals__[name]
    if kind == "cell":
        return lambda function, name: _cell(function, name).cell_contents
    if kind == "attribute":
        return object.__getattribute__ if _slot(owner, key) else own_attribute
    if kind == "class attribute":
        return class_lookup if isinstance(owner, type) else None
    storage = _item_storage(owner) if kind == "item" else None
    return None if storage is None else storage.__getitem__


class Places:
    """The values that paths lead to in one call."""

    def __init__(self, frame: Frame) -> None:
        self._function: Any = frame.function
        self._code = frame.f_code
        self._arguments: tuple[Any, ...] = frame._arguments
        self._names = self._code.co_varnames[: len(self._arguments)]

    def new_source(self) -> Source:
        """An empty function with a target's parameters."""
        return Source(f"a{index}" for index in range(len(self._arguments)))

    def read(self, path: Path) -> Any:
        """The value there now, or MISSING."""
        try:
            value, steps = self._start(path)
            for kind, key in steps:
                step = _step(value, kind, key)
                if step is None:
                    return MISSING
                value = step(value, key)
        except (LookupError, AttributeError, TypeError, ValueError):
            return MISSING
        return value

    def expression(self, source: Source, path: Path) -> str:
        """Python that reads the same place on a hit. Only for a path that `read` can follow."""
        value, steps = self._start(path)
        kind, key = path[0]
        text = f"a{self._names.index(key)}" if kind == "argument" else source.constant(value)
        for kind, key in steps:
            step = _step(value, kind, key)
            assert step is not None
            if kind == "item" and type(value) in (dict, list, tuple):
                text = f"{text}[{source.constant(key)}]"
            else:
                text = f"{source.constant(step)}({text}, {source.constant(key)})"
            value = step(value, key)
        return text

    def _start(self, path: Path) -> tuple[Any, Path]:
        """The object that the path starts from, and the steps from there."""
        kind, key = path[0]
        if kind == "argument":
            return self._arguments[self._names.index(key)], path[1:]
        return (key, path[1:]) if kind == "object" else (self._function, path)

    def is_private(self, path: Path) -> bool:
        """Whether only this call can see the place: a parameter, or one of *args or **kwargs."""
        named = self._code.co_argcount + self._code.co_kwonlyargcount
        kind, key = path[0]
        in_variadic = len(path) == 2 and key in self._names[named:]
        return kind == "argument" and (len(path) == 1 or in_variadic)

    def can_stand_in(self, path: Path) -> bool:
        return self.is_private(path) or (is_alone() and self._writer(path) is not None)

    @contextlib.contextmanager
    def standing_in(
        self, stand_ins: list[tuple[Path, object]]
    ) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
        """Puts each stand-in in its place, and gives the arguments to call the function with."""
        bound = dict(zip(self._names, self._arguments, strict=True))
        with contextlib.ExitStack() as undo:
            for path, stand_in in stand_ins:
                name = path[0][1]
                if not self.is_private(path):
                    write = self._writer(path)
                    assert write is not None
                    undo.callback(self._restore, path, write, stand_in, self.read(path))
                    write(stand_in)
                elif len(path) == 1:
                    bound[name] = stand_in
                else:
                    variadic = bound[name]
                    bound[name] = dict(variadic) if type(variadic) is dict else list(variadic)
                    bound[name][path[1][1]] = stand_in
            yield split_arguments(self._code, tuple(bound.values()))

    def _restore(
        self, path: Path, write: Callable[[Any], None], stand_in: object, original: object
    ) -> None:
        if self.read(path) is stand_in:
            write(original)

    def _writer(self, path: Path) -> Callable[[Any], None] | None:
        kind, key = path[-1]
        owner = self.read(path[:-1]) if len(path) > 1 else self._function
        if kind == "global":
            return functools.partial(owner.__globals__.__setitem__, key)
        if kind == "cell":
            return functools.partial(setattr, _cell(owner, key), "cell_contents")
        if kind == "item" and (storage := _item_storage(owner)) in (dict, list):
            return functools.partial(storage.__setitem__, owner, key)
        if kind == "attribute" and not isinstance(owner, type):
            if own_attribute(owner, key) is not MISSING:
                attributes = object.__getattribute__(owner, "__dict__")
                return functools.partial(attributes.__setitem__, key)
            if (slot := _slot(owner, key)) and hasattr(slot.__objclass__, "__slots__"):
                return functools.partial(slot.__set__, owner)
        return None
