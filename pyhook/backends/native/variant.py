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
from .codegen.machine_code import MachineCode
from .frontend.script import Script
from .ir.analysis import Flow
from .ir.graph import DATA, STRUCTURE, Check, Function
from .parallel_loops import LoopSite
from .specialise.task import Task

Place = tuple[Script, int]  # a loop's header, or -1 for the start
# LLVM takes long over a large module, and gains little if generic forms make up much of it.
_MOST_LINES_OPTIMISED, _LINES_PER_GENERIC_STEP = 6000, 200
_GENERIC_SHARE = 0.01
_STEPS_PER_LINE = 4000  # that quickly made code runs before it is made again


def _level(task: Task, functions: list[Function], lines: int, weights: economy.Weights) -> int:
    loops = [loop for each in functions for loop in Flow(each).loops]
    if task.generic_steps * _LINES_PER_GENERIC_STEP > lines > _MOST_LINES_OPTIMISED:
        return 0
    # The quickest code generator takes a seventh of the time, and its code up to half as much more.
    is_brief = weights.total and not loops and not functions[1:]
    if is_brief or economy.gains_little([weights], False, _GENERIC_SHARE):
        return 0
    # LLVM's passes do little for code on objects, and take twice as long as all the rest.
    has_arrays = any(
        op.reads & DATA or op.writes == DATA
        for each in loops
        for block in each.blocks
        for op in block.ops
    )
    is_typed = bool(functions[1:]) or any(not loop.writes & STRUCTURE for loop in loops)
    if is_typed and lines < (_MOST_LINES_OPTIMISED if has_arrays else _MOST_LINES_OPTIMISED // 2):
        return 2
    # Straight-line calls of generic forms gain nothing from a careful code generator.
    return 1 if is_typed or loops or not task.makes_calls else 0


class Variant:
    """The machine code for one way in: the start, or the header of a loop."""

    def __init__(
        self,
        task: Task,
        functions: list[Function],
        place: Place,
        function: FunctionType | None,
        forces_exits: bool,
    ) -> None:
        self.place, self.time = place, task.feedback.time
        self.virtual_errors = {site for sites in task.virtual_errors.values() for site in sites}
        self._catching, self._raising = task.catching, task.raising
        self.weights = economy.weigh(task, functions)
        self.parallel_loops: list[LoopSite] = []

        def add_site(site: Any, loop: Function) -> int:
            self.parallel_loops.append(made := LoopSite(site, loop))
            return task.table.add(made, made, made.address)

        has_threads = _runtime.thread_limit() > 1
        for each in functions:
            passes.optimise(each, task.feedback.failed, add_site if has_threads else None)
        vectors.link(task.formulas, functions, task.table.words, task.table.kept)
        module = Module(functions, forces_exits)
        self.lines = module.text.count("\n")
        level = 0 if forces_exits else _level(task, functions, self.lines, self.weights)
        task.drop_graphs()  # LLVM can then use their memory.
        self.code = MachineCode(module.text, level)
        self.checks, self.generic_sites = module.checks, task.generic_sites
        self._kept = task.table.kept, tuple(module.exits), function
        self._owner, self.address = _runtime.make_variant(
            self, self.code.address, self._kept[1], task.table.words, task.makes_calls, function
        )
        if level == 0 and self.weights.total and not forces_exits:
            self._text = zlib.compress(module.text.encode(), 1)
            steps = self.weights.total / max(task.runs(place[0])[0], 1)
            entries = int(_STEPS_PER_LINE * self.lines / steps) + 2
            _runtime.set_code(self.address, self.code.address, entries)

    def promote(self) -> None:
        """Gives it the careful code generator's code. A call may still be in the old."""
        self._better = MachineCode(zlib.decompress(self._text).decode(), 1)
        _runtime.set_code(self.address, self._better.address, 0)

    def has_new_exceptions(self) -> bool:
        """Whether some have become common that it leaves to exits."""
        return any(x.raises_at(i) > was for (x, i), was in self._catching.items()) or any(
            script.raises_often() > was for script, was in self._raising.items()
        )

    def failures(self) -> Iterator[tuple[Check, int]]:
        counts = array.array("q", _runtime.failures(self.address))
        return ((check, count) for check, count in zip(self.checks, counts, strict=True) if count)
