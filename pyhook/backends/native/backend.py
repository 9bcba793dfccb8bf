"""Answers a miss with a kernel, and the guards on what its code relies on."""

from __future__ import annotations

import collections
import contextlib
import weakref

from pyhook import Entry, Frame
from pyhook.compiler import Backend, FunctionCache, GuardBuilder

from . import _runtime, parallel_loops
from .lines import lines_of
from .reasons import is_users, position
from .specialise.guesses import examples_kept
from .specialise.outside import Constants, Outside
from .unit import Settings, Unit

_MOST_SHOWN = 5


def _first_few(items: list[str], separator: str) -> str:
    more = len(items) - _MOST_SHOWN
    return separator.join(items[:_MOST_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _exits(units: list[Unit]) -> str:
    counts = sum((unit.exits() for unit in units), collections.Counter[str]())
    return "; ".join(f"{text} ({n:,})" for text, n in counts.most_common(_MOST_SHOWN)) or "none"


def _generic_lines(units: list[Unit]) -> str:
    variants = [variant for unit in units for variant in list(unit.installed.values())]
    sites = {site for variant in variants for site in variant.generic_sites if is_users(site)}
    ordered = sorted(
        sites, key=lambda site: (-site[0].runs()[site[1]], site[0].steps[site[1]].line)
    )
    lines = list(dict.fromkeys(map(position, ordered)))
    return (_first_few(lines, ", ") or "none") if variants else "all, for a profile"


def _left_to_interpreter(units: list[Unit]) -> str:
    reasons = {
        x: why for unit in units for x, why in dict(unit.given_up).items() if is_users((x, 0))
    }
    return _first_few([f"{x.code.co_qualname} ({why})" for x, why in reasons.items()], "; ")


def _pause(units: list[Unit]) -> str:
    return next(filter(None, (unit.pause for unit in units)), "")


def _parallel_loops(units: list[Unit]) -> str:
    variants = [variant for unit in units for variant in unit.variants]
    return parallel_loops.describe(x for variant in variants for x in variant.parallel_loops)


class NativeBackend(Backend):
    compiles_in_background = True
    settings = Settings()

    def __init__(self) -> None:
        self._constants = Constants()
        self._units: weakref.WeakValueDictionary[int, Unit] = weakref.WeakValueDictionary()

    @property
    def units(self) -> list[Unit]:
        """Another thread may add one meanwhile, which a walk of a `WeakSet` would not survive."""
        return [unit for each in self._units.valuerefs() if (unit := each()) is not None]

    def __call__(self, frame: Frame) -> Entry:
        builder, constants = GuardBuilder(frame), self._constants
        outside, varying = Outside(constants, builder), len(constants.varying)
        cache = FunctionCache(frame)
        settings = self.settings._replace(in_background=cache.background, has_budget=cache.fallback)
        unit = Unit(frame.function, constants, settings)
        names = frame.f_code.co_varnames[: unit.script.parameters]
        with examples_kept(), contextlib.closing(outside):
            variant = unit.start([frame.f_locals[name] for name in names], outside)
        constants.has_recompiled |= len(constants.varying) > varying
        self._units[id(unit)] = unit
        notes = cache.notes
        is_from_disk = variant is not None and variant.code.is_from_disk
        notes["machine code"] = "loaded from the disk cache" if is_from_disk else "compiled"
        if outside.inputs:
            notes["read on each call"] = ", ".join(outside.inputs)
        # `explain` calls the rest, for the state at that moment.
        notes["generic operations"] = lambda: _generic_lines(self.units)
        notes["exits to the interpreter"] = lambda: _exits(self.units)
        if _runtime.thread_limit() > 1:
            notes["parallel loops"] = lambda: _parallel_loops(self.units)
        notes["left to the interpreter"] = lambda: _left_to_interpreter(self.units)
        notes["compiling"] = lambda: _pause(self.units)
        notes["later_compile_seconds"] = lambda: sum(x.compile_seconds for x in self.units)
        notes["lines"] = lambda: lines_of(self.units)
        return Entry(unit.kernel, builder.nodes)
