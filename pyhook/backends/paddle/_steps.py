"""A graph as a list of calls, and the straight-line function that makes them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pyhook.backends._tracing.codegen import FunctionWriter
from pyhook.backends.paddle._layers import hidden_from_sot
from pyhook.backends.paddle._sot import statement_ir

Symbol = statement_ir.Symbol


class Integer(NamedTuple):
    """An integer that varies. The graph holds it in a tensor, which not every operation takes."""

    name: str


class Step(NamedTuple):
    """`outputs = callee(*args, **kwargs)`, with a symbol in the place of each tensor."""

    callee: Callable[..., Any] | None  # None gives the only argument another name.
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    outputs: Any  # a symbol, or nested lists of them; anything else stands for no tensor


def symbols(operand: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """Each symbol or integer in an operand, with what stands in its place in `value`."""
    cls = type(operand)
    if cls is Symbol or cls is Integer:
        yield operand, value
    elif cls is dict:
        yield from symbols(list(operand.values()), value.values())
    elif cls is slice:
        yield from symbols(slice_parts(operand), slice_parts(value))
    elif cls is list or cls is tuple:
        for pair in zip(operand, value, strict=True):
            yield from symbols(*pair)


def slice_parts(value: slice) -> tuple[Any, ...]:
    return value.start, value.stop, value.step


def _names(step: Step) -> list[str]:
    used = [step.args, step.kwargs, step.outputs]
    return list(dict.fromkeys(symbol.name for symbol, _ in symbols(used, used)))


def straight_line(
    steps: Sequence[Step], inputs: Sequence[str], outputs: Sequence[str], weights: Mapping[str, Any]
) -> Callable[..., list[Any]]:
    """A function of the inputs that gives a list of the outputs."""
    writer = _Writer(inputs, weights)
    last_uses = {name: index for index, step in enumerate(steps) for name in _names(step)}
    for index, step in enumerate(steps):
        writer.add(step)
        # Eager mode frees what the tape does not need as it goes, and so must this.
        writer.delete([n for n in _names(step) if last_uses[n] == index and n not in outputs])
    return writer.function(outputs)


class _Writer:
    def __init__(self, inputs: Sequence[str], weights: Mapping[str, Any]) -> None:
        self._variables = {name: f"t{index}" for index, name in enumerate(inputs)}
        self._body = FunctionWriter(self._variables.values())
        self._weights = weights

    def add(self, step: Step) -> None:
        operands = [*map(self._operand, step.args)]
        if step.kwargs:
            operands.append(f"**{self._operand(dict(step.kwargs))}")
        callee = "" if step.callee is None else self._body.constant(step.callee)
        self._body.add(f"{self._target(step.outputs)} = {callee}({', '.join(operands)})")

    def delete(self, names: Sequence[str]) -> None:
        self._body.add(*(f"del {self._variables[n]}" for n in names if n in self._variables))

    def function(self, outputs: Sequence[str]) -> Callable[..., list[Any]]:
        self._body.add(f"return {self._operand([Symbol(name) for name in outputs])}")
        function = self._body.function("replayed")
        function.__code__ = hidden_from_sot(function.__code__)
        return function

    def _target(self, outputs: Any) -> str:
        if type(outputs) is Symbol:
            return self._variables.setdefault(outputs.name, f"t{len(self._variables)}")
        return f"[{', '.join(map(self._target, outputs))}]" if type(outputs) is list else "_"

    def _operand(self, value: Any) -> str:
        cls, constant = type(value), self._body.constant
        if cls is Symbol:
            return self._variables.get(value.name) or constant(self._weights[value.name])
        if cls is Integer:
            return f"{self._variables[value.name]}.item()"
        if cls is list or cls is tuple:
            items = "".join(f"{self._operand(item)}, " for item in value)
            return f"[{items}]" if cls is list else f"({items})"
        if cls is dict:
            pairs = (f"{constant(key)}: {self._operand(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if cls is slice:
            return f"slice{self._operand(slice_parts(value))}"
        return constant(value)
