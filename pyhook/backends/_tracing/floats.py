"""A float that stays a run-time input through a trace.

Arithmetic on a `TracedFloat` is written down as Python, to be run again on each hit with that
call's value. Whatever else depends on the value becomes a condition of the entry.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Self


class FloatProgram:
    """The arithmetic that one trace did on its float inputs, and what it assumed of them."""

    def __init__(self) -> None:
        self.statements: list[str] = []
        self.conditions: list[str] = []
        self.pinned: set[str] = set()  # inputs whose exact value the trace depends on
        self.names: dict[str, str] = {}  # by expression

    def require(self, condition: str) -> None:
        if condition not in self.conditions:
            self.conditions.append(condition)


def _literal(number: float) -> str:
    finite = isinstance(number, int) or math.isfinite(number)
    return f"({number!r})" if finite else f"float('{number}')"


def _arithmetic(symbol: str, apply: Callable[..., Any]) -> tuple[Any, Any]:
    """An operator's method, and its reflected one."""

    def method(self: "TracedFloat", other: object, *, reflected: bool = False) -> object:
        left, right = (other, self) if reflected else (self, other)
        if not _is_number(other):
            return self._with_foreign(apply, left, right)
        value = apply(plain_value(left), plain_value(right))
        if type(value) not in (int, float):  # A negative base to a fractional power.
            return apply(pin(left), pin(right))
        result = self._derive(f"{_text(left)} {symbol} {_text(right)}", value, other)
        if symbol not in ("+", "-", "*"):  # The others can raise, or give a complex number.
            self.program.require(f"type({result.name}) is {type(value).__name__}")
        return result

    return method, lambda self, other: method(self, other, reflected=True)


def _comparison(symbol: str, apply: Callable[..., Any]) -> Any:
    def method(self: "TracedFloat", other: object) -> object:
        if not _is_number(other):
            return self._with_foreign(apply, self, other)
        outcome = apply(self.value, plain_value(other))
        self.program.require(f"{'' if outcome else 'not '}{self.name} {symbol} {_text(other)}")
        return outcome

    return method


def _pinning(apply: Callable[..., Any]) -> Any:
    return lambda *operands: apply(*map(pin, operands))


class TracedFloat:
    """Stands in for a float. Not a subclass: C code would read one of those unseen."""

    __slots__ = ("inputs", "name", "program", "value")

    def __init__(
        self, program: FloatProgram, name: str, value: float, inputs: frozenset[str] | None = None
    ) -> None:
        self.program = program
        self.name = name
        self.value = value
        self.inputs: frozenset[str] = inputs or frozenset({name})

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # `isinstance(x, float)` must take the interpreter's branch.
        return type(self.value)

    def takes_operand(self, other: object) -> bool:
        """Whether `other`, a tensor, handles arithmetic with this stand-in by itself."""
        return False

    def _with_foreign(self, apply: Callable[..., Any], left: object, right: object) -> object:
        if self.takes_operand(right if left is self else left):
            return NotImplemented
        return apply(pin(left), pin(right))

    def _derive(self, expression: str, value: float, other: object = None) -> Self:
        if (name := self.program.names.get(expression)) is None:
            name = self.program.names[expression] = f"derived{len(self.program.statements)}"
            self.program.statements.append(f"{name} = {expression}")
        inputs = self.inputs | other.inputs if isinstance(other, TracedFloat) else self.inputs
        return type(self)(self.program, name, value, inputs)

    def applied(self, name: str, function: Callable[[float], float]) -> Self:
        """The result of a function from numbers to floats, which generated code knows by `name`."""
        result = self._derive(f"{name}({self.name})", function(self.value))
        self.program.require(f"type({result.name}) is float")  # It fails if the function raises.
        return result

    def __index__(self) -> int:
        operator.index(self.value)  # type: ignore[arg-type]  # a float raises, and pins nothing
        return operator.index(pin(self))

    def __neg__(self) -> Self:
        return self._derive(f"-{self.name}", -self.value)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._derive(f"abs({self.name})", abs(self.value))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __getattr__(self, name: str) -> Any:
        getattr(self.value, name)  # A probe for something that floats lack pins nothing.
        return getattr(pin(self), name)

    __add__, __radd__ = _arithmetic("+", operator.add)
    __sub__, __rsub__ = _arithmetic("-", operator.sub)
    __mul__, __rmul__ = _arithmetic("*", operator.mul)
    __truediv__, __rtruediv__ = _arithmetic("/", operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv)
    __mod__, __rmod__ = _arithmetic("%", operator.mod)
    __pow__, __rpow__ = _arithmetic("**", operator.pow)
    __lt__ = _comparison("<", operator.lt)
    __le__ = _comparison("<=", operator.le)
    __gt__ = _comparison(">", operator.gt)
    __ge__ = _comparison(">=", operator.ge)
    __eq__ = _comparison("==", operator.eq)
    __ne__ = _comparison("!=", operator.ne)
    __float__ = _pinning(float)
    __int__ = _pinning(int)
    __round__ = _pinning(round)
    __trunc__ = _pinning(math.trunc)
    __hash__ = _pinning(hash)
    __repr__ = _pinning(repr)
    __format__ = _pinning(format)


def pin(value: Any) -> Any:
    """The plain value of a stand-in, for which alone the entry then holds."""
    if not isinstance(value, TracedFloat):
        return value
    value.program.require(f"repr({value.name}) == {repr(value.value)!r}")
    value.program.pinned |= value.inputs
    return value.value


def plain_value(value: Any) -> Any:
    """The value of a stand-in in this call. Unlike `pin`, this adds no condition."""
    return value.value if issubclass(type(value), TracedFloat) else value


def _is_number(value: object) -> bool:
    return type(value) in (bool, int, float) or isinstance(value, TracedFloat)


def _text(number: Any) -> str:
    return number.name if isinstance(number, TracedFloat) else _literal(number)
