"""Shows an observer each way in which one thread's Python reaches a tensor or a flag of Paddle."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import BuiltinFunctionType, GetSetDescriptorType, MethodDescriptorType
from typing import Any, Protocol

import paddle
from paddle import _C_ops
from paddle.base import framework

from pyhook.backends.paddle._reads import swapped


class Observer(Protocol):
    """Each method has to do what it is told of, and give the result."""

    def operate(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A call of one of Paddle's C++ operations."""

    def access(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Any other use of a tensor's C++ methods and attributes. The tensor comes first."""

    def read_setting(self, read: Callable[[], object]) -> object: ...


_OPERATIONS = {"clone", "contiguous", "detach", "_getitem_dygraph", "_setitem_dygraph"}
_OPERATIONS |= {"_tensor_use_gpudnn"}


class _Thread(threading.local):
    observer: Observer | None = None


_thread = _Thread()


def _operation(function: Callable[..., Any]) -> Callable[..., Any]:
    def operate(*args: Any, **kwargs: Any) -> Any:
        if _thread.observer is None:
            return function(*args, **kwargs)
        return _thread.observer.operate(function, *args, **kwargs)

    return operate


def _accessor(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def access(*args: Any, **kwargs: Any) -> Any:
        if _thread.observer is None:
            return function(*args, **kwargs)
        return _thread.observer.access(name, function, *args, **kwargs)

    return access


class _Flags:
    def __init__(self, flags: Any) -> None:
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        return getattr(self._flags, name)

    def __contains__(self, name: str) -> bool:
        return name in self._flags

    def __setitem__(self, name: str, value: object) -> None:
        _accessor("flags", type(self._flags).__setitem__)(self._flags, name, value)

    def __getitem__(self, name: str) -> object:
        read = functools.partial(self._flags.__getitem__, name)
        return read() if _thread.observer is None else _thread.observer.read_setting(read)


@functools.cache
def _operation_names() -> list[tuple[dict[str, Any], str, object, object]]:
    """Each global of Paddle's that holds an operation, with that operation and its stand-in."""
    operations = (op for op in vars(_C_ops).values() if isinstance(op, BuiltinFunctionType))
    stand_ins = {id(op): _operation(op) for op in operations}
    return [
        (vars(module), name, value, stand_ins[id(value)])
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("paddle.") and module is not None
        for name, value in list(vars(module).items())
        if id(value) in stand_ins
    ]


def _tensor_stand_ins() -> Iterator[tuple[str, object]]:
    for name, member in list(vars(paddle.Tensor).items()):
        if type(member) is MethodDescriptorType:
            is_operation = name.startswith("__") or name in _OPERATIONS
            yield name, _operation(member) if is_operation else _accessor(name, member)
        elif name == "ndim" or (type(member) is GetSetDescriptorType and name != "__dict__"):
            setter = _accessor(f"{name}.setter", member.__set__)
            yield name, property(_accessor(name, member.__get__), setter)


def _replace_operations(*, restore: bool) -> None:
    for namespace, name, operation, stand_in in _operation_names():
        old, new = (stand_in, operation) if restore else (operation, stand_in)
        if namespace.get(name) is old:
            namespace[name] = new


@contextmanager
def intercepting() -> Iterator[None]:
    """Puts the stand-ins in place, for one thread at a time. Unobserved, they only forward."""
    with ExitStack() as stack:
        stack.callback(_replace_operations, restore=True)
        _replace_operations(restore=False)
        for name, stand_in in _tensor_stand_ins():
            stack.enter_context(swapped(paddle.Tensor, name, stand_in))
        stack.enter_context(swapped(framework, "_global_flags_", _Flags(framework._global_flags_)))
        yield


def observe(observer: Observer | None) -> None:
    """Sets this thread's observer."""
    _thread.observer = observer
