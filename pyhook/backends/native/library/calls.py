"""Calls: a library function has its rules, and a helper written in Python is compiled in."""

from __future__ import annotations

import functools
import inspect
import sysconfig
import types
from collections.abc import Sequence
from typing import Any

from pyhook.compiler import MISSING, class_lookup, unwrap

from ..frontend import folds
from ..frontend.script import Script
from ..frontend.steps import CALLABLE_FIRST
from ..ir.graph import STRUCTURE
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import Guess, guess_of, is_named
from ..specialise.registry import TAKE_DEFERRED, Inline, instruction, rules_for, takes_deferred
from ..specialise.values import (
    NULL,
    Boxed,
    Deferred,
    Union,
    Value,
    Virtual,
    has_iterator,
    sole_guess,
)
from . import sequences

MAX_DEPTH = 8  # frames, which has to stay below the run-time's margin for recursion
MAX_HELPER = 1000  # steps
# Outside loops, inlining saves one call, unless the helper has a loop or calls one that has.
_MAX_HELPER_OUTSIDE_LOOPS = 60
_signature = functools.lru_cache(256)(inspect.signature)


@instruction("CALL")
@takes_deferred
def _call(b: Builder, first: Value, second: Value, *arguments: Value) -> Any:
    callee, owner = (first, second) if CALLABLE_FIRST or first is not NULL else (second, NULL)
    if type(callee) is not Boxed or (type(owner) is Union and NULL in owner.options):
        return None
    names = b.step.value or ()
    count = len(arguments) - len(names)
    given = [owner] * (owner is not NULL) + list(arguments[:count])
    return _dispatch(b, callee, given, dict(zip(names, arguments[count:], strict=True)))


def _dispatch(b: Builder, callee: Boxed, given: list[Value], named: dict[str, Value]) -> Any:
    guess = sole_guess(callee)
    if guess is None:
        return None
    if guess.cls is types.BuiltinFunctionType and type(guess.detail) is tuple:
        return _bound_builtin(b, callee, guess, given, named)
    has_deferred = any(isinstance(each, Deferred) for each in (*given, *named.values()))
    rules = rules_for(guess.example) if guess.example is not MISSING else []
    if rules:
        b.callee = b.identify(callee)
    for rule in rules:
        try:
            _signature(rule).bind(b, *given, **named)
        except TypeError:
            continue
        applies = not has_deferred or rule in TAKE_DEFERRED
        if applies and (result := b.attempt(rule, b, *given, **named)) is not None:
            return result
    if rules or has_deferred:
        return None
    if guess.cls is types.MethodType and guess.part("__func__"):
        pointer = b.narrow(callee, guess.cls)
        function = Boxed(
            b.load("ptr", pointer, "method.function"), guess.part("__func__"), is_safe=True
        )
        owner = Boxed(b.load("ptr", pointer, "method.self"), guess.part("__self__"), is_safe=True)
        return inline(b, function, [owner, *given], named)
    if guess.cls is types.FunctionType or is_named(guess.example):
        return inline(b, callee, given, named)
    return None if named else special(b, "__call__", callee, *given)


def _bound_builtin(
    b: Builder, callee: Boxed, guess: Guess, given: list[Value], named: dict[str, Value]
) -> Any:
    """Such as `append = items.append`."""
    method = b.constant(vars(guess.detail[0]).get(guess.detail[1]))
    if type(method) is not Boxed or not rules_for(method.constant):
        return None
    pointer = b.narrow(callee, guess.cls)
    wanted = b.load("ptr", method.pointer, "descriptor.definition")
    check = b.check(
        b.binary("icmp eq", b.load("ptr", pointer, "builtin.definition"), wanted), "type", callee
    )
    owner = Boxed(
        b.load("ptr", b.after(check, pointer), "builtin.self"), guess.part("__self__"), is_safe=True
    )
    return _dispatch(b, method, [owner, *given], named)


@functools.cache
def _installed() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    return "<frozen ", *(paths[name] for name in ("stdlib", "purelib", "platlib"))


def _is_worth_inlining(b: Builder, guess: Guess) -> bool:
    """Another package's code, such as `logging`'s, would only add generic forms to compile."""
    if guess.example is MISSING or guess.example.__globals__ is vars(folds):
        return True
    package = str(guess.example.__globals__.get("__name__")).partition(".")[0]
    return package == b.task.package or not guess.detail.co_filename.startswith(_installed())


