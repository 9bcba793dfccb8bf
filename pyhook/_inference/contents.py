"""Guards on what containers and arrays hold."""

from __future__ import annotations

import enum
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from pyhook import _core
from pyhook import guards as g
from pyhook.guards._lookups import MISSING, CallExpr, DictLookupExpr, KeysGuard, class_lookup

from .ledger import Ledger
from .objects import class_name, is_a
from .sources import Source, key_text

MAX_SNAPSHOT_BYTES = 16 << 20
_ITEMS_PER_READ = 10  # scalars that are guarded together count for less against the limit
_PLAIN_HASHES = (object.__dict__["__hash__"], enum.Enum.__dict__["__hash__"])


def _storage_class(container: object) -> Any:
    for cls in (list, tuple, dict, set):
        if issubclass(type(container), cls):
            return cls
    return frozenset


def keys_in_order(mapping: Any) -> tuple[object, ...]:
    ordered = is_a(mapping, OrderedDict) and dict.__len__(mapping) > 1
    return tuple(OrderedDict.__iter__(mapping) if ordered else dict.__iter__(mapping))


def stored_values(mapping: dict[object, object]) -> tuple[object, ...]:
    return tuple(dict.values(mapping))


def stored_keys(container: Any) -> tuple[object, ...]:
    return tuple(_storage_class(container).__iter__(container))


def members(container: Any) -> list[object]:
    """The items in order, with a dict's keys before its values."""
    if is_a(container, dict):
        return [*keys_in_order(container), *dict.values(container)]
    return list(_storage_class(container).__iter__(container))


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


def _unread(ledger: Ledger, container: object) -> Source | None:
    source = ledger.outside.get(id(container))
    if source is None or "items" in source.done:
        return None
    if source.on_entry is None:
        return source
    # The call has written to it, so the copy is guarded in its stead.
    copy, source.on_entry = source.on_entry, None
    ledger.outside[id(copy)] = source
    read_items(ledger, copy)
    del ledger.outside[id(copy)]
    return None


def _inherits(ledger: Ledger, container: object, name: str) -> bool:
    """Whether the core's ordinary operation reaches the storage, and not an override."""
    found = ledger.class_attribute(type(container), name)
    return found is class_lookup(_storage_class(container), name)


def _adopt_copy(ledger: Ledger, container: object, copier: Any, label: str) -> None:
    source = ledger.outside[id(container)]
    expr = CallExpr(copier, source.expr)
    expr.label = text = f"{label}({source.label})"
    copy = source.child(("other", label), expr, text)
    ledger.adopt(copier(container), copy)
    read_items(ledger, copy.value)


def read_length(ledger: Ledger, container: Any) -> None:
    source = _unread(ledger, container)
    if source is not None and source.first_time("length"):
        measure = _storage_class(container).__len__
        if _inherits(ledger, container, "__len__"):
            ledger.require(g.LengthMatchGuard(measure(container)), source.expr)
        else:
            ledger.require(g.ValueMatchGuard(measure(container)), CallExpr(measure, source.expr))


def read_index(ledger: Ledger, sequence: Any, index: int) -> Any:
    """One item of a list or tuple, or MISSING."""
    storage = _storage_class(sequence)
    length = storage.__len__(sequence)
    if not -length <= index < length:
        read_length(ledger, sequence)
        return MISSING
    item = storage.__getitem__(sequence, index)
    source = _unread(ledger, sequence)
    if source is not None and ("item", index) not in source.children:
        key = g.ConstantExprNode(index)
        expr: g.ExprNodeBase
        if _inherits(ledger, sequence, "__getitem__"):
            expr = g.ItemExprNode(source.expr, key)
        else:
            expr = CallExpr(storage.__getitem__, source.expr, key)
            expr.label = f"{source.label}[{index}]"
        ledger.adopt(item, source.child(("item", index), expr, f"{source.label}[{index}]"))
    return item


def is_plain_key(ledger: Ledger, key: object) -> bool:
    """Whether looking it up runs none of the program's code."""
    if ledger.is_value(key):
        return key == key  # NaN is found by identity alone
    return (
        any(class_lookup(type(key), "__hash__") is plain for plain in _PLAIN_HASHES)
        and class_lookup(type(key), "__eq__") is object.__dict__["__eq__"]
    )


