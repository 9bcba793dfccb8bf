"""What the standard library reads and does. Its Python code is followed unless it is listed."""

import _thread
import abc
import contextvars
import dataclasses
import enum
import functools
import gc
import operator
import re
import types
import weakref
from typing import Any

from pyhook._call import Arguments, Keywords
from pyhook._inference import patterns, protocols
from pyhook._inference.patterns import AccessPattern
from pyhook._inference.record import items, operations, writes
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import FOLLOW, IGNORE, OUTPUT, QUERY, TRUSTED, Rule, RuleKind, RuleTable
from pyhook._inference.rules.builtins import stop_recording
from pyhook._inference.rules.rows import changes, each, effect, iterators, methods, passing, pure
from pyhook._state import classes, contents, functions, objects
from pyhook._state.effects import EffectKind
from pyhook._state.objects import is_a
from pyhook._state.paths import Place, Step
from pyhook.guards._lookups import MISSING, DictLookupExpr

_CACHED: Any = type(functools.cache(len))
_ANY_OPERATOR = AccessPattern(protocols.ANY - protocols.CALL - protocols.TEXT)
_ANY_ASSIGNMENT = AccessPattern(_ANY_OPERATOR.protocols | protocols.ITEM_ASSIGNMENT)


def _abstract_instance(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    """The check is not followed, and it consults both the instance and the metaclass."""
    abstract, cls = args[0], type(args[1])
    checker = recorder.class_attribute(type(abstract), "__subclasscheck__")
    if recorder.class_attribute(cls, "__class__") is not vars(object)["__class__"]:
        reason = "computes its own __class__"
        recorder.add_effect(EffectKind.READ, f"a {objects.class_name(cls)}", reason, "tests")
    elif checker is not abc.ABCMeta.__subclasscheck__ and recorder.rule(checker)[0] is not _ALIAS:
        recorder.add_effect(EffectKind.CALL, objects.short_name(checker), "is not followed")
    else:
        classes.check_abstract(recorder, abstract, cls)


def _abstract_subclass(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    if is_a(args[1], type):
        classes.check_abstract(recorder, *args)


def _dereference(recorder: Recorder, reference: Any, *_: object) -> None:
    if (place := recorder.place_of(reference)) is not None:
        recorder.query(weakref.ref.__call__, reference, label=f"{place.label}()")


def _identical(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    operations.identical(recorder, None, args)


def _item_getter(recorder: Recorder, getter: Any, args: Arguments, _: Keywords) -> None:
    for key in getter.__reduce__()[1]:
        items.load(recorder, args[0], key)


def _attribute_names(getter: Any) -> frozenset[str]:
    return frozenset(name for dotted in getter.__reduce__()[1] for name in dotted.split("."))


def _signature(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    function = args[0].__func__ if type(args[0]) is types.MethodType else args[0]
    while type(function) is types.FunctionType:
        if recorder.place_of(function) is not None:
            functions.read_field(recorder, function, "__code__")
            functions.read_defaults(recorder, function)
            for name in ("__signature__", "__wrapped__"):
                recorder.read_attribute(function, name)
        function = function.__dict__.get("__wrapped__")
    if function is not None:
        recorder.add_effect(EffectKind.READ, f"the signature of {objects.short_name(function)}")


def _cache_key(cached: Any, marker: object, args: Arguments, kwargs: Keywords) -> object:
    """The key that functools makes in C."""
    typed = cached.cache_parameters()["typed"]
    if len(args) == 1 and not kwargs and not typed and type(args[0]) in (int, str):
        return args[0]
    named = (marker, *(part for pair in kwargs.items() for part in pair)) if kwargs else ()
    return (*args, *named, *(map(type, (*args, *kwargs.values())) if typed else ()))


def _cached_call(recorder: Recorder, cached: Any, args: Arguments, kwargs: Keywords) -> None:
    """A hit in an `lru_cache` reads the cache, and a miss writes to it."""
    place = recorder.place_of(cached)
    given = (*args, *kwargs.values())
    recorder.read_all_opaque(given, patterns.HASH)
    if place is None:
        return
    held = gc.get_referents(cached)
    after = len(held) - [each is cached.__wrapped__ for each in reversed(held)].index(True)
    cache = next(each for each in held[after - 2 :] if type(each) is dict)
    marker = next(each for each in held[after:] if type(each) is object)
    key = _cache_key(cached, marker, args, kwargs)
    if not all(contents.is_plain_key(recorder, each) for each in given) or key not in cache:
        recorder.unguardable(f"fills the cache of {place.label}", EffectKind.WRITE)
        return
    label = f"{place.label}()"
    if (id(cache), key) in recorder.seen:
        return
    recorder.seen.add((id(cache), key))
    if cached.cache_parameters()["maxsize"] is None:
        entry = DictLookupExpr(recorder.track_constant(cache, label).expr, key)
        recorder.track(cache[key], Place(entry, label, Step("computed", label)))
    else:  # A bounded cache keeps its results out of sight.
        recorder.query(lambda: cached(*args, **kwargs) if key in cache else MISSING, label=label)


def _recorded(on_call: Any, kind: RuleKind = RuleKind.EFFECT) -> Rule:
    return Rule(kind, patterns.NOTHING, "reads state that only a recording can guard", on_call)


_ATTRIBUTE_GETTER = Rule(RuleKind.PURE, AccessPattern(protocols.NONE), names=_attribute_names)
_SETS_CONTEXT = _recorded(passing(writes.context_variable, 1))
_WRITING_OPERATORS = (
    "setitem delitem iadd iand iconcat ifloordiv ilshift imatmul imod imul ior ipow irshift isub"
    " itruediv ixor"
)


def _take_lock(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    recorder.takes_lock |= recorder.place_of(args[0]) is not None


_TAKES_LOCK = dataclasses.replace(IGNORE, on_call=_take_lock)
_CLOCKS = (
    "time time_ns perf_counter perf_counter_ns monotonic monotonic_ns process_time process_time_ns"
    " thread_time thread_time_ns clock_gettime localtime gmtime strftime ctime asctime"
)
_MATH = (
    "acos acosh asin asinh atan atanh cos cosh exp isclose isfinite isinf isnan log log10 sin sinh"
    " sqrt tan tanh "
)
_REAL_MATH = (
    "atan2 cbrt ceil comb copysign degrees dist erf erfc exp2 expm1 fabs factorial floor fma fmod"
    " frexp fsum gamma gcd hypot isqrt lcm ldexp lgamma log1p log2 modf nextafter perm pow prod"
    " radians remainder sumprod trunc ulp"
)
_OPERATORS = (
    "abs add and_ concat contains countOf eq floordiv ge gt indexOf inv invert is_none is_not_none"
    " le length_hint lshift lt matmul mul ne neg not_ or_ pos pow rshift sub truediv truth xor"
)
_SEARCHES = "match fullmatch search findall finditer split sub subn"
_MATCHES = "end expand group groupdict groups span start __getitem__"
_UNICODE = "bidirectional category combining decimal digit east_asian_width name normalize numeric"
_PATTERNS = pure(AccessPattern(protocols.TEXT | protocols.CALL))


def _trusted(wanted: protocols.Protocols, names: str) -> Rule:
    """Python code that a scan cannot follow, with the attributes through which it reads more."""
    return Rule(RuleKind.TRUSTED, AccessPattern(wanted, names=frozenset(names.split())))


_ALIAS = _trusted(protocols.HASH | protocols.CALL | protocols.INSTANCE_CHECK, "__origin__ __args__")
_ALIAS_METHODS = (
    "__call__ __getattr__ __getitem__ __instancecheck__ __subclasscheck__ __eq__ __hash__ __repr__"
    " __iter__ __or__ __ror__ __setattr__ __init__"
)
_ENUM = _trusted(protocols.HASH, "_value_ _name_ _member_map_ _missing_ _value_repr_ fget")
_ENUM_METHODS = "__new__ __init__ __repr__ __str__ __format__ __hash__ _missing_"
_FLAG_METHODS = "__contains__ __iter__ __len__ __bool__ __or__ __and__ __xor__ __invert__"
_ENUM_CLASS_METHODS = (
    "__call__ __contains__ __getattr__ __getitem__ __iter__ __reversed__ __len__ __bool__ __repr__"
    " __members__ __setattr__ __delattr__"
)

RULES = RuleTable(
    "stdlib",
    names={
        "_random": effect("draws random numbers"),
        "posix": effect("calls the operating system"),
        "_io": effect("does input or output"),
        "pyhook": effect("acts on pyhook itself"),
        "pyhook._dispatch.models": FOLLOW,
    },
    functions={
        **each(pure(patterns.ARITHMETIC), "math", _MATH + _REAL_MATH),
        **each(pure(patterns.ARITHMETIC), "cmath", _MATH + "phase polar rect"),
        **each(pure(_ANY_OPERATOR), "_operator", _OPERATORS),
        **each(changes(_ANY_ASSIGNMENT), "_operator", _WRITING_OPERATORS),
        **each(pure(patterns.INDEX), "_operator", "index"),
        **each(pure(patterns.HASH, _identical), "_operator", "is_ is_not"),
        **each(pure(_ANY_OPERATOR, passing(items.load)), "_operator", "getitem"),
        **each(pure(AccessPattern(protocols.ANY)), "_operator", "call mod"),
        **each(pure(patterns.HASH), "operator", "itemgetter attrgetter"),
        "operator.itemgetter.__call__": pure(_ANY_OPERATOR, _item_getter),
        "operator.attrgetter.__call__": _ATTRIBUTE_GETTER,
        **iterators(
            pure(AccessPattern(patterns.SORTING.protocols | protocols.ARITHMETIC)),
            "itertools",
            "accumulate compress count dropwhile filterfalse groupby starmap takewhile"),
        **iterators(
            pure(patterns.ITEMS),
            "itertools",
            "chain islice zip_longest product cycle tee pairwise batched permutations combinations"
            " combinations_with_replacement"),
        "itertools.chain.from_iterable": pure(AccessPattern(protocols.ITERATION)),
        "itertools.repeat": pure(patterns.NUMBER),
        "_functools.reduce": pure(patterns.CALLBACKS),
        **each(pure(patterns.NOTHING), "functools", "partial partial.__new__"),
        "functools._lru_cache_wrapper.__call__": _recorded(_cached_call),
        **each(pure(patterns.SORTING), "_bisect", "bisect_left bisect_right"),
        **each(changes(patterns.SORTING), "_bisect", "insort_left insort_right"),
        **each(
            changes(patterns.SORTING),
            "_heapq",
            "heapify heappop heappush heappushpop heapreplace _heapify_max _heapreplace_max"
            " _heappop_max heapify_max heappop_max heappush_max heapreplace_max",
        ),
        **each(pure(patterns.TEXT), "_struct", "pack unpack calcsize"),
        **each(pure(patterns.TEXT), "unicodedata", _UNICODE),
        **each(_PATTERNS, "re", "compile escape " + _SEARCHES),
        **each(_PATTERNS, "re.Pattern", _SEARCHES),
        **each(_PATTERNS, "re.Match", _MATCHES),
        "abc.ABCMeta.__instancecheck__": _recorded(_abstract_instance, RuleKind.IGNORE),
        "abc.ABCMeta.__subclasscheck__": _recorded(_abstract_subclass, RuleKind.IGNORE),
        "_contextvars.ContextVar.get": _recorded(passing(writes.read_context_variable, 1)),
        **each(_SETS_CONTEXT, "_contextvars.ContextVar", "set reset"),
        "weakref.ReferenceType.__call__": _recorded(_dereference),
        **each(pure(patterns.NOTHING), "weakref.ReferenceType", "__new__ __init__"),
        "_weakref._remove_dead_weakref": changes(patterns.HASH),
        # A model's methods give the same with or without these, and a recording goes without.
        **each(IGNORE, "pyhook._dispatch.methods.Forward", "bound may_be_called_by"),
        **each(IGNORE, "pyhook._dispatch.methods", "is_being_recorded"),
        **each(IGNORE, "pyhook._dispatch.submodules.ModelForward", "during"),
        # These run wherever an object happens to die.
        **each(IGNORE, "weakref.WeakValueDictionary.__init__.<locals>", "remove"),
        **each(IGNORE, "weakref.WeakKeyDictionary.__init__.<locals>", "remove"),
        **each(IGNORE, "_weakrefset.WeakSet.__init__.<locals>", "_remove"),
        "importlib._bootstrap._find_and_load": _recorded(passing(functions.read_module, 1)),
        **each(IGNORE, "importlib._bootstrap", "_lock_unlock_module"),
        "inspect.signature": _recorded(_signature),
        **each(TRUSTED, "logging.Logger", "debug info warning error exception critical log"),
        **each(OUTPUT, "logging", "Logger._log"),
        **each(pure(patterns.NOTHING), "types.GenericAlias", "__new__"),
        **each(_ALIAS, "typing", "get_args get_origin _ProtocolMeta.__subclasscheck__"),
        **each(_ALIAS, "typing", "_tp_cache.<locals>.decorator.<locals>.inner"),
        **each(TRUSTED, "typing", "cast Any.__new__"),
        **each(TRUSTED, "typing._AnyMeta", "__instancecheck__ __repr__"),
        **methods(
            _ALIAS,
            "typing",
            "_BaseGenericAlias _GenericAlias _SpecialGenericAlias _UnionGenericAlias _SpecialForm"
            " _CallableType _CallableGenericAlias _TupleType _LiteralGenericAlias",
            _ALIAS_METHODS,
        ),
        **methods(_ENUM, "enum", "Enum Flag", f"{_ENUM_METHODS} {_FLAG_METHODS}"),
        **each(_ENUM, "enum.EnumType", _ENUM_CLASS_METHODS),
        **each(_ENUM, "enum.property", "__get__ __set__ __delete__"),
        **each(IGNORE, "_thread", "allocate_lock lock.__exit__ RLock.__exit__"),
        **each(_TAKES_LOCK, "_thread", "lock.__enter__ RLock.__enter__"),
        **each(QUERY, "_thread", "get_ident"),
        **each(QUERY, "_abc", "get_cache_token"),
        **each(QUERY, "sys", "getrecursionlimit getfilesystemencoding"),
        **each(pure(patterns.TEXT), "sys", "intern"),
        **each(pure(AccessPattern(frozenset({"__fspath__"}))), "posix", "fspath"),
        **each(stop_recording, "sys", "settrace"),
        **each(effect("reads the stack"), "sys", "_getframe exc_info exception"),
        **each(effect("reads the clock"), "time", _CLOCKS),
        **each(effect("reads the clock"), "datetime", "datetime.now date.today datetime.today"),
        **each(effect("waits"), "time", "sleep"),
        "io.open": effect("does input or output"),
        **each(OUTPUT, "_io.TextIOWrapper", "write flush"),
        "_warnings.warn": OUTPUT,
    },
    objects={weakref.ref: pure(patterns.NOTHING), _thread.LockType: IGNORE, _thread.RLock: IGNORE},
    value_types=(re.Pattern,),
    by_identity=(
        enum.Enum, contextvars.ContextVar, weakref.ref, _CACHED, _thread._local,
        operator.attrgetter, operator.itemgetter,
    ),
)  # fmt: skip
