"""Guards all that code which is not followed may read in the values that it is handed."""

import types
from collections.abc import Iterable
from typing import Any

from pyhook import _core
from pyhook._inference import protocols
from pyhook._inference.patterns import AccessPattern
from pyhook._inference.record import writes
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import UNKNOWN, RuleKind
from pyhook._state import attributes, contents, objects
from pyhook._state.effects import EffectKind
from pyhook._state.objects import SCALAR_TYPES, is_a
from pyhook._state.paths import Place
from pyhook._state.traits import ClassTraits, parts_of
from pyhook.guards._lookups import MISSING, class_lookup

_GIVE_ITERATORS = frozenset({"__iter__", "__reversed__", "keys", "__await__", "__aiter__"})
_RESUMABLE = {
    id(types.GeneratorType): "gi_code",
    id(types.CoroutineType): "cr_code",
    id(types.AsyncGeneratorType): "ag_code",
}
_NOT_LOOKED_INTO = (types.FrameType, types.TracebackType, types.CellType)


def read(recorder: Recorder, values: Iterable[object], access: AccessPattern) -> None:
    given = list(values)
    _note_use(recorder, given, access)
    values = [
        value
        for value in given
        if id(type(value)) not in SCALAR_TYPES and not _is_covered(recorder, value, access)
    ]
    if values:
        walk = _Walk(recorder, access)
        walk.over(values)
        # As in map(len, rows): a C function that was handed over may be applied to the rest.
        for further in walk.further - {access}:
            _note_use(recorder, given, further)
            without_calls = further.protocols - protocols.CALL
            _Walk(recorder, further._replace(protocols=without_calls, deep=True)).over(values)


def _note_use(recorder: Recorder, values: list[object], access: AccessPattern) -> None:
    recorder.makes_text |= "__repr__" in access.protocols
    for library in recorder.rules.libraries if "__array__" in access.protocols else ():
        if library.hidden_input and (reason := library.hidden_input(contents.leaves(values), True)):
            recorder.unguardable(reason, EffectKind.READ)


def _is_covered(recorder: Recorder, value: object, access: AccessPattern) -> bool:
    """The short way for what loops do most, such as working on their own lists and arrays."""
    traits = recorder.traits(type(value))
    if traits.is_value:
        return True
    if traits.mutable or id(value) in recorder.tracked:
        return False
    if traits.library is not None:
        return traits.library in recorder.modes_guarded
    return traits.is_container and not access.deep


