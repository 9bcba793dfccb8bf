"""Runs torch graphs one operation at a time, so that tests of tracing need no Inductor."""

import pytest

from pyhook.backends.torch import _kernels
from pyhook.backends.torch._split import Split


def _uncompiled(key, graph, check):
    split = Split(graph, is_cautious=False)
    forward = split.core.copy_of_module().forward
    call = split.joined(lambda inputs: forward(*inputs))
    kernel = _kernels.Kernel(call, graph.integer_conditions())
    assert not check(kernel, is_new=False)
    _kernels.keep(key, kernel, None)
    return kernel, "not compiled"


@pytest.fixture
def without_inductor(monkeypatch):
    monkeypatch.setattr(_kernels, "_compiled", _uncompiled)
    monkeypatch.setattr(_kernels, "_in_memory", {})
