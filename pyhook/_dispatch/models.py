"""What `accelerate` gives for a callable object: a stand-in that leaves the object as it is."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any

from pyhook import _core
from pyhook._dispatch.functions import AcceleratedFunction
from pyhook._dispatch.submodules import ModelForward

_OWN = frozenset(
    {
        "__call__",
        "__copy__",
        "__deepcopy__",
        "__reduce__",
        "__reduce_ex__",
        "__wrapped__",
        "_pyhook_dispatcher",
        "_pyhook_forward",
        "_pyhook_receiver",
    }
)


def _forwarded(operation: Callable[..., Any]) -> Any:
    return lambda self, *operands: operation(self.__wrapped__, *operands)


@_core.seal
class Accelerated(_core.BoundDispatcher):
    __slots__ = ("__weakref__", "__wrapped__", "_pyhook_forward")

    __wrapped__: Any
    _pyhook_dispatcher: AcceleratedFunction
    _pyhook_forward: ModelForward | None

    @classmethod
    def around(
        cls,
        wrapped: object,
        dispatcher: AcceleratedFunction,
        receiver: object,
        call: object,
        forward: ModelForward | None = None,
    ) -> Accelerated:
        made = cls(dispatcher, receiver, call)
        object.__setattr__(made, "__wrapped__", wrapped)
        object.__setattr__(made, "_pyhook_forward", forward)
        return made

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        wrapped = self.__wrapped__
        value = getattr(wrapped, name)
        if type(value) is not MethodType or value.__self__ is not wrapped:
            return value
        forward = self._pyhook_forward
        if forward and name == "forward":
            return forward.bound() or value
        reached = forward if forward and forward.may_be_called_by(name) else None

        @functools.wraps(value)
        def chained(*args: object, **kwargs: object) -> object:
            with reached.during(name) if reached else contextlib.nullcontext():
                result = value(*args, **kwargs)
            return self if result is wrapped else result  # so that `model.eval()` stays fast

        return chained

    def __copy__(self) -> Any:
        import copy

        return self._pyhook_dispatcher._decorator(copy.copy(self.__wrapped__))

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self._pyhook_dispatcher._decorator, (self.__wrapped__,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        import copy

        return self._pyhook_dispatcher._decorator(copy.deepcopy(self.__wrapped__, memo))

    __setattr__ = _forwarded(setattr)
    __delattr__ = _forwarded(delattr)
    __dir__ = _forwarded(dir)
    __repr__ = _forwarded(repr)
    __str__ = _forwarded(str)
    __bool__ = _forwarded(bool)
    __len__ = _forwarded(len)
    __iter__ = _forwarded(iter)
    __contains__ = _forwarded(operator.contains)
    __getitem__ = _forwarded(operator.getitem)
    __setitem__ = _forwarded(operator.setitem)
    __delitem__ = _forwarded(operator.delitem)
