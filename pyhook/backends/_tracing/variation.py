"""Which sizes, numbers and identities vary between one function's compiles."""

from collections.abc import Hashable, Iterable, Sequence
from types import FunctionType, ModuleType

from pyhook.backends._tracing.paths import CallPaths, Path
from pyhook.compiler import History, Place, Recorder, view_of

_MOST_NUMBERS = 20_000  # A stream of new models must not grow the list for ever.


class Variation:
    """Keeps a history by place, in which two models of one class are not one model that varies."""

    def __init__(self, model_class: type | None) -> None:
        self.history = History()
        self._model_class = model_class
        self._numbers: dict[tuple[int, str], Path] = {}
        self._counters: set[tuple[int, str]] = set()  # the numbers that the function changes

    def note_changes(self, paths: CallPaths, recorder: Recorder) -> bool:
        """What a call has replaced will differ in the next. Gives whether a counter is new."""
        for place in recorder.tensors:
            now = paths.read(place.path)
            is_replaced = now is not place.value and view_of(now) is not None
            for tensor in (place.value, now) if is_replaced else (place.value,):
                if (view := view_of(tensor)) is not None and view.shape is not None:
                    self.dims(paths, place, view.shape)
                if is_replaced:
                    self.history.is_rebound(self._key(paths, place), tensor)
        known = len(self._counters)
        for place in recorder.numbers.values():
            now = paths.read(place.path)
            if type(now) is type(place.value) and repr(now) != repr(place.value):
                self._counters.add(self._key(paths, place))
                self.note_numbers(paths, [place])
        return len(self._counters) > known

    def is_counter(self, paths: CallPaths, place: Place) -> bool:
        return self._key(paths, place) in self._counters

    def dims(self, paths: CallPaths, place: Place, shape: Sequence[int]) -> list[int | None]:
        return self.history.dims(self._key(paths, place), shape)

    def is_rebound(self, paths: CallPaths, place: Place) -> bool:
        return self.history.is_rebound(self._key(paths, place), place.value)

    def note_numbers(self, paths: CallPaths, numbers: Iterable[Place]) -> None:
        if len(self._numbers) > _MOST_NUMBERS:
            self._numbers.clear()
        for place in numbers:
            keeps_no_data_alive = all(
                type(key) in (str, int, FunctionType, ModuleType) for _, key in place.path
            )
            if keeps_no_data_alive:
                self._numbers.setdefault(key := self._key(paths, place), place.path)
                self._varies(paths, key, place.path, place.value)

    def varying_numbers(self, paths: CallPaths) -> dict[str, Path]:
        """The paths of those that differ, now or ever, from the value first noted; by label."""
        return {
            label: path
            for (owner, label), path in list(self._numbers.items())
            if owner == self._owner(paths, path)
            if self._varies(paths, (owner, label), path, paths.read(path))
        }

    def _varies(self, paths: CallPaths, key: Hashable, path: Path, value: object) -> bool:
        if key in self._counters:
            return type(value) in (int, float)
        # Any other int in a model or a global is a setting, which shapes the graph anyway.
        may_be_input = type(value) is float or (type(value) is int and paths.is_private(path))
        return may_be_input and self.history.varies((key, type(value) is int), value)

    def _owner(self, paths: CallPaths, path: Path) -> int:
        root = paths.read(path[:1])
        is_model = self._model_class is not None and isinstance(root, self._model_class)
        return id(root) if path[0].kind == "argument" and is_model else 0

    def _key(self, paths: CallPaths, place: Place) -> tuple[int, str]:
        return self._owner(paths, place.path), place.label
