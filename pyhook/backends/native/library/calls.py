"""Calls: a library function has its rules, and a helper written in Python is compiled in."""

from __future__ import annotations

import functools
import inspect
import itertools
import sysconfig
import types
from collections.abc import Collection, Sequence
from typing import Any

from pyhook.compiler import MISSING, class_lookup, unwrap

from ..frontend import protocols
from ..frontend.script import Script
from ..frontend.steps import CALLABLE_FIRST
from ..frontend.stubs import are_stand_ins
from ..ir.graph import FRAMES, STRUCTURE
from ..specialise import boxing, classes, generators, references
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.forms import CLOSURE, InstanceForm
from ..specialise.guesses import CACHED, ITEMS, Guess, generator_of, guess_of, is_mutable, is_named
from ..specialise.registry import (
    CALLABLES,
    LEAVE,
    TAKE_DEFERRED,
    Inline,
    function,
    instruction,
    rules_for,
    takes_deferred,
)
from ..specialise.state import MAX_DEPTH
from ..specialise.values import (
    NULL,
    Boxed,
    Deferred,
    Union,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_virtual,
    sole_guess,
)
from . import error_objects, inherited, keywords, owners, scans, sequences, subclasses
from .binding import bind

MAX_HELPER = 1000  # steps
# Outside loops, inlining saves one call, unless the helper has a loop or calls one that has.
_SMALL = 60
_WITH_VIRTUAL_ARGUMENTS = 200
_MOST_CALLED = 2500  # steps of all the helpers that are called natively
_MOST_SPREAD = 8  # items of a list that are passed one by one
_PACKS_ARGUMENTS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR
_CHAIN_ITEMS = itertools.chain.from_iterable
_signature = functools.lru_cache(256)(inspect.signature)


def split_operands(
    b: Builder, first: Value, second: Value, *arguments: Value
) -> tuple[Value, list[Value], dict[str, Value]]:
    """Those of a call, into the callee and the two kinds of arguments."""
    callee, owner = (first, second) if CALLABLE_FIRST or first is not NULL else (second, NULL)
    if type(owner) is Union and NULL in owner.options:
        raise Unsupported
    names = b.step.value or ()
    count = len(arguments) - len(names)
    given = [owner] * (owner is not NULL) + list(arguments[:count])
    return callee, given, dict(zip(names, arguments[count:], strict=True))


@instruction("CALL")
@takes_deferred
def _call(b: Builder, *operands: Value) -> Any:
    return dispatch(b, *split_operands(b, *operands))


def _required_count(callee: Value, named: Collection[str]) -> int | None:
    """The arguments that have no default are the likeliest to be given."""
    is_bound = is_virtual(callee, "method")
    guess = sole_guess(callee.children()[0] if is_bound else callee)
    if guess is not None and issubclass(type(guess.example), type):
        new, init = (class_lookup(guess.example, each) for each in ("__new__", "__init__"))
        guess, is_bound = guess_of(new.__func__ if type(new) is staticmethod else init), True
    if guess is None or type(guess.detail) is not types.CodeType:
        return None
    if guess.detail.co_flags & inspect.CO_VARARGS:
        return None
    function = (*guess.part("__func__"), guess)[0]
    defaults = sum(each.detail or 0 for each in function.part("__defaults__"))
    count: int = guess.detail.co_argcount - (is_bound or guess.cls is types.MethodType)
    skipped = guess.detail.co_argcount - count
    names = guess.detail.co_varnames[skipped : skipped + max(count - defaults, 0)]
    return next((index for index, name in enumerate(names) if name in named), len(names))


@instruction("CALL_FUNCTION_EX")
def _call_unpacked(b: Builder, first: Value, second: Value, packed: Value, *rest: Value) -> Any:
    named = {}
    if rest and rest[0] is not NULL:
        named = b.attempt(keywords.read, b, rest[0])
        named = {keywords.OTHERS: rest[0]} if named is None else named
    return spread(b, first if CALLABLE_FIRST else second, packed, named)


