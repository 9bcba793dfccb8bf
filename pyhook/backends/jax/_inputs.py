"""The arrays that a call read: how each gets into the compiled code, and its guards."""

import dataclasses

import jax
import numpy

from pyhook import guards as g
from pyhook.backends._tracing.driver import Miss
from pyhook.backends._tracing.inputs import TensorInput
from pyhook.backends._tracing.paths import Path
from pyhook.backends.jax._substitution import Substitution
from pyhook.compiler import Place, Refusal, Step, view_of

SMALLEST_VARYING = 2  # Sizes 0 and 1 broadcast and squeeze as no other does.


@dataclasses.dataclass(frozen=True)
class ArrayInput(TensorInput):
    """A held array's identity covers its data too, since JAX's arrays never change."""

    paths: list[Path]
    is_fetched: bool  # The trace sees a stand-in. An array that is not held either was deleted.
    is_stuck: bool  # It is held, though its place has had other arrays.

    @property
    def is_numpy(self) -> bool:
        return type(self.value) is numpy.ndarray

    def checks(self) -> list[g.GuardBase]:
        if self.is_numpy:  # The recording has guarded all but its data.
            return []
        checks = super().checks()
        if not (self.is_held or self.is_fetched):
            checks.insert(0, g.IsNotDenseTensorHoldAllocationMatchGuard())
        if self.varies:
            checks.append(g.ShapeMatchGuard(self.dims, SMALLEST_VARYING))
        return checks


def is_tracer(value: object) -> bool:
    return issubclass(type(value), jax.core.Tracer)


def is_array(value: object) -> bool:
    """Unlike `isinstance`, this is not fooled by a stand-in."""
    return issubclass(type(value), (jax.Array, jax.core.Tracer))


def _check_plain(place: Place) -> None:
    view = view_of(place.value)
    if view is None or view.shape is None:
        raise Refusal(f"{place.label} is not an array of a fixed shape")
    cls = type(place.value)
    if is_tracer(place.value) and not cls.__module__.startswith("jax._src.interpreters."):
        raise Refusal(f"{place.label} is a {cls.__name__}, of a transformation outside JAX's core")


def array_inputs(miss: Miss, substitution: Substitution) -> list[ArrayInput]:
    recorder, variation = miss.recorder, miss.variation
    # They come in the order of the parameters, so that a hit may pass them on as they are.
    paths: list[Path] = [(Step("argument", name),) for name in miss.frame.f_code.co_varnames]
    positions = {path: index for index, path in enumerate(paths)}
    reads = [*recorder.tensors, *recorder.operands.values()]
    reads.sort(key=lambda place: positions.get(place.path, len(positions)))
    inputs = []
    for index, place in enumerate(reads):
        array = place.value
        _check_plain(place)
        paths = substitution.paths_to(array)
        can_fetch = substitution.reaches(array, paths)
        dims: list[int | None] = list(array.shape)
        is_held = is_fetched = is_stuck = False
        if is_tracer(array) or type(array) is numpy.ndarray:
            if not can_fetch:
                raise Refusal(f"{place.label} changes, and is kept where no tracer can be put")
            is_fetched = True
        elif g.IsNotDenseTensorHoldAllocationMatchGuard().check(array):
            pass  # It was deleted, so the call can read only its shape and dtype.
        elif can_fetch and (not place.is_state or variation.is_rebound(miss.paths, place)):
            is_fetched = True
            seen = variation.dims(miss.paths, place, array.shape)
            dims = [
                None if known is None and size >= SMALLEST_VARYING else size
                for known, size in zip(seen, array.shape, strict=True)
            ]
        else:
            is_held, is_stuck = True, variation.is_rebound(miss.paths, place)
        inputs.append(
            ArrayInput(f"array{index}", place, dims, is_held, paths, is_fetched, is_stuck)
        )
    return inputs
