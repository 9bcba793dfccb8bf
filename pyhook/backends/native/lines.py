"""Which source lines are native, generic or exit often, and about what each costs.

Compiled code counts nothing but its exits. So weights come from the profile that preceded the
compile, or else from how deep in loops a step lies.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import linecache
import os
from collections.abc import Iterable, Iterator

from pyhook.compiler import LineNote

from . import causes
from .causes import Cause
from .frontend.script import Script
from .library.calls import _installed
from .reasons import is_users, reason_for
from .unit import HOT_EXIT, Unit
from .variant import Variant

Site = tuple[Script, int]

_GENERIC, _GENERIC_CALL, _EXIT = 10, 50, 300  # rough costs, in native steps
_STEPPED = 1e-4  # A step that took much of the time would have been compiled.
_MOST_EXITS = 10_000  # They are counted for the whole run, and must not dwarf a short profile.
_TURNS = 20  # of a loop with no profile
# These exits belong to warming up, or are no fault of their line.
_BLAMELESS = ("poll", "observed", "unseen", "digits", "refill")


def lines_of(units: Iterable[Unit]) -> list[LineNote]:
    """One note for each line of the user's that was compiled, in the order of the source."""
    found: dict[tuple[str, int], LineNote] = {}
    for note in sorted((x for unit in units for x in _Survey(unit).notes()), key=_rank):
        earlier = found.get(note[:2])
        found[note[:2]] = note._replace(weight=note.weight + (earlier.weight if earlier else 0))
    return sorted(found.values())


def _rank(note: LineNote) -> tuple[float, bool]:
    """A line is named for its slow part, unless that is seldom run."""
    is_slow = note.kind != "native"
    return note.weight * (_GENERIC if is_slow else 1), is_slow


class _Survey:
    def __init__(self, unit: Unit) -> None:
        self._package = _package_of(unit.script.code.co_filename)
        self._scripts = [each for _, each in list(unit._scripts.values()) if each is not None]
        self._installed = unit.running()
        # One that is no longer installed still tells what was wrong, until a newer one is.
        newest_first = unit.variants[::-1]
        since = itertools.takewhile(lambda each: each not in self._installed, newest_first)
        self._latest = [*self._installed, *{each.place: each for each in [*since][::-1]}.values()]
        self._counts: dict[Script, list[float]] = {}
        self._by_clue: dict[object, list[Script]] = collections.defaultdict(list)
        for script in self._scripts:
            *outer, name = script.code.co_qualname.split(".")
            is_special = bool(outer) and name.startswith("__")
            for clue in (script.code, outer[-1] if is_special else name):
                self._by_clue[clue].append(script)
        self._generic = {site for each in self._latest for site in each.generic_sites}

    def notes(self) -> Iterator[LineNote]:
        leads = self._leads()
        marks: dict[Site, list[tuple[float, str, Cause]]] = collections.defaultdict(list)
        for site, kind, weight, cause in [*self._native(), *self._slow()]:
            if self._is_own(site[0]):
                marks[site].append((weight, kind, cause))
            elif (lead := leads.get(site[0])) is not None:
                if kind != "native":
                    kind, cause = "generic", causes.of_generic(*lead)
                marks[lead].append((weight, kind, cause))
        sources = {script: _source(script) for script in {script for script, _ in marks}}
        for (script, index), found in marks.items():
            if is_users((script, index)):
                code, line = script.code, script.steps[index].line
                where, text = (code.co_filename, line, code.co_qualname), sources[script].get(line)
                for kind in {kind for _, kind, _ in found}:
                    alike = [each for each in found if each[1] == kind]
                    weight = sum(each[0] for each in alike)
                    yield LineNote(*where, kind, weight, *max(alike)[2], text or "")

    def _is_own(self, script: Script) -> bool:
        package = _package_of(script.code.co_filename)
        return script.is_counted and package in ("", self._package)

    def _called(self, site: Site) -> list[Script]:
        return [each for clue in causes.callees(*site) for each in self._by_clue.get(clue, ())]

    def _is_replaced(self, site: Site) -> bool:
        """Whether a rule stands in for the Python function that the step has called."""
        called = set(self._called(site))
        if not called or site in self._generic:
            return False
        covering = [x for x in self._installed if any(check.site == site for check in x.checks)]
        used = ({*x.scripts, *(link.script for link in x.calls)} for x in covering)
        return bool(covering) and all(map(called.isdisjoint, used))

    def _leads(self) -> dict[Script, Site]:
        """For each script of another package, the busiest step of the user's that leads there."""
        leads: dict[Script, Site] = {}
        own = [each for each in self._scripts if self._is_own(each)]
        if len(own) == len(self._scripts):
            return leads
        sites = [(script, index) for script in own for index in range(len(script.steps))]
        sites.sort(key=lambda site: -self._count(site))
        # In `re.match(...)`, the call leads there, and not the attribute of the same name.
        for first in sorted(sites, key=lambda x: x[0].steps[x[1]].name not in causes.CALLS):
            pending = [] if self._is_replaced(first) else [first]
            while pending:
                for script in self._called(pending.pop()):
                    if script not in leads and not self._is_own(script):
                        leads[script] = first
                        pending += [(script, index) for index in range(len(script.steps))]
        return leads

    def _count(self, site: Site) -> float:
        script, index = site
        if script not in self._counts:
            counts: list[float] = list(script.runs())
            if not any(counts[: _first_turn(script)]):
                depths = [0] * (len(counts) + 1)
                for header, step in enumerate(script.steps):
                    if step.loop_end >= 0:
                        depths[header] += 1
                        depths[step.loop_end + 1] -= 1
                counts = [_TURNS ** min(depth, 4) for depth in itertools.accumulate(depths)]
            self._counts[script] = counts
        return self._counts[script][index]

    def _native(self) -> Iterator[tuple[Site, str, float, Cause]]:
        """The steps that installed code covers, with the helpers that it has compiled in."""
        pending, seen = [each.place for each in self._installed], set[Site]()
        sites = [check.site for each in self._installed for check in each.checks if check.site]
        helpers = {script for script, _ in sites} - {script for script, _ in pending}
        pending += [(script, 0) for script in helpers]
        while pending:
            script, index = pending.pop()
            site, step = (script, max(index, 0)), script.steps[max(index, 0)]
            if site in seen or step.is_cold:
                continue
            seen.add(site)
            if step.name not in ("JUMP", "RETURN_VALUE") and site[1] + 1 < len(script.steps):
                pending.append((script, site[1] + 1))
            if step.target >= 0:
                pending.append((script, step.target))
            is_heading = step.name == "NOP" and step.line == script.code.co_firstlineno
            if site not in self._generic and self._count(site) and not is_heading:
                pending += [(each, 0) for each in self._called(site)]
                yield site, "native", self._count(site), Cause("")
        yield from self._stepped({(id(x.code), x.steps[i].line) for x, i in seen | self._generic})

    def _stepped(self, covered: set[tuple[int, int]]) -> Iterator[tuple[Site, str, float, Cause]]:
        """The lines that have run often, and that no machine code covers."""
        for script in self._scripts:
            is_handler = False
            for index, (step, runs) in enumerate(zip(script.steps, script.runs(), strict=True)):
                # Handlers come last, and are blamed on what raises.
                is_handler |= step.name == "PUSH_EXC_INFO"
                is_covered = is_handler or (id(script.code), step.line) in covered
                if runs >= HOT_EXIT and not is_covered and step.name != "NOP":
                    yield (script, index), "generic", _STEPPED * runs, causes.STEPPED

    def _slow(self) -> Iterator[tuple[Site, str, float, Cause]]:
        for script, index in self._generic:
            if index >= 0:
                cost = _GENERIC_CALL if script.steps[index].name in causes.CALLS else _GENERIC
                weight = cost * self._count((script, index))
                yield (script, index), "generic", weight, causes.of_generic(script, index)
        exits = [each for variant in self._latest for each in _exits(variant)]
        for script in self._scripts:
            runs = script.runs()
            for index, step in enumerate(script.steps):
                if step.name == "CHECK_EXC_MATCH" and (count := runs[index + 2]) >= HOT_EXIT:
                    site = script, _raiser(script, index)
                    clause = range(index, script.steps[index + 1].target)
                    is_made = any((script, each) in self._generic for each in clause)
                    if not is_made and any(site in each.virtual_errors for each in self._latest):
                        continue
                    exits = [each for each in exits if each[0] != site]
                    yield (
                        site,
                        "exit",
                        _EXIT * min(count, _MOST_EXITS),
                        causes.of_handler(script, index),
                    )
        yield from exits