class _Walk:
    def __init__(self, recorder: Recorder, access: AccessPattern) -> None:
        self._recorder = recorder
        self._access = access
        self.further: set[AccessPattern] = set()

    def over(self, values: list[object]) -> None:
        pending = values[::-1]
        seen: dict[int, object] = {}
        while pending:
            value = objects.unproxied(pending.pop())
            if id(type(value)) in SCALAR_TYPES or id(value) in seen or value is MISSING:
                continue
            seen[id(value)] = value
            inner = self._open(value)
            if self._access.deep and not _core.all_plain(inner):
                pending += reversed(inner)

    def _open(self, value: Any) -> list[object]:
        """Guards one object, and gives those that can be reached through it."""
        recorder, access = self._recorder, self._access
        traits = recorder.traits(type(value))
        if traits.is_value:
            return []
        place = recorder.place_of(value)
        if traits.mutable and (key := (id(traits.cls), access)) not in recorder.seen:
            recorder.seen.add(key)
            self._guard_special_methods(traits.cls)
        if place is not None and not place.pinned and not traits.is_container:
            self._guard_identity(place)
        if traits.library is not None:
            recorder.read_data(value, traits.library)
            return []
        inner = self._named_attributes(value) if access.names else []
        if "__call__" in access.protocols and callable(value):
            self._guard_call(value, traits)
        if traits.is_container:
            inner += self._items(value, place)
        elif place is not None and traits.is_hidden:
            recorder.uses_hidden_state(place)
        return inner + self._held(value, traits, place) if access.deep else inner

    def _guard_special_methods(self, cls: type) -> None:
        for name in sorted(self._access.protocols):
            found = self._recorder.class_attribute(cls, name)
            if self._access.deep or name in _GIVE_ITERATORS:
                self._recorder.consume(found, self._access)
            if self._is_foreign_method(cls, found):
                method = f"{objects.short_name(cls)}.{name}"
                self._recorder.add_effect(EffectKind.CALL, method, "is C code", "may call")

    def _is_foreign_method(self, cls: type, found: Any) -> bool:
        """As in `__len__ = other.__len__`: it starts no frame, and reads more than the instance."""
        if is_a(found, (staticmethod, classmethod, _core.Dispatcher)):
            (found,) = parts_of(found, self._recorder.traits(type(found)))
        return (
            callable(found)
            and not is_a(found, (types.FunctionType, *objects.C_METHODS))
            and self._recorder.traits(cls).library is None
            and self._recorder.rule(found)[0].kind is not RuleKind.IGNORE
        )

    def _guard_identity(self, place: Place) -> None:
        wanted = self._access.protocols
        cls = type(place.value)
        is_tensor = self._recorder.traits(cls).library is not None
        if "__array__" in wanted:  # An array library goes by what a value holds, not its address.
            if not is_tensor:
                self._recorder.compared[id(place)] = place
        elif (is_tensor and "__hash__" in wanted and self._is_hashed_unseen(cls)) or any(
            name in wanted and class_lookup(cls, name) is object.__dict__[name]
            for name in ("__hash__", "__repr__")
        ):
            self._recorder.pin(place)
        elif "__eq__" in wanted:
            self._recorder.compared[id(place)] = place

    def _is_hashed_unseen(self, cls: type) -> bool:
        """A back end's tensor may have no hash, or one in Python that a rule of its own covers."""
        recorder, method = self._recorder, class_lookup(cls, "__hash__")
        has_rule = type(method) is types.FunctionType and recorder.rule(method)[0].on_call
        return not (
            recorder.is_opaque(recorder.traits(cls).library) and (method is None or has_rule)
        )

    def _named_attributes(self, owner: object) -> list[object]:
        found = []
        for name in sorted(self._access.names):
            lookup = attributes.read(self._recorder, owner, name)
            found.append(lookup.value)
            for function in lookup.runs:
                self._recorder.consume(function, self._access)
                if is_a(function, objects.C_METHODS):
                    self._guard_native_call(function, (owner,))
        return found

    def _items(self, container: Any, place: Place | None) -> list[object]:
        recorder, access = self._recorder, self._access
        if access.deep:
            return contents.read_items(recorder, container)
        if place is None:
            return []
        if "__iter__" not in access.protocols:
            contents.read_length(recorder, container)
        elif is_a(container, dict) and "keys" not in access.protocols:
            contents.read_keys(recorder, container)
        else:
            contents.read_items(recorder, container)
        return []

    def _held(self, value: Any, traits: ClassTraits, place: Place | None) -> list[object]:
        recorder, access = self._recorder, self._access
        if traits.cls is types.FunctionType:
            recorder.consume(value, access)
        elif id(traits.cls) in _RESUMABLE:
            recorder.consume(getattr(value, _RESUMABLE[id(traits.cls)]), access)
        elif parts := parts_of(value, traits):
            return parts
        elif id(traits.cls) in recorder.rules.sealed or recorder.is_ignored(traits.cls):
            return []  # These lead into a library's tracer or registry.
        elif not is_a(value, (type, types.ModuleType, *_NOT_LOOKED_INTO)):
            # An iterator or a view that the call made leads on to what it is over.
            is_view = place is None and traits.is_hidden
            if is_view or access.attributes or traits.is_read_whole:
                return attributes.read_all(recorder, value)
        return []

    def _guard_call(self, function: Any, traits: ClassTraits) -> None:
        if is_a(function, types.GenericAlias):  # `list[int]()` calls `list`.
            origin = function.__origin__
            self._guard_call(origin, self._recorder.traits(type(origin)))
        elif is_a(function, type):
            for name in sorted(protocols.CONSTRUCTION):
                self._recorder.consume(self._recorder.class_attribute(function, name), self._access)
            is_listed = self._recorder.rule(function)[0] is not UNKNOWN
            self._guard_native_call(function if is_listed else objects.native_base(function), ())
        elif is_a(function, (types.BuiltinFunctionType, types.MethodWrapperType)):
            self._guard_native_call(*objects.unbind(function))
        elif traits.cls is not types.FunctionType and not parts_of(function, traits):
            caller = class_lookup(traits.cls, "__call__")
            if not _core.is_python_class(traits.cls) or is_a(caller, objects.C_METHODS):
                self._guard_native_call(function, ())

    def _guard_native_call(self, function: Any, receiver: tuple[object, ...]) -> None:
        """It may be called with anything that can be reached from here."""
        recorder = self._recorder
        rule, library = recorder.rule(function)
        changes_receiver = rule.kind in (RuleKind.WRITES, RuleKind.STORES)
        if recorder.is_pure(rule, library):
            recorder.guard_modes(library)
            self.further.add(rule.access_of(function))
        elif changes_receiver and receiver:
            writes.container(recorder, receiver[0])
            self.further.add(rule.access)
        elif rule.kind is not RuleKind.IGNORE:
            subject = f"{objects.short_name(function)} to code that calls it unseen"
            recorder.add_effect(EffectKind.CALL, subject, verb="hands")
