"""Guards on what containers and arrays hold."""

import enum
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from pyhook import guards as g
from pyhook._state.builder import GuardBuilder
from pyhook._state.effects import EffectKind
from pyhook._state.objects import class_name, is_a, is_scalar, storage_class
from pyhook._state.paths import Place, key_text
from pyhook.guards._lookups import MISSING, CallExpr, DictLookupExpr, KeysGuard, class_lookup
from pyhook.guards._views import view_of

MAX_SNAPSHOT_BYTES = 16 << 20
_ITEMS_PER_READ = 10  # Scalars that are guarded together count for less against the limit.
_PLAIN_HASHES = (object.__dict__["__hash__"], enum.Enum.__dict__["__hash__"])


def keys_in_order(mapping: Any) -> tuple[object, ...]:
    ordered = is_a(mapping, OrderedDict) and dict.__len__(mapping) > 1
    return tuple(OrderedDict.__iter__(mapping) if ordered else dict.__iter__(mapping))


def stored_values(mapping: dict[object, object]) -> tuple[object, ...]:
    return tuple(dict.values(mapping))


def stored_keys(container: Any) -> tuple[object, ...]:
    return tuple(storage_class(container).__iter__(container))


def members(container: Any) -> list[object]:
    """The items in order, with a dict's keys before its values."""
    if is_a(container, dict):
        return [*keys_in_order(container), *dict.values(container)]
    return list(stored_keys(container))


def leaves(values: Iterable[object]) -> list[object]:
    """What these values hold through any depth of containers and slices, less plain numbers."""
    pending, found, seen = list(values), [], set()
    while pending:
        value = pending.pop()
        if type(value) is int or type(value) is float or id(value) in seen:
            continue
        seen.add(id(value))
        if is_a(value, (list, tuple, dict, set, frozenset)):
            pending += members(value)
        elif type(value) is slice:
            pending += value.start, value.stop, value.step
        else:
            found.append(value)
    return found


def _unread(builder: GuardBuilder, container: object) -> Place | None:
    place = builder.tracked.get(id(container))
    if place is None or "items" in place.done:
        return None
    if place.on_entry is None:
        return place
    # The call has written to it, so the copy is guarded in its stead.
    copy, place.on_entry = place.on_entry, None
    builder.tracked[id(copy)] = place
    read_items(builder, copy)
    del builder.tracked[id(copy)]
    return None


def _inherits(builder: GuardBuilder, container: object, name: str) -> bool:
    """Whether the core's ordinary operation reaches the storage, and not an override."""
    found = builder.class_attribute(type(container), name)
    return found is class_lookup(storage_class(container), name)


def _track_copy(builder: GuardBuilder, container: object, copier: Any, label: str) -> None:
    place = builder.tracked[id(container)]
    copy = place.at("computed", label, CallExpr(copier, place.expr), f"{label}({place.label})")
    builder.track(copier(container), copy)
    read_items(builder, copy.value)


def read_length(builder: GuardBuilder, container: Any) -> None:
    place = _unread(builder, container)
    if place is not None and place.first_time("length"):
        measure = storage_class(container).__len__
        if _inherits(builder, container, "__len__"):
            builder.require(g.LengthMatchGuard(measure(container)), place.expr)
        else:
            builder.require(g.ValueMatchGuard(measure(container)), CallExpr(measure, place.expr))


def read_index(builder: GuardBuilder, sequence: Any, index: int) -> Any:
    """One item of a list or tuple, or MISSING."""
    storage = storage_class(sequence)
    length = storage.__len__(sequence)
    if not -length <= index < length:
        read_length(builder, sequence)
        return MISSING
    item = storage.__getitem__(sequence, index)
    place = _unread(builder, sequence)
    if place is not None and ("item", index) not in place.children:
        expr = None
        if not _inherits(builder, sequence, "__getitem__"):
            expr = CallExpr(storage.__getitem__, place.expr, g.ConstantExprNode(index))
        builder.track(item, place.at("item", index, expr))
    return item


def is_plain_key(builder: GuardBuilder, key: object) -> bool:
    """Whether looking it up runs none of the program's code."""
    if builder.is_value(key):
        return key == key  # NaN is found by identity alone
    return (
        any(class_lookup(type(key), "__hash__") is plain for plain in _PLAIN_HASHES)
        and class_lookup(type(key), "__eq__") is object.__dict__["__eq__"]
    )


def _item_place(builder: GuardBuilder, place: Place, key: object) -> Place:
    item = place.children.get(("item", key))
    return item or place.at("item", key, DictLookupExpr(place.expr, builder.constant(key)))


