"""Runs a recorded call again on tracers, under the same recorder."""

import contextlib
import dataclasses
import itertools
import traceback
from typing import Any

import jax
from jax._src import config, core

from pyhook.backends._tracing.driver import Miss
from pyhook.backends._tracing.floats import TracedFloat
from pyhook.backends._tracing.lines import last_users_line
from pyhook.backends._tracing.outputs import leaves
from pyhook.backends._tracing.paths import Path
from pyhook.backends._tracing.recorder import visible
from pyhook.backends.jax._inputs import ArrayInput, is_array
from pyhook.backends.jax._levels import at_the_level_of, is_token
from pyhook.backends.jax._sizes import Sizes
from pyhook.backends.jax._stand_ins import Arithmetic, HostArray, Number
from pyhook.backends.jax._substitution import Substitution
from pyhook.compiler import Place, Refusal, Write

_MOST_PASSES = 3
_serial = itertools.count(1000)


@dataclasses.dataclass
class TracedCall:
    """One function of arrays and numbers, and how a result is put together around its outputs."""

    arrays: list[ArrayInput]
    numbers: dict[str, Place]  # the ints and floats that the entry reads on each hit, by name
    examples: dict[str, Any]  # the jaxpr's parameters, by name, with their values in this call
    sizes: Sizes
    closed: Any = None
    arithmetic: Arithmetic = dataclasses.field(default_factory=lambda: Arithmetic({}))
    result: Any = None
    writes: list[Write] = dataclasses.field(default_factory=list)
    outputs: list[Any] = dataclasses.field(default_factory=list)
    originals: dict[int, Any] = dataclasses.field(default_factory=dict)
    """What each stand-in, or copy that holds one, stands for; by its id."""
    stand_ins: list[object] = dataclasses.field(default_factory=list)  # They keep those ids valid.


class TraceRunner:
    def __init__(self, miss: Miss, substitution: Substitution) -> None:
        self._function = miss.frame.function
        self._recorder = miss.recorder
        self._paths = miss.paths
        self._substitution = substitution

    def trace(self, arrays: list[ArrayInput], numbers: list[Place]) -> TracedCall:
        """Raises Refusal, with the reason, where one jaxpr cannot stand for the call."""
        named = {f"number{index}": place for index, place in enumerate(numbers)}
        examples = {read.name: read.value for read in arrays if read.is_fetched}
        examples |= {name: place.value for name, place in named.items()}
        for _ in range(_MOST_PASSES):
            trace = TracedCall(arrays, named, examples, Sizes(arrays))
            self._run(trace)
            handed_over = {n: each.value for n, each in trace.arithmetic.handed_over.items()}
            if handed_over.keys() <= examples.keys():
                return trace
            examples = examples | handed_over
        raise Refusal("computes other numbers each time that it is traced")

    def run_on_arrays(self) -> tuple[object, ...]:
        """What the call returns and stores when it runs again, with no stand-ins."""
        with self._paths.standing_in([]) as (args, kwargs):
            result = self._recorder.run(self._function, *args, **kwargs)
        return visible(result, self._recorder.traced_writes)

    def is_leaf(self, trace: TracedCall, value: object) -> bool:
        """Whether a part of a result is taken whole, not looked into."""
        if is_array(value) or is_token(value) or issubclass(type(value), TracedFloat):
            return True
        if issubclass(type(value), tuple):
            return False
        return id(value) in trace.originals or self._recorder.outside(value) is not None

    def _run(self, trace: TracedCall) -> None:
        misuses: list[str] = []
        effects = self._recorder.effects

        caller = core.trace_ctx.trace
        writes = any(write.lasts for write in self._recorder.real_writes)

        def traced(*tracers: Any) -> list[Any]:
            with at_the_level_of(caller) if writes else contextlib.nullcontext():
                self._call(trace, dict(zip(trace.examples, tracers, strict=True)), misuses)
            return trace.outputs

        traced.__name__ = traced.__qualname__ = self._function.__name__
        specs = [trace.sizes.spec(name, value) for name, value in trace.examples.items()]
        try:
            with self._apart_from_jax_caches(trace):
                trace.closed = jax.make_jaxpr(traced)(*specs)
        except Exception as error:
            message = str(error).strip().partition("\n")[0][:200]
            where = last_users_line(traceback.walk_tb(error.__traceback__), jax)
            misuses += [] if effects else [f"raises {type(error).__name__}: {message}{where}"]
        reasons = [*misuses, *effects]
        effects.clear()  # Another trace may do without them.
        if reasons:
            raise Refusal(f"cannot be traced: it {reasons[0]}")

    def _apart_from_jax_caches(self, trace: TracedCall) -> Any:
        """JAX keeps the traces of helpers, and one that met a stand-in must never be used again.

        Its caches are keyed by this setting, which tracing does not otherwise read. A context of
        our own, from `jax.make_user_context`, would have every jitted function traced anew.
        """
        fetched = [read for read in trace.arrays if read.is_fetched]
        in_state = any(path[0].kind != "argument" for read in fetched for path in read.paths)
        if trace.numbers or in_state or any(read.is_numpy for read in fetched):
            return config.pgle_profiling_runs(next(_serial))
        return contextlib.nullcontext()

    def _call(self, trace: TracedCall, tracers: dict[str, Any], misuses: list[str]) -> None:
        trace.arithmetic = Arithmetic(tracers)
        stand_ins: list[tuple[Path, object]] = [
            (place.path, Number(trace.arithmetic, name, place.value))
            for name, place in trace.numbers.items()
        ]
        for read in trace.arrays:
            if read.is_fetched:
                stand_in = tracers[read.name]
                if read.is_numpy:
                    stand_in = HostArray(read.value, stand_in, read.place.label, misuses)
                stand_ins += [(path, stand_in) for path in read.paths]
                trace.originals[id(stand_in)] = read.value
        writes, copied = self._substitution.plan(stand_ins)
        trace.originals |= copied
        trace.stand_ins += [stand_ins, writes]
        with self._paths.standing_in(writes) as (args, kwargs):
            trace.result = self._recorder.run(self._function, *args, **kwargs)
        trace.writes = self._recorder.traced_writes
        handed_back = visible(trace.result, trace.writes)
        computed = {
            id(value): value
            for value in leaves(handed_back, lambda value: self.is_leaf(trace, value))
            if is_array(value) and id(value) not in trace.originals
            if self._recorder.outside(value) is None
        }
        trace.outputs = list(computed.values())
