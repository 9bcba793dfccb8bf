"""SOT's code generator, made to leave Paddle's frame hook and the user's globals alone."""

import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from pyhook.backends.paddle._program import Program
from pyhook.backends.paddle._sot import pycode_generator

Dispatch = Callable[[FunctionType], object]

_NULL_FOLLOWS_CALLABLE = sys.version_info >= (3, 13)


class Codegen(pycode_generator.PyCodeGen):  # type: ignore[misc]
    def __init__(self, code: CodeType, namespace: dict[str, Any], dispatch: Dispatch | None):
        """`dispatch` gives a resume function its own dispatcher; without it, a hook must be on."""
        super().__init__(code, namespace)
        self._dispatch = dispatch
        self.resumes = False
        self.programs: list[Program] = []  # The entry has to keep these alive.

    def gen_enable_eval_frame(self) -> None:
        """Nothing turned the hook off, so there is nothing to turn on."""

    def gen_load_object(self, obj: object, obj_name: str, push_null: bool = True) -> Any:
        """Load a constant. SOT would store a global, which outlives the entry and may be stale."""
        if isinstance(obj, Program):
            self.programs.append(obj)
            return self.gen_load_weakly(obj, push_null)
        if isinstance(obj, FunctionType) and obj_name.startswith("$"):
            self.resumes = True
            if self._dispatch is not None:
                return self.gen_load_weakly(self._dispatch(obj), push_null)
        return self._gen_loading(lambda: self.gen_load_const(obj), push_null)

    def gen_load_weakly(self, obj: object, push_null: bool = True) -> Any:
        """The collector cannot see a code's constants, and Paddle leaks the code on its stack."""

        def load() -> None:
            self.gen_load_object(weakref.ref(obj), "reference")
            self.gen_call_function(0)

        return self._gen_loading(load, push_null)

    def _gen_loading(self, load: Callable[[], object], push_null: bool) -> Any:
        first = len(self._instructions)
        if push_null and not _NULL_FOLLOWS_CALLABLE:
            self.gen_push_null()
        load()
        if push_null and _NULL_FOLLOWS_CALLABLE:
            self.gen_push_null()
        return self._instructions[first]  # SOT jumps to it
