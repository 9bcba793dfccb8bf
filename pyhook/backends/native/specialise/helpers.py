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
from . import boxing, catching, frames, merging, references
from .builder import Builder, are_numbers
from .guesses import ITEMS, Guess, distinct
from .links import Link
from .profiles import as_seen
from .registry import Inline
from .shapes import snapshot
from .state import Frame, State
from .task import Task
from .values import (
    NULL,
    Boxed,
    Raw,
    Scalar,
    Union,
    Value,
    Virtual,
    guesses_for,
    is_virtual,
    options_of,
)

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
    check = b.check(b.binary("icmp ne", value.tag, value.options.index(NULL)), "raise")
    return _without(b, value, NULL, check)


def _without(b: Builder, value: Union, option: Value, check: Op | None = None) -> Value:
    """After a test that it is one of the others."""
    options = tuple(fenced(b, each, check) for each in value.options if each is not option)
    if len(options) == 1:
        return options[0]
    is_later = b.cast("zext", b.binary("icmp sgt", value.tag, value.options.index(option)), "i64")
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
    def __init__(self, task: Task, script: Script, parameters: Value, earlier: Link | None) -> None:
        """It starts from an earlier one's templates, so that it may take that one's place."""
        self.name, self.script, self.earlier = f"helper{len(task.helpers)}", script, earlier
        self.word = task.table.add(self, None, 0)  # for its link, or a comparer's code
        # A template of the function and its arguments.
        self.parameters = _as_learnt(task, earlier.interface.parameters if earlier else parameters)
        self.result = earlier.interface.result if earlier else None
        self.version = 0  # of those two
        self.function: Function | None = None
        self.calls: dict[Helper, int] = {}  # the versions that its function was built for
        self.links: dict[Link, None] = {}
        self.scripts: set[Script] = set()
        self.built_for: Hashable = None  # the parameters' signature
        self.is_settled = self.is_being_built = self.is_comparer = False

    def widened(self, template: Value | None, value: Value) -> Value:
        wider = value if template is None else merging.join(template, value)
        if template is None or merging.signature(wider) != merging.signature(template):
            self.version += 1
        return wider


def _as_learnt(task: Task, template: Value) -> Value:
    """A helper's own checks tell what else its callers give it."""
    if type(template) is Boxed:
        learnt = (x for origin in template.origins for x in task.feedback.seen.get(origin, ()))
        guesses = template.guesses and distinct([*template.guesses, *learnt])
        return template.expecting(guesses)
    children = [_as_learnt(task, each) for each in template.children()]
    if type(template) is Virtual:
        return Virtual(template.kind, *children, detail=template.detail)
    return Union(template.tag, tuple(children)) if type(template) is Union else template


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


def _argument(b: Builder, value: Value, script: Script, place: int) -> Value:
    """With the profile's guesses, so that another call seldom widens the parameter."""
    seen, is_opaque = script.profile.get((-1, place), ()), place in script.opaque.variables
    if place in script.opaque.identified and any(
        type(each) is Scalar for each in options_of(value)
    ):
        value = boxing.box_number(b, value)
    value = boxing.shared_number(b, value) if is_opaque else value
    if type(value) is not Boxed:
        return value
    if not is_opaque and are_numbers(value) and (number := b.plain_number(value)):
        return number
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


def helper_for(task: Task, script: Script, arguments: Value, earlier: Link | None = None) -> Helper:
    if script not in task.helpers:
        task.helpers[script] = Helper(task, script, arguments, earlier)
        task.called += task.size_of(script)
    helper: Helper = task.helpers[script]
    helper.parameters = helper.widened(helper.parameters, arguments)
    return helper


def _conformed(b: Builder, value: Value, template: Value) -> Value:
    if type(template) is not Boxed:
        return value
    if type(value) is Scalar and value.original is not MISSING:
        return Boxed(b.object(value.original), guesses_for(value), (), value.type.cls, True)
    if type(value) is Boxed and [each.cls for each in value.guesses] == [template.checked]:
        cls = value.guesses[0].cls
        return Boxed(b.narrow(value, cls), value.guesses, value.origins, cls, value.is_safe)
    return value


def _words_for(b: Builder, link: Link, arguments: Value) -> list[Op] | None:
    """None unless the code that is there takes these arguments."""
    parameters = link.interface.parameters
    pairs = zip(arguments.children(), parameters.children(), strict=True)
    arguments = Virtual("tuple", *(_conformed(b, value, wanted) for value, wanted in pairs))
    return merging.flatten(b, arguments, parameters) if link.takes(arguments) else None


def _use(b: Builder, link: Link) -> Op:
    b.links[link] = None
    return b.leaf("object", "ptr", b.task.table.add(link, None, link.address))


