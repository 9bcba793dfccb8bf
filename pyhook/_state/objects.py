"""Facts about objects, found without running any of the program's code.

`isinstance`, `getattr` and even hashing a class can run it, so nothing here uses them on a value
that the program made.
"""

import gc
import types
from collections.abc import Callable
from typing import Any, TypeGuard, TypeVar

from pyhook import _core

T = TypeVar("T")

_IMMUTABLE_TYPE = 1 << 8
_NUMPY_FUNCTION = "numpy._ArrayFunctionDispatcher"
_SINGLETON_TYPES = (types.NoneType, types.EllipsisType, types.NotImplementedType)
SCALAR_TYPES = frozenset(map(id, (bool, int, float, complex, str, bytes, range, *_SINGLETON_TYPES)))
C_METHODS = (
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)

mro: Callable[[type], tuple[type, ...]] = type.__dict__["__mro__"].__get__
namespace: Callable[[type], types.MappingProxyType[str, Any]] = type.__dict__["__dict__"].__get__
class_name: Callable[[type], str] = type.__dict__["__qualname__"].__get__
_flags: Callable[[type], int] = type.__dict__["__flags__"].__get__
_base: Callable[[type], type] = type.__dict__["__base__"].__get__
_size: Callable[[type], int] = type.__dict__["__basicsize__"].__get__
_dict_offset: Callable[[type], int] = type.__dict__["__dictoffset__"].__get__
_module_dict: Callable[[Any], dict[str, Any]] = vars(types.ModuleType)["__dict__"].__get__


def is_a(value: object, classes: type[T] | tuple[type[T], ...]) -> TypeGuard[T]:
    """`isinstance` by the real type. `classes` must not be abstract."""
    return issubclass(type(value), classes)


def is_scalar(value: object) -> bool:
    return id(type(value)) in SCALAR_TYPES


def is_mutable_class(cls: type) -> bool:
    return not all(_flags(each) & _IMMUTABLE_TYPE for each in mro(cls))


def native_base(cls: type) -> type:
    """The class written in C that lays out the instances; `object` if it adds nothing to them."""
    while _core.is_python_class(cls):
        cls = _base(cls)
    if issubclass(cls, types.BuiltinFunctionType):  # Some bound methods have a subclass of it.
        return types.BuiltinFunctionType
    return object if _size(cls) == _size(object) and id(cls) not in SCALAR_TYPES else cls


def unproxied(value: Any) -> Any:
    while type(value) is types.MappingProxyType:
        (value,) = gc.get_referents(value)
    return value


def storage_class(container: object) -> Any:
    """The built-in class that holds a container's items."""
    for cls in (list, tuple, dict, set):
        if issubclass(type(container), cls):
            return cls
    return frozenset


def has_instance_dict(cls: type) -> bool:
    return _dict_offset(cls) != 0


def storage_of(owner: object) -> object:
    """What holds `owner`'s attributes: a module's are also some functions' globals."""
    return _module_dict(owner) if is_a(owner, types.ModuleType) else owner


def _text(value: object) -> str:
    return value if type(value) is str else "?"


def _class_module(cls: type) -> str:
    try:
        return _text(type.__dict__["__module__"].__get__(cls))
    except AttributeError:
        return "?"


def module_name(function: types.FunctionType) -> str:
    """Where the code was written; `__module__` may have been copied from a wrapped function."""
    return _text(dict.get(function.__globals__, "__name__"))


def is_cython_function(cls: type) -> bool:
    return class_name(cls) == "cython_function_or_method" and not _core.is_python_class(cls)


def dotted_name(value: Any) -> str:
    """The name under which a library's table lists a callable."""
    if type(value) is types.FunctionType:
        return f"{module_name(value)}.{value.__code__.co_qualname}"
    if is_a(value, type):
        return f"{_class_module(value)}.{class_name(value)}"
    if is_a(value, types.ModuleType):
        return _text((_module_dict(value) or {}).get("__name__"))
    if issubclass(type(value), C_METHODS):
        return f"{dotted_name(value.__objclass__)}.{value.__name__}"
    if is_a(value, types.BuiltinFunctionType):
        owner: object = value.__self__
        if owner is None:  # A static method hides its class.
            owner = next((each for each in gc.get_referents(value) if is_a(each, type)), None)
        if is_a(owner, type):
            return f"{dotted_name(owner)}.{value.__name__}"
        module = dotted_name(owner) if is_a(owner, types.ModuleType) else _text(value.__module__)
        return f"{module}.{value.__qualname__ if owner is None else value.__name__}"
    if is_cython_function(type(value)) or dotted_name(type(value)) == _NUMPY_FUNCTION:
        return f"{_text(value.__module__)}.{value.__qualname__}"
    return f"{dotted_name(type(value))}.__call__"


def short_name(value: object) -> str:
    """A class, function or module by its own name; anything else by its class."""
    if type(value) is types.FunctionType:
        return value.__qualname__
    if is_a(value, type):
        return class_name(value)
    if is_a(value, (types.ModuleType, types.BuiltinFunctionType, *C_METHODS)):
        return dotted_name(value).removeprefix("builtins.")
    return f"<{class_name(type(value))}>"


def unbind(function: Any) -> tuple[Any, tuple[object, ...]]:
    """Splits a bound C method into the method of its class and its receiver."""
    if type(function) is types.MethodWrapperType:
        return namespace(function.__objclass__)[function.__name__], (function.__self__,)
    if issubclass(type(function), types.BuiltinFunctionType):
        receiver = function.__self__
        if receiver is not None and not is_a(receiver, types.ModuleType):
            for cls in mro(type(receiver)):
                method = namespace(cls).get(function.__name__)
                if type(method) is types.MethodDescriptorType:
                    return method, (receiver,)
    return function, ()