def _seen_length(b: Builder, packed: Guess) -> int | None:
    """A list that the code has made has none of its own, but the step before may have loaded it."""
    if packed.length is not None or b.step.name != "CALL_FUNCTION_EX":
        return packed.length
    script, index = b.frame.script, b.frame.index - 1
    seen = script.profile.get((index - (script.steps[index].name == "PUSH_NULL"), 0), ())
    return next((each.length for each in seen if each.cls is list), None)


def spread(b: Builder, callee: Value, packed: Value, named: dict[str, Value]) -> Any:
    """`callee(*packed, **named)`"""
    if (guess := sole_guess(packed)) is None or guess.cls not in (tuple, list):
        return None
    if (count := _required_count(callee, named) if guess.detail is None else guess.detail) is None:
        made = None if named else b.attempt(scans.over_all, b, callee, packed)
        made = made or b.attempt(dispatch, b, callee, [], {keywords.REST: packed, **named})
        count = _seen_length(b, guess)
        if made or count is None or count > _MOST_SPREAD:
            return made
    items = sequences.tuple_items(b, packed, count)
    if guess.cls is list and _required_count(callee, named) is None:  # No profile has their types.
        items = [
            x.expecting(guess.part(ITEMS)) if type(x) is Boxed and not x.guesses else x
            for x in items
        ]
    return dispatch(b, callee, items, named)


def dispatch(b: Builder, callee: Value, given: list[Value], named: dict[str, Value]) -> Any:
    if type(callee) is Virtual and callee.kind == "method":
        method, owner = callee.children()
        method = b.constant(callee.detail) if callee.detail else method
        return dispatch(b, method, [owner, *given], named)
    guess = sole_guess(callee)
    has_deferred = any(isinstance(each, Deferred) for each in (*given, *named.values()))
    if inherited.classes_of(callee) and not has_deferred:
        return special(b, "__call__", callee, *given, named=named)
    if guess is None or type(callee) not in (Boxed, Virtual):
        return None
    if type(callee) is not Boxed:
        is_function = is_virtual(callee, "function")
        if has_deferred:
            return None
        if is_function:
            return inline(b, callee, given, named)
        return special(b, "__call__", callee, *given, named=named)
    is_python = guess.cls in (types.FunctionType, types.MethodType) or is_mutable(guess.cls)
    is_python = is_python or (guess.cls is type and is_mutable(guess.example))
    if keywords.PACKED & named.keys() and (not is_python or rules_for(guess.example)):
        return None
    if guess.cls is types.BuiltinFunctionType and type(guess.detail) is tuple:
        return _bound_builtin(b, callee, guess, given, named)
    if guess.cls in CALLABLES:
        is_fit = not has_deferred and (not named or guess.cls in (functools.partial, CACHED))
        return CALLABLES[guess.cls](b, callee, given, **named) if is_fit else None
    rules = rules_for(guess.example) if guess.example is not MISSING else []
    if rules:
        b.callee = b.identify(callee)
        given = _with_fitting_owner(b.callee, given)
    for rule in rules:
        try:
            _signature(rule).bind(b, *given, **named)
        except TypeError:
            continue
        applies = not has_deferred or rule in TAKE_DEFERRED
        if applies and (result := b.attempt(rule, b, *given, **named)) is not None:
            return result
    if has_deferred and not rules and guess.cls is types.FunctionType and b.may_wait():
        is_plain = not guess.detail.co_flags & _PACKS_ARGUMENTS
        call = inline(b, callee, given, named) if is_plain else None
        return call if type(call) is Inline and not call.is_native else None
    if (rules and guess.cls is not types.MethodType) or has_deferred:
        return None
    if guess.cls is types.MethodType and guess.part("__func__"):
        pointer = b.narrow(callee, guess.cls)
        function = Boxed(
            b.load("ptr", pointer, "method.function"), guess.part("__func__"), is_safe=True
        )
        owner = Boxed(b.load("ptr", pointer, "method.self"), guess.part("__self__"), is_safe=True)
        return dispatch(b, function, [owner, *given], named)
    if issubclass(guess.cls, type):
        return _construct(b, callee, given, named)
    if guess.cls is types.FunctionType or is_named(guess.example):
        return inline(b, callee, given, named)
    return special(b, "__call__", callee, *given, named=named)


