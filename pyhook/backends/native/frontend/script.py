"""A code object's steps, for the specialiser and for the run-time."""

from __future__ import annotations

import array
import collections
import functools
import inspect
import sys
from types import CodeType
from typing import Any

from pyhook.compiler import Refusal, variable_names

from .. import _runtime
from . import adaptors, callers, flow, operator_functions, protocols, uses
from .steps import NEEDS_EVALUATOR, Step, decode

MAX_BYTES = 200_000
_AWAITS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE
_KEEP_THEIR_FRAME = frozenset(
    ["locals", "vars", "eval", "exec", "_getframe", "currentframe", "breakpoint", "set_trace"]
)
_STAND_IN_FILES = {each.__file__ for each in (adaptors, callers, operator_functions, protocols)}
_MOST_STOPS, _FARTHEST = 13, 40
SHORT_GENERATOR = 80  # steps. If it only delegates, even its profile costs more than it could gain.
_OFTEN_RAISED = _runtime.OFFSETS["step.often_raised"]
_NOT_SAMPLED = ("LOAD_CONST", "PUSH_NULL", "COPY", "MAKE_FUNCTION", "SET_FUNCTION_FIELD")
_MOST_SAMPLED = 32  # results of one step
_SPECIAL = {
    "CALL": ("__call__", 0), "CALL_FUNCTION_EX": ("__call__", 0),
    "BINARY_SUBSCR": ("__getitem__", 2), "STORE_SUBSCR": ("__setitem__", 2),
    "DELETE_SUBSCR": ("__delitem__", 2), "UNPACK_SEQUENCE": ("__iter__", 1),
    "FORMAT": ("__str__", 1), "CONVERT_STR": ("__str__", 1), "CONVERT_REPR": ("__repr__", 1),
    "FOR_ITER": ("__next__", 1), "CONTAINS_OP": ("__contains__", 1),
    "GET_ITER": ("__iter__", 1), "JUMP_IF": ("__bool__", 1), "TO_BOOL": ("__bool__", 1),
    **{k: (v, 1) for k, v in protocols.UNARY.items()},
}  # fmt: skip


def _special(step: Step) -> tuple[str | tuple[str, ...] | None, int]:
    """The method that the step is likely to call, and how far down the stack its object lies.

    An operator has those of its left operand, and then the reflected one.
    """
    if step.name in ("LOAD_ATTR", "STORE_ATTR"):
        return step.value, 1
    if step.name == "COMPARE_OP":
        return sys.intern(f"__{protocols.COMPARISONS[step.value.replace('!', '=')]}__"), 2
    if step.name == "BINARY_OP":
        name, prefixes = protocols.BINARY[step.value.removesuffix("=")], ("i", "", "r")
        tried = prefixes[not step.value.endswith("=") :]
        return tuple(sys.intern(f"__{prefix}{name}__") for prefix in tried), 2
    return _SPECIAL.get(step.name, (None, 0))


def _decode(code: CodeType) -> tuple[list[Step], dict[int, int]]:
    if len(code.co_code) > MAX_BYTES:
        raise Refusal(f"its bytecode is longer than {MAX_BYTES:,} bytes", guards=[])
    return decode(code)


def _keep_to_loops(steps: list[Step]) -> None:
    end = -1
    for index, step in enumerate(steps):
        end = max(end, step.loop_end)
        step.is_cold |= index > end
    may_be_handled = any(step.handler >= 0 and not step.is_cold for step in steps)
    for step in steps:
        is_reached = not step.is_cold or (may_be_handled and step.resume < 0)
        if step.name == "NOP" and step.value is NEEDS_EVALUATOR and is_reached:
            raise Refusal("`import *` stands in a loop or in a handler", guards=[])


