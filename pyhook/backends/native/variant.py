"""From the SSA form to machine code that the run-time can enter."""

from __future__ import annotations

import array
import zlib
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from . import _runtime, economy, levels, passes
from .codegen import vectors
from .codegen.lowering import Module
from .codegen.machine_code import MachineCode, release_memory
from .economy import Weights
from .entries import Part
from .frontend.script import Script
from .ir.graph import Check, Function
from .parallel_loops import LoopSite
from .specialise import links
from .specialise.task import Task

Place = tuple[Script, int]  # a loop's header, -1 for the start, or HELPER
HELPER = -2


def _optimise(task: Task, function: Function) -> list[LoopSite]:
    sites = []

    def add_site(site: Any, loop: Function) -> int:
        sites.append(made := LoopSite(site, loop))
        return task.table.add(made, made, made.address)

    has_threads = _runtime.thread_limit() > 1
    passes.optimise(function, task.feedback.failed, add_site if has_threads else None)
    return sites


def generate(
    task: Task,
    parts: list[Part],
    place: Place,
    function: FunctionType | None,
    forces_exits: bool,
    is_hurried: bool,
) -> list[Variant]:
    """The first part is for the place. Each is a module of its own, which bounds LLVM's memory.

    If it `is_hurried`, all that is not on disk gets quick code until it is promoted.
    """
    first, functions = parts[0], [each.function for each in parts]
    weights = {each: economy.weigh(task, parts, each) for each in parts}
    loops = {each: _optimise(task, each.function) for each in parts}
    vectors.link(task.formulas, functions, task.table.words, task.table.kept)
    modules = {each: Module(each.function, forces_exits) for each in parts}
    all_lines = sum(each.lines for each in modules.values())
    careful = {
        each: 0
        if forces_exits or levels.is_too_much(each, modules[each])
        else levels.careful_level(each, all_lines)
        for each in parts
    }
    entries = levels.calls_before_promotion(first, place[0], all_lines, weights[first])
    may_wait = weights[first].total > 0 and levels.returns_often(parts, place, entries)
    # A later call may be long, and LLVM's passes may make a tight loop many times faster.
    urgent = [each for each in parts if careful[each] == 2 and weights[each].has_tight_loop]
    is_quick = {
        each: not each.function.is_comparer and (is_hurried or (may_wait and each not in urgent))
        for each in parts
    }
    sizes = modules[first].lines, weights[first]
    if first.link:
        old = first.link.variant  # If it is quick, all its callers still await their promotion.
        is_quick[first] |= old is not None and old.is_quick
    elif careful[first] and levels.is_mostly_generic(task, first, *sizes):
        is_quick[first], careful[first] = True, int(weights[first].total > 0)
        may_wait = True
    task.drop_graphs()  # LLVM can then use their memory.
    codes = {each: MachineCode(modules[each].text, careful[each], is_quick[each]) for each in parts}
    release_memory(all_lines * (not is_hurried))
    for part in parts:
        if part.function.is_comparer:
            task.table.words[part.word] = codes[part].address
            task.table.kept.append(codes.pop(part))
    variants = []
    for part, code in codes.items():
        where = ((part.link.script, HELPER), None) if part.link else (place, function)
        variants.append(made := Variant(task, part, modules[part], code, *where))
        made.weights, made.parallel_loops = weights[part], loops[part]
        if code.level < careful[part]:
            made.keep_text(modules[part].text, careful[part])
    variants[0].entries_to_wait = entries * (may_wait or is_hurried)
    return variants


class Variant:
    """The machine code for one way in: the start, the header of a loop, or a native call."""

    weights: Weights
    parallel_loops: list[LoopSite]
    entries_to_wait: int  # for promotion, or zero if they may never come
    _awaited: tuple[bytes, int] | None = None  # its text, and the level that it is to have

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

    def keep_text(self, text: str, level: int) -> None:
        self._awaited = zlib.compress(text.encode(), 1), level

    @property
    def is_quick(self) -> bool:
        return self._awaited is not None

    def with_quick_code(self) -> list[Variant]:
        """Those that await promotion, of this one and the helpers that it leads to."""
        helpers = (each.variant for each in links.reached(self.calls))
        return [each for each in dict.fromkeys([*helpers, self]) if each and each.is_quick]

    def await_promotion(self) -> None:
        _runtime.set_code(self.address, self.code.address, self.entries_to_wait)

    def promote(self) -> None:
        """Gives those the careful code generator's code. A call may still be in the old."""
        waiting = self.with_quick_code()
        for each in waiting:
            each._make_again()
        _runtime.set_code(self.address, self.code.address, 0)
        release_memory(sum(each.lines for each in waiting))

    def _make_again(self) -> None:
        if awaited := self._awaited:
            self._awaited, self._quick_code = None, self.code
            self.code = MachineCode(zlib.decompress(awaited[0]).decode(), awaited[1])
            _runtime.set_code(self.address, self.code.address, 0)
            if self.link is not None and self.link.variant is self:
                self.link.words[0] = self.code.address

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
