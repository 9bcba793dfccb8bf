"""Recursive and large helpers, which are called natively, and small services for the walk.

Such a helper has no frame. When it exits, each native caller spills its own state and returns, and
the run-time then builds all their frames on the heap. So no recursion can fill the C stack.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from pyhook.compiler import MISSING, Refusal

from ..frontend.script import Script
from ..ir.graph import EVERYTHING, FRAMES, STRUCTURE, Check, Function, Op
from . import boxing, frames, merging, references
from .builder import Builder, are_numbers
from .guesses import ITEMS, Guess, distinct
from .profiles import as_seen
from .registry import Inline
from .shapes import snapshot
from .state import Frame, State
from .task import Task
from .values import NULL, Boxed, Raw, Scalar, Union, Value, Virtual, guesses_for

MAX_PASSES = 30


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

    if type(option) is Boxed and option.pointer.name != "object":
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
        self.version = 0  # of those two
        self.function: Function | None = None
        self.calls: dict[Helper, int] = {}  # the versions that its function was built for
        self.built_for: Hashable = None  # the parameters' signature
        self.is_settled = self.is_being_built = self.is_comparer = False

    def widened(self, template: Value | None, value: Value) -> Value:
        wider = value if template is None else merging.join(template, value)
        if template is None or merging.signature(wider) != merging.signature(template):
            self.version += 1
        return wider


def reached(calls: dict[Helper, int]) -> list[Helper] | None:
    """All that these calls lead to. None if one has to be built again."""
    found: dict[Helper, None] = {}
    pending = list(calls.items())
    while pending:
        helper, version = pending.pop()
        is_built = helper.is_settled and helper.built_for == merging.signature(helper.parameters)
        if helper.version != version or not (is_built or helper.is_being_built):
            return None
        if helper not in found and not helper.is_being_built:
            found[helper] = None
            pending += helper.calls.items()
    return list(found)


def _argument(b: Builder, value: Value, seen: tuple[Guess, ...], is_opaque: bool) -> Value:
    """With the profile's guesses, so that another call seldom widens the parameter."""
    value = boxing.shared_number(b, value) if is_opaque else value
    if type(value) is not Boxed:
        return value
    if (
        not is_opaque
        and are_numbers(value)
        and (number := b.attempt(lambda: b.without_identity(b.any_number(value))))
    ):
        return number  # type: ignore[no-any-return]
    return Boxed(value.pointer, seen, value.origins) if seen else value


def settle(b: Builder, helper: Helper, call: Inline, walk: Any) -> None:
    task, was_settled = b.task, b.task.is_settled
    try:
        for _ in range(MAX_PASSES):
            if reached({helper: helper.version}) is not None:
                return
            task.is_settled = helper.is_being_built = True
            _build(b, helper, call, walk)
            helper.is_settled, helper.is_being_built = task.is_settled, False
        raise Refusal("the types of a helper's variables keep changing", guards=[])
    finally:
        task.is_settled = was_settled


def helper_for(task: Task, script: Script, arguments: Value) -> Helper:
    if script not in task.helpers:
        task.helpers[script] = Helper(f"helper{len(task.helpers)}", arguments)
        task.called += task.size_of(script)
    helper: Helper = task.helpers[script]
    helper.parameters = helper.widened(helper.parameters, arguments)
    return helper


def call_natively(b: Builder, call: Inline, walk: Any) -> bool:
    """False if the helper turns out to need a frame."""
    task, script = b.task, call.script
    given = (
        _argument(b, each, script.profile.get((-1, place), ()), place in script.opaque.variables)
        for place, each in enumerate(boxing.escape(b, *call.arguments))
    )
    arguments = Virtual("tuple", call.function, *given)
    helper = helper_for(task, script, arguments)
    try:
        settle(b, helper, call, walk)
    except frames.NeedsFrame:
        # With a profile, a later compile may do without the frame.
        (task.feedback.framed if task.runs(script)[0] else task.framed).add(script)
        helper.is_settled = helper.is_being_built = False
        return False
    b.calls.setdefault(helper, helper.version)
    if helper.result is None:
        b.leave("leave")
        return True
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
    b.state.push(*[as_seen(b, result)][: b.step.pushes])
    return True


def _build(caller: Builder, helper: Helper, call: Inline, walk: Any) -> None:
    function = helper.function = Function(helper.name)
    function.results, function.is_comparer = [], helper.is_comparer
    b = Builder(caller.task, function)
    b.task.builders.append(b)
    helper.calls, helper.built_for = b.calls, merging.signature(helper.parameters)
    function.parameters = [
        b.leaf("parameter", word[0], place)
        for place, word in enumerate(merging.layout(helper.parameters))
    ]
    callee, *arguments = merging.rebuild(
        helper.parameters, iter(function.parameters).__next__
    ).children()
    assert type(callee) is Boxed
    callee = call.function if helper.is_comparer else callee
    b.state, b.site = State([Frame(call.script, callee, arguments)]), (call.script, 0)
    if not helper.is_comparer:
        b.check(b.emit("poll", "i1", writes=FRAMES), "poll")
        b.check(b.emit("has_room", "i1", writes=FRAMES), "recursion")
    body = walk(b)
    body.run()
    returns = []
    for b.block, b.state, value in body.returns:
        (real,) = boxing.escape(b, value)
        returns.append((b.block, b.state, real))
        helper.result = helper.widened(helper.result, real)
    if helper.result is not None:
        layout = merging.layout(helper.result)
        function.results = [word[0] for word in layout]
        for b.block, b.state, value in returns:
            words = merging.flatten(b, value, helper.result)
            pairs = zip(words, layout, strict=True)
            references.conform(b, [(each, True) for each, word in pairs if word[1]])
            b.block.close(Op("return", "void", words))
