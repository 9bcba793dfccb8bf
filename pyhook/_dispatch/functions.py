"""What `accelerate` gives for a function."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Self

from pyhook import _core


def _forwarded(name: str) -> property:
    return property(
        lambda self: getattr(self._function, name),
        lambda self, value: setattr(self._function, name, value),
    )


@_core.seal
class AcceleratedFunction(_core.Dispatcher):
    __wrapped__: Callable[..., Any]
    _decorator: Callable[[Any], Any]

    __code__ = _forwarded("__code__")
    __defaults__ = _forwarded("__defaults__")
    __kwdefaults__ = _forwarded("__kwdefaults__")
    __globals__ = _forwarded("__globals__")
    __closure__ = _forwarded("__closure__")
    __annotations__ = _forwarded("__annotations__")

    def __repr__(self) -> str:
        return f"<accelerated function {self._function.__qualname__}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, like a function. Otherwise the receiver decorates the original anew."""
        found: object = sys.modules.get(self.__module__)
        for part in self.__qualname__.split("."):
            found = getattr(found, part, None)
        # cloudpickle sends a script's functions by value, since its workers cannot import them.
        pickler = sys._getframe().f_back
        by_value = pickler is not None and "cloudpickle" in pickler.f_globals.get("__name__", "")
        if found is self and not (by_value and self.__module__ == "__main__"):
            return self.__qualname__
        return self._decorator, (self.__wrapped__,)
