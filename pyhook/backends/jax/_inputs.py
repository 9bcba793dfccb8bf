"""The arrays that a call read: how each gets into the compiled code, and its guards."""

from __future__ import annotations

import dataclasses
import enum
from typing import TYPE_CHECKING, Any

import jax
import numpy

from pyhook import guards
from pyhook.backends._tracing.driver import Miss
from pyhook.backends._tracing.paths import Path
from pyhook.backends._tracing.recorder import guard_on
from pyhook.backends.jax._substitution import Substitution
from pyhook.compiler import Refusal, Step, view_of

if TYPE_CHECKING:
    from pyhook.compiler import Place

SMALLEST_VARYING = 2  # sizes 0 and 1 broadcast and squeeze as no other does


class Way(enum.Enum):
    FETCHED = enum.auto()  # read from its place on each hit; the trace sees a stand-in
    HELD = enum.auto()  # guarded by identity, which covers its data: JAX's arrays never change
    DELETED = enum.auto()  # has no data, so the call can read only its shape and dtype


@dataclasses.dataclass(frozen=True)
class ArrayInput:
    name: str
    found: Place
    paths: list[Path]
    way: Way
    dims: list[int | None]
    is_stuck: bool
    """Held, though its place has had other arrays."""

    @property
    def value(self) -> Any:
        return self.found.value

    @property
    def is_numpy(self) -> bool:
        return type(self.value) is numpy.ndarray

    @property
    def varies(self) -> bool:
        return None in self.dims

    def as_static(self) -> ArrayInput:
        return dataclasses.replace(self, dims=list(self.value.shape))

    def guard_nodes(self) -> list[guards.GuardNode]:
        if self.is_numpy:  # the recording has guarded all but its data
            return []
        checks: list[guards.GuardBase] = []
        if self.way is Way.HELD:
            checks.append(guards.IdMatchGuard(self.value))
        elif self.way is Way.DELETED:
            checks.append(guards.IsNotDenseTensorHoldAllocationMatchGuard())
        checks.append(guards.TensorMatchGuard(self.value, dims=self.dims if self.varies else None))
        if self.varies:
            checks.append(guards.ShapeMatchGuard(self.dims, SMALLEST_VARYING))
        return [guard_on(self.found, check) for check in checks]


def is_tracer(value: object) -> bool:
    return issubclass(type(value), jax.core.Tracer)


def is_array(value: object) -> bool:
    """Unlike `isinstance`, this is not fooled by a stand-in."""
    return issubclass(type(value), (jax.Array, jax.core.Tracer))


def holds_no_data(array: object) -> bool:
    return bool(guards.IsNotDenseTensorHoldAllocationMatchGuard().check(array))


def _check_plain(found: Place) -> None:
    view = view_of(found.value)
    if view is None or view.shape is None:
        raise Refusal(f"{found.label} is not an array of a fixed shape")
    cls = type(found.value)
    if is_tracer(found.value) and not cls.__module__.startswith("jax._src.interpreters."):
        raise Refusal(f"{found.label} is a {cls.__name__}, of a transformation outside JAX's core")


def array_inputs(miss: Miss, substitution: Substitution) -> list[ArrayInput]:
    recorder, variation = miss.recorder, miss.variation
    # They come in the order of the parameters, so that a hit may pass them on as they are.
    paths: list[Path] = [(Step("argument", name),) for name in miss.frame.f_code.co_varnames]
    positions = {path: index for index, path in enumerate(paths)}
    reads = [*recorder.tensors, *recorder.operands.values()]
    reads.sort(key=lambda found: positions.get(found.path, len(positions)))
    inputs = []
    for index, found in enumerate(reads):
        array = found.value
        _check_plain(found)
        paths = substitution.paths_to(array)
        can_fetch = substitution.reaches(array, paths)
        dims: list[int | None] = list(array.shape)
        is_stuck = False
        if is_tracer(array) or type(array) is numpy.ndarray:
            if not can_fetch:
                raise Refusal(f"{found.label} changes, and is kept where no tracer can be put")
            way = Way.FETCHED
        elif holds_no_data(array):
            way = Way.DELETED
        elif can_fetch and (not found.is_state or variation.is_rebound(miss.paths, found)):
            way = Way.FETCHED
            seen = variation.dims(miss.paths, found, array.shape)
            dims = [
                None if known is None and size >= SMALLEST_VARYING else size
                for known, size in zip(seen, array.shape, strict=True)
            ]
        else:
            way = Way.HELD
            is_stuck = variation.is_rebound(miss.paths, found)
        inputs.append(ArrayInput(f"array{index}", found, paths, way, dims, is_stuck))
    return inputs
