"""What happens on a miss."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyhook import Entry, _core, guards
from pyhook._errors import Refusal
from pyhook._inference import Outside
from pyhook.backends._tracing.history import History
from pyhook.backends._tracing.places import Places
from pyhook.backends._tracing.refusals import Refusals
from pyhook.backends._tracing.watch import TracingWatch
from pyhook.backends.jax._agreement import check_agreement
from pyhook.backends.jax._conditions import condition_guards
from pyhook.backends.jax._inputs import ArrayInput, array_inputs, guard_on, kind_guards
from pyhook.backends.jax._kernel import make_kernel
from pyhook.backends.jax._modes import Tripwire, mode_guards
from pyhook.backends.jax._substitution import Substitution, direct
from pyhook.backends.jax._target import TargetWriter
from pyhook.backends.jax._trace import Trace, Tracing

if TYPE_CHECKING:
    from pyhook import Frame

_VALUES_OF_CONSTANTS = 2  # besides the first, before which the value had not changed
_FAILURES_WITH_SYMBOLS = 2


class JaxCompiler:
    def __init__(self) -> None:
        self.history = History(is_model=lambda _: False)
        self.refusals = Refusals()
        self.tripwire = Tripwire()
        self.changing_constants: set[object] = set()
        self.failures_with_symbols = 0

    def __call__(self, frame: Frame) -> Entry | None:
        miss = _Miss(self, frame)
        if not (effects := miss.record()):
            try:
                entry = miss.compile()
            except Refusal as error:
                if not (effects := miss.watch.traced_effects):
                    raise miss.refusal(str(error)) from None
            else:
                self.refusals.compiled()
                return entry
        if reason := self.refusals.wait_for_second_use(frame, effects):
            raise miss.refusal(reason)
        return None


class _Miss:
    """One call that no entry matched."""

    def __init__(self, compiler: JaxCompiler, frame: Frame) -> None:
        self._compiler = compiler
        self._frame = frame
        self._modes = mode_guards()
        self._places = Places(frame)
        varying = compiler.history.varying_labels(self._places)
        self.watch = TracingWatch(frame, opaque="jax", leave=varying, operands=True)
        self._substitution = Substitution(self._places, self.watch)
        self._result: object = None
        self._token = object()

    def record(self) -> Sequence[str]:
        """Runs the call for real, and gives its side effects."""
        modes = _core.jax_mode()
        self._result = self.watch.record().result
        effects = list(self.watch.effects)
        if _core.jax_mode() != modes:
            effects.append("leaves one of JAX's settings changed")
        return effects

    def compile(self) -> Entry:
        compiler, watch, notes = self._compiler, self.watch, self._frame._site.notes
        scalars = [found._replace(path=direct(found.path)) for found in watch.scalars.values()]
        compiler.history.note_numbers(self._places, scalars)
        numbers, stuck = list[Outside](), list[Outside]()
        for found in (found for found in scalars if found.label in watch.left):
            is_reached = self._substitution.reaches(found.value, [found.path])
            (numbers if is_reached else stuck).append(found)
        parameters = self._frame.f_code.co_varnames
        arrays = array_inputs(watch, parameters, self._places, self._substitution, compiler.history)
        self._count_constants([*stuck, *(read.found for read in arrays if read.is_stuck)])
        static = [read.as_static() for read in arrays]
        may_use_symbols = compiler.failures_with_symbols < _FAILURES_WITH_SYMBOLS
        if may_use_symbols and any(read.varies for read in arrays):
            try:
                return self._entry(arrays, numbers)
            except Exception as error:  # many operations can be traced at fixed sizes only
                compiler.failures_with_symbols += 1
                notes["traced at each size, because with symbolic sizes it"] = str(error)
        if numbers:
            try:
                return self._entry(static, numbers)
            except Exception as error:
                notes["compiled for each number, because otherwise it"] = str(error)
            self._count_constants(numbers)
        return self._entry(static, [])

    def _entry(self, arrays: list[ArrayInput], numbers: list[Outside]) -> Entry:
        function = self._frame.function
        tracing = Tracing(function, self.watch, self._places, self._substitution)
        trace = tracing.trace(arrays, numbers)
        tripwire = self._compiler.tripwire
        kernel = make_kernel(trace, function.__name__, tripwire)
        writer = TargetWriter(trace, self.watch, self._places)
        target = writer.write(kernel)
        self._count_constants([trace.numbers[name] for name in sorted(trace.arithmetic.pinned)])
        check_agreement(trace, kernel, functools.partial(tracing.is_leaf, trace), self._result)
        self._frame._site.notes["equations in the jaxpr"] = len(trace.closed.jaxpr.eqns)
        modes = tripwire.guard_nodes() if kernel.checks_settings else self._modes
        return Entry(target, [*self._guards(trace), *modes, *writer.guard_nodes])

    def _count_constants(self, changing: list[Outside]) -> None:
        """Stops compiling for each value. Not for an int: an axis or a count takes few values."""
        endless = [found for found in changing if type(found.value) is not int]
        seen = self._compiler.changing_constants
        # Arrays are told apart by the miss that read them, since their addresses are reused.
        values = frozenset(
            (found.label, repr(found.value) if type(found.value) is float else self._token)
            for found in endless
        )
        if endless and values not in seen:
            if len(seen) >= _VALUES_OF_CONSTANTS:
                raise Refusal(f"{endless[0].label} keeps changing, and can only be a constant")
            seen.add(values)

    def _guards(self, trace: Trace) -> list[guards.GuardNode]:
        watch = self.watch
        nodes = watch.guards()
        for read in trace.arrays:
            nodes += read.guard_nodes()
        # Read by the trace alone, as they are, so their data may be part of the jaxpr.
        known = {id(read.value) for read in trace.arrays}
        for found in (found for found in watch.tensors if id(found.value) not in known):
            nodes.append(guard_on(found, guards.IdMatchGuard(found.value)))
            nodes.append(guard_on(found, guards.TensorMatchGuard(found.value)))
        traced = {found.label for found in trace.numbers.values()}
        for found in [*watch.left.values(), *watch.operands.values()]:
            if found.label not in traced and id(found.value) not in known:
                nodes.append(guard_on(found, guards.ValueMatchGuard(found.value)))
        return nodes + condition_guards(trace)

    def refusal(self, reason: str) -> Refusal:
        state = [*self.watch.guards(), *self._modes]
        for found in self.watch.tensors:
            state += kind_guards(found)
        return self._compiler.refusals.refusal(reason, state)
