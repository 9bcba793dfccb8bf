"""Runs a graph's statements in eager mode, for a call that records gradients.

A static graph is a single node on Paddle's tape. That node cannot run twice, has no derivative of
its own, and gives zeros to inputs that a backward pass does not reach. Nor can a `PyLayer` take its
place: Paddle crashes on a second pass through one, and on `paddle.grad` within `paddle.grad`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import paddle

from pyhook.backends.paddle._sot import interpreter, statement_ir, utils, variables
from pyhook.compiler import Interpreting

_Symbol = statement_ir.Symbol


class _Integer(NamedTuple):
    """An integer that varies. The graph holds it in a tensor, which not every operation takes."""

    name: str


class Replay:
    def __init__(self, graph: Any, layers: Mapping[int, Any], weights: Any) -> None:
        """`layers` has an untraced copy of each layer in the graph, by the id of the traced one."""
        self._steps = [
            (_callee(each, layers), _operands(each), each.outputs) for each in graph.statements
        ]
        self._inputs = [symbol.name for symbol in graph.inputs]
        self._outputs = [symbol.name for symbol in graph.outputs]
        self._weights = {symbol.name: weights.get(symbol.name) for symbol in graph.params}

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        values = dict(zip(self._inputs, inputs, strict=True), **self._weights)
        # Neither SOT's hook nor pyhook's may translate the layers again.
        callback = paddle.framework.core.set_eval_frame(None)
        try:
            with Interpreting():
                for callee, (args, kwargs), outputs in self._steps:
                    result = callee(*_filled(args, values), **_filled(kwargs, values))
                    _store(outputs, result, values)
            return [values[name] for name in self._outputs]
        finally:
            paddle.framework.core.set_eval_frame(callback)


def _callee(statement: Any, layers: Mapping[int, Any]) -> Callable[..., Any]:
    def call_method(receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(receiver, statement.method)(*args, **kwargs)

    def call_in_context(*args: Any, **kwargs: Any) -> Any:
        with interpreter.create_context_guard(statement.contexts)():
            return callee(*args, **kwargs)

    if statement.type == "layer":
        callee = layers[id(statement.layer())]
    elif statement.type == "method":
        callee = call_method
    elif statement.type == "AST":
        callee = statement.converted_func
    else:
        callee = _with_item if statement.api is paddle.static.setitem else statement.api
    return call_in_context if statement.contexts else callee


def _is_integer(value: Any) -> bool:
    prefix = variables.SymbolicVariable.var_name_generator.prefix
    return type(value) is _Symbol and value.name.startswith(prefix)


def _operands(statement: Any) -> Any:
    if _is_integer(statement.outputs):  # SOT's arithmetic on these is written for tensors
        return statement.inputs
    args, kwargs = utils.map_if_extend(
        statement.inputs, _is_integer, lambda symbol: _Integer(symbol.name), lambda other: other
    )
    if statement.type == "method":
        args = (statement.inputs[0][0], *args[1:])
    return args, kwargs


def _with_item(tensor: Any, index: Any, value: Any) -> Any:
    copy = tensor.clone()
    copy[index] = value
    return copy


def _filled(value: Any, values: dict[str, Any]) -> Any:
    cls = type(value)
    if cls is _Symbol:
        return values[value.name]
    if cls is _Integer:
        return values[value.name].item()
    if cls is list or cls is tuple:
        return cls([_filled(item, values) for item in value])
    if cls is dict:
        return {key: _filled(item, values) for key, item in value.items()}
    if cls is slice:
        return slice(*_filled((value.start, value.stop, value.step), values))
    return value


def _store(outputs: Any, result: Any, values: dict[str, Any]) -> None:
    if type(outputs) is _Symbol:
        values[outputs.name] = result
        return
    for symbol, value in zip(*map(paddle.utils.flatten, (outputs, result)), strict=True):
        if type(symbol) is _Symbol:
            values[symbol.name] = value
