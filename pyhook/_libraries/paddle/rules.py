"""What Paddle's functions read and do. Its layers are followed like any other Python code."""

from typing import Any

import paddle

from pyhook._inference.rule import OPERATION, PURE, QUERY, RuleTable
from pyhook._inference.rules.rows import each, effect


def _mixed_precision() -> tuple[str, str] | None:
    tracer = paddle.base.framework._dygraph_tracer()
    return tracer and (tracer._amp_dtype, str(tracer._amp_level))


def _contents(tensor: Any) -> Any:
    if not (tensor.is_dense() and tensor._is_dense_tensor_hold_allocation()):
        raise TypeError("the tensor has no dense data")
    return tensor.numpy()


_OPERATIONS = {
    **each(OPERATION, "paddle", "Tensor tensor nn.functional fft signal sparse"),
    **each(OPERATION, "paddle.base", "libpaddle.pir.ops libpaddle.eager.ops variable_index"),
    **each(
        OPERATION,
        "paddle.base.dygraph",
        "math_op_patch tensor_patch_methods generated_tensor_methods_patch",
    ),
    **each(OPERATION, "paddle.utils", "decorator_utils inplace_utils"),
}

_MODES = (
    paddle.is_grad_enabled,
    paddle.in_dynamic_mode,
    paddle.get_default_dtype,
    paddle.get_device,
    _mixed_precision,
)

# The last three are the functions behind `ndim`, `size` and `len`.
_METADATA = (
    "shape strides size ndim dim ndimension __len__ dtype place stop_gradient requires_grad "
    "itemsize is_contiguous is_dense is_sparse is_dist _is_dense_tensor_hold_allocation "
    "_ndim _size_ _len_"
)
_HIDDEN_STATE = (
    "grad grad_ grad_fn is_leaf name persistable offset inplace_version data_ptr get_tensor"
)

RULES = RuleTable(
    "paddle",
    names={
        **_OPERATIONS,
        **each(PURE, "paddle", "dtype base.libpaddle.Size"),
        **each(effect("draws random numbers"), "paddle.tensor", "random"),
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
    metadata=frozenset(_METADATA.split()),
    unguardable=frozenset(_HIDDEN_STATE.split()),
    modes=_MODES,
    contents=_contents,
)
