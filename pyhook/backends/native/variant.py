"""From the SSA form to machine code that the run-time can enter."""

from __future__ import annotations

import array
import zlib
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from . import _runtime, economy, passes
from .codegen import vectors
from .codegen.lowering import Module
from .codegen.machine_code import MachineCode, release_memory
from .economy import Weights
from .entries import Part
from .frontend.script import Script
from .ir.analysis import Flow, longest_chain
from .ir.graph import DATA, STRUCTURE, Check, Function
from .parallel_loops import LoopSite
from .specialise.task import Task

Place = tuple[Script, int]  # a loop's header, -1 for the start, or HELPER
HELPER = -2
# LLVM takes long over a large module, and gains little if generic forms make up much of it.
_MOST_LINES_OPTIMISED, _LINES_PER_GENERIC_STEP = 6000, 200
_GENERIC_SHARE = 0.01
_STEPS_PER_LINE = 4000  # that quickly made code runs before it is made again
_STEPS_PER_SECOND = 500_000_000  # of careful code
_MANY_CALLS, _MANY_STOPS = 10, 4
_MOST_LINES, _LONGEST_CHAIN = 40_000, 2000


def _calls_before_promotion(part: Part, script: Script, lines: int, weights: Weights) -> int:
    """The profile lacks the steps of loops that have had code of their own."""
    seconds = sum(_runtime.seconds_in_loops(each.address) for each in part.scripts)
    steps = max(weights.total + int(seconds * _STEPS_PER_SECOND), 1)
    return _STEPS_PER_LINE * lines * max(economy.entries_of(script), 1) // steps + 2


def _is_made_quickly(task: Task, part: Part, place: Place, lines: int, weights: Weights) -> bool:
    """That takes a seventh of the time, and the code up to half as much more."""
    if task.generic_steps * _LINES_PER_GENERIC_STEP > lines > _MOST_LINES_OPTIMISED:
        return True
    # Large code is often for what a program does only now and then. A generator has a copy of its
    # loop for each `yield`.
    is_resumed = place[1] - 1 in place[0].stops[1:] and len(place[0].stops) > _MANY_STOPS
    is_large = lines > economy.LARGE and (
        is_resumed or (place[1] < 0 and not weights.has_tight_loop)
    )
    may_wait = is_large and _calls_before_promotion(part, place[0], lines, weights) > _MANY_CALLS
    is_straight = not part.calls and not Flow(part.function).loops
    if weights.total and (may_wait or is_straight):
        return True
    # Straight-line calls of generic forms gain nothing from a careful code generator.
    is_generic = economy.gains_little([weights], False, _GENERIC_SHARE)
    return is_generic or (is_straight and task.makes_calls)


def _careful_level(part: Part, all_lines: int) -> int:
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


def _is_too_much(part: Part, module: Module) -> bool:
    """For the careful code generator, whose time grows faster than the code.

    Its analyses of loops also recurse along a chain of operations, and could fill the C stack.
    """
    if module.lines > _MOST_LINES:
        return True
    return module.lines > _LONGEST_CHAIN and longest_chain(part.function) > _LONGEST_CHAIN


def _optimise(task: Task, function: Function) -> list[LoopSite]:
    sites = []

    def add_site(site: Any, loop: Function) -> int:
        sites.append(made := LoopSite(site, loop))
        return task.table.add(made, made, made.address)

    has_threads = _runtime.thread_limit() > 1
    passes.optimise(function, task.feedback.failed, add_site if has_threads else None)
    return sites


def generate(
    task: Task, parts: list[Part], place: Place, function: FunctionType | None, forces_exits: bool
) -> list[Variant]:
    """The first part is for the place. Each is a module of its own, which bounds LLVM's memory."""
    first, functions = parts[0], [each.function for each in parts]
    weights = {each: economy.weigh(task, parts, each) for each in parts}
    loops = {each: _optimise(task, each.function) for each in parts}
    vectors.link(task.formulas, functions, task.table.words, task.table.kept)
    modules = {each: Module(each.function, forces_exits) for each in parts}
    all_lines = sum(each.lines for each in modules.values())
    levels = {
        each: 0
        if forces_exits or _is_too_much(each, modules[each])
        else _careful_level(each, all_lines)
        for each in parts
    }
    sizes = modules[first].lines, weights[first]
    is_quick = (
        bool(levels[first]) and not first.link and _is_made_quickly(task, first, place, *sizes)
    )
    levels[first] *= not is_quick
    task.drop_graphs()  # LLVM can then use their memory.
    codes = {each: MachineCode(modules[each].text, levels[each]) for each in parts}
    release_memory(all_lines)
    for part in parts:
        if part.function.is_comparer:
            task.table.words[part.word] = codes[part].address
            task.table.kept.append(codes.pop(part))
    variants = []
    for part, code in codes.items():
        where = ((part.link.script, HELPER), None) if part.link else (place, function)
        variants.append(made := Variant(task, part, modules[part], code, *where))
        made.weights, made.parallel_loops = weights[part], loops[part]
    if is_quick and weights[first].total:
        calls = _calls_before_promotion(first, place[0], *sizes)
        variants[0].await_promotion(modules[first].text, calls)
    return variants


class Variant:
    """The machine code for one way in: the start, the header of a loop, or a native call."""

    weights: Weights
    parallel_loops: list[LoopSite]

    def __init__(
        self,
        task: Task,
        part: Part,
        module: Module,
        code: MachineCode,
        place: Place,
        function: FunctionType | None,
    ) -> None:
        self.place, self.time, self.code = place, task.time, code
        self.link, self.calls = part.link, part.calls
        self._interface, self.scripts = part.interface, part.scripts
        self.virtual_errors = task.virtual_errors
        self._catching, self._raising = task.catching, task.raising
        self.lines, self.checks = module.lines, module.checks
        self.generic_sites = {} if part.link else task.generic_sites
        self._kept = task.table.kept, tuple(module.exits), function
        self._owner, self.address = _runtime.make_variant(
            self, code.address, self._kept[1], task.table.words, task.makes_calls, function
        )

    def connect(self) -> None:
        """From now on, the callers of its helper come here."""
        link = self.link
        assert link is not None and self._interface is not None
        link.variant, link.interface, link.is_stale = self, self._interface, False
        link.calls, link.scripts = self.calls, self.scripts
        link.words[:] = array.array("q", [self.code.address, _runtime.table_of(self.address)])

    def await_promotion(self, text: str, entries: int) -> None:
        self._text = zlib.compress(text.encode(), 1)
        _runtime.set_code(self.address, self.code.address, entries)

    def promote(self) -> None:
        """Gives it the careful code generator's code. A call may still be in the old."""
        self._better = MachineCode(zlib.decompress(self._text).decode(), 1)
        _runtime.set_code(self.address, self._better.address, 0)
        release_memory(self.lines)

    def is_surprised_at(self, site: tuple[Script, int]) -> bool:
        """Whether the step has come to raise often, which another of its forms may expect."""
        return self._catching.get(site) is False and site[0].raises_at(site[1])

    def has_new_exceptions(self) -> bool:
        """Whether some have become common that it leaves to exits."""
        return any(x.raises_at(i) > was for (x, i), was in self._catching.items()) or any(
            script.raises_often() > was for script, was in self._raising.items()
        )

    def failures(self) -> Iterator[tuple[Check, int]]:
        counts = array.array("q", _runtime.failures(self.address))
        return ((check, count) for check, count in zip(self.checks, counts, strict=True) if count)
