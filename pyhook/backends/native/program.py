"""One unit for all the hot code of a program, so that callers share profiles and compiled code."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType
from typing import NoReturn

from pyhook import Fallback
from pyhook.compiler import LineNote, Refusal

from . import _runtime, faults
from .frontend.script import Script
from .frontend.stubs import ending
from .library.calls import is_foreign
from .lines import lines_of
from .specialise.outside import Constants
from .unit import Settings, Unit

# A loop that has been taken over goes on to cold code, which is not worth decoding.
_CALLS_TO_WAIT = 10

_runtime.set_endings(ending("RETURN_VALUE"), ending("RERAISE"))


class ProgramUnit(Unit):
    max_compiles = 1000

    def __init__(self, give_up: Callable[[CodeType, str], None], settings: Settings) -> None:
        super().__init__(lambda: None, Constants(), settings)  # type: ignore[arg-type]
        self._package, self._tell = "", give_up

    def _make_kernel(self) -> _runtime.Kernel:
        return _runtime.Kernel(self, None, 0, self.settings.warm_up)

    def _give_up(self, script: Script, reason: str) -> None:
        super()._give_up(script, reason)
        self._tell(script.code, reason)

    def lines(self) -> list[LineNote]:
        return lines_of([self])

    # The run-time calls the rest.

    @faults.contained(0)
    def root(self, code: CodeType) -> int:
        """The address of the script for hot code, or zero."""
        self._kept.append(code)
        if (script := self._known_script(code)) is None:
            try:
                script = Script.of_module(code) if code.co_name == "<module>" else Script.of(code)
            except Refusal as refusal:
                self._tell(code, str(refusal))
                return 0
            self.feedback.stored_globals |= script.stored_globals
            self._scripts[id(code), ""] = code, script
            self._kept.append(script)
        return script.address

    def callee(self, function: FunctionType, is_hot: bool) -> int:
        if not is_hot and is_foreign(function, "") and not self._known_script(function.__code__):
            self._kept.append(function.__code__)
            return -_CALLS_TO_WAIT
        return super().callee(function, True)

    def decline(self) -> NoReturn:
        raise Fallback("the function cannot be compiled")
