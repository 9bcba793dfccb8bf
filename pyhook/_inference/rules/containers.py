"""What the methods of lists, tuples, dicts and sets read and write."""

from __future__ import annotations

import collections
import types

from pyhook._call import Arguments, Keywords
from pyhook._inference import patterns, protocols
from pyhook._inference.record import items, writes
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import (
    IGNORE,
    AccessPattern,
    CallHandler,
    Rule,
    RuleKind,
    RuleTable,
    each,
)
from pyhook._inference.rules.builtins import ITERATOR_METHODS, methods, pure
from pyhook._state import contents, objects
from pyhook.guards._lookups import MISSING

_SUBSCRIPT = AccessPattern(protocols.SUBSCRIPT)
_ANY_USE = AccessPattern(
    protocols.MEMBERSHIP | protocols.ORDER | protocols.TEXT | protocols.MAPPING
)
_OF_ANY_CONTAINER = (
    "__eq__ __ne__ __lt__ __le__ __gt__ __ge__ __hash__ __repr__ __reduce__ __getnewargs__ __len__"
    " __iter__ __reversed__ __contains__ __new__ __class_getitem__ "
)
_OF_SETS = (
    "copy difference intersection isdisjoint issubset issuperset symmetric_difference union"
    " __and__ __rand__ __or__ __ror__ __sub__ __rsub__ __xor__ __rxor__"
)
_OF_MAPPINGS = "copy get items keys values __getitem__ __or__ __ror__"
_OF_QUEUES = (
    "clear copy count extend extendleft index insert remove reverse rotate __copy__ __init__"
    " __getitem__ __setitem__"
)
_OF_BYTE_ARRAYS = (
    "append clear copy count decode endswith extend find fromhex hex index insert join pop replace"
    " reverse split startswith strip"
)


def _stores(access: AccessPattern, handler: CallHandler | None = None) -> Rule:
    return Rule(RuleKind.STORES, access, handler=handler)


def _writes(access: AccessPattern, handler: CallHandler | None = None) -> Rule:
    return Rule(RuleKind.WRITES, access, handler=handler)