def _with_fitting_owner(callee: Any, given: list[Value]) -> list[Value]:
    """A site that calls several methods gives each of them the guesses for all."""
    owner = given[0] if given and type(callee) is types.MethodDescriptorType else None
    if type(owner) is not Boxed or len(owner.guesses) < 2:
        return given
    fitting = tuple(
        each for each in owner.guesses if classes.derives(each.cls, callee.__objclass__)
    )
    return [owner.expecting(fitting), *given[1:]] if fitting else given


def is_plain_class(cls: type) -> bool:
    """Whether it and all its bases but `object` are written in Python."""
    return cls is not object and all(map(is_mutable, cls.__mro__[:-1]))


def _construct(b: Builder, callee: Boxed, given: list[Value], named: dict[str, Value]) -> Any:
    cls = b.identify(callee)
    if not is_mutable(cls) or inspect.isabstract(cls):
        return None
    if type(cls) is not type:
        b.narrow(callee, type(cls))
        if classes.lookup(b, type(cls), "__call__") is dict:  # as for a `TypedDict`
            return dispatch(b, b.constant(dict), given, named)
        if not classes.inherits(b, type(cls), type, "__call__"):
            return special(b, "__call__", callee, *given, named=named)
    if type(class_lookup(cls, "__new__")) is staticmethod:
        if keywords.PACKED & named.keys():
            return None
        new = owners.function_in(b, classes.lookup(b, cls, "__new__"))
        kept = Virtual("tuple", *given, *named.values())
        inner = (
            None
            if any(map(has_iterator, kept.items))
            else inline(b, new, [b.constant(cls), *given], named)
        )
        return within(b, protocols.create, [b.constant(cls), kept, b.constant(tuple(named))], inner)
    if not named and (filled := subclasses.construct(b, cls, given)):
        return filled
    base = next(each for each in cls.__mro__ if not is_mutable(each))
    is_known = base in (object, list, dict, set) or base in error_objects.PLAIN
    if not is_known or not classes.inherits(b, cls, base, "__new__", "__del__"):
        return None
    classes.lookup(b, cls, "__abstractmethods__")
    init = classes.lookup(b, cls, "__init__")
    instance: Value | None = None
    is_default = init is class_lookup(base, "__init__")
    if is_default and (named or (given and base not in error_objects.PLAIN)):
        return None
    if base in error_objects.PLAIN:
        if keywords.REST in named or any(map(has_iterator, given)):
            return None
        instance, given = error_objects.allocate(b, cls, given)
        if is_default:
            return error_objects.initialise(b, base, instance, given) and instance
        named = {name: b.as_changed(each) for name, each in named.items()}
    elif base is object and is_plain_class(cls):
        instance = Virtual("instance", detail=InstanceForm(cls))
    elif base is not object:
        made = b.present(
            b.call("new_container", "ptr", b.run, b.object(cls), writes=FRAMES), "memory"
        )
        instance = Boxed(references.adopt(b, made), (Guess(cls, True),), is_safe=True)
    if is_default or instance is None:
        return instance
    return within(
        b, protocols.construct, [instance], inline(b, b.constant(init), [instance, *given], named)
    )


@function(object.__new__)
def _allocate(b: Builder, wanted: Value, /) -> Value | None:
    cls: Any = b.identify(wanted) if type(wanted) is Boxed else None
    if not issubclass(type(cls), type) or not is_plain_class(cls) or inspect.isabstract(cls):
        return None
    classes.lookup(b, cls, "__abstractmethods__")
    is_quiet = classes.inherits(b, cls, object, "__del__")
    return Virtual("instance", detail=InstanceForm(cls)) if is_quiet else None


