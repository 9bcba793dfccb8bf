"""What a call reads before any Python frame starts, or in code that is not followed."""

import functools
import types
from typing import Any

from pyhook import _core
from pyhook._call import Arguments, Keywords
from pyhook._inference import patterns, protocols
from pyhook._inference.record import writes
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import UNKNOWN, RuleKind
from pyhook._state import attributes, contents, functions, objects
from pyhook._state.effects import EffectKind
from pyhook._state.objects import is_a
from pyhook._state.traits import parts_of
from pyhook.guards._lookups import MISSING

_MAX_WRAPPERS = 100
_FILLED_BY_INIT = (list, dict, set, BaseException)  # Their __new__ ignores its arguments.


def call(recorder: Recorder, function: Any, args: Arguments, kwargs: Keywords) -> None:
    for _ in range(_MAX_WRAPPERS):
        cls = type(function)
        if cls is types.FunctionType:  # The rest is done when its frame starts.
            if id(function) in recorder.tracked:
                functions.read_field(recorder, function, "__code__")
                recorder.awaited = function
            return
        if cls is types.MethodDescriptorType or cls is types.WrapperDescriptorType:
            _call_natively(recorder, function, args, kwargs)
            return
        caller = recorder.class_attribute(cls, "__call__")
        if caller is MISSING:
            return
        if type(caller) is not types.WrapperDescriptorType:
            binds = not is_a(caller, (staticmethod, types.BuiltinFunctionType))
            function, args = caller, (function, *args) if binds else args
        elif cls is types.MethodType:
            function, args = function.__func__, (function.__self__, *args)
        elif is_a(function, (_core.Dispatcher, _core.BoundDispatcher, staticmethod)):
            (function,) = parts_of(function, recorder.traits(cls))
        elif is_a(function, functools.partial):
            contents.read_items(recorder, function.keywords)
            args = (*contents.read_items(recorder, function.args), *args)
            function, kwargs = function.func, function.keywords | kwargs
        elif is_a(function, type):
            instantiate(recorder, function, args, kwargs)
            return
        else:
            function, receiver = objects.unbind(function)
            _call_natively(recorder, function, (*receiver, *args), kwargs)
            return
    recorder.add_effect(EffectKind.CALL, f"through more than {_MAX_WRAPPERS} wrappers")


def instantiate(recorder: Recorder, cls: type, args: Arguments, kwargs: Keywords) -> None:
    """Follows `type.__call__`."""
    if _core.is_python_class(cls):
        names = sorted(protocols.CONSTRUCTION)
        found = {name: recorder.class_attribute(cls, name) for name in names}
        if recorder.rule(cls)[0] is UNKNOWN:
            base = objects.native_base(cls)
            first = found["__init__" if issubclass(base, _FILLED_BY_INIT) else "__new__"]
            if base is object or is_a(first, (types.FunctionType, staticmethod)):
                return
            cls = base
    _apply_rule(recorder, cls, args, kwargs)


def _call_natively(recorder: Recorder, function: Any, args: Arguments, kwargs: Keywords) -> None:
    slot = function.__name__ if type(function) is types.WrapperDescriptorType else None
    if slot == "__getattribute__":
        recorder.follow(args[0], attributes.read_natively(recorder, function.__objclass__, *args))
    elif slot in ("__setattr__", "__delattr__"):
        writes.attribute(recorder, *(*args, MISSING)[:3])
    else:
        _apply_rule(recorder, function, args, kwargs)


def _reads_only_metadata(recorder: Recorder, function: object, args: Arguments) -> bool:
    library = recorder.traits(type(args[0])).library if args else None
    is_named = is_a(function, (types.FunctionType, *objects.C_METHODS))
    return library is not None and is_named and function.__name__ in library.metadata  # type: ignore[attr-defined]


def _apply_rule(recorder: Recorder, function: Any, args: Arguments, kwargs: Keywords) -> None:
    rule, library = recorder.rule(function)
    kind = rule.kind
    if rule.on_call is not None:
        rule.on_call(recorder, function, args, kwargs)
    elif kind is RuleKind.IGNORE or _reads_only_metadata(recorder, function, args):
        return
    elif recorder.is_pure(rule, library):
        recorder.guard_modes(library)
        recorder.read_all_opaque((*args, *kwargs.values()), rule.access_of(function))
    elif kind is RuleKind.QUERY:
        _query(recorder, function, args, kwargs)
    elif kind is RuleKind.WRITES or kind is RuleKind.STORES:
        first_read = 1 if kind is RuleKind.STORES else 0
        recorder.read_all_opaque((*args[first_read:], *kwargs.values()), rule.access)
        writes.container(recorder, args[0])
    else:
        reason = rule.reason or "may read or change more than its arguments"
        recorder.add_effect(EffectKind.CALL, objects.dotted_name(function), reason)


def _query(recorder: Recorder, function: Any, args: Arguments, kwargs: Keywords) -> None:
    label = f"{objects.short_name(function)}()"
    can_pass = all(recorder.is_value(each) or recorder.place_of(each) for each in args)
    if not (can_pass and recorder.all_values(list(kwargs.values()))):
        subject = f"{label} with an object that a guard cannot pass again"
        recorder.add_effect(EffectKind.CALL, subject)
        return
    asked = functools.partial(function, **kwargs) if kwargs else function
    result = recorder.query(asked, *args, label=label)
    if not recorder.is_value(result) and result is not asked(*args):
        recorder.read_opaque(result, patterns.CONTENTS)  # The call gets a copy that is not tracked.


def enter_unfollowed(recorder: Recorder, function: types.FunctionType, bound: list[Any]) -> None:
    """Applies the rule for a Python function that is not followed."""
    rule = recorder.rule(function)[0]
    if rule.on_call is None and rule.kind is not RuleKind.QUERY:
        # The rule covers the function's own defaults, so they need no guards.
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        own = {id(each) for each in defaults if id(each) not in recorder.tracked}
        bound = [None if id(each) in own else each for each in bound]
    _apply_rule(recorder, function, *_arguments_of(function.__code__, bound))


def _arguments_of(code: types.CodeType, bound: list[Any]) -> tuple[Arguments, Keywords]:
    """A call that would bind these parameters."""
    named = code.co_argcount + code.co_kwonlyargcount
    args = tuple(bound[: code.co_argcount])
    kwargs = dict(zip(code.co_varnames[len(args) : named], bound[len(args) : named], strict=True))
    for starred in bound[named:]:
        if type(starred) is tuple:
            args += starred
        elif type(starred) is dict:
            kwargs |= starred
    return args, kwargs
