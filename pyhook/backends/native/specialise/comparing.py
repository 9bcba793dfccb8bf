"""Lets the routines on containers use a `__hash__`, `__eq__` or `__lt__` that is written in Python.

Each is compiled as a *comparer*: a helper with no effect, which the routine calls. If a check in it
fails, the routine cannot tell, and the interpreter repeats the whole step.
"""

from __future__ import annotations

import contextvars
import functools
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

from pyhook.compiler import class_lookup

from ..frontend import callers
from ..ir.graph import DATA, FRAMES, Block, FrameState, Op
from ..ir.types import INT
from . import frames, helpers
from .builder import Builder, Unsupported
from .guesses import Guess, distinct
from .registry import Inline, R
from .values import Boxed, Scalar, Virtual
from .walk import Walk

# In the order of `Comparers` in src/cpython/elements.h.
_COMPARERS = {"__hash__": callers.hash_key, "__eq__": callers.are_equal, "__lt__": callers.is_less}
# Of the routines that write no memory that is tracked, these have no effect either.
_WITHOUT_EFFECT = (
    "box", "call_directly", "call_for_word", "compare_sequences", "find_element", "get_attribute",
    "operator_equal", "still_equal", "text_",
)  # fmt: skip


class _Wanted(NamedTuple):
    """By the rule at hand."""

    guesses: dict[str, list[Guess]]  # for each method
    has_failed: bool  # with only those that seemed to be needed
    is_nested: bool  # A comparer's own routines have the methods of the one that has called it.


_wanted = contextvars.ContextVar[_Wanted | None]("wanted", default=None)


def takes_methods(rule: R) -> R:
    """For a rule that compares only by way of `call`, and has CPython compare nothing."""

    @functools.wraps(rule)
    def with_methods(b: Builder, /, *operands: Any, **named: Any) -> Any:
        token = _wanted.set(_Wanted({}, b.has_failed("element"), b.function.is_comparer))
        try:
            return rule(b, *operands, **named)
        finally:
            _wanted.reset(token)
            b.reason = ""

    return with_methods  # type: ignore[return-value]


def accepts(guess: Guess, names: Sequence[str], is_optional: bool = False) -> bool:
    """Whether the rule at hand can use these methods of its class. If so, they will be compiled."""
    wanted = _wanted.get()
    if wanted is not None and is_optional and not wanted.has_failed:
        return False
    methods = {name: class_lookup(guess.cls, name) for name in names}
    own = [name for name, each in methods.items() if type(each) is types.FunctionType]
    is_rest_plain = all(
        name in own or each is class_lookup(object, name) for name, each in methods.items()
    )
    if wanted is None or not own or not is_rest_plain:
        return False
    for name in () if wanted.is_nested else own:
        wanted.guesses.setdefault(name, []).append(guess)
    return True


def is_needed() -> bool:
    return (wanted := _wanted.get()) is not None and bool(wanted.guesses)


def call(b: Builder, routine: str, machine: str, *operands: Op | int, **memory: int) -> Op:
    """Of a routine that may compare."""
    wanted = _wanted.get()
    if wanted is None or not wanted.guesses:
        return b.call(routine, machine, *operands, **memory)
    if b.has_failed("method"):
        raise Unsupported
    b.reason, null = "method", b.const(0, "ptr")
    addresses = [
        _address(b, x, wanted.guesses[x]) if x in wanted.guesses else null for x in _COMPARERS
    ]
    b.call("set_comparers", "void", b.run, b.leaf("table", "ptr", 0), *addresses, writes=FRAMES)
    result = b.call(routine, machine, *operands, writes=memory.get("writes", 0) | FRAMES)
    b.call("clear_comparers", "void", writes=FRAMES)
    return result


def _address(b: Builder, name: str, guesses: Sequence[Guess]) -> Op:
    task, original, guesses = b.task, _COMPARERS[name], distinct(guesses)
    script = task.script_of(original.__code__, "", tuple(each.key for each in guesses))
    function = b.constant(original)
    if script is None or script in task.framed or type(function) is not Boxed:
        raise Unsupported
    arguments = [Boxed(function.pointer, tuple(guesses)) for _ in range(script.parameters)]
    parameters = Virtual("tuple", function, *arguments)
    helper = helpers.helper_for(task, script, parameters)
    helper.is_comparer, token = True, _wanted.set(None)
    try:
        helpers.settle(b, helper, Inline(function, script, []), Walk)
        is_fit = type(helper.result) is Scalar and helper.result.type is INT
    except frames.NeedsFrame:
        is_fit = helper.is_being_built = False
    finally:
        _wanted.reset(token)
    blocks = helper.function.blocks() if is_fit and helper.function else ()
    if not blocks or any(_has_effect(op) for block in blocks for op in block):
        task.framed.add(script)
        raise Unsupported
    _forget_frames(blocks)
    b.calls.setdefault(helper, helper.version)
    return b.leaf("object", "ptr", helper.word)


def _has_effect(op: Op) -> bool:
    """A loop over an array might let other threads run."""
    if op.writes == FRAMES and op.name == "call":
        return not op.detail.startswith(_WITHOUT_EFFECT)
    return op.writes not in (0, FRAMES) or bool(op.reads & DATA)


def _forget_frames(blocks: Sequence[Block]) -> None:
    """An exit then spills only the references that it has to let go of."""

    def bare(state: FrameState) -> FrameState:
        return FrameState(((),), list(state.owned), state.owned)

    for block in blocks:
        block.entry = block.entry and (block.entry[0], bare(block.entry[1]))
        for op in block:
            op.state = op.state and bare(op.state)
