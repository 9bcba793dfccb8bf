"""Calls of Python functions, which are compiled along with their caller."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Mapping, Sequence

from llvmlite import ir

from pyhook.compiler import Refusal

from .. import _kinds as k
from .._blueprint import ENTRY_SYMBOL, Location
from .._scope import ABSENT, ROOT
from . import sites, words
from .emitter import Emitter, Unreachable
from .program import Callee, Instance, Program
from .words import WORD, WORDS, Value


def read_outside(e: Emitter, path: k.Path) -> Value:
    scope = e.program.scope
    kind = scope.read(path)
    if kind == ABSENT:
        raise Refusal(f"{scope.places[path].label} is not defined")
    if isinstance(kind, k.Constant):
        return words.constant(kind.value)
    if isinstance(kind, k.Outside):
        return Value(kind)
    kind, offset = e.program.input(path, kind)
    return words.load(e.prologue, kind, e.prologue.gep(e.inputs, [WORD(offset)]))


def emit_entry(program: Program) -> k.Kind:
    """Emits the function that the kernel calls, and gives the kind of its result."""
    code = program.scope.object_at(ROOT).__code__
    function = ir.Function(program.module, ir.FunctionType(WORD, [WORDS] * 3), ENTRY_SYMBOL)
    e = Emitter(program, function, Location(ROOT, code.co_name, code.co_firstlineno))
    paths = {name: (("argument", index),) for index, name in enumerate(code.co_varnames)}
    arguments = {
        name: read_outside(e, at) for name, at in paths.items() if at in program.scope.reads
    }
    kind: k.Kind = k.NONE
    with contextlib.suppress(Unreachable):
        result = invoke(e, Callee(ROOT, code), arguments)
        kind = k.counted(result.kind)
        sites.check_boxable(e, kind)
        e.retain(result := e.convert(result, kind))
        words.store(e.builder, result, function.args[2])
        e.release_temporaries()
        e.builder.ret(e.builder.load(e.effects))
    e.finish()
    return kind


def invoke(e: Emitter, callee: Callee, arguments: Mapping[str, Value]) -> Value:
    """A compiled function takes (call, inputs, result, effects, depth, *parts), and gives the
    effects so far, or -1."""
    program, builder = e.program, e.builder
    packed = words.group("tuple", arguments.values())
    k.check_size(packed.kind)
    instance = Instance(callee, tuple((name, each.kind) for name, each in arguments.items()))
    if instance not in program.functions:
        signature = ir.FunctionType(
            WORD, [*[WORDS] * 3, WORD, WORD, *words.part_types(packed.kind)]
        )
        function = ir.Function(program.module, signature, f"f{len(program.functions)}")
        function.linkage = "internal"
        program.functions[instance] = function
        program.in_progress.add(instance)
        program.emit(program, instance, function)
        program.in_progress.remove(instance)
        program.scope.location = e.location
    elif instance in program.in_progress and instance not in program.recursive:
        program.recursive.add(instance)
        program.settled = False
    kind = program.kind_at(instance)
    result = e.prologue.alloca(WORD, max(k.width(kind), 1))
    leading = (e.call, e.inputs, result, builder.load(e.effects), builder.add(e.depth, WORD(1)))
    effects = builder.call(program.functions[instance], [*leading, *packed.parts])
    if kind == k.NEVER:
        e.fail()
        raise Unreachable
    e.fail_if(builder.icmp_signed("<", effects, WORD(0)))
    builder.store(effects, e.effects)
    return e.own(words.load(builder, kind, result))


def call(
    e: Emitter, function: Value, positional: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """Calls a function from outside, or a closure that the call has made."""
    if function.is_group("closure"):
        callee, captured = function.kind.detail, function.items
    else:
        path, captured = function.kind.path, []
        callee = Callee(path, e.program.scope.object_at(path).__code__)
    arguments = _bind(
        e, callee, positional, keywords, has_defaults=not function.is_group("closure")
    )
    arguments.update(zip(callee.code.co_freevars, captured, strict=False))
    if callee.code.co_name == "<genexpr>":
        return words.group("generator", arguments.values(), (callee, tuple(arguments)))
    return invoke(e, callee, arguments)


def _bind(
    e: Emitter,
    callee: Callee,
    positional: Sequence[Value],
    keywords: Mapping[str, Value],
    has_defaults: bool,
) -> dict[str, Value]:
    code = callee.code
    count = code.co_argcount
    names = code.co_varnames[: count + code.co_kwonlyargcount]
    given = dict(zip(names[:count], positional, strict=False))
    takes_rest = code.co_flags & inspect.CO_VARARGS
    by_name = set(names[code.co_posonlyargcount :]) - given.keys()
    if (len(positional) > count and not takes_rest) or not by_name.issuperset(keywords):
        raise Refusal(f"a call of {code.co_name} does not match its parameters")
    given.update(keywords)
    bound = {}
    for index, name in enumerate(names):
        if name in given:
            bound[name] = given[name]
        elif has_defaults:
            step = ("default", index - count) if index < count else ("keyword default", name)
            bound[name] = read_outside(e, (*callee.function, step))
        else:
            raise Refusal(f"a call of {code.co_name} lacks an argument")
    if takes_rest:
        bound[code.co_varnames[len(names)]] = words.group("tuple", positional[count:])
    return bound
