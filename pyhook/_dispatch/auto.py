"""`enable()` with no compiler: the core samples the program, and offers only what is hot."""

from __future__ import annotations

import atexit
import collections
import os
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from pyhook import _core
from pyhook._diagnostics import log, program
from pyhook._diagnostics.lines import LineNote
from pyhook._dispatch import backends
from pyhook._dispatch.compilers import Backend, protected
from pyhook._dispatch.entry import SKIP, Entry
from pyhook._dispatch.frame import Frame
from pyhook._dispatch.handler import Handler
from pyhook._dispatch.options import Options
from pyhook._errors import Refusal
from pyhook._process import forks
from pyhook._process.environment import WholeNumbers, setting
from pyhook._text import title

_HOT_MS = 100


def _threshold() -> float:
    given = setting("PYHOOK_HOT_MS", WholeNumbers(), "a whole number of milliseconds")
    return float(given or _HOT_MS) / 1000


def _hidden_modules() -> list[str]:
    """The program's files that the compiler's own imports would find, and run."""
    folder = os.path.abspath(sys.path[0] if sys.path else "")
    if folder == os.path.dirname(os.__file__):
        return []
    ends = ".py", f"{os.sep}__init__.py"
    names = sorted(sys.stdlib_module_names.difference(sys.builtin_module_names))
    return [x + end for x in names for end in ends if os.path.isfile(os.path.join(folder, x + end))]


class _ToKernel(Backend):
    """Unlike a plain compiler, a back end costs no scan of the state that the call can reach."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __call__(self, frame: Frame) -> object:
        # The kernel checks all that it assumes, and is told the function, so it needs no guard.
        return SKIP if (unit := self._load()) is None else Entry(unit.kernel, [])


class _HotCode(Handler):
    """Each hot function has a cache, and all their entries lead to one unit of the back end."""

    def __init__(self) -> None:
        super().__init__(_ToKernel(self._load), Options(warns=False))
        self.unit: Any = None
        self.failure = ""
        self.reasons: dict[tuple[str, str, int], str] = {}

    def _load(self) -> Any:
        if self.unit is None and not self.failure:
            hidden = _hidden_modules()
            try:
                if forks.is_torn():
                    raise Refusal("this process was forked in the middle of a compile")
                if hidden:
                    raise Refusal(f"{hidden[0]} hides a standard module; give it another name")
                with protected():
                    unit = backends.import_built_in("native").make_program(self, _threshold() > 0)
                self.unit = self.unit or unit
            except (Refusal, ImportError, OSError) as error:
                self.failure = str(error)
                _core.sample_for(None, 0)
                if not hidden:  # `logging` could import one.
                    log.write(log.WARNING, f"hot code is interpreted: {error}", ("", 0))
        return self.unit

    def loop_entry(self) -> object:
        return None if (unit := self._load()) is None else unit.kernel.take_over_loop

    def compiled(self, code: CodeType) -> None:
        _core.note_compiled(code)

    def given_up(self, code: CodeType, reason: str) -> None:
        self.reasons[_named(code)] = reason
        _core.give_up_on(code)
        if log.is_enabled(log.INFO):
            text = f"{title(*_named(code))} is interpreted: {reason}"
            log.write(log.INFO, text, _named(code)[1:])


def _named(code: CodeType) -> tuple[str, str, int]:
    return code.co_qualname, code.co_filename, code.co_firstlineno


class _Sampling:
    def __init__(self) -> None:
        self._users = 0
        self._threshold = 0.0
        self._code: _HotCode | None = None

    def begin(self) -> None:
        if not self._users:
            self._threshold = _threshold()
            if self._code is None:
                self._code = _HotCode()
                self._register()
            _core.sample_for(self._code, self._threshold)
        self._users += 1

    def _register(self) -> None:
        program.sources.append(self._profile)
        atexit.register(_core.sample_for, None, 0)
        resume = _core.resume_sampler
        os.register_at_fork(before=_core.pause_sampler, after_in_parent=resume)
        os.register_at_fork(after_in_child=_core.forget_times)
        os.register_at_fork(after_in_child=resume)

    def end(self) -> None:
        self._users -= 1
        if not self._users:
            _core.sample_for(None, self._threshold)

    def reset(self) -> None:
        if self._code is not None:
            self._code = _HotCode()
            _core.sample_for(None, self._threshold)
            _core.forget_samples()
            _core.sample_for(self._code if self._users else None, self._threshold)

    def _profile(self) -> program.Profile:
        assert self._code is not None
        sampled, spent, rows = _core.sampled_times()
        unit, lines = self._code.unit, collections.defaultdict[object, list[LineNote]](list)
        for note in unit.lines() if unit else ():
            lines[note.function, note.file].append(note)
        spots = []
        for code, interpreted, native, is_hot in rows:
            if not (interpreted or native or self._code.failure):
                continue
            name = _named(code)
            state = self._code.reasons.get(name) or _state(native, is_hot, self._code.failure)
            notes = tuple(lines.pop(name[:2], ()))
            spots.append(program.HotSpot(*name, interpreted + native, native, state, notes))
        spots.sort(key=lambda spot: -spot.native_seconds)
        if spots:  # Compiled code has the time of the helpers that were compiled into it.
            rest = (note for notes in lines.values() for note in notes)
            spots[0] = spots[0]._replace(lines=(*spots[0].lines, *rest))
        return sampled, spent, spots


def _state(native: float, is_hot: bool, failure: str) -> str:
    if native:
        return "compiled"
    return (failure or "hot, but not compiled yet") if is_hot else "would not repay a compile"


sampling = _Sampling()
