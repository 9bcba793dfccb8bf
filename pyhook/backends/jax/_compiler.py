"""How a recorded call is traced and compiled with JAX."""

import functools

from jax._src import core

from pyhook import Entry, Frame
from pyhook import guards as g
from pyhook.backends._tracing.background import Pending
from pyhook.backends._tracing.driver import Miss, TracingBackend
from pyhook.backends._tracing.recorder import guard_on
from pyhook.backends._tracing.target import condition_guards
from pyhook.backends.jax._agreement import agreement_check
from pyhook.backends.jax._host_evaluation import HostEvaluation
from pyhook.backends.jax._inputs import ArrayInput, array_inputs
from pyhook.backends.jax._jaxprs import is_small
from pyhook.backends.jax._kernel import make_kernel
from pyhook.backends.jax._levels import level_guard
from pyhook.backends.jax._modes import SettingsCheck, mode_guards
from pyhook.backends.jax._substitution import Substitution
from pyhook.backends.jax._target import TargetWriter
from pyhook.backends.jax._trace import TracedCall, TraceRunner
from pyhook.compiler import Place, Refusal, view_of

_FAILURES_WITH_SYMBOLS = 2
_OPERATIONS_THAT_PAY = 4  # Dispatching this many takes longer than one hit.


class JaxCompiler(TracingBackend):
    def __init__(self) -> None:
        super().__init__()
        self.settings_check = SettingsCheck()
        self.failures_with_symbols = 0

    def start(self, frame: Frame) -> Miss:
        return _JaxMiss(frame, self)


class _JaxMiss(Miss):
    library, title = "jax", "JAX"
    takes_operands = True

    def __init__(self, frame: Frame, backend: JaxCompiler) -> None:
        super().__init__(frame, backend.variation)
        self._backend = backend
        self._substitution = Substitution(self.paths, self.recorder)
        self._on_host = HostEvaluation()

    def record(self) -> None:
        with self._on_host.active():
            super().record()

    def mode_guards(self) -> list[g.GuardNode]:
        return mode_guards()

    def compile(self) -> Entry:
        recorder, notes = self.recorder, self.cache.notes
        self.variation.note_numbers(self.paths, recorder.numbers.values())
        varying = recorder.varying_numbers()
        numbers = [p for p in varying if self._substitution.reaches(p.value, [p.path])]
        arrays = array_inputs(self, self._substitution)
        stuck = [place for place in varying if place not in numbers]
        self._require_few([*stuck, *(read.place for read in arrays if read.is_stuck)])
        static = [read.as_static() for read in arrays]
        may_use_symbols = self._backend.failures_with_symbols < _FAILURES_WITH_SYMBOLS
        if may_use_symbols and any(read.varies for read in arrays):
            try:
                return self._entry(arrays, numbers)
            except Exception as error:  # Many operations can be traced at fixed sizes only.
                self._backend.failures_with_symbols += 1
                notes["traced at each size, because with symbolic sizes it"] = str(error)
        if numbers:
            try:
                return self._entry(static, numbers)
            except Exception as error:
                notes["compiled for each number, because otherwise it"] = str(error)
            self._require_few(numbers)
        return self._entry(static, [])

    def _require_few(self, constants: list[Place]) -> None:
        """Other ints than counters are exempt, since an axis or a count takes few values anyway."""
        is_counter = functools.partial(self.variation.is_counter, self.paths)
        self.require_few_values([p for p in constants if type(p.value) is not int or is_counter(p)])

    def _entry(self, arrays: list[ArrayInput], numbers: list[Place]) -> Entry:
        function, settings_check = self.frame.function, self._backend.settings_check
        runner = TraceRunner(self, self._substitution)
        trace = runner.trace(arrays, numbers)
        kernel = make_kernel(trace, function.__name__, settings_check)
        writer = TargetWriter(trace, self)
        target = writer.write(kernel)
        if self._on_host.count >= _OPERATIONS_THAT_PAY and is_small(trace.closed.jaxpr):
            # Timing the interpreter would have XLA compile each operation after all.
            vars(target)["needs_trial"] = False
        self._require_few([trace.numbers[name] for name in sorted(trace.arithmetic.pinned)])
        check = functools.partial(
            agreement_check, trace, kernel, functools.partial(runner.is_leaf, trace)
        )
        against_real, pending = check(self.real_outcome(trace.writes)), None
        try:
            if self.background and core.trace_state_clean():
                pending = Pending(self.background, against_real)
            else:
                against_real()
        except Refusal:
            if not self._on_host.count:
                raise
            check(runner.run_on_arrays())()  # NumPy rounds otherwise, which shows if terms cancel.
        self.cache.notes["equations in the jaxpr"] = len(trace.closed.jaxpr.eqns)
        modes = settings_check.guard_nodes() if kernel.checks_settings else self.modes
        nodes = [*self._guards(trace), *modes, *writer.guard_nodes]
        return Entry(target, nodes) if pending is None else pending.entry(target, nodes)

    def _guards(self, trace: TracedCall) -> list[g.GuardNodeBase]:
        recorder, arithmetic = self.recorder, trace.arithmetic
        nodes = recorder.guards()
        for read in trace.arrays:
            nodes += read.guard_nodes()
        # Only the trace read these, as they are, so their data may be part of the jaxpr.
        known = {id(read.value) for read in trace.arrays}
        for place in (place for place in recorder.tensors if id(place.value) not in known):
            nodes.append(guard_on(place, g.IdMatchGuard(place.value)))
            nodes.append(guard_on(place, g.TensorMatchGuard(place.value)))
        nodes += self.value_guards(
            place
            for place in [*recorder.varying_numbers(), *recorder.operands.values()]
            if place not in trace.numbers.values() and id(place.value) not in known
        )
        if trace.writes:
            nodes.append(level_guard())
        for first, other in trace.sizes.ties():
            equal = g.BinaryExprNode(_size(*first), _size(*other), "==")
            nodes.append(g.GuardNode(g.ValueMatchGuard(True), [equal]))
        nodes += condition_guards(trace.numbers, arithmetic.statements, arithmetic.conditions)
        return nodes

    def refusal_guards(self, tensor: object) -> list[g.GuardBase]:
        checks: list[g.GuardBase] = [g.TypeMatchGuard(type(tensor))]
        if (view := view_of(tensor)) is not None and view.shape is not None:
            rank = g.ShapeMatchGuard([None] * len(view.shape))
            checks += [g.DtypeMatchGuard(view.dtype), rank]
        return checks


def _size(read: ArrayInput, axis: int) -> g.ExprNodeBase:
    shape = g.AttributeExprNode(read.place.expr, "shape")
    return g.ItemExprNode(shape, g.ConstantExprNode(axis))
