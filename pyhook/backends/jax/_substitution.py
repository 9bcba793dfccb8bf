"""Puts stand-ins wherever the call can reach the values that they stand for.

A place is written to if that is safe. A tuple cannot be, nor can anything while other threads run,
so such a holder is copied, and the copy stands in for the holder in its turn.
"""

import collections
import copy
import functools
import types
from typing import Any

from pyhook.backends._tracing.outputs import attributes_of
from pyhook.backends._tracing.paths import CallPaths, Path
from pyhook.backends._tracing.recorder import TracingRecorder
from pyhook.compiler import MISSING, Step

_MOST_COPIES = 32  # This also ends a cycle.
_MUTABLE = (dict, list, collections.OrderedDict, collections.defaultdict, types.SimpleNamespace)


def _is_plain_instance(holder: object) -> bool:
    """Whether its `__dict__` is all there is to it."""
    cls = type(holder)
    return (
        cls.__new__ is object.__new__
        and not any(vars(base).get("__slots__") for base in cls.__mro__)
        and Step("class attribute", "__del__").read(cls) is MISSING
    )


def _can_copy(holder: object, step: Step) -> bool:
    if step.kind == "item":
        is_named_tuple = isinstance(holder, tuple) and type(holder).__dictoffset__ == 0
        return type(holder) in _MUTABLE or (is_named_tuple and "n_fields" not in vars(type(holder)))
    is_copyable = type(holder) in _MUTABLE or _is_plain_instance(holder)
    return step.kind == "attribute" and is_copyable and step.read(holder) is not MISSING


def _copy_with(holder: Any, changes: dict[Step, object]) -> object:
    if isinstance(holder, tuple):
        items = list(tuple.__iter__(holder))
        for (_, index), value in changes.items():
            items[index] = value
        return tuple.__new__(type(holder), items)
    if type(holder) in _MUTABLE:
        made = copy.copy(holder)
    else:
        made = object.__new__(type(holder))
        attributes_of(made).update(attributes_of(holder))
    for (kind, key), value in changes.items():
        (made if kind == "item" else attributes_of(made))[key] = value
    return made


class _Draft:
    """A copy that is made once all the changes to it are known."""

    def __init__(self, holder: object) -> None:
        self.holder = holder
        self.changes: dict[Step, object] = {}

    @functools.cached_property
    def copy(self) -> object:
        return _copy_with(self.holder, {at: _finished(each) for at, each in self.changes.items()})


def _finished(value: object) -> object:
    return value.copy if type(value) is _Draft else value


class Substitution:
    def __init__(self, paths: CallPaths, recorder: TracingRecorder) -> None:
        self._paths = paths
        self._recorder = recorder

    def paths_to(self, value: object) -> list[Path]:
        return [place.path for place in self._recorder.places(value)]

    def reaches(self, value: object, paths: list[Path], depth: int = 0) -> bool:
        """Whether a stand-in can be put at all of these paths to the value."""
        return bool(paths) and all(
            self._paths.read(path) is value
            and (self._paths.can_stand_in(path) or self._can_copy_holder(path, depth))
            for path in paths
        )

    def _can_copy_holder(self, path: Path, depth: int) -> bool:
        if len(path) < 2 or depth >= _MOST_COPIES:
            return False
        holder = self._paths.read(path[:-1])
        paths = self._holder_paths(holder, path)
        return _can_copy(holder, path[-1]) and self.reaches(holder, paths, depth + 1)

    def _holder_paths(self, holder: object, path: Path) -> list[Path]:
        return self.paths_to(holder) or [path[:-1]]  # A tuple of numbers is guarded as one value.

    def plan(
        self, stand_ins: list[tuple[Path, object]]
    ) -> tuple[list[tuple[Path, object]], dict[int, object]]:
        """What to write where, and the original of each copy by the copy's id."""
        writes: list[tuple[Path, object]] = []
        drafts: dict[object, _Draft] = {}
        pending = list(stand_ins)
        while pending:
            path, value = pending.pop()
            if self._paths.can_stand_in(path):
                writes.append((path, value))
                continue
            holder = self._paths.read(path[:-1])
            # No guard keeps two equal tuples of numbers the same object, so each gets its own copy.
            key = id(holder) if self.paths_to(holder) else path[:-1]
            if key not in drafts:
                drafts[key] = _Draft(holder)
                pending += [(each, drafts[key]) for each in self._holder_paths(holder, path)]
            drafts[key].changes[path[-1]] = value
        finished = [(path, _finished(value)) for path, value in writes]
        return finished, {id(draft.copy): draft.holder for draft in drafts.values()}
