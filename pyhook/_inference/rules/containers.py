"""What the methods of lists, tuples, dicts and sets read and write."""

import collections
import types

from pyhook._call import Arguments, Keywords
from pyhook._inference import patterns, protocols
from pyhook._inference.patterns import AccessPattern
from pyhook._inference.record import items, writes
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import IGNORE, Rows, RuleTable
from pyhook._inference.rules.rows import changes, each, iterators, methods, passing, pure, stores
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


def _setitem(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    items.store_natively(recorder, *(*args, MISSING)[:3])


def _append(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    writes.container(recorder, args[0], blind_key=None)


def _extend(recorder: Recorder, method: object, args: Arguments, kwargs: Keywords) -> None:
    recorder.read_all_opaque(args[1:], patterns.ITEMS)
    _append(recorder, method, args, kwargs)


def _pop_key(recorder: Recorder, _: object, args: Arguments, kwargs: Keywords) -> None:
    items.read_key(recorder, args[0], args[1] if len(args) > 1 else kwargs["key"])
    writes.container(recorder, args[0])


def _setdefault(recorder: Recorder, _: object, args: Arguments, kwargs: Keywords) -> None:
    if items.read_key(recorder, args[0], args[1] if len(args) > 1 else kwargs["key"]):
        writes.container(recorder, args[0])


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


def _dict_rules(prefix: str) -> Rows:
    return {
        **each(pure(_ANY_USE), prefix, _OF_ANY_CONTAINER + "fromkeys __or__ __ror__"),
        **each(pure(patterns.HASH, passing(items.read_key, 2)), prefix, "get"),
        **each(_CONTAINS, prefix, "__contains__"),
        **each(pure(_SUBSCRIPT, passing(items.load_natively)), prefix, "__getitem__"),
        **each(
            pure(patterns.ITEMS, passing(contents.read_keys, 1)),
            prefix,
            "keys __iter__ __reversed__",
        ),
        **each(pure(patterns.MAPPING), prefix, "values items copy __copy__"),
        **each(pure(patterns.TRUTH), prefix, "__len__"),
        **each(stores(patterns.HASH, _setitem), prefix, "__setitem__"),
        **each(stores(patterns.HASHED_ITEMS, _update), prefix, "update __init__"),
        **each(stores(patterns.NOTHING), prefix, "clear"),
        **each(changes(patterns.HASH, _setitem), prefix, "__delitem__"),
        **each(changes(patterns.HASH, _pop_key), prefix, "pop move_to_end"),
        **each(changes(patterns.HASH, _setdefault), prefix, "setdefault"),
        **each(changes(patterns.MAPPING), prefix, "popitem"),
        **each(changes(patterns.HASHED_ITEMS), prefix, "__ior__"),
        **each(changes(patterns.CALLBACKS), prefix, "__missing__"),
        **each(IGNORE, prefix, "__new__ __class_getitem__"),
    }


def _sequence_rules(prefix: str) -> Rows:
    return {
        **each(pure(_ANY_USE), prefix, _OF_ANY_CONTAINER + "__rmul__"),
        **each(pure(_SUBSCRIPT, passing(items.load_natively)), prefix, "__getitem__"),
        **each(pure(patterns.ITEMS), prefix, "copy __iter__ __reversed__ __add__ __mul__ __new__"),
        **each(pure(patterns.TRUTH), prefix, "__len__"),
        **each(pure(patterns.COMPARISON), prefix, "index count __contains__"),
    }


_LIST, _SET = "builtins.list", "builtins.set"
_ON_PROXY = pure(_ANY_USE, _through_proxy)
_CONTAINS = pure(patterns.HASH, passing(items.contains_natively))

RULES = RuleTable(
    "containers",
    functions={
        **_sequence_rules("builtins.tuple"),
        **_sequence_rules(_LIST),
        **each(stores(patterns.NOTHING, _append), _LIST, "append"),
        **each(stores(patterns.NOTHING), _LIST, "clear"),
        **each(stores(patterns.ITEMS, _extend), _LIST, "extend __iadd__"),
        **each(stores(patterns.ITEMS), _LIST, "__init__"),
        **each(changes(patterns.ITEMS), _LIST, "pop insert reverse __imul__"),
        **each(changes(patterns.ITEMS, _setitem), _LIST, "__setitem__ __delitem__"),
        **each(changes(patterns.COMPARISON), _LIST, "remove"),
        **each(changes(patterns.SORTING), _LIST, "sort"),
        **_dict_rules("builtins.dict"),
        **_dict_rules("collections.OrderedDict"),
        **_dict_rules("collections.defaultdict"),
        "collections.defaultdict.__init__": stores(patterns.CALLBACKS, _refill_defaultdict),
        **each(_ON_PROXY, "builtins.mappingproxy", _OF_ANY_CONTAINER + _OF_MAPPINGS),
        **methods(
            pure(_ANY_USE),
            "builtins",
            "dict_keys dict_values dict_items odict_keys odict_values odict_items",
            _OF_ANY_CONTAINER + _OF_SETS,
        ),
        **methods(
            pure(patterns.HASHED_ITEMS), "builtins", "set frozenset", _OF_ANY_CONTAINER + _OF_SETS
        ),
        **each(_CONTAINS, "builtins", "set.__contains__ frozenset.__contains__"),
        **each(changes(patterns.HASH, _change_member), _SET, "add discard remove"),
        **each(
            stores(patterns.HASHED_ITEMS),
            _SET,
            "clear update difference_update intersection_update symmetric_difference_update"
            " __init__ __ior__ __iand__ __isub__ __ixor__",
        ),
        **each(changes(patterns.ITEMS), _SET, "pop"),
        # These change what they are called on, and an outside one is in a state that is hidden.
        **methods(pure(_ANY_USE), "collections", "deque", _OF_ANY_CONTAINER + _OF_QUEUES),
        **each(pure(patterns.ITEMS), "collections.deque", "append appendleft pop popleft"),
        **methods(pure(patterns.TEXT), "builtins", "bytearray", _OF_BYTE_ARRAYS),
        **each(changes(patterns.CONTENTS, _refill_namespace), "types.SimpleNamespace", "__init__"),
        **each(changes(patterns.HASHED_ITEMS), "_collections", "_count_elements"),
        **iterators(
            pure(patterns.ITEMS),
            "builtins",
            "list_iterator tuple_iterator range_iterator dict_keyiterator dict_valueiterator"
            " dict_itemiterator set_iterator",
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