def _fits_budget(b: Builder, script: Script) -> bool:
    size, task = len(script.steps), b.task
    if any(frame.script is script for frame in b.state.frames):
        return size <= MAX_HELPER and task.inlining_budget > 0
    if script in task.generic_helpers or task.inlined + size > task.inlining_budget:
        return False
    has_loop = script.steps[0].reaches_loop
    return size <= (MAX_HELPER if b.state.loops or has_loop else _MAX_HELPER_OUTSIDE_LOOPS)


def inline(
    b: Builder, callee: Boxed, given: Sequence[Value], named: dict[str, Value] | None = None
) -> Any:
    guess = sole_guess(callee)
    if guess is not None and unwrap(guess.example) is not guess.example:
        callee = b.constant(unwrap(b.identify(callee)))  # type: ignore[assignment]
        guess = sole_guess(callee)
    if guess is None or guess.cls is not types.FunctionType or not _is_worth_inlining(b, guess):
        return None
    code = guess.detail
    is_comprehension = code.co_varnames[:1] == (".0",)
    if not is_comprehension and any(map(has_iterator, (*given, *(named or {}).values()))):
        return None
    is_generator = code.co_name == "<genexpr>" and code.co_flags & inspect.CO_GENERATOR
    script = None if is_generator else b.task.script_of(code, "")
    if len(b.state.frames) >= MAX_DEPTH:
        return None
    if not is_generator and (script is None or not _fits_budget(b, script)):
        return None
    pointer = b.narrow(callee, types.FunctionType)
    actual = b.load("ptr", pointer, "function.code", STRUCTURE)
    check = b.check(b.binary("icmp eq", actual, b.object(code)), "type", callee)
    function = Boxed(b.after(check, pointer), (guess,), checked=types.FunctionType)
    if script is None:
        return Virtual("generator", function, *given) if len(given) == 1 and not named else None
    return Inline(function, script, _bind(b, function, list(given), dict(named or {})))


def descriptor(b: Builder, owner: Boxed, finder: str, name: str, example: Any) -> Boxed:
    found = b.present(
        b.call(
            finder, "ptr", b.name_cache(name, class_guess(owner)), owner.pointer, reads=STRUCTURE
        )
    )
    return Boxed(found, (guess_of(example),), is_safe=True)


def special(b: Builder, name: str, owner: Value, *arguments: Value) -> Any:
    found = class_lookup(class_guess(owner) or object, name)
    if type(found) is not types.FunctionType or type(owner) is not Boxed:
        return None
    return inline(b, descriptor(b, owner, "find_in_class", name, found), [owner, *arguments])


def _bind(b: Builder, function: Boxed, given: list[Value], named: dict[str, Value]) -> list[Value]:
    guess = function.guesses[0]
    code = guess.detail
    count, has_rest = code.co_argcount, code.co_flags & inspect.CO_VARARGS
    if code.co_flags & inspect.CO_VARKEYWORDS or (len(given) > count and not has_rest):
        raise Unsupported

    def field(name: str, attribute: str) -> Boxed:
        pointer = b.present(b.load("ptr", function.pointer, f"function.{name}", STRUCTURE))
        return Boxed(pointer, guess.part(attribute))

    bound = given[:count]
    for index in range(len(bound), count + code.co_kwonlyargcount):
        name = code.co_varnames[index]
        if name in named and index >= code.co_posonlyargcount:
            bound.append(named.pop(name))
        elif index < count:
            defaults = field("defaults", "__defaults__")
            size = defaults.guesses[0].detail if defaults.guesses else None
            bound += sequences.tuple_items(b, defaults, size or 0, index - count)
        else:
            defaults = field("keyword_defaults", "__kwdefaults__")
            guesses = defaults.guesses[0].part((name,)) if defaults.guesses else ()
            found = b.call(
                "find_item", "ptr", b.name_cache(name), defaults.pointer, reads=STRUCTURE
            )
            bound.append(b.boxed(b.present(found), guesses, name, is_safe=True))
    if named:
        raise Unsupported
    return bound + [Virtual("tuple", *given[count:])] * bool(has_rest)