@function(protocols.initialise)
def _initialise(b: Builder, made: Value, wanted: Any, given: Value, names: Any, /) -> Any:
    cls = class_guess(made)
    if cls is None or type(made) is Union or not is_virtual(given, "tuple"):
        return None
    if cls is not wanted.constant and not classes.is_subclass(b, cls, wanted.constant):
        return None
    owners.check_class(b, made)
    init = classes.lookup(b, cls, "__init__")
    if init is class_lookup(object, "__init__"):  # It takes anything, if `__new__` is another.
        return made if type(classes.lookup(b, cls, "__new__")) is staticmethod else None
    values, count = given.children(), len(given.children()) - len(names.constant)
    named = dict(zip(names.constant, values[count:], strict=True))
    inner = inline(b, b.constant(init), [made, *values[:count]], named)
    return within(b, protocols.construct, [made], inner)


@function(object.__init__)
def _initialise_nothing(b: Builder, _: Value, /) -> Value:
    return b.constant(None)


@function(protocols.after_refusal, protocols.odd_length, protocols.odd_result)
def _seldom(b: Builder, *_: Value) -> Any:
    return None if b.has_failed("rare") else LEAVE


def within(
    b: Builder, protocol: Any, arguments: list[Value], inner: Inline | Value | None
) -> Inline | None:
    """The call of a special method, inside what CPython does around it.

    That cannot be done for a generator function that has given its generator already.
    """
    script, callee = b.task.script_of(protocol.__code__, ""), b.constant(protocol)
    if type(inner) is not Inline or script is None or type(callee) is not Boxed:
        return None
    start = next(index for index, step in enumerate(script.steps) if step.name == "CALL")
    return Inline(callee, script, arguments, start, inner=inner)


def _bound_builtin(
    b: Builder, callee: Boxed, guess: Guess, given: list[Value], named: dict[str, Value]
) -> Any:
    """Such as `append = items.append`."""
    method = b.constant(class_lookup(*guess.detail))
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
    return dispatch(b, method, [owner, *given], named)


@functools.cache
def _installed() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    return "<frozen ", *(paths[name] for name in ("stdlib", "purelib", "platlib"))