def _find(
    b: Builder, call: Inline, arguments: Value, walk: Any
) -> tuple[Op, list[Op], Value | None]:
    """The address of the helper's link, the words of its arguments, and its result's template."""
    task, script = b.task, call.script
    link: Link | None = task.feedback.links.get(script)
    if link and script not in task.helpers and (words := b.attempt(_words_for, b, link, arguments)):
        return _use(b, link), words, link.interface.result
    helper = helper_for(task, script, arguments, link)
    try:
        settle(b, helper, call, walk)
    except frames.NeedsFrame:
        # With a profile, a later compile may do without the frame.
        (task.feedback.framed if task.runs(script)[0] else task.framed).add(script)
        helper.is_settled = helper.is_being_built = False
        raise
    b.calls.setdefault(helper, helper.version)
    is_itself = helper.function is b.function
    address = b.const(0, "ptr") if is_itself else b.leaf("object", "ptr", helper.word)
    return address, merging.flatten(b, arguments, helper.parameters), helper.result


def _arguments(b: Builder, script: Script, function: Value, values: list[Value]) -> Virtual:
    given = (_argument(b, x, script, place) for place, x in enumerate(boxing.escape(b, *values)))
    return Virtual("tuple", function, *given)


def _invoke(b: Builder, link: Op, words: list[Op], template: Value) -> Value:
    # The real frame may hold the operands for the whole call, and lets go of them afterwards.
    displaced, b.state.displaced = b.state.displaced, []
    layout = merging.layout(template)
    detail = [word[0] for word in layout], sum(each.script.is_counted for each in b.state.frames)
    invoke = b.emit("invoke", "void", link, *words, detail=detail, writes=EVERYTHING & ~STRUCTURE)
    invoke.check, invoke.state = Check(b.site, "after"), snapshot(b.state)
    b.state.anchor, b.state.displaced = None, displaced
    parts = [b.emit("part", word[0], invoke, detail=place) for place, word in enumerate(layout)]
    result = merging.rebuild(template, iter(parts).__next__)
    for part, (_, is_reference) in zip(parts, layout, strict=True):
        if is_reference:
            references.adopt(b, part, result.pointers.get(part, True))
    return result


def call_natively(b: Builder, call: Inline, walk: Any) -> bool:
    """Goes on to the next step. False if the helper turns out to need a frame."""
    arguments = _arguments(b, call.script, call.function, call.arguments)
    try:
        link, words, template = _find(b, call, arguments, walk)
    except frames.NeedsFrame:
        return False
    if template is None and b.has_failed("no result"):  # It returns only by way of a handler.
        b.task.feedback.framed.add(call.script)
        return False
    if template is None:
        b.leave("no result")
        return True
    references.before_freeing(b)
    references.secure(b, [arguments])
    b.state.pop(b.step.pops)
    if (result := _without_errors(b, _invoke(b, link, words, template))) is not None:
        b.state.push(*[as_seen(b, result)][: b.step.pushes])
        b.walk.go_to(b.frame.index + 1)
    return True


def _without_errors(b: Builder, result: Value) -> Value | None:
    """Sends each error that the helper may have passed on to its handler."""
    while passed := next((x for x in options_of(result) if is_virtual(x, "passed")), None):
        assert type(passed) is Virtual
        if type(result) is not Union:
            catching.take_passed(b, passed)
            return None
        state, site = b.state, b.site
        is_other = b.binary("icmp ne", result.tag, result.options.index(passed))
        others, b.block = b.branch(is_other, likely=True)
        b.state = state.copy()
        catching.take_passed(b, fenced(b, passed))  # type: ignore[arg-type]
        b.block, b.state, b.site = others, state, site
        result = _without(b, result, passed)
    return result


def forward(b: Builder, link: Link) -> bool | None:
    """Makes a function's start no more than a call of the code that it has as a helper."""
    frame = b.frame
    if any(is_virtual(each, "passed") for each in options_of(link.interface.result)):
        return None
    arguments = _arguments(b, link.script, frame.function, frame.slots[: link.script.parameters])
    if (words := _words_for(b, link, arguments)) is None:
        return None
    b.state.frames = []  # At an exit, the helper's frame is the outermost.
    result = boxing.own(b, _invoke(b, _use(b, link), words, link.interface.result))
    references.release(b, b.state.owned)
    b.block.close(Op("return", "void", [result]))
    return True


def _build(caller: Builder, helper: Helper, call: Inline, walk: Any) -> None:
    function = helper.function = Function(helper.name)
    function.results, function.is_comparer = [], helper.is_comparer
    b = Builder(caller.task, function)
    b.task.builders.append(b)
    helper.calls, helper.links, helper.scripts = b.calls, b.links, b.scripts
    helper.built_for = merging.signature(helper.parameters)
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
