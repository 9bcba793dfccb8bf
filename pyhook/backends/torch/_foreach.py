"""Takes apart an operation on lists of tensors if one of its numbers varies.

Optimizers use these by default on a GPU. They take no tensor in place of a number.
"""

from collections.abc import Callable
from typing import Any

import torch

from pyhook.backends._tracing.floats import TracedFloat

# For each, how many operands it has before the number that the method takes as `value`.
_OPERANDS = {"add": 2, "sub": 2, "mul": 2, "div": 2, "lerp": 3, "addcmul": 3, "addcdiv": 3}


def call_for_each(
    function: Any, args: list[Any], kwargs: dict[str, Any], call: Callable[..., Any]
) -> Any:
    """Has `call` apply the tensor's own method to each one, or returns NotImplemented."""
    name = getattr(function, "__name__", "")
    method = name.removeprefix("_foreach_")
    count = _OPERANDS.get(method.removesuffix("_"))
    if method == name or count is None or getattr(torch, name, None) is not function:
        return NotImplemented
    if len(args) < count or not isinstance(args[0], (list, tuple)):
        return NotImplemented
    if kwargs.keys() - {"alpha", "value"}:
        return NotImplemented
    length = len(args[0])
    columns = [
        each if isinstance(each, (list, tuple)) else [each] * length
        for each in (*args, *kwargs.values())
    ]
    if any(len(column) != length for column in columns):
        return NotImplemented
    if not any(isinstance(item, TracedFloat) for column in columns for item in column):
        return NotImplemented
    keywords = ["value"] * (len(args) - count) + list(kwargs)
    results = tuple(
        call(
            getattr(torch.Tensor, method),
            row[:count],
            dict(zip(keywords, row[count:], strict=True)),
        )
        for row in zip(*columns, strict=True)
    )
    return args[0] if method.endswith("_") else results
