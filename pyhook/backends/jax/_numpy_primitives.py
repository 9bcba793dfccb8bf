"""JAX's common primitives in NumPy, for the cases in which the two differ only by rounding.

Each takes the parameters that are not None. It raises for any case that it does not cover.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

Axes = Sequence[int]


def _on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*operands: Any) -> Any:
        if any(operand.dtype.kind != "f" for operand in operands):
            raise NotImplementedError
        return function(*operands)

    return checked


def _reduction(function: Any) -> Callable[..., Any]:
    return lambda x, *, axes: function.reduce(x, axis=tuple(axes), dtype=x.dtype)


def _maximum(x: Any, y: Any) -> Any:
    """Of two zeros, XLA takes the positive one."""
    return np.where((x > y) | ((x == y) & np.signbit(y)), x, y)


def _minimum(x: Any, y: Any) -> Any:
    return np.where((x < y) | ((x == y) & np.signbit(x)), x, y)


def _convert(x: Any, *, new_dtype: Any, weak_type: bool) -> Any:
    if x.dtype.kind == "f" and new_dtype.kind in "iu":  # XLA saturates.
        raise NotImplementedError
    return x.astype(new_dtype)


def _broadcast(x: Any, *, shape: Axes, broadcast_dimensions: Axes) -> Any:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    if list(sizes) != sorted(sizes):
        raise NotImplementedError
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _iota(*, dtype: Any, shape: Axes, dimension: int) -> Any:
    count = np.arange(shape[dimension]).astype(dtype)
    return _broadcast(count, shape=shape, broadcast_dimensions=[dimension])


def _slice(x: Any, *, start_indices: Axes, limit_indices: Axes, strides: Axes = ()) -> Any:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _as_matrices(x: Any, batch: Axes, summed: Axes) -> tuple[Any, list[int]]:
    """The operand with the axes batch, free and summed; and the sizes of its free axes."""
    free = [axis for axis in range(x.ndim) if axis not in (*batch, *summed)]
    sizes = [[x.shape[axis] for axis in group] for group in (batch, free, summed)]
    return x.transpose([*batch, *free, *summed]).reshape([*map(math.prod, sizes)]), sizes[1]


def _dot(
    x: Any,
    y: Any,
    *,
    dimension_numbers: tuple[tuple[Axes, Axes], tuple[Axes, Axes]],
    preferred_element_type: object = None,  # The caller checks the type of the result.
    precision: Any = (),  # On a CPU, only the choice of an algorithm has an effect.
) -> Any:
    is_plain = all(type(each) is jax.lax.Precision for each in precision)
    if not is_plain or x.dtype != y.dtype or x.dtype.kind != "f":
        raise NotImplementedError
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
    left, rows = _as_matrices(x, x_batch, x_summed)
    right, columns = _as_matrices(y, y_batch, y_summed)
    batch = [x.shape[axis] for axis in x_batch]
    return (left @ right.swapaxes(1, 2)).reshape([*batch, *rows, *columns])


_FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "tanh")},
    "sin": np.sin,
    "cos": np.cos,
    "div": np.divide,
    "pow": np.power,
    "rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "logistic": lambda x: np.reciprocal(np.exp(-x) + x.dtype.type(1)),
    "is_finite": np.isfinite,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "add_any": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.absolute,
    "square": np.square,
    "max": _maximum,
    "min": _minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
}

PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: _on_floats(function) for name, function in _FLOAT_FUNCTIONS.items()},
    **_FUNCTIONS,
    "integer_pow": lambda x, *, y: x**y,
    "select_n": lambda which, *cases: np.choose(which, cases),
    "stop_gradient": lambda x: x,
    "copy": lambda x: x,
    "convert_element_type": _convert,
    "broadcast_in_dim": _broadcast,
    "iota": _iota,
    "reshape": lambda x, *, new_sizes: x.reshape(new_sizes),
    "squeeze": lambda x, *, dimensions: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, *, permutation: x.transpose(permutation),
    "slice": _slice,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "reduce_sum": _reduction(np.add),
    "reduce_max": _reduction(np.maximum),
    "reduce_min": _reduction(np.minimum),
    "dot_general": _dot,
}
