"""Code that is compiled in the background, and checked on the first call that finds it ready."""

import sys
import threading
from typing import Any

from pyhook.backends._tracing.background import Background, Pending
from pyhook.backends._tracing.threads import is_alone
from pyhook.backends.torch import _kernels
from pyhook.backends.torch._bundle import Bundle
from pyhook.backends.torch._code_check import CodeCheck
from pyhook.backends.torch._draws import SHARED_GENERATOR
from pyhook.backends.torch._graph import Graph
from pyhook.backends.torch._samples import Sample
from pyhook.backends.torch._source import source_of
from pyhook.backends.torch._split import Split
from pyhook.compiler import Refusal


def _require_portable(graph: Graph) -> None:
    if graph.has_foreign_operations:
        raise Refusal("it has a custom operator")
    if any(device.type != "cpu" for device in graph.devices):
        raise Refusal("it uses an accelerator")
    if not sys.executable or hasattr(sys, "frozen"):
        raise Refusal("this program cannot start another Python")


class LateKernel:
    """It keeps none of the recorded call's tensors, which may have changed by then."""

    def __init__(self, graph: Graph, background: Background, check: CodeCheck) -> None:
        _require_portable(graph)
        from pyhook.backends.torch._worker import Request

        self._graph, self._check = graph, check
        self._key, self._known = _kernels.key_of(graph), graph.integer_conditions()
        self._split = Split(graph, is_cautious=False)
        self._checked: _kernels.Kernel | None = None
        self._checking = threading.Lock()
        self._added: list[Any] | None = None
        self.pending = Pending(background, Request(source_of(self._split.core, is_cautious=False)))

    def kernel(self) -> _kernels.Kernel:
        return _kernels.Kernel(self._call, self._known)

    def holds(self, **integers: int) -> bool:
        """Whether the conditions hold that Inductor has added to the trace's."""
        if self._added is None and self.pending.is_done:
            added = set(self.pending.result.conditions) - set(self._known)
            self._added = [compile(each, "<pyhook generated>", "eval") for each in added]
        return all(eval(each, _kernels.CONDITION_NAMES | integers) for each in self._added or ())

    def _call(self, inputs: list[Any], **options: Any) -> Any:
        return (self._checked or self._after_check(inputs)).call(inputs, **options)

    def _after_check(self, inputs: list[Any]) -> _kernels.Kernel:
        pending, graph = self.pending, self._graph
        if graph.is_random and not is_alone():
            pending.decline(f"it {SHARED_GENERATOR}")
        if pending.lifetime.has_ended or not self._checking.acquire(blocking=False):
            pending.decline()
        try:
            sample = Sample.of_inputs(graph, inputs)
            # The code may have become ready since the guards were checked.
            if self.holds(**sample.integers):
                self._checked = self._load(pending.result, sample)
        finally:
            self._checking.release()
        return self._checked or pending.decline()

    def _load(self, bundle: Bundle, sample: Sample) -> _kernels.Kernel | None:
        try:
            expected = self._check.reference(sample, with_gradients=False)
        except Exception:  # Eager mode raises on this call, so a later one has to serve.
            return None
        try:
            kernel = _kernels.loaded(bundle, self._split)
            if fault := self._check.fault(sample, expected, kernel, is_new=True):
                raise Refusal(f"Inductor's first code got {fault} wrong")
        except Exception as error:
            self.pending.fail(str(error))
            return None
        _kernels.keep(self._key, kernel, bundle)
        return kernel
