"""Chooses how hard LLVM works: level 0 is its quick code generator, and 2 adds its passes."""

from __future__ import annotations

from . import _runtime, economy
from .codegen.lowering import Module
from .economy import Weights
from .entries import Part
from .frontend.script import Script
from .ir.analysis import Flow, longest_chain
from .ir.graph import DATA, STRUCTURE
from .specialise.task import Task

# LLVM takes long over a large module, and gains little if generic forms make up much of it.
_MOST_LINES_OPTIMISED, _LINES_PER_GENERIC_STEP = 6000, 200
_GENERIC_SHARE = 0.01
_STEPS_PER_LINE = 4000  # that quickly made code runs before it is made again
_STEPS_PER_SECOND = 500_000_000  # of careful code
_MANY_CALLS, _MANY_STOPS = 10, 4
_MOST_LINES, _LONGEST_CHAIN = 40_000, 2000


def calls_before_promotion(part: Part, script: Script, lines: int, weights: Weights) -> int:
    """The profile lacks the steps of loops that have had code of their own."""
    seconds = sum(_runtime.seconds_in_loops(each.address) for each in part.scripts)
    steps = max(weights.total + int(seconds * _STEPS_PER_SECOND), 1)
    return _STEPS_PER_LINE * lines * max(economy.entries_of(script), 1) // steps + 2


def is_made_quickly(
    task: Task, part: Part, place: tuple[Script, int], lines: int, weights: Weights
) -> bool:
    """That takes a seventh of the time, and the code up to half as much more."""
    if task.generic_steps * _LINES_PER_GENERIC_STEP > lines > _MOST_LINES_OPTIMISED:
        return True
    # Large code is often for what a program does only now and then. A generator has a copy of its
    # loop for each `yield`.
    is_resumed = place[1] - 1 in place[0].stops[1:] and len(place[0].stops) > _MANY_STOPS
    is_large = lines > economy.LARGE and (
        is_resumed or (place[1] < 0 and not weights.has_tight_loop)
    )
    may_wait = is_large and calls_before_promotion(part, place[0], lines, weights) > _MANY_CALLS
    is_straight = not part.calls and not Flow(part.function).loops
    if weights.total and (may_wait or is_straight):
        return True
    # Straight-line calls of generic forms gain nothing from a careful code generator.
    is_generic = economy.gains_little([weights], False, _GENERIC_SHARE)
    return is_generic or (is_straight and task.makes_calls)


def careful_level(part: Part, all_lines: int) -> int:
    """LLVM's passes do little for code on objects, and take twice as long as all the rest."""
    loops = Flow(part.function).loops
    has_arrays = any(
        op.reads & DATA or op.writes == DATA
        for each in loops
        for block in each.blocks
        for op in block.ops
    )
    is_typed = part.link in part.calls or any(not loop.writes & STRUCTURE for loop in loops)
    most = _MOST_LINES_OPTIMISED if has_arrays else _MOST_LINES_OPTIMISED // 2
    return 2 if is_typed and all_lines < most else 1


def is_too_much(part: Part, module: Module) -> bool:
    """For the careful code generator, whose time grows faster than the code.

    Its analyses of loops also recurse along a chain of operations, and could fill the C stack.
    """
    if module.lines > _MOST_LINES:
        return True
    return module.lines > _LONGEST_CHAIN and longest_chain(part.function) > _LONGEST_CHAIN
