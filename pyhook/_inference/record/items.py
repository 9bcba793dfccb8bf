"""What subscripts, `in` and `len` read and write, for operators and container methods alike."""

import collections
import gc
import types
from typing import Any

from pyhook._inference import patterns, protocols
from pyhook._inference.patterns import AccessPattern
from pyhook._inference.record import writes
from pyhook._inference.record.recorder import Recorder
from pyhook._state import contents, objects
from pyhook._state.objects import is_a
from pyhook.guards._lookups import MISSING

_KEYS = AccessPattern(protocols.HASH | protocols.ITERATION)
_ITEM_VIEWS: tuple[type, ...] = (type({}.items()), type(collections.OrderedDict().items()))
_ANY_SUBSCRIPT = AccessPattern(protocols.SUBSCRIPT | protocols.ITERATION)


def _runs_natively(recorder: Recorder, owner: object, name: str, *operands: object) -> bool:
    """Whether the special method is the one of the class's own base. Any other is a call."""
    method = recorder.class_attribute(type(owner), name)
    if method is MISSING:
        return False
    if is_a(method, objects.C_METHODS):
        return True
    binds = not is_a(method, types.BuiltinFunctionType)
    recorder.call(method, (owner, *operands) if binds else operands, {})
    return False


def read_key(recorder: Recorder, mapping: Any, key: object, *, presence_only: bool = False) -> bool:
    """Guards a lookup in a dict. Gives whether the key may be absent."""
    recorder.read_opaque(key, patterns.HASH)
    if type(key) is str or type(key) is int or contents.is_plain_key(recorder, key):
        return contents.read_key(recorder, mapping, key, presence_only=presence_only) is MISSING
    if recorder.place_of(mapping) is not None:
        contents.read_items(recorder, mapping)
        recorder.read_opaque(contents.stored_keys(mapping), _KEYS)
    return True


def read_member(recorder: Recorder, collection: Any, key: object) -> None:
    recorder.read_opaque(key, patterns.HASH)
    if contents.is_plain_key(recorder, key):
        contents.read_member(recorder, collection, key)
    elif recorder.place_of(collection) is not None:
        recorder.read_opaque(collection, _KEYS)


def _read_missing(recorder: Recorder, mapping: Any) -> None:
    fallback = recorder.class_attribute(type(mapping), "__missing__")
    if is_a(mapping, collections.defaultdict) and is_a(fallback, objects.C_METHODS):
        field = collections.defaultdict.__dict__["default_factory"]
        recorder.read_attribute(mapping, "default_factory")
        writes.container(recorder, mapping)
        recorder.call(field.__get__(mapping), (), {})


def load_natively(recorder: Recorder, container: Any, key: Any) -> None:
    if is_a(container, dict):
        if read_key(recorder, container, key):
            _read_missing(recorder, container)
    elif is_a(container, (list, tuple)):
        if type(key) is int:
            contents.read_index(recorder, container, key)
        else:
            recorder.read_opaque(key, patterns.INDEX)
            if recorder.place_of(container) is not None:
                contents.read_items(recorder, container)
    elif recorder.traits(type(container)).library is not None:
        recorder.read_opaque((container, key), patterns.ARRAYS)
    else:
        recorder.read_opaque((container, key), _ANY_SUBSCRIPT)


def load(recorder: Recorder, container: Any, key: object) -> None:
    if type(key) is int and (type(container) is list or type(container) is tuple):
        contents.read_index(recorder, container, key)
        return
    container = objects.unproxied(container)
    if _runs_natively(recorder, container, "__getitem__", key):
        load_natively(recorder, container, key)
    elif is_a(container, type):
        recorder.class_attribute(container, "__class_getitem__")


def store_natively(recorder: Recorder, container: Any, key: object, value: object) -> None:
    """A value of MISSING deletes the item."""
    traits = recorder.traits(type(container))
    if traits.library is not None:
        if not recorder.is_opaque(traits.library):
            writes.container(recorder, container)
        recorder.read_opaque((container, key, value), patterns.ARRAYS)
        return
    if is_a(container, dict):
        recorder.read_opaque(key, patterns.HASH)
        if value is MISSING or not contents.is_plain_key(recorder, key):
            read_key(recorder, container, key)
        elif type(container) is dict and (type(key) is str or type(key) is int):
            writes.container(recorder, container, blind_key=key)
            return
    elif is_a(container, list):
        contents.read_length(recorder, container)
        recorder.read_opaque(key, patterns.INDEX)
        if type(key) is slice:
            recorder.read_opaque(value, patterns.ITEMS)
    else:
        recorder.read_opaque((key, value), patterns.ARITHMETIC)
    writes.container(recorder, container)


def store(recorder: Recorder, container: Any, key: object, value: object) -> None:
    is_builtin = type(container) is list or type(container) is dict
    if is_builtin and objects.is_scalar(key) and id(container) not in recorder.tracked:
        return
    name, operands = ("__delitem__", (key,)) if value is MISSING else ("__setitem__", (key, value))
    if _runs_natively(recorder, container, name, *operands):
        store_natively(recorder, container, key, value)


def contains_natively(recorder: Recorder, container: Any, item: object) -> None:
    if is_a(container, dict):
        read_key(recorder, container, item, presence_only=True)
    elif is_a(container, (set, frozenset)):
        read_member(recorder, container, item)
    elif is_a(container, (list, tuple)):
        recorder.read_opaque((container, item), patterns.COMPARISON)
    else:
        recorder.read_opaque((container, item), patterns.SEARCH)


def contains(recorder: Recorder, container: Any, item: object) -> None:
    container = objects.unproxied(container)
    if recorder.class_attribute(type(container), "__contains__") is MISSING:
        recorder.read_opaque((container, item), patterns.SEARCH)
    elif _runs_natively(recorder, container, "__contains__", item):
        contains_natively(recorder, container, item)


def measure(recorder: Recorder, value: object) -> None:
    if recorder.traits(type(value)).library is not None:
        recorder.class_attribute(type(value), "__len__")  # Its shape is guarded already.
    else:
        recorder.read_opaque(value, patterns.TRUTH)


def take_pairs(recorder: Recorder, pairs: Any) -> None:
    """Guards what `dict(pairs)` reads."""
    pairs = objects.unproxied(pairs)
    if is_a(pairs, dict):
        recorder.read_opaque(pairs, patterns.MAPPING)
        recorder.read_opaque(contents.stored_keys(pairs), _KEYS)
    elif is_a(pairs, _ITEM_VIEWS) and recorder.place_of(pairs) is None:  # Values are not hashed.
        (mapping,) = gc.get_referents(pairs)
        contents.read_items(recorder, mapping)
        recorder.read_opaque(contents.stored_keys(mapping), _KEYS)
    elif type(pairs) is list or type(pairs) is tuple:
        for pair in contents.read_items(recorder, pairs):
            if type(pair) is tuple or type(pair) is list:
                recorder.read_opaque(contents.read_items(recorder, pair)[:1], patterns.HASH)
            else:
                recorder.read_opaque(pair, patterns.HASHED_ITEMS)
    else:
        recorder.read_opaque(pairs, patterns.HASHED_ITEMS)
