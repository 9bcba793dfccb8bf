"""Lets a model's other methods, such as `generate`, reach compiled code when they call it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from pyhook import _core
from pyhook._dispatch.functions import AcceleratedFunction
from pyhook._errors import type_name
from pyhook._libraries import library_among

Accelerate = Callable[[FunctionType, str], AcceleratedFunction]  # It also takes a name.


class Forward:
    """An accelerated `forward`, which the model has as an attribute while such a method runs.

    The method keeps its real `self`, so `type(self)`, `super()` and identity mean what they did.
    """

    def __init__(self, model: Any, accelerate: Accelerate) -> None:
        self.model = model
        self.accelerate = accelerate
        self._dispatcher: Any = None

    @functools.cached_property
    def package(self) -> str | None:
        return library_among([self.model])

    def may_be_called_by(self, name: str) -> bool:
        """The library's own methods, such as `to` and `state_dict`, never call the model."""
        if is_being_recorded():
            return False
        classes = type(self.model).__mro__
        own = (cls for cls in classes if cls.__module__.startswith(f"{self.package}."))
        return self.package is not None and not any(name in vars(cls) for cls in own)

    def function(self) -> FunctionType | None:
        """None if the model's class has no plain `forward`, or the model has one of its own."""
        function = _core.class_lookup(type(self.model), "forward")
        attributes = getattr(self.model, "__dict__", ["forward"])
        return function if type(function) is FunctionType and "forward" not in attributes else None

    def dispatcher(self, function: FunctionType) -> Any:
        if self._dispatcher is None or self._dispatcher._function is not function:
            self._dispatcher = self.accelerate(function, f"{type_name(self.model)}.forward")
        return self._dispatcher

    def bound(self) -> MethodType | None:
        function = self.function()
        if self.package is None or function is None or is_being_recorded():
            return None
        return MethodType(self.dispatcher(function), self.model)


@contextlib.contextmanager
def shadowing(model: Any, forward: MethodType | None) -> Iterator[None]:
    if forward is None:
        yield
        return
    attributes = vars(model)
    shadows: dict[str, Any] = {"forward": forward}
    shadows["__getstate__"] = functools.partial(_state_without, model, shadows)
    try:
        for name, shadow in shadows.items():
            attributes.setdefault(name, shadow)
        yield
    finally:
        for name, shadow in shadows.items():
            if attributes.get(name) is shadow:
                del attributes[name]
        shadows.clear()


def is_being_recorded() -> bool:
    """An accelerated caller compiles the whole call, and has to see the model as it is."""
    was_interpreting = _core.set_interpreting(True)
    _core.set_interpreting(was_interpreting)
    return was_interpreting


def _state_without(model: Any, shadows: dict[str, Any]) -> object:
    """A copy that the method makes must not call the original's `forward`."""
    state = _core.class_lookup(type(model), "__getstate__")(model)
    if type(state) is not dict:
        return state
    return {k: v for k, v in state.items() if k not in shadows or v is not shadows[k]}
