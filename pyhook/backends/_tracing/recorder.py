"""The recorder as a tracing back end uses it."""

from collections.abc import Callable, Collection
from typing import Any

from pyhook import Frame
from pyhook import guards as g
from pyhook.compiler import Effect, Place, Recorder


class TracingRecorder(Recorder):
    def __init__(self, frame: Frame, library: str, varying: Collection[str], operands: bool):
        super().__init__(
            frame, tensors_of=library, numbers=varying, operands=operands, code_of="pyhook.backends"
        )
        self._varying = varying
        self.traced_effects: list[Effect] = []
        """Those of the last trace. A library may set itself up anew for the type of a stand-in."""

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().run(function, *args, **kwargs)
        finally:
            self.traced_effects = list(self.effects)

    def varying_numbers(self) -> list[Place]:
        """The numbers that were read, and are guarded by their type alone."""
        return [place for label, place in self.numbers.items() if label in self._varying]

    def outside(self, value: object) -> Place | None:
        """None for a scalar, or an object that the call made."""
        return next(iter(self.places(value)), None)


def guard_on(place: Place, guard: g.GuardBase) -> g.GuardNode:
    return g.GuardNode(guard, [place.expr], where=place.where)
