"""Guards from a recorded run: `frame.record()`, and the same for back ends that trace."""

from __future__ import annotations

import functools
import gc
import types
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from . import contents, objects
from .objects import is_a
from .recorder import Recorder
from .sources import Outside

if TYPE_CHECKING:
    from pyhook._frame import Frame, Recording

_UNFINISHED = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)
_NOT_LOOKED_INTO = (type, types.ModuleType, types.FrameType, types.CodeType)


class Watch:
    """Watches one call, and any further runs of it by a tracer.

    The tensors of the `opaque` library get no guards, and operations on them are no effects: the
    back end answers for them. So it does for the numbers whose labels are in `leave`, and with
    `operands`, for the data of arguments that are another library's arrays.
    """

    def __init__(
        self,
        frame: Frame,
        *,
        opaque: str | None = None,
        leave: Collection[str] = (),
        operands: bool = False,
    ) -> None:
        self._frame = frame
        self._recorder = Recorder(frame.function, frame._arguments, opaque, leave, operands)
        self.effects = self._recorder.effects
        self.tensors = self._recorder.tensors
        self.scalars = self._recorder.scalars
        self.left = self._recorder.left
        self.operands = self._recorder.operands

    def record(self) -> Recording:
        """Runs the real call."""
        from pyhook._frame import Recording  # that module imports this one

        recorder = self._recorder
        result = recorder.run(self._frame._call_original)
        if recorder.opaque is None:  # a back end builds each result anew
            recorder.attempt(lambda: _pin_outside_parts(recorder, result))
        return Recording(result, self.guards(), list(self.effects))

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls the frame's function again, or something that calls it."""
        return self._recorder.run(functools.partial(function, *args, **kwargs))

    def guards(self) -> list[Any]:
        recorder = self._recorder
        apart: list[Any] = []
        recorder.attempt(lambda: apart.extend(recorder.keep_apart(recorder.compared.values())))
        return recorder.all_nodes() + apart

    def outside(self, value: object) -> Outside | None:
        """None for a scalar, or an object that the call made."""
        source = self._recorder.outside.get(id(value))
        return None if source is None else Outside.at(source)

    def places(self, value: object) -> list[Outside]:
        """Every place at which an outside object was read, in order."""
        first = self._recorder.outside.get(id(value))
        sources = [first, *self._recorder.aliases.get(id(value), ())] if first else []
        return [Outside.at(source) for source in sources]


def _pin_outside_parts(recorder: Recorder, result: object) -> None:
    """An outside object in the result is the right answer only if it is that very object."""
    pending, seen = [result], {}
    while pending:
        value = pending.pop()
        if objects.is_scalar(value) or id(value) in seen or is_a(value, _NOT_LOOKED_INTO):
            continue
        seen[id(value)] = value
        source = recorder.outside.get(id(value))
        if type(value) is tuple:
            pending += contents.read_items(recorder, value)
        elif source is not None:
            recorder.pin(source)
        elif is_a(value, _UNFINISHED):
            recorder.doubt("returns a generator or coroutine, which reads more as it runs")
        elif type(value) is types.FunctionType:
            pending += (value.__closure__, value.__defaults__, value.__kwdefaults__)
        else:
            pending += gc.get_referents(value)


def record(frame: Frame) -> Recording:
    return Watch(frame).record()
