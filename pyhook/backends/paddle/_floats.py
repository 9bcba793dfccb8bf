"""Floats that change from call to call. SOT alone would translate anew for each value."""

from collections.abc import Hashable
from typing import Any

import paddle

from pyhook.backends.paddle._sot import Variable, infer_meta, trackers, variables
from pyhook.compiler import History

_ARITHMETIC = frozenset(
    f"__{side}{name}__" for side in ("", "r") for name in ("add", "sub", "mul", "truediv")
)


class LiftedFloat(trackers.Tracker):  # type: ignore[misc]
    """A float of the frame, passed to the graph as a tensor of no dimensions."""

    def __init__(self, number: Variable, dtype: object) -> None:
        super().__init__([number])
        self._dtype = dtype

    def gen_instructions(self, codegen: Any) -> None:
        codegen.gen_load_object(paddle.full, "full")
        codegen.gen_load_const(())
        self.inputs[0].tracker.gen_instructions(codegen)
        codegen.gen_load_const(self._dtype)
        codegen.gen_call_function(3)


def _key(owner: Hashable, variable: Variable) -> Hashable:
    return owner, variable.tracker.trace_value_from_frame().inlined_expr


def may_be_constant(history: History, owner: Hashable, variable: Variable) -> bool:
    """For a float that is no input of the graph."""
    key, value = _key(owner, variable), variable.value
    return not history.varies(key, value) or history.allows_constant(key, value.hex())


def lift(
    history: History, owner: Hashable, method: str, tensor: Variable, operand: Variable
) -> Variable:
    """The operand as a graph input, if it varies and a tensor gives the same result."""
    if not (
        method in _ARITHMETIC
        and isinstance(operand, variables.ConstantVariable)
        and type(operand.value) is float
        and operand.tracker.need_guard()
        and isinstance(tensor, variables.TensorVariable)
        and not tensor.meta.is_null()
    ):
        return operand
    meta = tensor.meta.unwrap_unsafe()
    exact = meta.dtype in (paddle.float32, paddle.float64) and meta.dist_info is None
    if not exact or not history.varies(_key(owner, operand), operand.value):
        return operand
    example = infer_meta.MetaInfoOrNull.from_tensor(paddle.zeros((), meta.dtype))
    return variables.TensorVariable(example, operand.graph, LiftedFloat(operand, meta.dtype))
