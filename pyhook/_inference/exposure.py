"""Guards all that code which is not watched may read in the values that it is handed."""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pyhook import _core
from pyhook.guards._lookups import MISSING, class_lookup

from . import attributes, contents, objects, protocols
from .objects import SCALAR_TYPES, is_a
from .rules import UNKNOWN, Kind, Reading
from .sorts import Sort, parts_of
from .sources import Source

if TYPE_CHECKING:
    from .recorder import Recorder

_GIVE_ITERATORS = frozenset({"__iter__", "__reversed__", "keys", "__await__", "__aiter__"})
_RESUMABLE = {
    id(types.GeneratorType): "gi_code",
    id(types.CoroutineType): "cr_code",
    id(types.AsyncGeneratorType): "ag_code",
}
_NOT_LOOKED_INTO = (types.FrameType, types.TracebackType, types.CellType)


def expose(recorder: Recorder, values: Iterable[object], reading: Reading) -> None:
    given = list(values)
    _note_use(recorder, given, reading)
    values = [
        value
        for value in given
        if id(type(value)) not in SCALAR_TYPES and not _is_covered(recorder, value, reading)
    ]
    if values:
        walk = _Walk(recorder, reading)
        walk.over(values)
        # As in map(len, rows): a C function that was handed over may be applied to the rest.
        for further in walk.further - {reading}:
            _note_use(recorder, given, further)
            without_calls = further.protocols - protocols.CALL
            _Walk(recorder, further._replace(protocols=without_calls, deep=True)).over(values)


def _note_use(recorder: Recorder, values: list[object], reading: Reading) -> None:
    recorder.makes_text |= "__repr__" in reading.protocols
    for library in recorder.rules.libraries if "__array__" in reading.protocols else ():
        if library.hidden_input and (reason := library.hidden_input(contents.leaves(values), True)):
            recorder.doubt(reason)


def _is_covered(recorder: Recorder, value: object, reading: Reading) -> bool:
    """The short way for what loops do most, such as working on their own lists and arrays."""
    sort = recorder.sort(type(value))
    if sort.is_value:
        return True
    if sort.mutable or id(value) in recorder.outside:
        return False
    if sort.library is not None:
        return sort.library in recorder.memo  # its modes are guarded
    return sort.is_container and not reading.deep


