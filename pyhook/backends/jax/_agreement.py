"""Checks the compiled code against the real run that came before it.

Code can tell that it is being traced (by `type(x)`, say) and take another branch. That is only
acceptable where the result is the same.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy
from jax._src import core

from pyhook.backends._tracing.floats import plain_value
from pyhook.backends._tracing.outputs import is_same_leaf, leaves
from pyhook.backends._tracing.recorder import DISAGREES, visible
from pyhook.backends.jax._inputs import is_array, is_tracer
from pyhook.backends.jax._kernel import Kernel
from pyhook.backends.jax._modes import SETTINGS
from pyhook.backends.jax._trace import TracedCall
from pyhook.compiler import Refusal

_SINGLE_TOLERANCE, _HALF_TOLERANCE = 1e-4, 5e-2  # of the largest magnitude in the array


def _close(actual: Any, expected: Any) -> bool:
    if jax.dtypes.issubdtype(expected.dtype, jax.dtypes.prng_key):
        actual, expected = jax.random.key_data(actual), jax.random.key_data(expected)
    actual, expected = jax.device_get((actual, expected))
    if not jax.dtypes.issubdtype(expected.dtype, numpy.inexact):
        return bool(numpy.array_equal(actual, expected))
    tolerance = _HALF_TOLERANCE if expected.itemsize < 4 else _SINGLE_TOLERANCE
    if expected.itemsize < 4:
        actual, expected = actual.astype(numpy.float32), expected.astype(numpy.float32)
    with numpy.errstate(all="ignore"):
        scale = numpy.abs(expected).max(initial=0, where=numpy.isfinite(expected))
        return bool(numpy.allclose(actual, expected, 0, tolerance * scale, equal_nan=True))


def _agrees(traced: Any, real: Any) -> bool:
    if traced is real:
        return True
    if not is_array(traced):
        return is_same_leaf(plain_value(traced), real)
    if not is_array(real):
        return False
    ours, theirs = jax.typeof(traced), jax.typeof(real)
    if (ours.shape, ours.dtype, ours.weak_type) != (theirs.shape, theirs.dtype, theirs.weak_type):
        return False
    if is_tracer(traced) or is_tracer(real):  # Under a transformation there may be no values yet.
        return True
    return traced.sharding.is_equivalent_to(real.sharding, real.ndim) and _close(traced, real)


def agreement_check(
    trace: TracedCall, kernel: Kernel, is_leaf: Callable[[object], bool], real_result: object
) -> Callable[[], None]:
    """It also has XLA compile. It may run on another thread, after the program has gone on."""
    traced_leaves = leaves(visible(trace.result, trace.writes), is_leaf)
    real_leaves = leaves(real_result, is_leaf)
    inputs = [x.copy() if isinstance(x, numpy.ndarray) else x for x in kernel.inputs.values()]
    settings = SETTINGS.current()

    def agrees(outputs: Any) -> bool:
        outputs = [outputs] if len(trace.outputs) == 1 else outputs
        values = trace.originals | dict(zip(map(id, trace.outputs), outputs, strict=True))
        return len(traced_leaves) == len(real_leaves) and all(
            _agrees(values.get(id(traced), traced), real)
            for traced, real in zip(traced_leaves, real_leaves, strict=True)
        )

    def check() -> None:
        if SETTINGS.current() != settings:
            raise Refusal("another thread has other settings of JAX's")
        if not core.trace_state_clean():  # Running it would add to the caller's own trace.
            is_same = agrees(trace.outputs[0] if len(trace.outputs) == 1 else trace.outputs)
        else:
            # Fused code rounds differently, which shows where terms cancel or values are compared.
            ways = filter(None, (kernel.call, kernel.step_by_step))
            is_same = any(agrees(way(*inputs)) for way in ways)
        if not is_same:
            raise Refusal(DISAGREES)

    return check
