"""Keeps a translation apart from other threads, from other translations and from SOT's caches."""

from __future__ import annotations

import os
import threading
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import paddle

from pyhook import _core

from ._corrections import LARGEST_SYMBOL
from ._floats import FloatHistory
from ._reads import swapped
from ._sot import (
    compile_cache,
    executor_cache,
    infer_meta,
    pycode_generator,
    statement_ir,
    utils,
    variable_stack,
    variables,
)

if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType

_sots_set_inputs = pycode_generator.ResumeFunctionCreator.set_inputs
_sots_should_vary = variables.SymbolicVariable.should_create_symbolic_variable

_lock = threading.RLock()
# A child must not inherit a half-made translation.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@dataclass
class History:
    """What a decorated function's translations have learnt. SOT keeps the like for good."""

    sizes: WeakKeyDictionary[CodeType, object] = field(default_factory=WeakKeyDictionary)
    resume_codes: dict[object, CodeType] = field(default_factory=dict)
    floats: FloatHistory = field(default_factory=FloatHistory)


@contextmanager
def undisturbed() -> Iterator[None]:
    """SOT keeps its state in globals. Nothing that it calls may start another translation."""
    with (
        _lock,
        swapped(paddle.base.framework.GlobalThreadLocal, "__setattr__", _set_for_thread),
        _stack_left_unprinted(),
    ):
        was_interpreting = _core.set_interpreting(True)
        try:
            yield
        finally:
            _core.set_interpreting(was_interpreting)


def _stack_left_unprinted() -> AbstractContextManager[None]:
    """Each step formats the stack for a log that is off, which runs the user's `__str__`."""
    if utils.ENV_SOT_LOG_LEVEL.get():
        return nullcontext()
    return swapped(variable_stack.VariableStack, "__repr__", object.__repr__)


def _set_for_thread(settings: object, name: str, value: object) -> None:
    """Paddle also makes static mode the default, for good, of any thread that starts meanwhile."""
    if name == "_dygraph_tracer_":
        paddle.framework.core._switch_tracer(value)
    vars(settings)[name] = value


def _set_resume_inputs(creator: Any, *args: object, **kwargs: object) -> None:
    _sots_set_inputs(creator, *args, **kwargs)
    creator.codegen._code_options["co_posonlyargcount"] = 0  # SOT keeps the original's


def _should_vary(value: int, *args: object) -> object:
    return value <= LARGEST_SYMBOL and _sots_should_vary(value, *args)


@contextmanager
def private_state(history: History) -> Iterator[None]:
    """Keep a translation out of SOT's global caches, which would hold its weights for good."""
    with ExitStack() as stack:
        for owner, name, value in (
            (executor_cache.OpcodeExecutorCache(), "code_symbolic_inputs", history.sizes),
            (pycode_generator.ResumeFunctionCreator, "CODE_CACHE", history.resume_codes),
            (compile_cache.CompileSIRCache(), "cache", {}),
            (infer_meta.InferMetaCache(), "cache", {}),
            (infer_meta.LayerInferMetaCache(), "cache", {}),
            (statement_ir.StatementIRFactory(), "cache", {}),
            (utils.SIRToCodeMap(), "_map", {}),
            (pycode_generator.ResumeFunctionCreator, "set_inputs", _set_resume_inputs),
            (variables.SymbolicVariable, "should_create_symbolic_variable", _should_vary),
        ):
            stack.enter_context(swapped(owner, name, value))
        yield
