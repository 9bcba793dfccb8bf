"""Builds the SSA form for a function's start, a loop's header in a running frame, or a helper."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from pyhook.compiler import Refusal

from . import library, live_frames
from .frontend.script import Script
from .ir.graph import FRAMES, Function
from .specialise import helpers, references
from .specialise.builder import Builder
from .specialise.frames import NeedsFrame
from .specialise.guesses import Guess, guess_of
from .specialise.helpers import Helper
from .specialise.links import Interface, Link
from .specialise.outside import FUNCTION
from .specialise.registry import Inline
from .specialise.sizes import Restart
from .specialise.state import CURRENT, Frame, State
from .specialise.task import Task
from .specialise.values import Boxed, Value
from .specialise.walk import Walk

_WORTH_SHARING = 500  # lines of LLVM's text


@dataclasses.dataclass(eq=False)
class Part:
    """One function of a compile."""

    function: Function
    scripts: set[Script]  # its own, and those that are inlined into it
    calls: list[Link] = dataclasses.field(default_factory=list)
    link: Link | None = None  # These two are a helper's.
    interface: Interface | None = None
    word: int = 0  # of the table, which is to hold a comparer's code


def _part_of(task: Task, helper: Helper) -> Part:
    assert helper.function is not None and helper.result is not None
    part = Part(helper.function, helper.scripts, word=helper.word)
    if not helper.is_comparer:
        part.interface = Interface.of(helper.parameters, helper.result)
        earlier = helper.earlier
        is_same = earlier is not None and earlier.interface.promises == part.interface.promises
        part.link = earlier if earlier and is_same else Link(helper.script, part.interface)
        task.table.words[helper.word] = part.link.address
    return part


def _parts(task: Task, b: Builder, called: list[Helper]) -> list[Part]:
    """A helper that always exits is never called."""
    made = {each: _part_of(task, each) for each in called if each.result is not None}
    entry = Part(b.function, b.scripts)
    sources: list[tuple[Builder | Helper, Part]] = [(b, entry), *made.items()]
    for source, part in sources:
        own = (made[each].link for each in source.calls if each in made)
        part.calls = [*source.links, *filter(None, own)]
    return [entry, *made.values()]


def _build(task: Task, walk: Callable[[Builder], None]) -> list[Part]:
    """Walks the script until the types at the headers of its loops stop changing."""
    library.load()
    has_restarted = False
    for _ in range(helpers.MAX_PASSES):
        task.start_pass()
        b = Builder(task, Function("entry"))
        task.builders.append(b)
        try:
            walk(b)
        except Restart:
            task.loops, task.helpers, task.called = {}, {}, 0
            continue
        if (called := helpers.reached(b.calls)) is None:
            continue
        is_stale = any(each.syncs and each not in task.syncing for each in task.loops.values())
        if task.is_settled and is_stale and not has_restarted:
            # A loop had a generic form only until the guesses were complete.
            task.loops = {key: each for key, each in task.loops.items() if key[0] != "entry"}
            has_restarted = True
        elif task.is_settled:
            return _parts(task, b, called)
    raise Refusal("the types of its variables keep changing", guards=[])


def at_start(
    task: Task,
    script: Script,
    function: FunctionType,
    guesses: Sequence[tuple[Guess, ...]],
    is_fixed: bool = True,
) -> list[Part]:
    """Unless it `is_fixed`, the code serves each function that has this script."""
    own = guess_of(function)
    own.place, own.detail = FUNCTION, script.code

    def start(b: Builder) -> None:
        inputs, b.site, b.state = b.leaf("inputs", "ptr"), (script, -1), State([])
        arguments: list[Value] = [
            b.boxed(references.kept(b, inputs, 8 * index), each, index, is_safe=True)
            for index, each in enumerate(guesses)
        ]
        pointer = b.object(function) if is_fixed else references.kept(b, b.run, "run.function")
        b.state = State([Frame(script, Boxed(pointer, (own,), checked=FunctionType), arguments)])
        link = task.feedback.links.get(script)
        is_large = link is not None and link.variant.lines > _WORTH_SHARING
        if not (link and is_large and b.attempt(helpers.forward, b, link)):
            Walk(b).run()

    return _build(task, start)


def at_loop(
    task: Task, script: Script, index: int, function: FunctionType, values: dict[int, Any]
) -> list[Part]:
    running, own = live_frames.LiveFrame(script, index, values), guess_of(function)

    def start(b: Builder) -> None:
        b.site = script, ~index - 1
        activation = b.emit("load", "ptr", b.offset(b.run, "run.top"), writes=FRAMES)
        callee = Boxed(
            b.load("ptr", activation, "activation.function"), (own,), checked=FunctionType
        )
        frame = Frame(script, callee, [])
        frame.index, frame.pushed, frame.activation = index, CURRENT, activation
        b.state = State([frame])
        running.enter(b)
        Walk(b).run()

    return _build(task, start)


def for_link(task: Task, link: Link) -> list[Part]:
    """A helper once more. Empty if it has come to need a frame."""

    def start(b: Builder) -> None:
        parameters = link.interface.parameters
        helper = helpers.helper_for(task, link.script, parameters, link)
        function: Any = parameters.children()[0]
        helpers.settle(b, helper, Inline(function, link.script, []), Walk)
        b.calls[helper] = helper.version

    try:
        return _build(task, start)[1:]
    except NeedsFrame:
        task.feedback.framed.add(link.script)
        return []
