"""Answers a miss with a kernel, and the guards on what its code relies on."""

from __future__ import annotations

import collections
import contextlib
import weakref

from pyhook import Entry, Frame
from pyhook.compiler import Backend, FunctionCache, GuardBuilder

from .specialise.guesses import examples_kept
from .specialise.outside import Constants, Outside
from .unit import Unit, is_users, position

_MOST_SHOWN = 5


class _Exits:
    """`explain` calls this note, for the counts of that moment."""

    def __init__(self, units: weakref.WeakSet[Unit]) -> None:
        self._units = units

    def __call__(self) -> str:
        counts = sum((unit.exits() for unit in self._units), collections.Counter[str]())
        return "; ".join(f"{text} ({n:,})" for text, n in counts.most_common(_MOST_SHOWN)) or "none"


class NativeBackend(Backend):
    forces_exits = False
    """For tests: each check also fails when `_runtime.force_exit`'s count runs out."""

    def __init__(self) -> None:
        self._constants = Constants()
        self.units: weakref.WeakSet[Unit] = weakref.WeakSet()

    def __call__(self, frame: Frame) -> Entry:
        builder, constants = GuardBuilder(frame), self._constants
        outside, varying = Outside(constants, builder), len(constants.varying)
        unit = Unit(frame.function, constants, self.forces_exits)
        names = frame.f_code.co_varnames[: unit.script.parameters]
        with examples_kept(), contextlib.closing(outside):
            variant = unit.start([frame.f_locals[name] for name in names], outside)
        constants.has_recompiled |= len(constants.varying) > varying
        self.units.add(unit)
        notes = FunctionCache(frame).notes
        is_from_disk = variant.code.is_from_disk
        notes["machine code"] = "loaded from the disk cache" if is_from_disk else "compiled"
        if outside.inputs:
            notes["read on each call"] = ", ".join(outside.inputs)
        sites = sorted(variant.generic_sites, key=lambda site: site[0].steps[site[1]].line)
        lines = list(dict.fromkeys(position(site) for site in sites if is_users(site)))
        more = f" and {len(lines) - _MOST_SHOWN} more" * (len(lines) > _MOST_SHOWN)
        notes["generic operations"] = (", ".join(lines[:_MOST_SHOWN]) or "none") + more
        notes["exits to the interpreter"] = _Exits(self.units)
        return Entry(unit.kernel, builder.nodes)
