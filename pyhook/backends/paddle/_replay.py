"""Runs a graph's statements in eager mode, for a call that records gradients.

A static graph is a single node on Paddle's tape. That node cannot run twice, has no derivative of
its own, and gives zeros to inputs that a backward pass does not reach. Nor can a `PyLayer` take its
place: Paddle crashes on a second pass through one, and on `paddle.grad` within `paddle.grad`.
"""

import gc
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import paddle

from pyhook.backends.paddle._interception import intercepting
from pyhook.backends.paddle._isolation import translation_lock
from pyhook.backends.paddle._lowering import Lowering
from pyhook.backends.paddle._sot import interpreter, utils, variables
from pyhook.backends.paddle._sources import Sources
from pyhook.backends.paddle._steps import Integer, Step, Symbol, straight_line
from pyhook.compiler import Interpreting

_set_paddles_hook = paddle.framework.core.set_eval_frame  # `install()` replaces that name.


class Replay:
    def __init__(self, graph: Any, layers: Mapping[int, Any], weights: Any) -> None:
        """`layers` has an untraced copy of each layer in the graph, by the id of the traced one."""
        self._steps = [_step(statement, layers) for statement in graph.statements]
        self._held = [_held_tensors(statement, layers) for statement in graph.statements]
        self._write = partial(
            straight_line,
            inputs=[symbol.name for symbol in graph.inputs],
            outputs=[symbol.name for symbol in graph.outputs],
            weights={symbol.name: weights.get(symbol.name) for symbol in graph.params},
        )
        self._as_written: Callable[..., list[Any]] | None = None
        self._lowered: Callable[..., list[Any]] | None = None
        self._settings: list[tuple[Callable[[], object], object]] = []  # that it was lowered under
        self._check: Callable[[], int | None] | None = None
        self.has_users_code = False
        self.is_guarded = False
        """Whether `is_current` covers all the Python of the watched run."""

    def is_current(self) -> bool:
        """Whether all that the watched run's Python read is as it was."""
        if self._check is None:
            return True
        callback = _set_paddles_hook(None)  # It would translate the lookup's own Python.
        try:
            return self._check() is not None
        finally:
            if callback is not None:
                _set_paddles_hook(callback)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """Calls each layer and function, as the program does. It needs `unhooked`."""
        if self._as_written is None:
            self._as_written = self._write(self._steps)
        return self._as_written(*inputs)

    def run_lowered(self, inputs: Sequence[Any], sizes_vary: bool) -> list[Any]:
        """The first such run is watched, and later ones make its C++ calls directly."""
        if self._lowered is not None:
            for read, value in self._settings:
                if read() != value:
                    return unhooked(self.run, inputs)
            return self._lowered(*inputs)
        # Watching takes the place of a profiler, and no translation may meet its stand-ins.
        if sys.getprofile() is not None or not translation_lock.acquire(blocking=False):
            return unhooked(self.run, inputs)
        try:
            return unhooked(self._lower, inputs, sizes_vary)
        finally:
            translation_lock.release()

    def _lower(self, inputs: Sequence[Any], sizes_vary: bool) -> list[Any]:
        sources = Sources()
        lowerings = [
            Lowering(step, held, sources, sizes_vary=sizes_vary)
            for step, held in zip(self._steps, self._held, strict=True)
        ]
        pairs = zip(self._steps, lowerings, strict=True)
        watched = self._write([step._replace(callee=lowering) for step, lowering in pairs])
        with intercepting(), _no_collection():
            outputs = watched(*inputs)
        self._check, self.has_users_code = sources.check(), sources.has_users_code
        # The user's code may give another shape or dtype next time, which later steps must see.
        covered = [not sources.has_users_code and sources.covers(each.codes) for each in lowerings]
        self.is_guarded = all(covered)
        for lowering, is_covered in zip(lowerings, covered, strict=True):
            lowering.is_complete &= is_covered
        complete = [each for each in lowerings if each.is_complete]
        settings = {key: read for each in complete for key, read in each.settings.items()}
        self._settings = list(settings.values())
        lowered = self._write([step for each in lowerings for step in each.steps])
        self._lowered = lowered if len(complete) == len(lowerings) else partial(unhooked, lowered)
        return outputs


@contextmanager
def _no_collection() -> Iterator[None]:
    """A finalizer would pass for code that the watched step calls."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def unhooked(function: Callable[..., list[Any]], *args: Any) -> list[Any]:
    """Neither SOT's hook nor pyhook's may translate the layers again."""
    callback = paddle.framework.core.set_eval_frame(None)
    try:
        with Interpreting():
            return function(*args)
    finally:
        paddle.framework.core.set_eval_frame(callback)


def _held_tensors(statement: Any, layers: Mapping[int, Any]) -> list[Any]:
    if statement.type != "layer":
        return []
    layer = layers[id(statement.layer())]
    return [*layer.parameters(), *layer.buffers()]


def _step(statement: Any, layers: Mapping[int, Any]) -> Step:
    callee, (args, kwargs) = _callee(statement, layers), _operands(statement)
    if type(statement.outputs) is Symbol:
        return Step(callee, args, kwargs, statement.outputs)

    def flattened(*args: Any, **kwargs: Any) -> Any:
        return paddle.utils.flatten(callee(*args, **kwargs))

    return Step(flattened, args, kwargs, paddle.utils.flatten(statement.outputs))


def _callee(statement: Any, layers: Mapping[int, Any]) -> Callable[..., Any]:
    method = statement.method if statement.type == "method" else ""

    def call_method(receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(receiver, method)(*args, **kwargs)

    def call_in_context(*args: Any, **kwargs: Any) -> Any:
        with interpreter.create_context_guard(statement.contexts)():
            return callee(*args, **kwargs)

    if statement.type == "layer":
        callee = layers[id(statement.layer())]
    elif statement.type == "method":
        callee = call_method
    elif statement.type == "AST":
        callee = statement.converted_func
    else:
        callee = _with_item if statement.api is paddle.static.setitem else statement.api
    return call_in_context if statement.contexts else callee


def _is_integer(value: Any) -> bool:
    prefix = variables.SymbolicVariable.var_name_generator.prefix
    return type(value) is Symbol and value.name.startswith(prefix)


def _operands(statement: Any) -> Any:
    if _is_integer(statement.outputs):  # SOT's arithmetic on these is written for tensors
        return statement.inputs
    args, kwargs = utils.map_if_extend(
        statement.inputs, _is_integer, lambda symbol: Integer(symbol.name), lambda other: other
    )
    if statement.type == "method":
        args = (statement.inputs[0][0], *args[1:])
    return args, kwargs


def _with_item(tensor: Any, index: Any, value: Any) -> Any:
    copy = tensor.clone()
    copy[index] = value
    return copy
