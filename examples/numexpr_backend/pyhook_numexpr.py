"""A pyhook back end: a function of float64 arrays becomes one numexpr expression.

The call is recorded, which guards all that it reads. Then it runs again on stand-ins that write
down its arithmetic.
"""

from collections.abc import Callable
from typing import Any

import numexpr
import numpy as np

import pyhook
from pyhook import guards as g
from pyhook.compiler import Backend, CallExpr, History, Recorder, Refusal, split_arguments

OPERATORS = {np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/"}
FUNCTIONS = {np.negative: "-", np.sqrt: "sqrt", np.exp: "exp", np.sin: "sin", np.cos: "cos"}


class Term(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array, or for a float that varies."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in OPERATORS | FUNCTIONS:
            raise Refusal(f"numexpr has no such use of {ufunc.__name__}")
        texts = [text_of(operand) for operand in operands]
        return Term(f"{FUNCTIONS.get(ufunc, '')}({OPERATORS.get(ufunc, '').join(texts)})")

    def __bool__(self) -> bool:
        raise Refusal("it branches on a value that varies")


def text_of(operand: Any) -> str:
    if type(operand) is Term:
        return operand.text
    if type(operand) not in (int, float) or not np.isfinite(float(operand)):
        raise Refusal(f"numexpr cannot take this {type(operand).__name__}")
    return f"({float(operand)!r})"


def is_plain_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype == np.float64 and value.ndim > 0


def make_target(text: str, positions: list[int]) -> Callable[..., Any]:
    program = numexpr.NumExpr(text, [(f"a{position}", np.float64) for position in positions])

    def target(*arguments: Any) -> Any:
        try:
            result = program(*(arguments[position] for position in positions), ex_uses_vml=False)
        except ValueError as error:
            raise pyhook.Fallback(str(error)) from None
        if not np.isfinite(result).all():
            raise pyhook.Fallback("NumPy has to give its own warning")
        return result

    return target


class NumExprBackend(Backend):
    def __init__(self) -> None:
        self.history = History()

    def __call__(self, frame: pyhook.Frame) -> pyhook.Entry:
        named = dict(zip(frame.f_code.co_varnames, frame.arguments, strict=False))
        varying = {n for n, v in named.items() if type(v) is float and self.history.varies(n, v)}
        errors = np.geterr()
        recorder = Recorder(frame, tensors_of="numpy", numbers=varying, code_of=__name__)
        expected = recorder.record()
        if not is_plain_array(expected) or set(errors.values()) - {"warn", "ignore"}:
            raise Refusal("it gives no float64 array, or NumPy is set to raise errors")

        inputs = [n for n, v in named.items() if n in varying or is_plain_array(v)]
        stand_ins = [Term(f"a{i}") if n in inputs else v for i, (n, v) in enumerate(named.items())]
        args, kwargs = split_arguments(frame.f_code, tuple(stand_ins))
        # A call with an effect must not run twice, and one with another array could change it.
        others = [place.label for place in recorder.tensors if place.label not in inputs]
        if others or recorder.effects:
            raise Refusal(f"it reads {others[0]}" if others else f"it {recorder.effects[0]}")
        term = recorder.run(frame.function, *args, **kwargs)
        if type(term) is not Term or term.text.isidentifier() or recorder.effects:
            raise Refusal("it computes no new array from its arguments")

        used = numexpr.necompiler.getExprNames(term.text, {})[0]
        target = make_target(term.text, [int(name[1:]) for name in used])
        # Code can tell that it has stand-ins, and may then compute something else.
        if not np.allclose(target(*frame.arguments), expected, rtol=1e-12, atol=0):
            raise Refusal("it gives another result on stand-ins")

        nodes = [g.GuardNode(g.ValueMatchGuard(errors), [CallExpr(np.geterr)])]
        for place in recorder.tensors:
            any_size = g.TensorMatchGuard(place.value, dims=[None] * place.value.ndim)
            nodes.append(g.GuardNode(any_size, [place.expr], where=place.where))
        return pyhook.Entry(target, [*recorder.guards(), *nodes])