def read_key(
    builder: GuardBuilder, mapping: Any, key: object, *, presence_only: bool = False
) -> Any:
    """One value of a dict, or MISSING. The key must be plain."""
    value = dict.get(mapping, key, MISSING)
    place = builder.tracked.get(id(mapping))
    if place is None or place.on_entry is None or "items" in place.done or not is_scalar(key):
        place = _unread(builder, mapping)
    elif place.on_entry.get(key, MISSING) is not value:
        return value  # The call has put it there itself.
    if place is None or not (builder.is_value(key) or builder.place_of(key)):
        return value  # An outside dict cannot hold a key that the call made.
    item = _item_place(builder, place, key)
    if presence_only and value is not MISSING:
        builder.present.setdefault(item, builder.where)
    else:
        builder.track(value, item)
    return value


def read_member(builder: GuardBuilder, collection: Any, key: object) -> None:
    """Whether a set holds a plain key."""
    place = _unread(builder, collection)
    if place is None or not (builder.is_value(key) or builder.place_of(key)):
        return
    storage = storage_class(collection)
    if storage is frozenset and place.is_state:
        builder.pin(place)
    elif ("computed", ("in", key)) not in place.children:
        expr = CallExpr(storage.__contains__, place.expr, builder.constant(key))
        member = place.at("computed", ("in", key), expr, f"{key_text(key)} in {place.label}")
        builder.track(storage.__contains__(collection, key), member)


def read_keys(builder: GuardBuilder, mapping: Any) -> None:
    place = _unread(builder, mapping)
    if place is None or not place.first_time("keys"):
        return
    keys = keys_in_order(mapping)
    builder.charge(len(keys) // _ITEMS_PER_READ)
    if builder.all_values(keys):
        builder.require(KeysGuard(mapping), place.expr)
    else:
        _track_copy(builder, mapping, keys_in_order, "keys")


def read_items(builder: GuardBuilder, container: Any) -> list[object]:
    """Guards all that a container holds, one level down, and gives its `members`."""
    items = members(container)
    place = _unread(builder, container)
    if place is None:
        return items
    cls = type(container)
    whole = cls is list or cls is tuple or cls is dict
    if whole and builder.all_values(items) and not builder.is_guarded_apart(place, len(container)):
        builder.charge(len(items) // _ITEMS_PER_READ)
        builder.guard_value(container, place)
        place.done.add("items")
        return items
    if not is_a(container, (set, frozenset)):
        builder.refuse_if_over(storage_class(container).__len__(container))
    if is_a(container, dict):
        read_keys(builder, container)
        keys = stored_keys(container)
        if all(is_plain_key(builder, key) for key in keys):
            for key in keys:
                builder.track(dict.__getitem__(container, key), _item_place(builder, place, key))
        else:
            _track_copy(builder, container, stored_values, "values")
    elif is_a(container, (set, frozenset)):  # Equal sets may iterate in different orders.
        _track_copy(builder, container, stored_keys, "items")
    else:
        read_length(builder, container)
        for index in range(len(items)):
            read_index(builder, container, index)
    place.done.add("items")
    return items


def snapshot_tensor(builder: GuardBuilder, place: Place) -> Callable[[], bool] | None:
    """Guards a tensor's data, once. Gives a function that tells whether the data is still so."""
    tensor = place.value
    if not place.first_time("data"):
        return None
    traits = builder.traits(type(tensor))
    reader: Any = traits.library.contents if traits.library else None
    subject = f"the data of {place.label}"
    try:
        data = reader(tensor) if reader else None
    except Exception:  # A library has its own errors for tensors without dense data.
        data = None
    if data is None and (view := view_of(tensor)) is not None and not view.allocated:
        return None  # It has no buffer, and the allocation guard says so.
    if data is None or data.dtype.hasobject:
        subject += f", a {class_name(traits.cls)} that cannot be snapshotted"
        builder.add_effect(EffectKind.READ, subject)
        return None
    if data.nbytes > MAX_SNAPSHOT_BYTES:
        reason = f"is over the {MAX_SNAPSHOT_BYTES >> 20} MiB of a snapshot"
        builder.add_effect(EffectKind.READ, subject, reason)
        return None
    guard = g.ValueMatchGuard(data)
    expr = place.expr
    if data is not tensor:
        expr = CallExpr(reader, expr)
        expr.label = place.label
    builder.require(guard, expr)
    return lambda: guard.check(reader(tensor))
