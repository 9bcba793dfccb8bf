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
from pyhook._inference.record import stores
from pyhook._inference.record.recorder import PendingWrite, Recorder
from pyhook._state import attributes, contents, objects
from pyhook._state.effects import Effect, EffectKind, Write
from pyhook._state.functions import Scope, cell_contents
from pyhook._state.objects import is_a
from pyhook._state.paths import Place
from pyhook.guards._lookups import MISSING, own_attribute

Slot = tuple[int, str]  # the id of what is written to, and the name in it
Reader = Callable[[], Sequence[object]]


def _is_same(recorder: Recorder, old: object, new: object) -> bool:
    return old is new or (recorder.is_value(old) and g.ValueMatchGuard(old).check(new))


def _note(
    recorder: Recorder, slot: Slot, label: str, now: Reader, guard: Any,
    owner: Place | None = None, net: Callable[..., Any] | None = None,
) -> None:  # fmt: skip
    """`net` takes what was there on entry and what is there now, and gives the stores between."""
    if slot not in recorder.writes:
        recorder.charge()
        recorder.written.add(slot)
        old = now()
        net = net and partial(net, old)
        recorder.writes[slot] = PendingWrite(label, recorder.where, now, old, guard, owner, net)


def _by(pair: stores.Pair, owner: object, key: object) -> Callable[..., list[stores.Store]]:
    return lambda old, new: [stores.single(pair, owner, key, old[0], new[0])]


def global_name(recorder: Recorder, scope: Scope, name: str) -> None:
    namespace = scope.globals

    def guard() -> None:
        scope.read_namespace(recorder)  # It is a global, not the builtin of the same name.
        contents.read_key(recorder, namespace, name)

    slot, label, net = (id(namespace), name), f"global {name}", _by(stores.ITEM, namespace, name)
    _note(recorder, slot, label, lambda: [namespace.get(name, MISSING)], guard, None, net)


def cell(recorder: Recorder, cell: types.CellType, name: str) -> None:
    slot, label = (id(cell), ""), f"nonlocal {name}"
    guard, net = partial(recorder.read_cell, cell), _by(stores.ATTRIBUTE, cell, "cell_contents")
    _note(recorder, slot, label, lambda: [cell_contents(cell)], guard, None, net)


def container(recorder: Recorder, container: Any, blind_key: object = MISSING) -> None:
    """A blind write does the same whatever the container holds. An append has None for its key."""
    place, slot = recorder.tracked.get(id(container)), (id(container), "[]")
    if place is None:
        return
    owner = recorder.dict_owners.get(id(container)) if recorder.exempt.writes else None
    is_instance = owner is not None and objects.storage_of(owner.value) is owner.value
    if owner and is_instance and all(each.owner is not owner for each in recorder.writes.values()):
        # Its entries are also read and written as attributes. From here on, this write covers all.
        contents.read_items(recorder, container)
        recorder.written.add((id(owner.value), attributes.ALL_ATTRIBUTES))
        recorder.written_owners[id(owner)], blind_key = owner, MISSING
    if blind_key is MISSING:
        recorder.blind_stores.pop(id(container), None)
    elif slot not in recorder.writes:
        recorder.blind_stores[id(container)] = {blind_key: None}
    elif id(container) in recorder.blind_stores:
        recorder.blind_stores[id(container)][blind_key] = None
    if slot in recorder.writes:
        return
    if not recorder.traits(type(container)).is_container:
        recorder.unguardable(f"changes {place.label}", EffectKind.WRITE)
        return
    if type(container) is list or type(container) is dict:
        place.on_entry = container.copy()  # It is guarded only if the call reads it later.
    else:
        contents.read_items(recorder, container)
    guard = partial(contents.read_items, recorder, container)
    net = partial(_container_stores, recorder, place)
    _note(recorder, slot, place.label, lambda: contents.members(container), guard, place, net)


def _container_stores(
    recorder: Recorder, place: Place, old: Sequence[object], new: Sequence[object]
) -> list[stores.Store] | None:
    container, keys = place.value, recorder.blind_stores.get(id(place.value))
    owner = recorder.dict_owners.get(id(container))
    if (
        owner is not None
        and (slot := (id(owner.value), attributes.ALL_ATTRIBUTES)) in recorder.written
    ):
        recorder.written.remove(slot)
    elif owner is not None or place.label == "globals()":
        return None  # The same entries can be read as attributes or globals, which miss the write.
    if keys is None:  # The net change holds only for the same contents.
        contents.read_items(recorder, container)
    if is_a(container, list):
        return [stores.of_list(container, old, only_appends=keys is not None)]
    if keys is None:
        return stores.of_dict(container, old, new) if is_a(container, dict) else None
    half = len(old) // 2
    before = {k: v for k, v in zip(old[:half], old[half:], strict=True) if objects.is_scalar(k)}
    return [
        stores.single(stores.ITEM, container, key, before.get(key, MISSING), container[key])
        for key in keys
        if key in container
    ]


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
        if value is MISSING and not is_descriptor:  # It raises if there is none.
            attributes.read_own(recorder, owner, name)
        _outside_attribute(recorder, place, name, found)
    elif name == "__dict__" and recorder.place_of(value) is not None:
        recorder.unguardable("shares an outside dict as an object's attributes")
    elif type(found) is types.GetSetDescriptorType:
        recorder.read_opaque(value, patterns.MAPPING)


