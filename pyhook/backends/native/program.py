"""One unit for all the hot code of a program, so that callers share profiles and compiled code."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import NoReturn, Protocol

from pyhook import Fallback
from pyhook.compiler import LineNote, Refusal

from . import _runtime, faults
from .frontend.script import Script
from .frontend.stubs import ending
from .library.calls import is_foreign
from .lines import lines_of
from .specialise.outside import Constants
from .unit import Settings, Unit
from .variant import Variant

# A loop that has been taken over goes on to cold code, which is not worth decoding.
_CALLS_TO_WAIT = 10

_runtime.set_endings(ending("RETURN_VALUE"), ending("RERAISE"))


class Listener(Protocol):
    def compiled(self, code: CodeType) -> None: ...
    def given_up(self, code: CodeType, reason: str) -> None: ...


class ProgramUnit(Unit):
    max_compiles = 1000

    def __init__(self, listener: Listener, settings: Settings) -> None:
        super().__init__(lambda: None, Constants(), settings)  # type: ignore[arg-type]
        self._package, self._listener = "", listener

    def _make_kernel(self) -> _runtime.Kernel:
        return _runtime.Kernel(self, None, 0, self.settings.warm_up)

    def _may_go_on(self, seconds: float) -> bool:
        """The sampler keeps the budget."""
        _runtime.set_stopped(self.kernel, self._compiles >= self.max_compiles)
        return self._compiles < self.max_compiles

    def _link(self, variant: Variant) -> None:
        super()._link(variant)
        self._listener.compiled(self._shown(variant.place[0]).code)

    def _give_up(self, script: Script, reason: str) -> None:
        super()._give_up(script, reason)
        self._listener.given_up(script.code, reason)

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
                self._listener.given_up(code, str(refusal))
                return 0
            self.feedback.note_script(script)
            self._scripts[id(code), ""] = code, script
            self._kept.append(script)
        return script.address

    def callee(self, function: FunctionType, is_hot: bool) -> tuple[int, bool]:
        if not is_hot and is_foreign(function, "") and not self._known_script(function.__code__):
            self._kept.append(function.__code__)
            return -_CALLS_TO_WAIT, False
        return super().callee(function, True)

    def decline(self) -> NoReturn:
        raise Fallback("the function cannot be compiled")