def package_of(function: types.FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


def is_compilers(function: types.FunctionType) -> bool:
    """Such as what a decorated callee runs when it misses."""
    return package_of(function) == "pyhook" and not are_stand_ins(function.__globals__)


def is_foreign(function: types.FunctionType, package: str) -> bool:
    """Another package's code, such as `logging`'s, is compiled only once it has run often."""
    is_own = package_of(function) == package or are_stand_ins(function.__globals__)
    return not is_own and function.__code__.co_filename.startswith(_installed())


def _dispatches(script: Script) -> bool:
    """Whether one of its steps has found three or more functions to call."""
    kinds = types.FunctionType, types.MethodType
    return any(len(seen) > 2 and seen[0].cls in kinds for seen in list(script.profile.values()))


def _is_inlined(b: Builder, script: Script, has_virtual: bool) -> bool:
    task, size = b.task, b.task.size_of(script)
    if (
        any(frame.script is script for frame in b.state.frames)
        or len(b.state.frames) >= MAX_DEPTH - 2
    ):
        return False
    if script in task.generic_helpers or b.inlined + size > task.inlining_budget:
        return size <= _SMALL // 4 and task.inlining_budget > 0
    if b.function.is_comparer:
        return size <= _WITH_VIRTUAL_ARGUMENTS
    if not task.runs(script)[0]:
        return size <= (MAX_HELPER if b.state.loops or script.steps[0].reaches_loop else _SMALL)
    if has_virtual:
        return size <= _WITH_VIRTUAL_ARGUMENTS
    if _dispatches(script) and _dispatches(b.frame.script):  # The copies would multiply.
        return False
    return size <= _SMALL and task.feedback.inlined_sizes.get(script, 0) <= 2 * _SMALL


def _is_called_natively(b: Builder, script: Script) -> bool:
    task, size = b.task, b.task.size_of(script)
    needs_frame = script in task.framed or script in task.feedback.framed
    if needs_frame or size > MAX_HELPER:
        return False
    is_recursive = any(frame.script is script for frame in b.state.frames)
    is_made = script in task.helpers or script in task.feedback.links
    is_wanted = is_recursive or task.runs(script)[0] > 0
    return is_made or (is_wanted and task.called + size <= _MOST_CALLED)


def inline(
    b: Builder, callee: Value, given: Sequence[Value], named: dict[str, Value] | None = None
) -> Any:
    guess, named, b.profiled = sole_guess(callee), dict(named or {}), ()
    if type(callee) is Boxed and guess is not None and unwrap(guess.example) is not guess.example:
        callee = b.constant(unwrap(b.identify(callee)))
        guess = sole_guess(callee)
    if guess is None or guess.cls is not types.FunctionType:
        return None
    code, values = guess.detail, [*given, *named.values()]
    is_comprehension = code.co_varnames[:1] == (".0",)
    if not is_comprehension and any(map(has_iterator, values)):
        if b.is_unseen or not b.task.runs(b.frame.script)[0]:
            return None
        callee, *values = boxing.with_real_iterators(b, callee, *values)
        given, named = values[: len(given)], dict(zip(named, values[len(given) :], strict=True))
    if code.co_flags & inspect.CO_GENERATOR:
        b.expected = [generator_of(guess)]
        fused = b.attempt(_fuse, b, callee, guess, given, dict(named))
        return fused or _make_generator(b, callee, guess, given, named)
    if (script := _script_for(b, guess)) is None:
        return None
    if script in b.task.feedback.compiled_apart and not is_comprehension and b.site[0].is_counted:
        return None
    has_virtual = any(boxing.identities_in(each) for each in (callee, *values))
    is_free = is_comprehension and type(callee) is Virtual and len(b.state.frames) < MAX_DEPTH - 2
    if is_free or _is_inlined(b, script, has_virtual):
        callee = _checked(b, callee, guess)
        return entering(callee, script, bind(b, callee, list(given), named))
    if (
        not _is_called_natively(b, script)
        or any(map(has_iterator, values))
        or type(callee) is Virtual
    ):
        return None
    callee = _checked(b, callee, guess)
    assert type(callee) is Boxed
    return Inline(callee, script, bind(b, callee, list(given), named), is_native=True)


def _script_for(b: Builder, function: Guess) -> Script | None:
    has_example = function.example is not MISSING and not b.function.is_comparer
    if has_example and is_foreign(function.example, b.task.package):
        script = b.task.known_script(function.detail)
        if script is None or not b.task.runs(script)[0]:
            return None
    return b.task.script_of(function.detail, "")


def _is_consumed(b: Builder) -> bool:
    """Whether a loop or a builtin is about to take the call's result."""
    following = b.frame.script.steps[b.frame.index + 1 : b.frame.index + 3]
    is_numbered = [each.name for each in following] == ["LOAD_CONST", "CALL"]  # by `enumerate`
    consumer = following[is_numbered]
    if b.step.name != "CALL" or consumer.name != "CALL":
        return "GET_ITER" in (b.step.name, consumer.name) and b.step.name in ("GET_ITER", "CALL")
    first = b.frame.script.variables + consumer.depth - consumer.pops
    callees = b.frame.slots[first : first + 1 + (b.frame.slots[first] is NULL)]
    return not any(_keeps_iterator(x) for each in callees for x in guesses_for(each))


def _keeps_iterator(callee: Guess) -> bool:
    cls = callee.example if callee.cls is type and not is_mutable(callee.example) else type
    return (
        callee.cls is types.FunctionType
        or cls in (zip, map, filter)
        or cls.__module__ == "itertools"
        or (callee.cls is types.BuiltinFunctionType and callee.example == _CHAIN_ITEMS)
    )


def _fuse(
    b: Builder, callee: Value, guess: Guess, given: Sequence[Value], named: dict[str, Value]
) -> Any:
    if len(b.state.frames) >= MAX_DEPTH - 2:
        return None
    is_looped_over = b.frame.script.steps[b.frame.index + 1].name == "GET_ITER"
    if guess.detail.co_name == "<genexpr>" and not is_looped_over:
        is_plain = len(given) == 1 and not named
        return Virtual("generator", _checked(b, callee, guess), *given) if is_plain else None
    script = _script_for(b, guess)
    if script is None or not (generators.may_fuse(b, script) and _is_consumed(b)):
        return None
    is_small = b.task.size_of(script) <= generators.MOST_STEPS
    is_recursive = any(frame.script is script for frame in b.state.frames)
    if is_recursive or not is_small or b.inlined > b.task.inlining_budget:
        return None
    callee = _checked(b, callee, guess)
    return entering(callee, script, bind(b, callee, list(given), named))


def _make_generator(
    b: Builder, callee: Value, guess: Guess, given: Sequence[Value], named: dict[str, Value]
) -> Value:
    callee = _checked(b, callee, guess)
    values = boxing.with_real_iterators(b, callee, *bind(b, callee, list(given), named))
    function, *parameters = boxing.lend(b, *values)
    operands = b.run, function, b.buffer(*parameters), len(parameters)
    made = b.present(b.call("new_generator", "ptr", *operands, writes=FRAMES), "memory")
    guesses = (generator_of(guess),)
    return Boxed(references.adopt(b, made), guesses, (), types.GeneratorType, is_safe=True)


def _checked(b: Builder, callee: Value, guess: Guess) -> Value:
    if type(callee) is not Boxed:
        return callee
    pointer = b.narrow(callee, types.FunctionType)
    if (key := ("code", pointer.root, id(guess.detail))) not in b.state.memo:
        actual = b.load("ptr", pointer, "function.code", STRUCTURE)
        is_same = b.binary("icmp eq", actual, b.object(guess.detail))
        b.remember(key, b.check(is_same, "type", callee))
    is_constant = pointer.name == "object"
    pointer = pointer if is_constant else b.after(b.state.memo[key], pointer)
    return Boxed(pointer, (guess,), checked=types.FunctionType)


def entering(callee: Value, script: Script, arguments: list[Value]) -> Inline:
    """A virtual function's frame needs only its maker's globals, once it has the cells."""
    if type(callee) is Boxed:
        return Inline(callee, script, arguments)
    assert type(callee) is Virtual
    maker, closure = callee.items[0], callee.detail.field(callee, CLOSURE)
    cells = closure.children() if closure else ()
    assert type(maker) is Boxed
    gap = script.variables - script.is_fold - len(cells) - len(arguments)
    return Inline(maker, script, [*arguments, *[NULL] * gap, *cells], int(bool(cells)))


def start_generator(b: Builder, source: Value) -> Inline | None:
    """Fuses a generator expression that has turned out to have no fold."""
    if not is_virtual(source, "generator") or len(b.state.frames) >= MAX_DEPTH - 2:
        return None
    callee, iterator = source.children()
    script = b.task.script_of(guesses_for(callee)[0].detail, "")
    if script is None or not generators.may_fuse(b, script):
        return None
    return entering(callee, script, [iterator])


def special(
    b: Builder, name: str, owner: Value, *arguments: Value, named: dict[str, Value] | None = None
) -> Any:
    cls = class_guess(owner)
    if cls is None and (method := b.attempt(inherited.special_method, b, owner, name)):
        return inline(b, method, [owner, *arguments], named)
    if cls is None or not is_mutable(cls) or type(owner) not in (Boxed, Virtual):
        return None
    if type(unwrap(class_lookup(cls, name))) is not types.FunctionType:
        return None
    if type(owner) is Boxed:
        b.narrow(owner, cls)
    return inline(b, b.constant(classes.lookup(b, cls, name)), [owner, *arguments], named)
