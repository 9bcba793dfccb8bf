"""Lets `float(x)` and `math.cos(x)` keep a traced number an input, as a schedule needs.

The built-in ones must be given a plain value, so a trace shadows them where they are used.
"""

import builtins
import contextlib
import math
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyhook.backends._tracing.floats import TracedFloat

_OF_ONE_FLOAT = "acos asin atan cos cosh exp expm1 fabs log log10 log1p log2 sin sinh sqrt tan tanh"


def _tracing(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and not keywords and issubclass(type(arguments[0]), TracedFloat):
            return arguments[0].applied(name, function)
        return function(*arguments, **keywords)

    return call


class _FloatType(type):
    __call__ = staticmethod(_tracing("float", float))

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, float)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, float)

    def __eq__(cls, other: object) -> bool:
        return other is float or other is cls

    def __hash__(cls) -> int:
        return hash(float)


_FUNCTIONS = {name: _tracing(f"math.{name}", vars(math)[name]) for name in _OF_ONE_FLOAT.split()}
_SHADOWS: dict[int, object] = {
    id(float): _FloatType("float", (float,), {}),
    id(math): types.SimpleNamespace(**vars(math) | _FUNCTIONS),
    **{id(vars(math)[name]): shadow for name, shadow in _FUNCTIONS.items()},
}


@contextlib.contextmanager
def traced_conversions(namespaces: Iterable[dict[str, Any]]) -> Iterator[None]:
    """Shadows them in these modules' globals. No other thread may be running."""
    with contextlib.ExitStack() as undo:
        for namespace in (each for each in namespaces if each is not vars(builtins)):
            if "float" not in namespace:
                undo.callback(namespace.pop, "float", None)
                namespace["float"] = _SHADOWS[id(float)]
            for name, value in list(namespace.items()):
                if value is not float and id(value) in _SHADOWS:
                    undo.callback(namespace.__setitem__, name, value)
                    namespace[name] = _SHADOWS[id(value)]
        yield
