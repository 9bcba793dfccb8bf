"""The recorder as a tracing back end uses it."""

import itertools
from collections.abc import Callable, Collection
from typing import Any

from pyhook import Frame
from pyhook import guards as g
from pyhook.backends._tracing.conversions import traced_conversion
from pyhook.backends._tracing.threads import is_alone
from pyhook.compiler import Effect, Place, Recorder, Refusal, Write

DISAGREES = "gives another result when it is traced than when it is run"


def _slot(write: Write) -> tuple[object, ...]:
    return id(write.owner), write.store, write.key


def visible(result: object, writes: list[Write]) -> tuple[object, ...]:
    """All that a call hands to the program: its result, and the values that it stores."""
    return (result, *(write.value for write in writes))


class TracingRecorder(Recorder):
    def __init__(self, frame: Frame, library: str, varying: Collection[str], **options: Any):
        options |= {"code_of": "pyhook.backends", "writes": True}
        super().__init__(frame, tensors_of=library, numbers=varying, **options)
        self.is_traceable: Callable[[Effect], bool] = lambda _: False
        """Which effects the back end's trace answers for."""
        self.library_substitute: Callable[[Any, tuple[Any, ...]], Any] = lambda *_: None
        """What a trace calls in place of a function with these arguments, if anything."""
        self.real_writes: list[Write] = []
        self.traced_writes: list[Write] = []  # those of the last trace, which a hit makes again
        self._varying = varying
        self.traced_effects: list[Effect] = []
        """Those of the last trace. A library may set itself up anew for the type of a stand-in."""

    def record(self) -> Any:
        result = super().record()
        self.real_writes = list(self.writes)
        return result

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            with self.substituting(self._substitute):
                return super().run(function, *args, **kwargs)
        finally:
            self.effects[:] = itertools.filterfalse(self.is_traceable, self.effects)
            self._take_back()
            self.traced_effects = list(self.effects)

    def _substitute(self, function: object, args: tuple[Any, ...]) -> object:
        return self.library_substitute(function, args) or traced_conversion(function, args)

    def _take_back(self) -> None:
        """A write to an object that the real run left alone is a set-up, and stays."""
        real = self.real_writes if self.real_writes and is_alone() else []
        owners, slots = {id(write.owner) for write in real}, set(map(_slot, real))
        self.traced_writes = [write for write in self.writes if write.lasts]
        for write in reversed(self.traced_writes):
            if id(write.owner) in owners:
                write.undo()
        unmatched = (write.effect for write in self.traced_writes if _slot(write) not in slots)
        self.effects += dict.fromkeys(unmatched)

    def real_counterparts(self, traced: list[Write]) -> list[Write]:
        """The real run's write for each of a trace's. Refuses if the trace has left one out."""
        real = {_slot(write): write for write in self.real_writes}
        counterparts = [real.pop(_slot(write)) for write in traced]
        if left_out := [write for write in real.values() if write.lasts]:
            raise Refusal(f"{left_out[0].effect} when it is run, but not when it is traced")
        return counterparts

    def varying_numbers(self) -> list[Place]:
        """The numbers that were read, and are guarded by their type alone."""
        return [place for label, place in self.numbers.items() if label in self._varying]

    def outside(self, value: object) -> Place | None:
        """None for a scalar, or an object that the call made."""
        return next(iter(self.places(value)), None)


def guard_on(place: Place, guard: g.GuardBase) -> g.GuardNode:
    return g.GuardNode(guard, [place.expr], where=place.where)
