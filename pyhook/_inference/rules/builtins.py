"""What the builtin functions and the methods of scalars read."""

from __future__ import annotations

import builtins
import types
from typing import Any

from pyhook._call import Arguments, Keywords
from pyhook._inference import patterns, protocols
from pyhook._inference.record import calls, items
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import (
    IGNORE,
    OUTPUT,
    AccessPattern,
    CallHandler,
    Rule,
    RuleKind,
    RuleTable,
    Stop,
    each,
    effect,
)
from pyhook._state import attributes, classes, objects
from pyhook._state.effects import EffectKind
from pyhook._state.objects import is_a
from pyhook.guards._lookups import MISSING


def pure(access: AccessPattern, handler: CallHandler | None = None) -> Rule:
    return Rule(RuleKind.PURE, access, handler=handler)


def by_name(handler: CallHandler) -> Rule:
    return Rule(RuleKind.EFFECT, reason="goes by a name that is computed", handler=handler)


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


def _len(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    items.measure(recorder, args[0])


def _isinstance(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    classes.check_instance(recorder, *args)


def _issubclass(recorder: Recorder, _: object, args: Arguments, __: Keywords) -> None:
    classes.check_subclass(recorder, *args)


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
    if recorder.is_opaque(recorder.traits(type(args[0])).library):
        recorder.compared[id(place)] = place  # a traced graph cannot hold an address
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
    recorder.read_opaque(args[0], patterns.NOTHING)  # an outside one is in a state that is hidden


def stop_watching(_: Recorder, function: Any, *__: object) -> None:
    raise Stop(f"calls {objects.short_name(function)}, which takes over tracing")


_EXCEPTIONS = " ".join(
    name
    for name, value in vars(builtins).items()
    if isinstance(value, type) and issubclass(value, BaseException)
)

ITERATOR_METHODS = "__iter__ __next__ __length_hint__"


def methods(rule: Rule, module: str, classes: str, names: str) -> dict[str, Rule | CallHandler]:
    """Table rows for these classes, and for the same methods of each."""
    rows = (f"{cls}.{name}" for cls in classes.split() for name in names.split())
    return each(rule, module, " ".join((classes, *rows)))


RULES = RuleTable(
    "builtins",
    # Their instances hold nothing that can change, so every method reads only its arguments.
    names={
        **each(pure(patterns.ARITHMETIC), "builtins", "int float complex range"),
        **each(pure(patterns.TEXT), "builtins", "str bytes"),
    },
    functions={
        **each(pure(patterns.ARITHMETIC), "builtins", "abs round"),
        **each(pure(patterns.ARITHMETIC), "builtins", "divmod pow sum bin hex oct chr ord"),
        **each(pure(patterns.TEXT), "builtins", "repr ascii format"),
        **each(pure(patterns.TEMPLATE, _format), "builtins.str", "format format_map"),
        **each(pure(patterns.SORTING), "builtins", "min max sorted"),
        **methods(pure(patterns.CALLBACKS), "builtins", "map filter", ITERATOR_METHODS),
        **each(pure(AccessPattern(protocols.ITERATION | protocols.TRUTH)), "builtins", "any all"),
        **methods(pure(patterns.ITEMS), "builtins", "zip enumerate reversed", ITERATOR_METHODS),
        **each(pure(patterns.ITEMS, _first_items), "builtins", "next"),
        **each(pure(patterns.SORTING, _iter), "builtins", "iter"),
        **each(pure(patterns.TRUTH), "builtins", "bool"),
        **each(pure(patterns.TRUTH, _len), "builtins", "len"),
        **each(pure(patterns.HASH), "builtins", "hash"),
        **each(pure(patterns.INDEX), "builtins", "slice slice.indices"),
        **each(pure(patterns.INSTANCE_CHECK, _isinstance), "builtins", "isinstance"),
        **each(pure(patterns.INSTANCE_CHECK, _issubclass), "builtins", "issubclass"),
        **each(pure(patterns.CALLABLE, _callable), "builtins", "callable"),
        **each(pure(patterns.HASH, _id), "builtins", "id"),
        **each(pure(patterns.NOTHING, _bases_of_instance), "builtins.type", "__instancecheck__"),
        **each(pure(patterns.NOTHING, _bases), "builtins.type", "__subclasscheck__ mro"),
        **each(pure(patterns.CALLBACKS, _type_call), "builtins.type", "__call__"),
        **methods(
            pure(patterns.NOTHING, _generator),
            "builtins",
            "generator coroutine",
            "send throw close __iter__ __next__ __await__",
        ),
        **each(by_name(_getattr), "builtins", "getattr hasattr"),
        **each(by_name(_setattr), "builtins", "setattr delattr"),
        **each(by_name(_vars), "builtins", "vars"),
        **each(by_name(_globals), "builtins", "globals"),
        **each(by_name(_descriptor_get), "builtins", "property.__get__ member_descriptor.__get__"),
        **each(by_name(_descriptor_get), "builtins", "getset_descriptor.__get__"),
        **each(IGNORE, "builtins", "super function.__get__"),
        **methods(pure(patterns.TEXT), "builtins", _EXCEPTIONS, "__repr__ __str__"),
        **methods(
            Rule(RuleKind.STORES, patterns.NOTHING), "builtins", _EXCEPTIONS, "__init__ add_note"
        ),
        **methods(IGNORE, "builtins", _EXCEPTIONS, "__new__ with_traceback"),
        **each(IGNORE, "builtins.object", "__new__ __init__ __init_subclass__ __subclasshook__"),
        **each(pure(patterns.HASH), "builtins.object", "__eq__ __ne__ __hash__"),
        **each(IGNORE, "builtins.object", "__lt__ __le__ __gt__ __ge__"),
        **each(pure(patterns.TEXT), "builtins.object", "__repr__ __str__ __format__"),
        **each(
            pure(patterns.REDUCTION), "builtins.object", "__reduce_ex__ __reduce__ __getstate__"
        ),
        **methods(pure(patterns.COMPARISON), "types", "GenericAlias UnionType", "__eq__ __or__"),
        **each(OUTPUT, "builtins", "print"),
        **each(effect("reads input"), "builtins", "input"),
        **each(effect("runs code that is made at run time"), "builtins", "eval exec compile"),
        **each(effect("reads every local variable"), "builtins", "locals"),
        **each(effect("reads every attribute's name"), "builtins", "dir"),
        **each(stop_watching, "builtins", "breakpoint"),
    },
    objects={
        type: pure(patterns.NOTHING, _type),
        **dict.fromkeys(
            (
                object,
                property,
                staticmethod,
                classmethod,
                types.MethodType,
                types.MappingProxyType,
                types.GenericAlias,
            ),
            IGNORE,
        ),
    },
    by_identity=(types.GenericAlias, types.UnionType),
)
