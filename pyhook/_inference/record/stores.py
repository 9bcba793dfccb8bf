"""The plain stores that have the net effect of a call's writes to one place.

None of them runs the program's code: a `__setattr__` or a setter has been followed already.
"""

import collections
import contextlib
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from pyhook._state.objects import is_a, is_scalar
from pyhook.guards._lookups import MISSING

Function = Callable[[Any, Any, Any], object]


class Store(NamedTuple):
    owner: Any
    key: Any
    value: Any
    function: Function  # It takes the three above.
    undo: Callable[[], object]


def _delete_attribute(owner: object, name: str, _: None) -> None:
    with contextlib.suppress(AttributeError):
        object.__delattr__(owner, name)


def _set_slot(owner: object, slot: types.MemberDescriptorType, value: object) -> None:
    slot.__set__(owner, value)


def _delete_slot(owner: object, slot: types.MemberDescriptorType, _: None) -> None:
    with contextlib.suppress(AttributeError):
        slot.__delete__(owner)


def _delete_item(owner: dict[object, object], key: object, _: None) -> None:
    dict.pop(owner, key, None)


def _delete_ordered_item(owner: Any, key: object, _: None) -> None:
    if dict.__contains__(owner, key):
        collections.OrderedDict.__delitem__(owner, key)


def _extend(owner: list[object], _: None, items: tuple[object, ...]) -> None:
    list.extend(owner, items)


def _replace_start(owner: list[object], length: int, items: tuple[object, ...]) -> None:
    """What another thread has appended in the meantime stays."""
    list.__setitem__(owner, slice(length), items)


Pair = tuple[Function, Function]  # to set and to delete
ATTRIBUTE: Pair = (object.__setattr__, _delete_attribute)
SLOT: Pair = (_set_slot, _delete_slot)
ITEM: Pair = (dict.__setitem__, _delete_item)
_ORDERED_ITEM: Pair = (collections.OrderedDict.__setitem__, _delete_ordered_item)


def single(pair: Pair, owner: object, key: object, old: object, new: object) -> Store:
    """MISSING stands for no value."""

    def storing(value: object) -> tuple[Any, Function]:
        return (None, pair[1]) if value is MISSING else (value, pair[0])

    value, function = storing(old)
    return Store(owner, key, *storing(new), partial(function, owner, key, value))


def of_list(owner: list[object], old: Sequence[object], *, only_appends: bool) -> Store:
    items = tuple(list.__iter__(owner))
    undo = partial(list.__setitem__, owner, slice(None), old)
    if only_appends:
        return Store(owner, None, items[len(old) :], _extend, undo)
    return Store(owner, len(old), items, _replace_start, undo)


def of_dict(owner: Any, old: Sequence[object], new: Sequence[object]) -> list[Store] | None:
    """Both are its keys and then its values. None if stores by key would not give that order."""
    halves = [(each[: len(each) // 2], each[len(each) // 2 :]) for each in (old, new)]
    if not all(is_scalar(key) and key == key for keys, _ in halves for key in keys):
        return None
    before, after = (dict(zip(*each, strict=True)) for each in halves)
    order = [key for key in before if key in after] + [key for key in after if key not in before]
    is_ordered = is_a(owner, collections.OrderedDict)
    stored = list(dict.__iter__(owner))
    if list(map(type, order)) != list(map(type, after)) or not order == list(after) == stored:
        return None
    pair = _ORDERED_ITEM if is_ordered else ITEM

    def undo() -> None:
        (collections.OrderedDict if is_ordered else dict).clear(owner)
        for key, value in before.items():
            pair[0](owner, key, value)

    changes = ((key, before.get(key, MISSING), after.get(key, MISSING)) for key in before | after)
    return [single(pair, owner, *c)._replace(undo=undo) for c in changes if c[1] is not c[2]]
