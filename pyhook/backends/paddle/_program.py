"""Runs one static graph, without the logging and profiling that SOT wraps round each run."""

from __future__ import annotations

import re
import threading
from typing import Any

import paddle
from paddle.autograd.backward_utils import ValueSet

from pyhook import Fallback

from ._autograd import BackwardCheck

# Operations that change a buffer, draw random numbers or reach outside the process.
_EFFECTS = re.compile(
    r"_$|dropout|rand|uniform|gaussian|bernoulli|multinomial|poisson|print|py_func|pylayer"
    r"|all_|\.c_|send|recv|broadcast"
)
_NOT_DIFFERENTIABLE = frozenset(
    f"pd_op.{name}" for name in ("full_like", "empty_like", "floor_divide", "one_hot")
)
_EXACT = (paddle.bool, paddle.uint8, paddle.int8, paddle.int16, paddle.int32, paddle.int64)
_BATCH_FLAG = "FLAGS_eager_delete_tensor_gb"
_BATCH_GIB = 2**-12


class Program:
    """The `graph_fn` of generated code: takes a tuple of tensors and gives a list of them."""

    def __init__(self, wrapper: Any, *, transparent: bool) -> None:
        self._concrete = wrapper.concrete_program  # owns the program's values
        self._partial = wrapper.partial_program
        self._attributes = self._partial._prepare_attributes(in_sot_mode=True)
        self._order = self._partial._outputs.quick_index_map
        self._transparent = transparent
        # SOT asks for gradients where eager mode records none.
        self._constant_outputs = _without_gradient(self._partial) if transparent else []
        checked = range(len(self._partial._outputs.var_list) if transparent else 0)
        self._varying_outputs = [index for index in checked if index not in self._constant_outputs]
        self._is_new = transparent
        self._running = threading.Lock()
        operations = self._concrete.main_program.global_block().ops
        self.repeatable = not any(_EFFECTS.search(operation.name()) for operation in operations)

    def __call__(self, inputs: tuple[paddle.Tensor, ...]) -> list[paddle.Tensor]:
        # Generated code runs its graph before anything else, so it may still fall back here.
        if not self._running.acquire(False):
            raise Fallback("the graph is running on another thread")
        partial = self._partial
        try:
            if self._is_new:
                results = self._run_first(inputs)
            else:
                results = partial.call_run_impl_with_hook(inputs, partial._params, self._attributes)
        except Exception as error:
            if self._transparent and self.repeatable:
                # The interpreter raises eager mode's error, inside the code's own handlers.
                raise Fallback(f"the graph raised {type(error).__name__}") from None
            raise
        finally:
            self._running.release()
        for index in self._constant_outputs:
            results[index].stop_gradient = True
        for index in self._varying_outputs:
            if not results[index].stop_gradient:
                results[index]._register_grad_hook(BackwardCheck())
        outputs = list(map(results.__getitem__, self._order))
        for output in outputs:
            output.name = ""
        return outputs

    def _run_first(self, inputs: tuple[paddle.Tensor, ...]) -> Any:
        """On a CPU, Paddle wakes a thread for each buffer that it frees, unless told to batch them.

        A graph's executor reads that setting on its first run.
        """
        self._is_new = False
        partial, before = self._partial, paddle.get_flags(_BATCH_FLAG)
        if before[_BATCH_FLAG] == 0 and paddle.get_device() == "cpu":
            paddle.set_flags({_BATCH_FLAG: _BATCH_GIB})
        try:
            return partial.call_run_impl_with_hook(inputs, partial._params, self._attributes)
        finally:
            if before[_BATCH_FLAG] == 0:
                paddle.set_flags(before)


def _without_gradient(partial: Any) -> list[int]:
    """The outputs that no gradient flows back from."""
    constant = ValueSet()
    for operation in partial._origin_main_program.global_block().ops:
        sources = [value for value in operation.operands_source() if value.initialized()]
        derived = sources and all(value in constant or value.stop_gradient for value in sources)
        blocks = operation.name() in _NOT_DIFFERENTIABLE
        for value in operation.results():
            is_dense = value.initialized() and value.is_dense_tensor_type()
            if (
                blocks
                or (derived and not operation.num_regions())
                or (is_dense and value.dtype in _EXACT)
            ):
                constant.add(value)
    recording = paddle.is_grad_enabled()
    outputs = enumerate(partial._outputs.var_list)
    return [
        index
        for index, value in outputs
        if not recording or value in constant or value.stop_gradient
    ]
