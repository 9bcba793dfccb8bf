"""Builds the SSA form for a function's start, or for a loop's header in a running frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from pyhook.compiler import Refusal

from . import library, live_frames
from .frontend.script import Script
from .ir.graph import FRAMES, Function
from .specialise import helpers, references
from .specialise.builder import Builder
from .specialise.frames import NeedsRealErrors
from .specialise.guesses import Guess, guess_of
from .specialise.outside import FUNCTION
from .specialise.state import CURRENT, Frame, State
from .specialise.task import Task
from .specialise.values import Boxed, Value
from .specialise.walk import TooMuchInlined, Walk


def _build(task: Task, start: Callable[[Builder], None]) -> list[Function]:
    """Walks the script until the types at the headers of its loops stop changing."""
    library.load()
    has_restarted = False
    for _ in range(helpers.MAX_PASSES):
        task.start_pass()
        b = Builder(task, Function("entry"))
        task.builders.append(b)
        start(b)
        try:
            Walk(b).run()
        except (TooMuchInlined, NeedsRealErrors) as error:
            if type(error) is TooMuchInlined:
                task.inlining_budget = error.args[0] // 3 if error.args[0] > 100 else 0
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
            return [b.function, *(each.function for each in called if each.function)]
    raise Refusal("the types of its variables keep changing", guards=[])


def at_start(
    task: Task,
    script: Script,
    function: FunctionType,
    guesses: Sequence[tuple[Guess, ...]],
    is_fixed: bool = True,
) -> list[Function]:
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

    return _build(task, start)


def at_loop(
    task: Task, script: Script, index: int, function: FunctionType, values: dict[int, Any]
) -> list[Function]:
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

    return _build(task, start)
