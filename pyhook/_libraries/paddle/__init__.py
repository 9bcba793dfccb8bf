import sys

from pyhook.guards._libraries import Library


def _canonical_dtype(dtype: object) -> object:
    """`VarType` is Paddle's older name for `DataType`."""
    is_old = type(dtype).__name__ == "VarType"
    return sys.modules["paddle"].pir.core.vartype_to_datatype.get(dtype, dtype) if is_old else dtype


LIBRARY = Library(
    name="paddle",
    distribution="paddlepaddle",
    value_classes=("Tensor", "nn.Layer"),
    dtype_classes=("DataType", "VarType"),
    dtype_prefixes=("paddle.", "DataType."),
    canonical_dtype=_canonical_dtype,
    printable_classes=("dtype",),
    member_dicts=("_sub_layers", "_parameters", "_buffers"),
    flag_attributes={"requires_grad": "not stop_gradient"},
)
