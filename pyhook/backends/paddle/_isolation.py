"""Keeps a translation apart from other threads, from other translations and from SOT's caches."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import paddle

from pyhook.compiler import History, Interpreting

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
from ._sot_fixes import LARGEST_SYMBOL

if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType

_sots_set_inputs = pycode_generator.ResumeFunctionCreator.set_inputs
_sots_should_vary = variables.SymbolicVariable.should_create_symbolic_variable

_lock = threading.RLock()


@dataclass
class Memory:
    """What a decorated function's translations have learnt. SOT keeps the like for good."""

    sizes: WeakKeyDictionary[CodeType, object] = field(default_factory=WeakKeyDictionary)
    resume_codes: dict[object, CodeType] = field(default_factory=dict)
    floats: History = field(default_factory=History)


@contextmanager
def undisturbed() -> Iterator[None]:
    """SOT keeps its state in globals. Nothing that it calls may start another translation."""
    with (
        _lock,
        swapped(paddle.base.framework.GlobalThreadLocal, "__setattr__", _set_for_thread),
        _stack_left_unprinted(),
        Interpreting(),
    ):
        yield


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
def private_state(memory: Memory) -> Iterator[None]:
    """Keep a translation out of SOT's global caches, which would hold its weights for good."""
    with ExitStack() as stack:
        for owner, name, value in (
            (executor_cache.OpcodeExecutorCache(), "code_symbolic_inputs", memory.sizes),
            (pycode_generator.ResumeFunctionCreator, "CODE_CACHE", memory.resume_codes),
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
