"""Chooses how hard LLVM works: level 0 is its quick code generator, and 2 adds its passes."""

from __future__ import annotations

from . import _runtime, economy
from .codegen.lowering import Module
from .economy import Weights
from .entries import Part
from .frontend.script import Script
from .ir.analysis import Flow, longest_chain
from .ir.graph import DATA, STRUCTURE
from .specialise.links import Link
from .specialise.task import Task

# LLVM takes long over a large module, and gains little if generic forms make up much of it.
_MOST_LINES_OPTIMISED, _LINES_PER_GENERIC_STEP = 6000, 200
_GENERIC_SHARE = 0.01
_STEPS_PER_LINE = 12_000  # that quickly made code runs before it is made again
_STEPS_PER_SECOND = 500_000_000  # of careful code
_MANY_CALLS = 10
_MOST_LINES, _LONGEST_CHAIN = 40_000, 2000


def calls_before_promotion(part: Part, script: Script, lines: int, weights: Weights) -> int:
    """The profile lacks the steps of loops that have had code of their own."""
    seconds = sum(_runtime.seconds_in_loops(each.address) for each in part.scripts)
    steps = max(weights.total + int(seconds * _STEPS_PER_SECOND), 1)
    return _STEPS_PER_LINE * lines * max(economy.entries_of(script), 1) // steps + 2


def is_mostly_generic(task: Task, part: Part, lines: int, weights: Weights) -> bool:
    """Such code gains little from the careful code generator, and nothing from the passes."""
    if task.generic_steps * _LINES_PER_GENERIC_STEP > lines > _MOST_LINES_OPTIMISED:
        return True
    is_straight = not part.calls and not Flow(part.function).loops
    if is_straight and (weights.total or task.makes_calls):
        return True
    return economy.gains_little([weights], False, _GENERIC_SHARE)


def returns_often(parts: list[Part], place: tuple[Script, int], entries: int) -> bool:
    """Whether code that is promoted after so many entries will soon get them.

    Quick code takes a sixth of the time to make. Much of it is retired or seldom runs.
    """
    script, index = place
    helpers: list[Part | Link] = [*parts[1:], *economy.called(parts)]
    is_recursive = any(script in each.scripts for each in helpers)
    is_repeated = economy.entries_of(script) > (_MANY_CALLS if index >= 0 else 0)
    return entries > _MANY_CALLS and is_repeated and not is_recursive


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