def _package_of(file: str) -> str:
    """The installed package that has this file, if any does."""
    folder = max((each for each in _installed() if file.startswith(each)), key=len, default=None)
    return "" if folder is None else file[len(folder) :].lstrip(os.sep).partition(os.sep)[0]


def _first_turn(script: Script) -> int:
    """A step past all those that must have run if there is a profile."""
    return max((step.loop_end for step in script.steps), default=-1) + 1 or len(script.steps)


def _exits(variant: Variant) -> Iterator[tuple[Site, str, float, Cause]]:
    for check, count in variant.failures():
        if count >= HOT_EXIT and check.reason not in _BLAMELESS and reason_for(check):
            script, index = check.site
            site = script, index if index >= 0 else max(-index - 2, 0)
            yield site, "exit", _EXIT * min(count, _MOST_EXITS), causes.of_exit(check, count)


def _raiser(script: Script, match: int) -> int:
    """The step in the `try` block that most often did not go on; else the `except` clause."""
    steps, runs = script.steps, script.runs()
    handler = max(i for i in range(match) if steps[i].name == "PUSH_EXC_INFO")
    drops = [
        (runs[i] - runs[i + 1], i)
        for i, step in enumerate(steps[:-1])
        if step.handler == handler and step.target < 0 and runs[i] > runs[i + 1]
    ]
    return max(drops)[1] if drops else match


def _source(script: Script) -> dict[int, str]:
    """Its lines by number. None of them if the file is missing, or no longer fits the code."""
    file, lines = script.code.co_filename, []
    if file in linecache.cache or os.path.isfile(file):
        with contextlib.suppress(SyntaxError, ValueError):  # It cannot be decoded.
            lines = linecache.getlines(file)
    texts = {s.line: lines[s.line - 1].rstrip() for s in script.steps if 0 < s.line <= len(lines)}
    # Nearly every name that the code reads or sets stands on its line.
    fits = [
        step.value in texts.get(step.line, "")
        for step in script.steps
        if step.name in ("LOAD_FAST", "STORE_FAST", "LOAD_GLOBAL", "LOAD_METHOD")
        and step.line
        and type(step.value) is str
        and step.value.isidentifier()
    ]
    return texts if sum(fits) >= 0.8 * len(fits) else {}
