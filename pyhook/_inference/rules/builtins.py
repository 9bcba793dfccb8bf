"""What the builtin functions and the methods of scalars read."""

import builtins
import types
from typing import Any

from pyhook._call import Arguments, Keywords
from pyhook._inference import patterns, protocols
from pyhook._inference.patterns import AccessPattern
from pyhook._inference.record import calls, items
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import IGNORE, OUTPUT, OnCall, Rule, RuleKind, RuleTable, Stop
from pyhook._inference.rules.rows import each, effect, iterators, methods, passing, pure, stores
from pyhook._state import attributes, classes, objects
from pyhook._state.effects import EffectKind
from pyhook._state.objects import is_a
from pyhook.guards._lookups import MISSING


def _by_name(on_call: OnCall) -> Rule:
    return Rule(RuleKind.EFFECT, reason="goes by a name that is computed", on_call=on_call)


def _getattr(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    recorder.read_attribute(args[0], str.__str__(args[1]))


def _setattr(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    recorder.write_attribute(args[0], str.__str__(args[1]), (*args, MISSING)[2])


def _vars(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    if args:
        recorder.read_attribute(args[0], "__dict__")
    else:
        recorder.add_effect(EffectKind.CALL, "vars()", "reads every local variable")


def _globals(recorder: Recorder, *_: object) -> None:
    recorder.activation.scope.read_namespace(recorder)


def _bases_of_instance(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    recorder.guard_bases(type(args[1]))


def _bases(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    recorder.guard_bases(args[-1])


def _callable(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    recorder.class_attribute(type(args[0]), "__call__")


def _type(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    if len(args) != 1:
        recorder.unguardable("defines a class")


def _type_call(recorder: Recorder, _: object, args: Arguments, kwargs: Keywords) -> None:
    calls.instantiate(recorder, args[0], args[1:], kwargs)


def _id(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    if (place := recorder.place_of(args[0])) is None:
        return
    module = objects.module_name(recorder.activation.scope.function)
    if recorder.is_opaque(recorder.traits(type(args[0])).library):
        recorder.compared[id(place)] = place  # A traced graph cannot hold an address.
    elif any(module in library.compares_ids for library in recorder.rules.libraries):
        recorder.compared[id(place)] = place
    else:
        recorder.pin(place)


def _iter(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    recorder.read_all_opaque(args, patterns.ITEMS if len(args) == 1 else patterns.SORTING)


def _first_items(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    recorder.read_all_opaque(args[:1], patterns.ITEMS)


def _format(recorder: Recorder, _: object, args: Arguments, kwargs: Keywords) -> None:
    recorder.read_all_opaque((*args, kwargs), patterns.of_template(args[0]))


def _descriptor_get(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    descriptor, owner = args[:2]
    if is_a(descriptor, property):
        recorder.call(property.__dict__["fget"].__get__(descriptor), (owner,), {})
    elif owner is not None:
        attributes.read_field(recorder, descriptor, owner, descriptor.__name__)


def _generator(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    recorder.read_opaque(args[0], patterns.NOTHING)  # An outside generator's state is hidden.


def stop_recording(_: Recorder, function: Any, *__: object) -> None:
    raise Stop(f"calls {objects.short_name(function)}, which takes over tracing")


_EXCEPTIONS = " ".join(
    name
    for name, value in vars(builtins).items()
    if isinstance(value, type) and issubclass(value, BaseException)
)


RULES = RuleTable(
    "builtins",
    # Their instances hold nothing that can change, so every method reads only its arguments.
    names={
        **each(pure(patterns.ARITHMETIC), "builtins", "int float complex range"),
        **each(pure(patterns.TEXT), "builtins", "str bytes"),
    },
    functions={
        **each(
            pure(patterns.ARITHMETIC), "builtins", "abs round divmod pow sum bin hex oct chr ord"
        ),
        **each(pure(patterns.TEXT), "builtins", "repr ascii format"),
        **each(pure(patterns.TEMPLATE, _format), "builtins.str", "format format_map"),
        **each(pure(patterns.SORTING), "builtins", "min max sorted"),
        **iterators(pure(patterns.CALLBACKS), "builtins", "map filter"),
        **each(pure(AccessPattern(protocols.ITERATION | protocols.TRUTH)), "builtins", "any all"),
        **iterators(pure(patterns.ITEMS), "builtins", "zip enumerate reversed"),
        "builtins.next": pure(patterns.ITEMS, _first_items),
        "builtins.iter": pure(patterns.SORTING, _iter),
        "builtins.bool": pure(patterns.TRUTH),
        "builtins.len": pure(patterns.TRUTH, passing(items.measure, 1)),
        "builtins.hash": pure(patterns.HASH),
        **each(pure(patterns.INDEX), "builtins", "slice slice.indices"),
        "builtins.isinstance": pure(patterns.INSTANCE_CHECK, passing(classes.check_instance)),
        "builtins.issubclass": pure(patterns.INSTANCE_CHECK, passing(classes.check_subclass)),
        "builtins.callable": pure(patterns.CALLABLE, _callable),
        "builtins.id": pure(patterns.HASH, _id),
        **each(pure(patterns.NOTHING, _bases_of_instance), "builtins.type", "__instancecheck__"),
        **each(pure(patterns.NOTHING, _bases), "builtins.type", "__subclasscheck__ mro"),
        **each(pure(patterns.CALLBACKS, _type_call), "builtins.type", "__call__"),
        **methods(
            pure(patterns.NOTHING, _generator),
            "builtins",
            "generator coroutine",
            "send throw close __iter__ __next__ __await__",
        ),
        **each(_by_name(_getattr), "builtins", "getattr hasattr"),
        **each(_by_name(_setattr), "builtins", "setattr delattr"),
        "builtins.vars": _by_name(_vars),
        "builtins.globals": _by_name(_globals),
        **each(_by_name(_descriptor_get), "builtins", "property.__get__ member_descriptor.__get__"),
        **each(_by_name(_descriptor_get), "builtins", "getset_descriptor.__get__"),
        **each(IGNORE, "builtins", "super function.__get__"),
        **methods(pure(patterns.TEXT), "builtins", _EXCEPTIONS, "__repr__ __str__"),
        **methods(stores(patterns.NOTHING), "builtins", _EXCEPTIONS, "__init__ add_note"),
        "builtins.property.__init__": stores(patterns.NOTHING),
        **methods(IGNORE, "builtins", _EXCEPTIONS, "__new__ with_traceback"),
        **each(IGNORE, "builtins.object", "__new__ __init__ __init_subclass__ __subclasshook__"),
        **each(pure(patterns.HASH), "builtins.object", "__eq__ __ne__ __hash__"),
        **each(IGNORE, "builtins.object", "__lt__ __le__ __gt__ __ge__"),
        **each(pure(patterns.TEXT), "builtins.object", "__repr__ __str__ __format__"),
        **each(
            pure(patterns.REDUCTION), "builtins.object", "__reduce_ex__ __reduce__ __getstate__"
        ),
        **methods(pure(patterns.COMPARISON), "types", "GenericAlias UnionType", "__eq__ __or__"),
        "builtins.print": OUTPUT,
        "builtins.input": effect("reads input"),
        **each(effect("runs code that is made at run time"), "builtins", "eval exec compile"),
        "builtins.locals": effect("reads every local variable"),
        "builtins.dir": effect("reads every attribute's name"),
        "builtins.breakpoint": stop_recording,
    },
    objects={
        type: pure(patterns.NOTHING, _type),
        **dict.fromkeys((object, property, staticmethod, classmethod), IGNORE),
        **dict.fromkeys((types.MethodType, types.MappingProxyType, types.GenericAlias), IGNORE),
    },
    by_identity=(types.GenericAlias, types.UnionType),
)
