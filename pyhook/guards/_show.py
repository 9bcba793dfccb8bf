"""Values as text, without running any of the program's code.

That rules out `isinstance`, which reads `__class__`, and the `==` and `hash` of a class, which a
metaclass may define.
"""

import enum
import sys
import types
from collections.abc import Callable
from itertools import islice
from typing import Any

from pyhook import _core
from pyhook._text import one_line
from pyhook.guards._libraries import REGISTERED
from pyhook.guards._views import try_view_of

_MOST_ITEMS = 8
_DEEPEST = 3
_LONGEST_STRING = 80
_LONGEST_TEXT = 200
_WIDEST_INT = 256  # bits

_BRACKETS = {id(list): "[]", id(tuple): "()", id(set): "{}", id(frozenset): "{}", id(dict): "{}"}
_PLAIN = {id(type(each)) for each in (None, True, 0.0, 0j, ..., NotImplemented)}
# The `str` of these classes is complete, and runs none of the program's code.
_PRINTABLE = (
    ("decimal", "Decimal"),
    ("fractions", "Fraction"),
    ("pathlib", "PosixPath"),
    ("datetime", "date"),
    ("datetime", "timedelta"),
)

class_name: Callable[[type], str] = type.__dict__["__name__"].__get__


def show(value: object) -> str:
    try:
        return one_line(_text(value, _DEEPEST), _LONGEST_TEXT)
    except Exception:  # Another thread may be changing the value.
        return one_line(f"<{class_name(type(value))}>", _LONGEST_TEXT)


def dtype_text(dtype: object) -> str:
    """The dtype's name, without its library's prefix."""
    text = str(dtype)
    is_prefixed = any(text.startswith(each.dtype_prefixes) for each in REGISTERED.values())
    return one_line(text.partition(".")[2].lower() if is_prefixed else text, _LONGEST_TEXT)


def is_numpy(value: object, base: str) -> bool:
    """Whether it is of one of NumPy's own subclasses of `numpy.<base>`."""
    cls, found = type(value), _class_in("numpy", base)
    return found is not None and type.__subclasscheck__(found, cls) and _is_written_in_c(cls)


def is_saved_state(saved: object) -> bool:
    """A snapshot gives back any object but a plain container as `slice(class, state)`."""
    return type(saved) is slice and issubclass(type(saved.start), type) and saved.stop is not None


def saved_attributes(saved: slice) -> dict[Any, Any]:
    """The `__dict__` in such a state, which is mostly what pickle would save."""
    state = saved.stop
    return state[2] if type(state) is tuple and len(state) > 2 and type(state[2]) is dict else {}


def _class_in(module: str, name: str) -> Any:
    found = _core.own_attribute(sys.modules.get(module), name)
    return found if issubclass(type(found), type) else None


def _is_written_in_c(cls: type) -> bool:
    immutable = 1 << 8
    return bool(type.__dict__["__flags__"].__get__(cls) & immutable)


def _text(value: Any, depth: int) -> str:
    cls = type(value)
    if id(cls) in _PLAIN:
        return repr(value)
    if cls is int:
        bits = value.bit_length()
        return repr(value) if bits <= _WIDEST_INT else f"<int of {bits} bits>"
    if cls is str or cls is bytes or cls is bytearray:
        return repr(value[:_LONGEST_STRING]) + "..." * (len(value) > _LONGEST_STRING)
    if id(cls) in _BRACKETS:
        return _container(value, cls, depth)
    if value is _core.MISSING:
        return "missing"
    if issubclass(cls, type):
        return class_name(value)
    return _code_text(value) or _library_text(value) or _object_text(value, depth)


def _container(value: Any, base: Any, depth: int) -> str:
    size = base.__len__(value)
    most = _MOST_ITEMS if depth > 0 else 0
    if base is dict:
        pairs = list(islice(dict.items(value), most))
        parts = [f"{_text(key, depth - 1)}: {_text(item, depth - 1)}" for key, item in pairs]
    else:
        parts = [_text(item, depth - 1) for item in list(islice(base.__iter__(value), most))]
    if not size and base in (set, frozenset):
        return f"{base.__name__}()"
    brackets = _BRACKETS[id(base)]
    comma = "," * (base is tuple and size == len(parts) == 1)
    return brackets[0] + ", ".join(parts + ["..."] * (size > most)) + comma + brackets[1]


def _code_text(value: Any) -> str | None:
    cls = type(value)
    if issubclass(cls, _core.Dispatcher):
        return _code_text(value._function)
    if cls is types.FunctionType:
        return f"<function {_code_name(value.__code__)}>"
    if cls is types.CodeType:
        return f"<code of {_code_name(value)}>"
    if cls is types.MethodType and type(value.__func__) is types.FunctionType:
        return f"<method {_code_name(value.__func__.__code__)}>"
    if cls is types.BuiltinFunctionType or is_numpy(value, "ufunc"):
        return f"<function {value.__name__}>"
    if issubclass(cls, types.ModuleType):
        name = _core.own_attribute(value, "__name__")
        return f"<module {name}>" if type(name) is str else None
    return None


def _code_name(code: types.CodeType) -> str:
    return f"{code.co_name} at {code.co_filename.rpartition('/')[2]}:{code.co_firstlineno}"


def _library_text(value: Any) -> str | None:
    cls = type(value)
    if is_numpy(value, "dtype"):
        return dtype_text(value)
    if is_numpy(value, "number") or is_numpy(value, "bool_"):
        return f"{value.dtype}({value!s})"
    others = [(each.name, name) for each in REGISTERED.values() for name in each.printable_classes]
    if any(cls is _class_in(*each) for each in (*_PRINTABLE, *others)):
        return str(value)
    if (view := try_view_of(value)) is not None:
        dtype, shape = view.dtype, view.shape
        parts = [class_name(cls), "" if dtype is None else dtype_text(dtype), str(shape or "")]
        return f"<{' '.join(filter(None, parts))}>"
    return None


def _saved_text(saved: slice, depth: int) -> str:
    cls, state = saved.start, saved.stop
    name = class_name(cls)
    if cls is range or cls is slice:
        return name + _container(state, tuple, depth)
    if type(state) is not tuple or len(state) < 2 or type(state[1]) is not tuple or depth <= 0:
        return f"<{name}>"
    parts = [*state[1][:_MOST_ITEMS]] if state[0] is cls else []
    parts += [items for items in state[3:] if type(items) is list]
    texts = [_text(part, depth - 1) for part in parts]
    for key, item in islice(saved_attributes(saved).items(), _MOST_ITEMS):
        texts.append(f"{key if type(key) is str else '?'}={_text(item, depth - 1)}")
    return f"{name}({', '.join(texts)})"


def _object_text(value: Any, depth: int) -> str:
    cls = type(value)
    name = class_name(cls)
    if is_saved_state(value):
        return _saved_text(value, depth)
    if cls is range or cls is slice:
        return name + _container((value.start, value.stop, value.step), tuple, depth)
    if issubclass(cls, enum.Enum) and type(member := _core.own_attribute(value, "_name_")) is str:
        return f"{name}.{member}"
    for base in (tuple, list, dict, set, frozenset):
        if issubclass(cls, base):
            return f"{name}({_container(value, base, depth)})"
    for scalar, exact in ((int, int.__int__), (float, float.__float__), (str, str.__str__)):
        if issubclass(cls, scalar):
            return f"{name}({_text(exact(value), depth)})"
    return f"<{name} at {id(value):#x}>"
