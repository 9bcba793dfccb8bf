"""Runs one graph, without the logging and profiling that SOT wraps round each run."""

import re
import threading
from typing import Any, NoReturn

import paddle

from pyhook import Fallback
from pyhook import guards as g
from pyhook.backends.paddle._isolation import translation_lock
from pyhook.backends.paddle._replay import Replay

# Operations that change a buffer, draw random numbers or reach outside the process.
_EFFECTS = re.compile(
    r"_$|dropout|rand|uniform|gaussian|bernoulli|multinomial|poisson|print|py_func|pylayer"
    r"|all_|\.c_|send|recv|broadcast"
)
_BATCH_FLAG = "FLAGS_eager_delete_tensor_gb"
_BATCH_GIB = 2**-12


def _has_unknown_size(operation: Any) -> bool:
    """A further result that nothing uses is scratch space, whose size is often unknown."""
    results = (r for index, r in enumerate(operation.results()) if not (index and r.use_empty()))
    return any(result.is_dense_tensor_type() and -1 in result.shape for result in results)


class Program:
    """The `graph_fn` of generated code: takes a tuple of tensors and gives a list of them."""

    def __init__(
        self, wrapper: Any, replay: Replay, *, transparent: bool, needs_tape: bool
    ) -> None:
        self._concrete = wrapper.concrete_program  # It owns the program's values.
        self._partial = wrapper.partial_program
        self._attributes = self._partial._prepare_attributes(in_sot_mode=True)
        self._order = self._partial._outputs.quick_index_map
        self._transparent = transparent
        self._replay = replay
        self.needs_tape = needs_tape
        # A static graph accepts some calls that eager mode rejects, so eager mode goes first.
        self._replays = transparent or needs_tape
        self._may_go_static = transparent and not needs_tape
        self._validity = [True]
        self._is_new = transparent
        self._running = threading.Lock()
        operations = self._concrete.main_program.global_block().ops
        self.repeatable = not any(_EFFECTS.search(operation.name()) for operation in operations)
        self._sizes_vary = any(map(_has_unknown_size, operations))

    def validity_guard(self) -> g.GuardNode:
        """What Paddle's Python reads is known only after a run, too late for the entry's guards."""
        expr = g.ItemExprNode(
            g.ExternVarExprNode("validity", self._validity), g.ConstantExprNode(0)
        )
        expr.label = "whether Paddle's Python is as it was"
        return g.GuardNode(g.ValueMatchGuard(True), [expr])

    def __call__(self, inputs: tuple[paddle.Tensor, ...]) -> list[paddle.Tensor]:
        # Generated code runs its graph before anything else, so it may still fall back here.
        if not self._replay.is_current():
            self._expire()
        if self._transparent and self._replay.has_users_code:
            # The translation holds the shapes and dtypes that this code gave once.
            raise Fallback("Paddle calls code of the program's, which SOT cannot guard")
        replays = self._replays
        if not replays and not self._running.acquire(False):
            raise Fallback("the graph is running on another thread")
        partial = self._partial
        try:
            if replays:
                # Only the run straight after the translation sees the Python that was traced.
                may_go_static, self._may_go_static = self._may_go_static, False
                outputs = self._replay.run_lowered(inputs, self._sizes_vary)
                if may_go_static and self._replay.is_guarded:
                    self._replays = False
                return outputs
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
            if not replays:
                self._running.release()
        outputs = list(map(results.__getitem__, self._order))
        for output in outputs:
            output.name = ""
            if self._transparent:  # Paddle asks for gradients even under `no_grad`
                output.stop_gradient = True
        return outputs

    def _expire(self) -> NoReturn:
        """Shapes and dtypes may have changed too, so the next call needs a new translation."""
        # While another thread holds the lock, the change may be only its stand-ins.
        if translation_lock.acquire(blocking=False):
            try:
                self._validity[0] = self._replay.is_current()
            finally:
                translation_lock.release()
        raise Fallback("something that Paddle's Python reads has changed")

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