class Script:
    def __init__(
        self, code: CodeType, steps: list[Step], handlers: dict[int, int], is_fold: bool = False
    ) -> None:
        flow.analyse(steps, handlers)
        self.is_module = not code.co_flags & inspect.CO_OPTIMIZED
        if self.is_module:
            _keep_to_loops(steps)
        self.code, self.steps, self.is_fold = code, steps, is_fold
        self.variables = len(variable_names(code)) + is_fold
        self.parameters = (
            code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 12).bit_count()
        )
        # A generic form may look at two slots past its operands.
        self.stack_size = max(step.depth + step.pushes for step in steps) + 2
        self.stored_globals = {s.value for s in steps if s.name == "STORE_GLOBAL" and not s.is_cold}
        # The guesses at each step's results, by its index and their place. At index -1, those of
        # the parameters.
        self.profile: dict[tuple[int, int], tuple[Any, ...]] = {}
        self.stops = [
            i for i, s in enumerate(steps) if s.name in ("RETURN_GENERATOR", "YIELD_VALUE")
        ]
        self.is_counted = code.co_filename not in _STAND_IN_FILES
        sampled = [min(s.pushes, _MOST_SAMPLED) * (s.name not in _NOT_SAMPLED) for s in steps]
        self._fields = [
            (
                s.name, s.argument, s.depth, s.pops, s.pushes, s.offset, s.resume, s.target,
                s.handler, s.wants_offset, s.loop_end >= 0, s.is_cold, s.value, s.stub,
                *_special(s), count,
            )
            for s, count in zip(steps, [self.parameters, *sampled[1:]], strict=True)
        ]  # fmt: skip
        sizes = self.parameters, self.variables, self.stack_size
        self._owner, self.address = _runtime.make_script(
            self, code, *sizes, is_fold, self.is_counted, self._fields
        )

    @functools.cached_property
    def opaque(self) -> uses.Opaque:
        return uses.opaque_values(self.steps)

    @functools.cached_property
    def stack_sources(self) -> dict[int, tuple[flow.Source, ...]]:
        return flow.stack_sources(self.steps)

    @functools.cached_property
    def _live(self) -> list[int]:
        return flow.live_variables(self.steps, lambda _: False)

    def read_from_variables(self, first: int = 0) -> dict[int, list[Any]]:
        """The guesses at what the steps from the first on have read from each."""
        found = collections.defaultdict[int, list[Any]](list)
        for (index, _), seen in self.profile.copy().items():
            if index >= first and self.steps[index].name == "LOAD_FAST":
                found[self.steps[index].argument] += seen
        return found

    def passes_on(self, variable: int, index: int) -> bool:
        """Whether the variable is opaque, and may still be read from this step on."""
        return variable in self.opaque.variables and bool(self._live[index] >> variable & 1)

    def taker_of(self, index: int) -> Step | None:
        """The step that takes this one's result off the stack, if that comes soon."""
        step = self.steps[index]
        height, later = step.depth - step.pops + 1, self.steps[index + 1 : index + _FARTHEST]
        return next((each for each in later if each.depth - each.pops < height), None)

    def runs(self) -> array.array[int]:
        """How often the driver has come to each step."""
        return array.array("i", _runtime.runs(self.address))

    def raises(self, index: int) -> int:
        return _runtime.raises(self.address, index)

    def raises_at(self, index: int) -> bool:
        """Whether an exception has come up at the step more than a few times."""
        # The driver comes to a `raise` only once the way to it has often been taken.
        return self.raises(index) > (0 if self.steps[index].always_raises else _OFTEN_RAISED // 2)

    def raises_often(self) -> bool:
        """If so, the driver has profiled its cold steps too."""
        return _runtime.raises_often(self.address)

    def usual_depth(self) -> float:
        """How many levels of `yield from` the run-time has passed by to resume this generator."""
        return _runtime.usual_depth(self.address)

    def computes(self, index: int) -> int:
        """How often the step has had to compute an attribute, or to leave a match to `re`."""
        return _runtime.computes(self.address, index)

    @classmethod
    def of_module(cls, code: CodeType) -> Script:
        """Only its loops are run. All else is cold, and so goes back to the evaluator."""
        return cls(code, *_decode(code))

    @classmethod
    def of(cls, code: CodeType) -> Script:
        if not code.co_flags & inspect.CO_OPTIMIZED:
            raise Refusal("it has the code of a module or a class", guards=[])
        if code.co_flags & _AWAITS:
            raise Refusal("coroutines are not compiled", guards=[])
        steps, handlers = _decode(code)
        if code.co_flags & inspect.CO_GENERATOR:
            if _KEEP_THEIR_FRAME.intersection(code.co_names):
                raise Refusal("a generator that looks at its frame is not compiled", guards=[])
            names = {step.name for step in steps}
            if len(steps) < SHORT_GENERATOR and "SEND" in names and "CALL" not in names:
                raise Refusal("a generator that only delegates is not compiled", guards=[])
        for step in steps if code is callers.send.__code__ else ():
            step.resume = -1  # The evaluator would send None.
            step.argument |= step.name == "FOR_ITER"
        for step in steps if code is callers.next_for_builtin.__code__ else ():
            step.resume = -1
        return cls(code, steps, handlers)

    def returns_none(self) -> bool:
        """If a generator does, no consumer has to be given a `StopIteration` with its result."""
        steps = self.steps
        targets = {step.target for step in steps}
        return all(
            steps[index - 1].name == "LOAD_CONST"
            and steps[index - 1].value is None
            and index not in targets
            for index, step in enumerate(steps)
            if step.name == "RETURN_VALUE"
        )

    def is_fusible(self) -> bool:
        """Whether it is a generator with few yields, which does nothing when it is closed."""
        handlers = {self.steps[index].handler for index in self.stops} - {-1}
        # From 3.12, the handler that turns StopIteration into RuntimeError covers all.
        is_plain = all(self.steps[each].name == "STUB" for each in handlers)
        delegates = any(self.steps[index].argument for index in self.stops)
        return is_plain and not delegates and 1 < len(self.stops) <= _MOST_STOPS