class _Walk:
    def __init__(self, recorder: Recorder, reading: Reading) -> None:
        self._recorder = recorder
        self._reading = reading
        self.further: set[Reading] = set()

    def over(self, values: list[object]) -> None:
        pending = values[::-1]
        seen: dict[int, object] = {}
        while pending:
            value = objects.unproxied(pending.pop())
            if id(type(value)) in SCALAR_TYPES or id(value) in seen or value is MISSING:
                continue
            seen[id(value)] = value
            inner = self._open(value)
            if self._reading.deep and not _core.all_plain(inner):
                pending += reversed(inner)

    def _open(self, value: Any) -> list[object]:
        """Guards one object, and gives those that can be reached through it."""
        recorder, reading = self._recorder, self._reading
        sort = recorder.sort(type(value))
        if sort.is_value:
            return []
        source = recorder.source_of(value)
        if sort.mutable and (key := (id(sort.cls), reading)) not in recorder.memo:
            recorder.memo.add(key)
            self._guard_special_methods(sort.cls)
        if source is not None and not source.pinned and not sort.is_container:
            self._guard_identity(source)
        if sort.library is not None:
            recorder.read_data(value, sort.library)
            return []
        inner = self._named_attributes(value) if reading.names else []
        if "__call__" in reading.protocols and callable(value):
            self._guard_call(value, sort)
        if sort.is_container:
            inner += self._items(value, source)
        elif source is not None and sort.is_hidden:
            recorder.doubt(
                f"uses {source.label}, a {objects.class_name(sort.cls)} whose state is hidden"
            )
        return inner + self._held(value, sort, source) if reading.deep else inner

    def _guard_special_methods(self, cls: type) -> None:
        for name in sorted(self._reading.protocols):
            found = self._recorder.class_attribute(cls, name)
            if self._reading.deep or name in _GIVE_ITERATORS:
                self._recorder.consume(found, self._reading)
            if self._is_foreign_method(cls, found):
                self._recorder.doubt(f"may call {objects.short_name(cls)}.{name}, which is C code")

    def _is_foreign_method(self, cls: type, found: Any) -> bool:
        """As in `__len__ = other.__len__`: it starts no frame, and reads more than the instance."""
        if is_a(found, (staticmethod, classmethod, _core.Dispatcher)):
            (found,) = parts_of(found, self._recorder.sort(type(found)))
        return (
            callable(found)
            and not is_a(found, (types.FunctionType, *objects.C_METHODS))
            and self._recorder.sort(cls).library is None
            and self._recorder.rule(found)[0].kind is not Kind.IGNORE
        )

    def _guard_identity(self, source: Source) -> None:
        wanted = self._reading.protocols
        cls = type(source.value)
        is_tensor = self._recorder.sort(cls).library is not None
        if "__array__" in wanted:  # an array library goes by what a value holds, not its address
            if not is_tensor:
                self._recorder.compared[id(source)] = source
        elif (is_tensor and "__hash__" in wanted) or any(
            name in wanted and class_lookup(cls, name) is object.__dict__[name]
            for name in ("__hash__", "__repr__")
        ):
            self._recorder.pin(source)
        elif "__eq__" in wanted:
            self._recorder.compared[id(source)] = source

    def _named_attributes(self, owner: object) -> list[object]:
        found = []
        for name in sorted(self._reading.names):
            lookup = attributes.read(self._recorder, owner, name)
            found.append(lookup.value)
            for function in lookup.runs:
                self._recorder.consume(function, self._reading)
                if is_a(function, objects.C_METHODS):
                    self._guard_native_call(function, (owner,))
        return found

    def _items(self, container: Any, source: Source | None) -> list[object]:
        recorder, reading = self._recorder, self._reading
        if reading.deep:
            return contents.read_items(recorder, container)
        if source is None:
            return []
        if "__iter__" not in reading.protocols:
            contents.read_length(recorder, container)
        elif is_a(container, dict) and "keys" not in reading.protocols:
            contents.read_keys(recorder, container)
        else:
            contents.read_items(recorder, container)
        return []

    def _held(self, value: Any, sort: Sort, source: Source | None) -> list[object]:
        recorder, reading = self._recorder, self._reading
        if sort.cls is types.FunctionType:
            recorder.consume(value, reading)
        elif id(sort.cls) in _RESUMABLE:
            recorder.consume(getattr(value, _RESUMABLE[id(sort.cls)]), reading)
        elif parts := parts_of(value, sort):
            return parts
        elif not is_a(value, (type, types.ModuleType, *_NOT_LOOKED_INTO)):
            # An iterator or a view that the call made leads on to what it is over.
            is_view = source is None and sort.is_hidden
            if is_view or reading.attributes or sort.is_read_whole:
                return attributes.read_all(recorder, value)
        return []

    def _guard_call(self, function: Any, sort: Sort) -> None:
        if is_a(function, type):
            for name in sorted(protocols.CONSTRUCTION):
                self._recorder.consume(
                    self._recorder.class_attribute(function, name), self._reading
                )
            is_listed = self._recorder.rule(function)[0] is not UNKNOWN
            self._guard_native_call(function if is_listed else objects.native_base(function), ())
        elif is_a(function, (types.BuiltinFunctionType, types.MethodWrapperType)):
            self._guard_native_call(*objects.unbind(function))
        elif sort.cls is not types.FunctionType and not parts_of(function, sort):
            caller = class_lookup(sort.cls, "__call__")
            if not _core.is_python_class(sort.cls) or is_a(caller, objects.C_METHODS):
                self._guard_native_call(function, ())

    def _guard_native_call(self, function: Any, receiver: tuple[object, ...]) -> None:
        """It may be called with anything that can be reached from here."""
        recorder = self._recorder
        rule, library = recorder.rule(function)
        writes = rule.kind in (Kind.WRITES, Kind.STORES)
        if rule.kind is Kind.PURE or (rule.kind is Kind.OPERATION and recorder.is_opaque(library)):
            recorder.guard_modes(library)
            self.further.add(rule.reading_of(function))
        elif writes and receiver:
            recorder.writes.container(recorder, receiver[0])
            self.further.add(rule.reading)
        elif rule.kind is not Kind.IGNORE:
            recorder.doubt(f"hands {objects.short_name(function)} to code that calls it unseen")
