"""What `.item()` gives in a trace: a number whose arithmetic becomes part of the graph."""

import math
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, NoReturn

import torch

from pyhook.backends._tracing.floats import FloatProgram, TracedFloat, pin
from pyhook.backends.torch._assumptions import Assumptions
from pyhook.backends.torch._floats import TorchFloat

_EXACT = 2**53
_TESTS = {id(math.isnan): torch.isnan, id(math.isinf): torch.isinf}
_TESTS[id(math.isfinite)] = torch.isfinite


class Context(NamedTuple):
    as_tensor: Callable[[TracedFloat], torch.Tensor]
    report: Callable[[torch.Tensor], None]  # It gets a flag that is true where Python would raise.
    refuse: Callable[[], NoReturn]
    assumptions: Assumptions
    noting_failure: Callable[[], AbstractContextManager[None]]

    def truth(self, tensor: torch.Tensor) -> bool:
        with self.noting_failure():
            return self.assumptions.truth(tensor)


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


def _operand(context: Context, number: Any) -> Any:
    if issubclass(type(number), TracedFloat):
        return context.as_tensor(number)
    return float(number) if type(number) in (bool, int, float) else context.refuse()


def _require_exact(context: Context, *integers: Any) -> None:
    """Arithmetic on ints is done in float64, where an overflow shows."""
    for integer in integers:
        if isinstance(integer, torch.Tensor):
            context.assumptions.rule_out(integer.abs() >= _EXACT)
        elif abs(integer) >= _EXACT:
            context.refuse()


def _comparison(apply: Callable[[Any, Any], Any]) -> Any:
    def method(self: "ItemFloat", other: Any) -> object:
        if isinstance(other, torch.Tensor):
            return NotImplemented
        operands = [self.context.as_tensor(self), _operand(self.context, other)]
        pairs = zip((self, other), operands, strict=True)
        _require_exact(self.context, *(x for number, x in pairs if isinstance(number, int)))
        return self.context.truth(apply(*operands))

    return method


def _arithmetic(apply: Callable[[Context, Any, Any], Any]) -> tuple[Any, Any]:
    """An operator's method, and its reflected one."""

    def method(self: "ItemFloat", other: Any, *, reflected: bool = False) -> object:
        if isinstance(other, torch.Tensor):
            return NotImplemented
        operands = [self.context.as_tensor(self), _operand(self.context, other)]
        result = apply(self.context, *(reversed(operands) if reflected else operands))
        if not (isinstance(self, int) and isinstance(other, int) and apply is not _divide):
            return ItemFloat(self.context, result)
        _require_exact(self.context, result, *operands)
        return ItemInt(self.context, result.long())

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

    def __bool__(self) -> bool:
        return self.context.truth(self.tensor)

    def applied(self, name: str, function: Callable[[float], float]) -> Any:
        if function is not float:
            return function(pin(self))
        return ItemFloat(self.context, self.context.as_tensor(self))

    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __hash__ = TracedFloat.__hash__
    __add__, __radd__ = _plain(operator.add)
    __sub__, __rsub__ = _plain(operator.sub)
    __mul__, __rmul__ = _plain(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(_divide)
    __pow__, __rpow__ = _arithmetic(_power)


def _on_value(apply: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return lambda self, x: apply(self.value, x), lambda self, x: apply(x, self.value)


class ItemInt(ItemFloat):
    """Where Python needs its value, the entry assumes that of this call."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __getattr__(self, name: str) -> Any:
        if name not in TracedFloat.__slots__:
            getattr(0, name)
            return getattr(self.value, name)
        with self.context.noting_failure():
            value = self.context.assumptions.value(self.tensor)
        # What is then assumed of the number needs no condition, so that program is never run.
        TracedFloat.__init__(self, FloatProgram(), repr(value), value)
        return getattr(self, name)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return abs(self.value)

    __floordiv__, __rfloordiv__ = _on_value(operator.floordiv)
    __mod__, __rmod__ = _on_value(operator.mod)
    __pow__, __rpow__ = _on_value(operator.pow)


def item_of(context: Context, tensor: torch.Tensor) -> ItemFloat:
    cls, dtype = (
        (ItemFloat, torch.float64) if tensor.is_floating_point() else (ItemInt, torch.int64)
    )
    return cls(context, tensor.detach().reshape(()).to(dtype, copy=True))


def item_test(function: object, value: object) -> Callable[[Any], bool] | None:
    """What to call in place of `math.isnan` and its like."""
    test = _TESTS.get(id(function)) if is_item(value) else None
    return test and (lambda item: item.context.truth(test(item.tensor)))


def is_item(value: object) -> bool:
    return issubclass(type(value), ItemFloat)
