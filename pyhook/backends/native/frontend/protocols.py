"""What CPython does around a special method, for one that is compiled in.

Each function here is entered at its first call, which stands for the method's. Their frames are
hidden, as the C code that they stand for has none.
"""

from __future__ import annotations

import sys
from typing import Any

from pyhook.compiler import MISSING, class_lookup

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
    bind = class_lookup(type(method), "__get__")
    return (method if bind is MISSING else bind(method, owner, type(owner)))(argument)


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
