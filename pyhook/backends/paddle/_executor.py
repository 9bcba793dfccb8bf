"""SOT's simulator, made to keep the code after a graph break compiled with no hook left on."""

import re
import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any, Protocol

import paddle

from pyhook.backends.paddle._graph import Graph
from pyhook.backends.paddle._layers import starts_translation
from pyhook.backends.paddle._paths import Paths, UnknownPathError
from pyhook.backends.paddle._reads import Reads
from pyhook.backends.paddle._sot import Variable, exceptions, opcode_executor, variables

_WRAPPING = re.compile(r"^<class '[\w.]+'> : ")


class Router(Protocol):
    """How code that runs outside a graph gets compiled in its turn."""

    def dispatcher(self, function: FunctionType) -> Callable[..., object]:
        """A dispatcher for this function, counted under the decorated one."""

    @property
    def under_hook(self) -> Callable[..., object]:
        """Calls its first argument on the others, with the hook on for just that call."""


class Executor(opcode_executor.OpcodeExecutor):  # type: ignore[misc]
    def __init__(
        self, vframe: Any, graph: Graph, paths: Paths, reads: Reads, router: Router | None
    ):
        super().__init__(vframe, graph)
        self._paths = paths
        self._reads = reads
        self._router = router
        self._callee: tuple[int, Variable] | None = None  # its place on the stack, less NULLs
        self.break_reason: str | None = None

    def fallback_when_block_stack_is_not_empty(self) -> None:
        if self.vframe.code.co_exceptiontable:  # Generated code has no handlers.
            raise exceptions.FallbackError("the graph breaks in a function with try or with")
        super().fallback_when_block_stack_is_not_empty()

    def _break_graph_when_if(self, result: Variable, instr: Any) -> None:
        self.break_reason = self._reads.at_line("a branch on a tensor's data")
        super()._break_graph_when_if(result, instr)

    def _break_graph_when_call(self, origin_stack: Any, instr: Any, push_n: Any) -> None:
        error = sys.exception()  # SOT calls this while it handles the break
        self.break_reason = self._reads.at_line(last_line(error))
        if self._router is not None and is_inside_callee(error):
            self._callee = _find_callee(list(origin_stack), instr)
        super()._break_graph_when_call(origin_stack, instr, push_n)

    def get_compute_fn_and_update_changed_vars(self, *args: Any) -> Any:
        loader = super().get_compute_fn_and_update_changed_vars(*args)
        if self._callee is None:
            return loader
        (remaining, callee), load = self._callee, loader.load

        def load_and_route(variable: Variable) -> Any:
            nonlocal remaining
            if not isinstance(variable, variables.NullVariable):
                remaining -= 1
                if remaining == -1:
                    return self._gen_route(callee, lambda: load(variable))
            return load(variable)

        loader.load = load_and_route
        return loader

    def _gen_route(self, callee: Variable, load: Callable[[], None]) -> None:
        """The graph broke somewhere within a callee, so the rest of that can still be compiled."""
        assert self._router is not None
        codegen, function = self._graph.pycode_gen, self._fixed_function(callee)
        if function is None:
            codegen.gen_load_object(partial, "partial")
            codegen.gen_load_weakly(self._router.under_hook, push_null=False)
        else:
            codegen.gen_load_object(_rebind, "rebind")
            codegen.gen_load_weakly(self._router.dispatcher(function), push_null=False)
        load()
        codegen.gen_call_function(2)

    def _fixed_function(self, callee: Variable) -> FunctionType | None:
        """The function that a call starts in, if the guards fix it and SOT would translate it."""
        if not callee.tracker.need_guard():
            return None
        try:
            place = self._paths.of(callee)
        except UnknownPathError:
            return None
        if isinstance(place.value, paddle.nn.Layer):
            cls = self._paths.constant(type(place.value))
            place = self._paths.step(cls, "class attribute", "__call__")
        elif isinstance(place.value, MethodType):
            place = self._paths.function_in(place)
        function = place.value
        if not place.pinned or not isinstance(function, FunctionType):
            return None
        wanted = function is paddle.nn.Layer.__call__ or starts_translation(function.__code__)
        return function if wanted else None


def is_inside_callee(error: BaseException | None) -> bool:
    """Whether the cause of this error is a graph break within Python code that was called."""
    while error is not None and not isinstance(error, exceptions.BreakGraphError):
        error = error.__context__
    return error is not None and isinstance(error.reason, exceptions.InlineCallBreak)


def last_line(error: BaseException | None) -> str:
    """SOT nests its messages, with the first cause at the end."""
    lines = [line for line in str(error).strip().splitlines() if not line.startswith("`co_")]
    return _WRAPPING.sub("", lines[-1].strip()) if lines else type(error).__name__


def _find_callee(stack: list[Variable], instruction: Any) -> tuple[int, Variable] | None:
    if instruction.opname in ("PRECALL", "CALL", "CALL_KW"):
        operands = instruction.arg + (instruction.opname == "CALL_KW")
    elif instruction.opname == "CALL_FUNCTION_EX":
        operands = 1 + (instruction.arg & 1)
    else:
        return None
    first = len(stack) - operands - 2  # of two slots: the callee, and NULL or its receiver
    below = sum(not isinstance(slot, variables.NullVariable) for slot in stack[:first])
    return below, stack[first + isinstance(stack[first], variables.NullVariable)]


def _rebind(dispatcher: Callable[..., object], callee: object) -> Callable[..., object]:
    if isinstance(callee, FunctionType):
        return dispatcher
    return MethodType(dispatcher, callee.__self__ if isinstance(callee, MethodType) else callee)