def _outside_attribute(recorder: Recorder, place: Place, name: str, found: object) -> None:
    owner, label = place.value, f"{place.label}.{name}"
    is_descriptor = attributes.is_data_descriptor(recorder, found)
    library = recorder.traits(type(owner)).library
    if library and recorder.is_opaque(library) and name in library.traced:
        return
    if type(found) is types.MemberDescriptorType:
        guard = partial(attributes.read_field, recorder, found, owner, name)
        value, net = partial(attributes.field_value, found, owner), _by(stores.SLOT, owner, found)
        _note(recorder, (id(owner), name), label, lambda: [value()], guard, place, net)
    elif is_descriptor or is_a(owner, type) or recorder.traits(type(owner)).is_hidden:
        recorder.written.add((id(owner), name))
        recorder.add_effect(EffectKind.WRITE, label)
    elif is_a(owner, _thread._local):
        container(recorder, attributes.thread_dict(recorder, place))
    elif (id(owner), attributes.ALL_ATTRIBUTES) not in recorder.written:
        slot = id(objects.storage_of(owner)), name
        guard = partial(attributes.read_own, recorder, owner, name)
        stored = partial(_attribute_stores, recorder, place, name)
        _note(recorder, slot, label, lambda: [own_attribute(owner, name)], guard, place, stored)


def _attribute_stores(
    recorder: Recorder, owner: Place, name: str, old: Sequence[object], new: Sequence[object]
) -> list[stores.Store] | None:
    """None if the call has also read the entry through `__dict__`, where the write went unseen."""
    storage = objects.storage_of(owner.value)
    if storage is owner.value and (field := owner.children.get(("field", "__dict__"))):
        storage = field.value
    place = None if storage is owner.value else recorder.tracked.get(id(storage))
    if place is not None and (place.done or ("item", name) in place.children):
        return None
    return [stores.single(stores.ATTRIBUTE, owner.value, name, old[0], new[0])]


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
    writes, recorder.writes, recorder.settled = recorder.writes, {}, []
    undone = []
    for slot, write in writes.items():
        recorder.where = write.where
        now = write.current()
        is_undone = len(now) == len(write.on_entry) and all(
            _is_same(recorder, old, new) for old, new in zip(write.on_entry, now, strict=True)
        )
        net = write.stores(now) if write.stores and recorder.exempt.writes else None
        if is_undone or net:
            recorder.written.discard(slot)
        else:
            recorder.add_effect(EffectKind.WRITE, write.label)
        if is_undone:
            undone.append(write)
        if net:
            _exempt(recorder, write, net, is_undone)
    recorder.blind_stores.clear()
    for write in undone:
        recorder.where = write.where
        write.guard()
    # Through another name for the same object, the call would have seen what it wrote.
    written_types = {id(type(write.owner.value)) for write in undone if write.owner}
    for place in list(recorder.tracked.values()) if written_types else ():
        if id(type(place.value)) in written_types:
            recorder.compared[id(place)] = place


def _exempt(
    recorder: Recorder, write: PendingWrite, net: list[stores.Store], is_undone: bool
) -> None:
    """Hands the write to the back end, which undoes it before it runs the call again."""
    effect = Effect(EffectKind.WRITE, write.label, where=write.where)
    for store in net:
        fields = store.owner, store.key, store.value, store.function, store.undo
        recorder.settled.append(Write(effect, *fields, lasts=not is_undone))
    if write.owner and not is_undone:
        write.owner.on_entry = None
        recorder.written_owners[id(write.owner)] = write.owner


def read_context_variable(recorder: Recorder, variable: contextvars.ContextVar[Any]) -> None:
    place = recorder.tracked.get(id(variable))
    if place is None or (id(variable), "value") in recorder.written:
        return
    getter = contextvars.ContextVar.get
    if recorder.query(getter, variable, MISSING, label=f"{place.label}.get()") is MISSING:
        with contextlib.suppress(LookupError):
            if not recorder.is_value(default := variable.get()):
                recorder.track_constant(default, f"{place.label}.get()")
