"""What `.item()` gives in a trace: a float whose arithmetic becomes part of the graph."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import torch

from pyhook.backends._tracing.floats import TracedFloat
from pyhook.backends.torch._floats import TorchFloat


class Context(NamedTuple):
    as_tensor: Callable[[TracedFloat], torch.Tensor]
    report: Callable[[torch.Tensor], None]  # It gets a flag that is true where Python would raise.
    refuse: Callable[[], NoReturn]


def _divide(context: Context, left: Any, right: Any) -> Any:
    if not isinstance(right, torch.Tensor):
        return left / right if right else context.refuse()
    context.report(right == 0)
    return torch.div(left, right)


def _power(context: Context, base: Any, exponent: Any) -> Any:
    if not isinstance(exponent, torch.Tensor):
        if exponent % 1:  # Python gives a complex number for a negative base.
            context.report(base < 0)
    elif isinstance(base, torch.Tensor) or base <= 0:
        context.refuse()
    result = base**exponent
    if isinstance(exponent, torch.Tensor) or not 0 <= exponent <= 1:
        context.report(result.abs() == math.inf)
    return result


def _arithmetic(apply: Callable[[Context, Any, Any], Any]) -> tuple[Any, Any]:
    """An operator's method, and its reflected one."""

    def method(self: "ItemFloat", other: Any, *, reflected: bool = False) -> object:
        if isinstance(other, torch.Tensor):
            return NotImplemented
        if issubclass(type(other), TracedFloat):
            other = self.context.as_tensor(other)
        elif type(other) not in (int, float):
            self.context.refuse()
        operands = (other, self.tensor) if reflected else (self.tensor, other)
        return ItemFloat(self.context, apply(self.context, *operands))

    return method, lambda self, other: method(self, other, reflected=True)


def _plain(apply: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _arithmetic(lambda _, left, right: apply(left, right))


class ItemFloat(TorchFloat):
    """All else that a float can do asks for `value`, and so ends the trace."""

    __slots__ = ("context", "tensor")

    def __init__(self, context: Context, tensor: torch.Tensor) -> None:
        self.context = context
        self.tensor = tensor

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def __getattr__(self, name: str) -> Any:
        if name not in TracedFloat.__slots__:
            getattr(0.0, name)  # A probe for something that floats lack needs no value.
        self.context.refuse()

    def __neg__(self) -> "ItemFloat":
        return ItemFloat(self.context, -self.tensor)

    def __abs__(self) -> "ItemFloat":
        return ItemFloat(self.context, self.tensor.abs())

    __add__, __radd__ = _plain(operator.add)
    __sub__, __rsub__ = _plain(operator.sub)
    __mul__, __rmul__ = _plain(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(_divide)
    __pow__, __rpow__ = _arithmetic(_power)


def is_item(value: object) -> bool:
    return type(value) is ItemFloat
