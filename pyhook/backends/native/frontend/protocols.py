"""What CPython does around a special method, for one that is compiled in.

Each function here is entered at its first call, which stands for the method's. Their frames are
hidden, as the C code that they stand for has none.
"""

from __future__ import annotations

import sys
from typing import Any

from pyhook.compiler import MISSING, class_lookup

from .._runtime import freeze
from .stubs import hide_functions

BINARY = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift", "@": "matmul",
}  # fmt: skip
COMPARISONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
UNARY = {"UNARY_NEGATIVE": "__neg__", "UNARY_POSITIVE": "__pos__", "UNARY_INVERT": "__invert__"}
Attempts = tuple[tuple[str, bool], ...]  # methods, each with whether it is the right operand's
_LONGEST = sys.maxsize
_method: Any = None


def construct(instance: Any) -> Any:
    result = _method()
    if result is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def create(cls: type, given: tuple[Any, ...], names: tuple[str, ...]) -> Any:
    """Around `__new__`. The names are those of the last arguments."""
    made = _method()
    return initialise(made, cls, given, names)


def initialise(made: Any, cls: type, given: tuple[Any, ...], names: tuple[str, ...]) -> Any:
    if type.__subclasscheck__(cls, type(made)):
        count, init = len(given) - len(names), _bound(class_lookup(type(made), "__init__"), made)
        result = init(*given[:count], **dict(zip(names, given[count:], strict=True)))
        if result is not None:
            raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return made


def operate(left: Any, right: Any, rest: tuple[str, Attempts]) -> Any:
    result = _method()
    return result if result is not NotImplemented else after_refusal(left, right, rest)


def differ(left: Any, right: Any, rest: tuple[str, Attempts]) -> Any:
    """`!=` by way of `__eq__`."""
    result = _method()
    return not result if result is not NotImplemented else after_refusal(left, right, rest)


def after_refusal(left: Any, right: Any, rest: tuple[str, Attempts]) -> Any:
    symbol, attempts = rest
    for name, is_reflected in attempts:
        one, other = (right, left) if is_reflected else (left, right)
        method = class_lookup(type(one), name)
        if method is not MISSING:
            result = _call(method, one, other)
            if result is not NotImplemented:
                return result
    if symbol in ("==", "!="):
        return (left is right) == (symbol == "==")
    names = f"'{type(left).__name__}' and '{type(right).__name__}'"
    if symbol in COMPARISONS:
        raise TypeError(f"'{symbol}' not supported between instances of {names}")
    words = "** or pow()" if symbol == "**" else symbol
    raise TypeError(f"unsupported operand type(s) for {words}: {names}")


def _call(method: Any, owner: Any, argument: Any) -> Any:
    if owner is None:  # `__get__` would take it for no instance.
        return method(owner, argument)
    return _bound(method, owner)(argument)


def _bound(method: Any, owner: Any) -> Any:
    bind = class_lookup(type(method), "__get__")
    return method if bind is MISSING else bind(method, owner, type(owner))


def measure() -> int:
    result = _method()
    return result if type(result) is int and 0 <= result <= _LONGEST else odd_length(result)


def has_length() -> bool:
    result = _method()
    return (result if type(result) is int and 0 <= result <= _LONGEST else odd_length(result)) != 0


def decide() -> bool:
    result = _method()
    if type(result) is not bool:
        raise TypeError(f"__bool__ should return bool, returned {type(result).__name__}")
    return result


def odd_length(result: Any) -> int:
    return len(type("Sized", (), {"__len__": staticmethod([result].pop)})())


def hashed() -> int:
    result = _method()
    if type(result) is not int:
        return odd_result(hash, object, result)  # type: ignore[no-any-return]
    if not -_LONGEST - 1 <= result <= _LONGEST:
        return hash(result)
    return -2 if result == -1 else as_word(result)


def as_word(number: int) -> int:
    """Its rule makes one machine word of it."""
    return number


def convert(builtin: Any, wanted: type, cls: type) -> Any:
    result = _method()
    return result if type(result) is wanted else odd_result(builtin, cls, result)


def odd_result(builtin: Any, cls: type, result: Any) -> Any:
    """The builtin itself converts it, warns or raises."""
    methods = {f"__{builtin.__name__}__": staticmethod([result].pop)}
    return builtin(type(cls.__name__, (), methods)())


def iterate() -> Any:
    result = _method()
    return as_iterator(result)


def as_iterator(result: Any) -> Any:
    is_one = class_lookup(type(result), "__next__") is not MISSING
    return result if is_one else odd_result(iter, object, result)


def get_attribute(owner: Any, name: str) -> Any:
    try:
        return _method()
    except AttributeError as error:
        if error.name is None and error.obj is None:
            error.name, error.obj = name, owner
        raise


def get_or_ask(owner: Any, name: str, missing: Any) -> Any:
    try:
        return _method()
    except AttributeError:
        pass
    return missing(owner, name)


def pass_on(error: BaseException) -> None:
    """An exit starts this one from its beginning, for what a helper has raised."""
    raise error


def number(start: int) -> Any:
    generator = _method()
    return enumerate(generator, start)


def to_frozenset() -> Any:
    items = _method()
    return freeze(items)


def to_tuple() -> Any:
    items = _method()
    return tuple(items)


def join(separator: Any) -> Any:
    items = _method()
    return separator.join(items)


def sort(key: Any, reverse: Any) -> Any:
    items = _method()
    items.sort(key=key, reverse=reverse)
    return items


def contain() -> bool:
    result = _method()
    return bool(result)


def lack() -> bool:
    return not _method()


hide_functions(globals())
# Under this name, an iterator may stay virtual.
iterate.__code__ = iterate.__code__.replace(co_varnames=(".0",))
number.__code__ = number.__code__.replace(co_varnames=("start", ".0"))