def _getitem(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    items.load_natively(recorder, *args)


def _setitem(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    items.store_natively(recorder, *(*args, MISSING)[:3])


def _contains(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    items.contains_natively(recorder, *args)


def _get(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    items.read_key(recorder, args[0], args[1])


def _pop_key(recorder: Recorder, _: object, args: Arguments, kwargs: Keywords) -> None:
    key = args[1] if len(args) > 1 else kwargs["key"]
    items.read_key(recorder, args[0], key)
    writes.container(recorder, args[0])


def _setdefault(recorder: Recorder, _: object, args: Arguments, kwargs: Keywords) -> None:
    if items.read_key(recorder, args[0], args[1] if len(args) > 1 else kwargs["key"]):
        writes.container(recorder, args[0])


def _keys(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    contents.read_keys(recorder, args[0])


def _new_dict(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    for pairs in args:
        items.take_pairs(recorder, pairs)


def _new_defaultdict(recorder: Recorder, cls: object, args: Arguments, kwargs: Keywords) -> None:
    _new_dict(recorder, cls, args[1:], kwargs)


def _update(recorder: Recorder, method: object, args: Arguments, kwargs: Keywords) -> None:
    _new_dict(recorder, method, args[1:], kwargs)
    writes.container(recorder, args[0])


def _refill_defaultdict(recorder: Recorder, method: object, args: Arguments, kw: Keywords) -> None:
    _update(recorder, method, (args[0], *args[2:]), kw)


def _refill_namespace(recorder: Recorder, method: object, args: Arguments, kw: Keywords) -> None:
    recorder.read_attribute(args[0], "__dict__")
    _update(recorder, method, (vars(args[0]), *args[1:]), kw)


def _change_member(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    items.read_member(recorder, args[0], args[1])
    writes.container(recorder, args[0])


def _through_proxy(recorder: Recorder, method: object, args: Arguments, kwargs: Keywords) -> None:
    mapping = objects.unproxied(args[0])
    name = objects.dotted_name(method).rpartition(".")[2]
    recorder.call(recorder.class_attribute(type(mapping), name), (mapping, *args[1:]), kwargs)


def _dict_rules(prefix: str) -> dict[str, Rule | CallHandler]:
    return {
        **each(pure(_ANY_USE), prefix, _OF_ANY_CONTAINER + "fromkeys __or__ __ror__"),
        **each(pure(patterns.HASH, _get), prefix, "get"),
        **each(pure(patterns.HASH, _contains), prefix, "__contains__"),
        **each(pure(_SUBSCRIPT, _getitem), prefix, "__getitem__"),
        **each(pure(patterns.ITEMS, _keys), prefix, "keys __iter__ __reversed__"),
        **each(pure(patterns.MAPPING), prefix, "values items copy __copy__"),
        **each(pure(patterns.TRUTH), prefix, "__len__"),
        **each(_stores(patterns.HASH, _setitem), prefix, "__setitem__"),
        **each(_stores(patterns.HASHED_ITEMS, _update), prefix, "update __init__"),
        **each(_stores(patterns.NOTHING), prefix, "clear"),
        **each(_writes(patterns.HASH, _setitem), prefix, "__delitem__"),
        **each(_writes(patterns.HASH, _pop_key), prefix, "pop move_to_end"),
        **each(_writes(patterns.HASH, _setdefault), prefix, "setdefault"),
        **each(_writes(patterns.MAPPING), prefix, "popitem"),
        **each(_writes(patterns.HASHED_ITEMS), prefix, "__ior__"),
        **each(_writes(patterns.CALLBACKS), prefix, "__missing__"),
        **each(IGNORE, prefix, "__new__ __class_getitem__"),
    }


def _sequence_rules(prefix: str) -> dict[str, Rule | CallHandler]:
    return {
        **each(pure(_ANY_USE), prefix, _OF_ANY_CONTAINER + "__rmul__"),
        **each(pure(_SUBSCRIPT, _getitem), prefix, "__getitem__"),
        **each(pure(patterns.ITEMS), prefix, "copy __iter__ __reversed__ __add__ __mul__ __new__"),
        **each(pure(patterns.TRUTH), prefix, "__len__"),
        **each(pure(patterns.COMPARISON), prefix, "index count __contains__"),
    }


_LIST, _SET = "builtins.list", "builtins.set"

RULES = RuleTable(
    "containers",
    functions={
        **_sequence_rules("builtins.tuple"),
        **_sequence_rules(_LIST),
        **each(_stores(patterns.NOTHING), _LIST, "append clear"),
        **each(_stores(patterns.ITEMS), _LIST, "extend __init__ __iadd__"),
        **each(_writes(patterns.ITEMS), _LIST, "pop insert reverse __imul__"),
        **each(_writes(patterns.ITEMS, _setitem), _LIST, "__setitem__ __delitem__"),
        **each(_writes(patterns.COMPARISON), _LIST, "remove"),
        **each(_writes(patterns.SORTING), _LIST, "sort"),
        **_dict_rules("builtins.dict"),
        **_dict_rules("collections.OrderedDict"),
        **_dict_rules("collections.defaultdict"),
        **each(
            _stores(patterns.CALLBACKS, _refill_defaultdict), "collections.defaultdict", "__init__"
        ),
        **each(
            pure(_ANY_USE, _through_proxy),
            "builtins.mappingproxy",
            _OF_ANY_CONTAINER + _OF_MAPPINGS,
        ),
        **methods(
            pure(_ANY_USE),
            "builtins",
            "dict_keys dict_values dict_items odict_keys odict_values odict_items",
            _OF_ANY_CONTAINER + _OF_SETS,
        ),
        **methods(
            pure(patterns.HASHED_ITEMS), "builtins", "set frozenset", _OF_ANY_CONTAINER + _OF_SETS
        ),
        **each(
            pure(patterns.HASH, _contains), "builtins", "set.__contains__ frozenset.__contains__"
        ),
        **each(_writes(patterns.HASH, _change_member), _SET, "add discard remove"),
        **each(
            _stores(patterns.HASHED_ITEMS),
            _SET,
            "clear update difference_update intersection_update symmetric_difference_update"
            " __init__ __ior__ __iand__ __isub__ __ixor__",
        ),
        **each(_writes(patterns.ITEMS), _SET, "pop"),
        # These change what they are called on, and an outside one is in a state that is hidden.
        **methods(pure(_ANY_USE), "collections", "deque", _OF_ANY_CONTAINER + _OF_QUEUES),
        **each(pure(patterns.ITEMS), "collections.deque", "append appendleft pop popleft"),
        **methods(pure(patterns.TEXT), "builtins", "bytearray", _OF_BYTE_ARRAYS),
        **each(_writes(patterns.CONTENTS, _refill_namespace), "types.SimpleNamespace", "__init__"),
        **each(_writes(patterns.HASHED_ITEMS), "_collections", "_count_elements"),
        **methods(
            pure(patterns.ITEMS),
            "builtins",
            "list_iterator tuple_iterator range_iterator dict_keyiterator dict_valueiterator"
            " dict_itemiterator set_iterator",
            ITERATOR_METHODS,
        ),
    },
    objects={
        types.SimpleNamespace: pure(patterns.HASHED_ITEMS, _new_dict),
        list: pure(patterns.ITEMS),
        tuple: pure(patterns.ITEMS),
        dict: pure(patterns.HASHED_ITEMS, _new_dict),
        collections.OrderedDict: pure(patterns.HASHED_ITEMS, _new_dict),
        collections.defaultdict: pure(
            AccessPattern(_ANY_USE.protocols | protocols.CALL), _new_defaultdict
        ),
    },
)
