"""What Paddle's functions read and do. Its layers are watched like any other Python code."""

from __future__ import annotations

from typing import Any

import paddle

from pyhook._inference.rule import OPERATION, PURE, QUERY, Rule, RuleTable, effect


def _each(rule: Rule, prefix: str, names: str) -> dict[str, Rule]:
    return {f"{prefix}.{name}": rule for name in names.split()}


def _mixed_precision() -> tuple[str, str] | None:
    tracer = paddle.base.framework._dygraph_tracer()
    return tracer and (tracer._amp_dtype, str(tracer._amp_level))


def _contents(tensor: Any) -> Any:
    if not (tensor.is_dense() and tensor._is_dense_tensor_hold_allocation()):
        raise TypeError("the tensor has no dense data")
    return tensor.numpy()


_OPERATIONS = {
    **_each(OPERATION, "paddle", "Tensor tensor nn.functional fft signal sparse"),
    **_each(OPERATION, "paddle.base", "libpaddle.pir.ops libpaddle.eager.ops variable_index"),
    **_each(
        OPERATION,
        "paddle.base.dygraph",
        "math_op_patch tensor_patch_methods generated_tensor_methods_patch",
    ),
    **_each(OPERATION, "paddle.utils", "decorator_utils inplace_utils"),
}

_MODES = (
    paddle.is_grad_enabled,
    paddle.in_dynamic_mode,
    paddle.get_default_dtype,
    paddle.get_device,
    _mixed_precision,
)

RULES = RuleTable(
    "paddle",
    names={
        **_OPERATIONS,
        **_each(PURE, "paddle", "dtype base.libpaddle.Size"),
        **_each(effect("draws random numbers"), "paddle.tensor", "random"),
    },
    objects={
        **dict.fromkeys(_MODES, QUERY),
        paddle.base.dygraph.base.in_to_static_mode: QUERY,
        paddle.profiler.utils.in_profiler_mode: QUERY,
        paddle.Tensor.backward: effect("changes gradients"),
    },
    tensor_types=(paddle.Tensor,),
    value_types=(paddle.dtype,),
    by_identity=(paddle.nn.Layer,),
    metadata=frozenset(
        {
            *("shape", "strides", "size", "ndim", "dim", "ndimension", "__len__", "dtype"),
            *("place", "stop_gradient", "requires_grad", "itemsize", "is_contiguous", "is_dense"),
            *("is_sparse", "is_dist", "_is_dense_tensor_hold_allocation"),
            *("_ndim", "_size_", "_len_"),  # the functions behind three of the above
        }
    ),
    unguardable=frozenset(
        {
            *("grad", "grad_", "grad_fn", "is_leaf", "name", "persistable", "offset"),
            *("inplace_version", "data_ptr", "get_tensor"),
        }
    ),
    modes=_MODES,
    contents=_contents,
)
