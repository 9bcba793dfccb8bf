"""Lets a model's other methods, such as `generate`, reach compiled code when they call it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from pyhook import _core
from pyhook._dispatch.functions import AcceleratedFunction
from pyhook._libraries import library_among


class Forward:
    """An accelerated `forward`, which the model has as an attribute while such a method runs.

    The method keeps its real `self`, so `type(self)`, `super()` and identity mean what they did.
    """

    def __init__(self, model: Any, accelerate: Callable[[FunctionType], AcceleratedFunction]):
        self._model = model
        self._accelerate = accelerate
        self._dispatcher: Any = None

    @functools.cached_property
    def _package(self) -> str | None:
        return library_among([self._model])

    def may_be_called_by(self, name: str) -> bool:
        """The library's own methods, such as `to` and `state_dict`, never call the model."""
        if _is_being_recorded():
            return False
        classes = type(self._model).__mro__
        own = (cls for cls in classes if cls.__module__.startswith(f"{self._package}."))
        return self._package is not None and not any(name in vars(cls) for cls in own)

    def bound(self) -> MethodType | None:
        """None if the model's class has no plain `forward`, or the model has one of its own."""
        function = _core.class_lookup(type(self._model), "forward")
        attributes = getattr(self._model, "__dict__", ["forward"])
        if self._package is None or type(function) is not FunctionType or "forward" in attributes:
            return None
        if _is_being_recorded():
            return None
        if self._dispatcher is None or self._dispatcher._function is not function:
            self._dispatcher = self._accelerate(function)
        return MethodType(self._dispatcher, self._model)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        if (forward := self.bound()) is None:
            yield
            return
        attributes = vars(self._model)
        shadows: dict[str, Any] = {"forward": forward}
        shadows["__getstate__"] = functools.partial(_state_without, self._model, shadows)
        try:
            for name, shadow in shadows.items():
                attributes.setdefault(name, shadow)
            yield
        finally:
            for name, shadow in shadows.items():
                if attributes.get(name) is shadow:
                    del attributes[name]
            shadows.clear()


def _is_being_recorded() -> bool:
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
