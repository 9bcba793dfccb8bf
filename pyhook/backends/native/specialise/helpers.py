"""Recursive and large helpers, which are called natively, and small services for the walk.

Such a helper has no frame. When it exits, each native caller spills its own state and returns, and
the run-time then builds all their frames on the heap. So no recursion can fill the C stack.
"""

from __future__ import annotations

from typing import Any

from pyhook.compiler import MISSING

from ..ir.graph import EVERYTHING, FRAMES, STRUCTURE, Check, Function, Op
from . import boxing, frames, merging, references
from .builder import Builder, are_numbers
from .guesses import ITEMS, Guess, distinct
from .registry import Inline
from .shapes import snapshot
from .state import Frame, State
from .values import NULL, Boxed, Raw, Scalar, Union, Value, Virtual, guesses_for


def made_here(b: Builder, cls: type) -> Guess:
    """The guess for the lists that this site makes. It learns from what is stored."""
    return b.task.made.setdefault(b.context, Guess(cls))


def note_item(container: Value, item: Value) -> None:
    for guess in guesses_for(container):
        if guess.example is MISSING:
            guess.parts[ITEMS] = distinct(guess.part(ITEMS) + guesses_for(item))


def bound(b: Builder, value: Union) -> Value:
    """Checks that the variable has been assigned."""
    null = value.options.index(NULL)
    check = b.check(b.binary("icmp ne", value.tag, null), "raise")
    options = tuple(fenced(b, each, check) for each in value.options if each is not NULL)
    if len(options) == 1:
        return options[0]
    is_later = b.cast("zext", b.binary("icmp sgt", value.tag, null), "i64")
    return Union(b.binary("sub", value.tag, is_later), options)


def _is_variable(value: Value) -> bool:
    return type(value) is Scalar and value.part.known is None


def fenced(b: Builder, option: Value, check: Op | None = None) -> Value:
    """An option's words mean something only under its tag, so no use may move above the test."""

    def fence(op: Op) -> Op:
        return b.after(check, op) if check else b.here(op)

    if type(option) is Boxed and option.pointer.block is not None:
        return merging.rebuild(option, lambda: fence(option.pointer))
    if type(option) is Virtual:
        items = (
            Scalar(x.type, *map(fence, x.parts)) if _is_variable(x) else fenced(b, x, check)
            for x in option.items
        )
        return Virtual(option.kind, *items, detail=option.detail)
    return Raw(fence(option.part)) if type(option) is Raw and option.part.type == "ptr" else option


class Helper:
    def __init__(self, name: str, parameters: Value) -> None:
        self.name = name
        self.parameters = parameters  # a template of the function and its arguments
        self.result: Value | None = None
        self.function: Function | None = None  # of this pass


def _widen(b: Builder, template: Value | None, value: Value) -> Value:
    wider = value if template is None else merging.join(template, value)
    if template is None or merging.signature(wider) != merging.signature(template):
        b.task.is_settled = False
    return wider


def call_natively(b: Builder, call: Inline, walk: Any) -> None:
    task, script = b.task, call.script
    given = (
        (are_numbers(each) and b.attempt(lambda x: b.without_identity(b.number(x)), each)) or each
        for each in boxing.escape(b, *call.arguments)
    )
    arguments = Virtual("tuple", call.function, *given)
    helper = task.helpers.setdefault(script, Helper(f"helper{len(task.helpers)}", arguments))
    helper.parameters = _widen(b, helper.parameters, arguments)
    if helper.function is None:
        try:
            _build(b, helper, call, walk)
        except frames.NeedsFrame:
            task.feedback.failed.add((script, "frame"))
            task.is_settled, helper.result = False, None
    if helper.result is None:
        b.leave("leave")
        return
    words = merging.flatten(b, arguments, helper.parameters)
    references.before_freeing(b)
    references.secure(b, [arguments])
    b.state.pop(b.step.pops)
    # The real frame may hold the operands for the whole call, and lets go of them afterwards.
    displaced, b.state.displaced = b.state.displaced, []
    machines = [word[0] for word in merging.layout(helper.result)]
    depth = sum(each.script.is_counted for each in b.state.frames)
    detail = helper.name, machines, depth
    invoke = b.emit("invoke", "void", *words, detail=detail, writes=EVERYTHING & ~STRUCTURE)
    invoke.check, invoke.state = Check(b.site, "after"), snapshot(b.state)
    b.state.anchor, b.state.displaced = None, displaced
    parts = [b.emit("part", each, invoke, detail=place) for place, each in enumerate(machines)]
    result = merging.rebuild(helper.result, iter(parts).__next__)
    for part, (_, is_reference) in zip(parts, merging.layout(helper.result), strict=True):
        if is_reference:
            references.adopt(b, part, result.pointers.get(part, True))
    b.state.push(*[result][: b.step.pushes])


def _build(caller: Builder, helper: Helper, call: Inline, walk: Any) -> None:
    function = helper.function = Function(helper.name)
    function.results = []
    b = Builder(caller.task, function)
    function.parameters = [
        b.leaf("parameter", word[0], place)
        for place, word in enumerate(merging.layout(helper.parameters))
    ]
    callee, *arguments = merging.rebuild(
        helper.parameters, iter(function.parameters).__next__
    ).children()
    assert type(callee) is Boxed
    b.state, b.site = State([Frame(call.script, callee, arguments)]), (call.script, 0)
    b.check(b.emit("poll", "i1", writes=FRAMES), "poll")
    b.check(b.emit("has_room", "i1", writes=FRAMES), "recursion")
    b.task.called += b.task.size_of(call.script)
    body = walk(b)
    body.run()
    returns = []
    for b.block, b.state, value in body.returns:
        (real,) = boxing.escape(b, value)
        returns.append((b.block, b.state, real))
        helper.result = _widen(b, helper.result, real)
    if helper.result is not None:
        layout = merging.layout(helper.result)
        function.results = [word[0] for word in layout]
        for b.block, b.state, value in returns:
            words = merging.flatten(b, value, helper.result)
            pairs = zip(words, layout, strict=True)
            references.conform(b, [(each, True) for each, word in pairs if word[1]])
            b.block.close(Op("return", "void", words))
