"""A code object's steps, for the specialiser and for the run-time."""

from __future__ import annotations

from types import CodeType

from pyhook.compiler import Refusal, variable_names

from .. import _runtime
from . import flow
from .steps import Step, decode
from .stubs import yield_stub

MAX_BYTES = 40_000
_SUSPENDS = 0x20 | 0x80 | 0x200

_runtime.set_yield_stub(yield_stub())


class Script:
    def __init__(
        self, code: CodeType, steps: list[Step], handlers: dict[int, int], is_fold: bool = False
    ) -> None:
        flow.analyse(steps, handlers)
        self.code, self.steps, self.is_fold = code, steps, is_fold
        self.variables = len(variable_names(code)) + is_fold
        self.parameters = (
            code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 12).bit_count()
        )
        # A generic form may look at two slots past its operands.
        self.stack_size = max(step.depth + step.pushes for step in steps) + 2
        self.stored_globals = {step.value for step in steps if step.name == "STORE_GLOBAL"}
        fields = [
            (
                s.name, s.argument, s.depth, s.pops, s.pushes, s.offset, s.resume, s.target,
                s.handler, s.wants_offset, s.loop_end >= 0, s.reaches_loop, s.value, s.stub,
            )
            for s in steps
        ]  # fmt: skip
        self._owner, self.address = _runtime.make_script(
            self, code, self.variables, self.stack_size, is_fold, fields
        )

    @classmethod
    def of(cls, code: CodeType) -> Script:
        if code.co_flags & _SUSPENDS:
            raise Refusal("generators and coroutines are not compiled", guards=[])
        if len(code.co_code) > MAX_BYTES:
            raise Refusal(f"its bytecode is longer than {MAX_BYTES:,} bytes", guards=[])
        return cls(code, *decode(code))
