"""Keeps a translation apart from other threads, from other translations and from SOT's caches."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

import paddle

from pyhook.backends.paddle import _sot
from pyhook.backends.paddle._reads import swapped
from pyhook.backends.paddle._sot import variables
from pyhook.backends.paddle._sot_fixes import LARGEST_SYMBOL
from pyhook.compiler import History, Interpreting

_sots_set_inputs = _sot.pycode_generator.ResumeFunctionCreator.set_inputs
_sots_should_vary = variables.SymbolicVariable.should_create_symbolic_variable

translation_lock = threading.RLock()


@dataclass
class PrivateCaches:
    """What a decorated function's translations have learnt. SOT's own are never freed."""

    sizes: WeakKeyDictionary[CodeType, object] = field(default_factory=WeakKeyDictionary)
    resume_codes: dict[object, CodeType] = field(default_factory=dict)
    floats: History = field(default_factory=History)


@contextmanager
def undisturbed() -> Iterator[None]:
    """SOT keeps its state in globals. Nothing that it calls may start another translation."""
    with (
        translation_lock,
        swapped(paddle.base.framework.GlobalThreadLocal, "__setattr__", _set_for_thread),
        _stack_left_unprinted(),
        Interpreting(),
    ):
        yield


def _stack_left_unprinted() -> AbstractContextManager[None]:
    """Each step formats the stack for a log that is off, which runs the user's `__str__`."""
    if _sot.utils.ENV_SOT_LOG_LEVEL.get():
        return nullcontext()
    return swapped(_sot.variable_stack.VariableStack, "__repr__", object.__repr__)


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
def private_state(caches: PrivateCaches) -> Iterator[None]:
    """Keep a translation out of SOT's global caches, which would hold its weights for good."""
    with ExitStack() as stack:
        for owner, name, value in (
            (_sot.executor_cache.OpcodeExecutorCache(), "code_symbolic_inputs", caches.sizes),
            (_sot.pycode_generator.ResumeFunctionCreator, "CODE_CACHE", caches.resume_codes),
            (_sot.compile_cache.CompileSIRCache(), "cache", {}),
            (_sot.infer_meta.InferMetaCache(), "cache", {}),
            (_sot.infer_meta.LayerInferMetaCache(), "cache", {}),
            (_sot.statement_ir.StatementIRFactory(), "cache", {}),
            (_sot.utils.SIRToCodeMap(), "_map", {}),
            (_sot.pycode_generator.ResumeFunctionCreator, "set_inputs", _set_resume_inputs),
            (variables.SymbolicVariable, "should_create_symbolic_variable", _should_vary),
        ):
            stack.enter_context(swapped(owner, name, value))
        yield
