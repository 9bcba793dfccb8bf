"""What a trace gets in place of a Python number or a NumPy array that is an input.

A tracer will not do, since Python and NumPy compute otherwise than JAX: in 64 bits or more, and
with other errors. A stand-in turns into its tracer only where JAX would convert the real value.
"""

import inspect
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import jax
import numpy
from jax._src import core, dtypes, tree_util

from pyhook.backends._tracing.floats import FloatProgram, TracedFloat, pin
from pyhook.backends.jax._inputs import is_array


class Arithmetic(FloatProgram):
    """What Python computes from the input numbers, and the tracer for each that JAX is handed."""

    def __init__(self, tracers: dict[str, Any]) -> None:
        super().__init__()
        self.tracers = tracers
        self.handed_over: dict[str, TracedFloat] = {}


def _drops_value(caller: FrameType) -> bool:
    """Whether it converts a number with NumPy only to get its shape, or to see that it fits."""
    if caller.f_code is dtypes.coerce_to_array.__code__:
        return caller.f_back is not None and caller.f_back.f_code is jax.numpy.array.__code__
    return any(caller.f_code is inspect.unwrap(f).__code__ for f in (numpy.ndim, numpy.shape))


class Number(TracedFloat):
    __slots__ = ()

    program: Arithmetic

    def __jax_array__(self) -> Any:
        """A derived number has no tracer until the trace is repeated with it as an input."""
        self.program.handed_over[self.name] = self
        if self.name in self.program.tracers:
            return self.program.tracers[self.name]
        return jax.numpy.asarray(self.value)

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return numpy.asarray(self.value if _drops_value(sys._getframe(1)) else pin(self), dtype)

    def takes_operand(self, other: object) -> bool:
        return is_array(other)


class HostArray:
    """Notes any use but by JAX, because the program may catch the exception."""

    def __init__(self, array: Any, tracer: Any, label: str, misuses: list[str]) -> None:
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.size = array.size
        self._array = array
        self._tracer = tracer
        self._label = label
        self._misuses = misuses

    def __jax_array__(self) -> Any:
        return self._tracer

    def __len__(self) -> int:
        return len(self._array)

    def __getattr__(self, name: str) -> Any:
        getattr(self._array, name)  # A probe for something that arrays lack is no use of it.
        return self._refuse()

    def _refuse(self, *_: object, **__: object) -> Any:
        reason = f"computes on {self._label} with NumPy; convert it with jnp.asarray first"
        self._misuses.append(reason)
        raise TypeError(reason)

    def _operate(self, other: object) -> Any:
        if is_array(other):
            return NotImplemented  # NumPy does the same.
        return self._refuse()


_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift divmod"
_COMPARISONS = "eq ne lt le gt ge"
_OTHER = (
    "array iter getitem setitem contains bool int float complex index neg pos abs invert "
    "repr str format copy deepcopy reduce_ex"
)
for _name in f"{_BINARY} {_COMPARISONS}".split():
    setattr(HostArray, f"__{_name}__", HostArray._operate)
for _name in [*_OTHER.split(), *(side + name for side in "ri" for name in _BINARY.split())]:
    setattr(HostArray, f"__{_name}__", HostArray._refuse)

_convert: Callable[[Any], Any] = operator.methodcaller("__jax_array__")
for _class in (Number, HostArray):
    # Not in the default registry: jax.tree.map must hand the stand-in itself to the program.
    tree_util.tracing_registry.register_node(
        _class, lambda value: ((_convert(value),), None), lambda _, leaves: leaves[0], None
    )
    dtypes.register_canonicalize_value_handler(_class, _convert)
    core.pytype_aval_mappings[_class] = lambda value: core.typeof(_convert(value))
