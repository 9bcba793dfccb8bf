"""The call's writes to outside state. One is an effect only if it lasts."""

import _thread
import contextlib
import contextvars
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pyhook import guards as g
from pyhook._inference import patterns
from pyhook._inference.record.recorder import PendingWrite, Recorder
from pyhook._state import attributes, contents, objects
from pyhook._state.effects import EffectKind
from pyhook._state.functions import Scope, cell_contents
from pyhook._state.objects import is_a
from pyhook._state.paths import Place
from pyhook.guards._lookups import MISSING, own_attribute

Slot = tuple[int, str]  # the id of what is written to, and the name in it
Reader = Callable[[], Sequence[object]]


def _is_same(recorder: Recorder, old: object, new: object) -> bool:
    return old is new or (recorder.is_value(old) and g.ValueMatchGuard(old).check(new))


def _note(
    recorder: Recorder, slot: Slot, label: str, now: Reader, guard: Any, owner: Place | None = None
) -> None:
    if slot not in recorder.writes:
        recorder.charge()
        recorder.written.add(slot)
        recorder.writes[slot] = PendingWrite(label, recorder.where, now, now(), guard, owner)


def global_name(recorder: Recorder, scope: Scope, name: str) -> None:
    namespace = scope.globals

    def guard() -> None:
        scope.read_namespace(recorder)  # It is a global, not the builtin of the same name.
        contents.read_key(recorder, namespace, name)

    slot = id(namespace), name
    _note(recorder, slot, f"global {name}", lambda: [namespace.get(name, MISSING)], guard)


def cell(recorder: Recorder, cell: types.CellType, name: str) -> None:
    slot, label = (id(cell), ""), f"nonlocal {name}"
    _note(recorder, slot, label, lambda: [cell_contents(cell)], lambda: recorder.read_cell(cell))


def container(recorder: Recorder, container: Any) -> None:
    place, slot = recorder.tracked.get(id(container)), (id(container), "[]")
    if place is None or slot in recorder.writes:
        return
    if not recorder.traits(type(container)).is_container:
        recorder.unguardable(f"changes {place.label}", EffectKind.WRITE)
        return
    if type(container) is list or type(container) is dict:
        place.on_entry = container.copy()  # It is guarded only if the call reads it later.
    else:
        contents.read_items(recorder, container)
    guard = partial(contents.read_items, recorder, container)
    _note(recorder, slot, place.label, lambda: contents.members(container), guard, place)


def context_variable(recorder: Recorder, variable: contextvars.ContextVar[Any]) -> None:
    if (place := recorder.tracked.get(id(variable))) is not None:
        read_context_variable(recorder, variable)  # The token holds the earlier value.
        slot = id(variable), "value"
        _note(recorder, slot, place.label, lambda: [variable.get(MISSING)], lambda: None)


def attribute(recorder: Recorder, owner: Any, name: str, value: object) -> None:
    """Follows `object.__setattr__`, or `__delattr__` if the value is MISSING."""
    place = recorder.place_of(owner)
    found = recorder.class_attribute(type(owner), name)
    is_descriptor = attributes.is_data_descriptor(recorder, found)
    if is_descriptor and not is_a(found, (types.MemberDescriptorType, types.GetSetDescriptorType)):
        _through_descriptor(recorder, found, owner, value)
    elif place is not None:
        _outside_attribute(recorder, place, name, found)
    elif name == "__dict__" and recorder.place_of(value) is not None:
        recorder.unguardable("shares an outside dict as an object's attributes")
    elif type(found) is types.GetSetDescriptorType:
        recorder.read_opaque(value, patterns.MAPPING)


def _outside_attribute(recorder: Recorder, place: Place, name: str, found: object) -> None:
    owner, label = place.value, f"{place.label}.{name}"
    is_descriptor = attributes.is_data_descriptor(recorder, found)
    if type(found) is types.MemberDescriptorType:
        slot = id(owner), name
        guard = partial(attributes.read_field, recorder, found, owner, name)
        _note(recorder, slot, label, lambda: [attributes.field_value(found, owner)], guard, place)
    elif is_descriptor or is_a(owner, type) or recorder.traits(type(owner)).is_hidden:
        recorder.written.add((id(owner), name))
        recorder.add_effect(EffectKind.WRITE, label)
    elif is_a(owner, _thread._local):
        container(recorder, attributes.thread_dict(recorder, place))
    else:
        slot = id(objects.storage_of(owner)), name
        guard = partial(attributes.read_own, recorder, owner, name)
        _note(recorder, slot, label, lambda: [own_attribute(owner, name)], guard, place)


def _through_descriptor(recorder: Recorder, descriptor: Any, owner: object, value: object) -> None:
    deletes = value is MISSING
    setter = recorder.class_attribute(type(descriptor), "__delete__" if deletes else "__set__")
    if is_a(descriptor, property) and is_a(setter, objects.C_METHODS):
        setter = property.__dict__["fdel" if deletes else "fset"].__get__(descriptor)
        recorder.call(setter, (owner,) if deletes else (owner, value), {})
    elif type(setter) is not types.FunctionType and recorder.place_of(owner) is not None:
        recorder.add_effect(EffectKind.WRITE, f"through a {objects.class_name(type(descriptor))}")


def settle(recorder: Recorder) -> None:
    """A write that was undone changed nothing, as long as the place starts with that same value."""
    writes, recorder.writes = recorder.writes, {}
    undone = []
    for slot, write in writes.items():
        recorder.where = write.where
        now = write.current()
        if len(now) == len(write.on_entry) and all(
            _is_same(recorder, old, new) for old, new in zip(write.on_entry, now, strict=True)
        ):
            recorder.written.discard(slot)
            undone.append(write)
        else:
            recorder.add_effect(EffectKind.WRITE, write.label)
    for write in undone:
        recorder.where = write.where
        write.guard()
    # Through another name for the same object, the call would have seen what it wrote.
    written_types = {id(type(write.owner.value)) for write in undone if write.owner}
    for place in list(recorder.tracked.values()) if written_types else ():
        if id(type(place.value)) in written_types:
            recorder.compared[id(place)] = place


def read_context_variable(recorder: Recorder, variable: contextvars.ContextVar[Any]) -> None:
    place = recorder.tracked.get(id(variable))
    if place is None or (id(variable), "value") in recorder.written:
        return
    getter = contextvars.ContextVar.get
    if recorder.query(getter, variable, MISSING, label=f"{place.label}.get()") is MISSING:
        with contextlib.suppress(LookupError):
            if not recorder.is_value(default := variable.get()):
                recorder.track_constant(default, f"{place.label}.get()")