def _item_source(ledger: Ledger, source: Source, key: object) -> Source:
    item = source.children.get(("item", key))
    if item is None:
        expr = DictLookupExpr(source.expr, ledger.constant(key))
        item = source.child(("item", key), expr, f"{source.label}[{key_text(key)}]")
    return item


def read_key(ledger: Ledger, mapping: Any, key: object, *, presence_only: bool = False) -> Any:
    """One value of a dict, or MISSING. The key must be plain."""
    value = dict.get(mapping, key, MISSING)
    source = _unread(ledger, mapping)
    if source is None or not (ledger.is_value(key) or ledger.source_of(key)):
        return value  # an outside dict cannot hold a key that the call made
    item = _item_source(ledger, source, key)
    if presence_only and value is not MISSING:
        ledger.present.setdefault(item, ledger.where)
    else:
        ledger.adopt(value, item)
    return value


def read_member(ledger: Ledger, collection: Any, key: object) -> None:
    """Whether a set holds a plain key."""
    source = _unread(ledger, collection)
    if source is None or not (ledger.is_value(key) or ledger.source_of(key)):
        return
    storage = _storage_class(collection)
    if storage is frozenset and source.is_state:
        ledger.pin(source)
    elif ("member", key) not in source.children:
        expr = CallExpr(storage.__contains__, source.expr, ledger.constant(key))
        expr.label = label = f"{key_text(key)} in {source.label}"
        member = source.child(("member", key), expr, label)
        ledger.adopt(storage.__contains__(collection, key), member)


def read_keys(ledger: Ledger, mapping: Any) -> None:
    source = _unread(ledger, mapping)
    if source is None or not source.first_time("keys"):
        return
    keys = keys_in_order(mapping)
    ledger.spend(len(keys) // _ITEMS_PER_READ)
    if ledger.all_values(keys):
        ledger.require(KeysGuard(mapping), source.expr)
    else:
        _adopt_copy(ledger, mapping, keys_in_order, "keys")


def read_items(ledger: Ledger, container: Any) -> list[object]:
    """Guards all that a container holds, one level down, and gives its `members`."""
    items = members(container)
    source = _unread(ledger, container)
    if source is None:
        return items
    cls = type(container)
    whole = cls is list or cls is tuple or cls is dict
    if whole and ledger.all_values(items) and not ledger.is_guarded_apart(source, len(container)):
        ledger.spend(len(items) // _ITEMS_PER_READ)
        ledger.guard_value(container, source)
        source.done.add("items")
        return items
    if not is_a(container, (set, frozenset)):
        ledger.refuse_if_over(_storage_class(container).__len__(container))
    if is_a(container, dict):
        read_keys(ledger, container)
        keys = stored_keys(container)
        if all(is_plain_key(ledger, key) for key in keys):
            for key in keys:
                ledger.adopt(dict.__getitem__(container, key), _item_source(ledger, source, key))
        else:
            _adopt_copy(ledger, container, stored_values, "values")
    elif is_a(container, (set, frozenset)):  # equal sets may iterate in different orders
        _adopt_copy(ledger, container, stored_keys, "items")
    else:
        read_length(ledger, container)
        for index in range(len(items)):
            read_index(ledger, container, index)
    source.done.add("items")
    return items


def snapshot_tensor(ledger: Ledger, source: Source) -> Callable[[], bool] | None:
    """Guards a tensor's data, once. Gives a function that tells whether the data is still so."""
    tensor = source.value
    if not source.first_time("data"):
        return None
    sort = ledger.sort(type(tensor))
    reader: Any = sort.library.contents if sort.library else None
    described = f"reads the data of {source.label}"
    try:
        data = reader(tensor) if reader else None
    except Exception:  # a library has its own errors for tensors without dense data
        data = None
    if data is None and (view := _core.view_tensor(tensor)) is not None and not view[1]:
        return None  # it has no buffer, and the allocation guard says so
    if data is None or data.dtype.hasobject:
        ledger.doubt(f"{described}, a {class_name(sort.cls)} that cannot be snapshotted")
        return None
    if data.nbytes > MAX_SNAPSHOT_BYTES:
        ledger.doubt(f"{described}, which is over the {MAX_SNAPSHOT_BYTES >> 20} MiB of a snapshot")
        return None
    guard = g.ValueMatchGuard(data)
    expr = source.expr
    if data is not tensor:
        expr = CallExpr(reader, expr)
        expr.label = source.label
    ledger.require(guard, expr)
    return lambda: guard.check(reader(tensor))
