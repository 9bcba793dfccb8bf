"""What a graph on an accelerator needs, as far as a machine without one can show."""

import torch
from torch_checks import accelerated, assert_same, hit, sample, warm

import pyhook
from pyhook.backends.torch import _kernels
from pyhook.backends.torch._graph import GraphBuilder
from pyhook.backends.torch._modes import current_device_guards


def test_a_device_without_an_index_is_guarded(monkeypatch):
    builder, current = GraphBuilder(), [0]
    with builder.tracing():
        result = torch.ops.aten.zeros.default([2], device=torch.device("cuda"))
    devices = builder.finish([result]).devices
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[0])

    def compiler(frame):
        index = current[0]
        return pyhook.Entry(lambda: index, current_device_guards(devices))

    fast = pyhook.accelerate(lambda: current[0], backend=compiler)
    assert warm(fast) == 0
    current[0] = 1
    assert fast() == 1
    assert "torch.cuda.current_device() is 1, was 0" in pyhook.explain(fast).details
    assert current_device_guards([torch.device("cpu")]) == []


def test_each_device_has_its_own_range_check():
    builder = GraphBuilder()
    with builder.tracing():
        results = [
            torch.ones(3, device=device).gather(0, torch.zeros(2, dtype=torch.int64, device=device))
            for device in ("cpu", "meta", "cpu")
        ]
    assert [device.type for device in builder.finish(results).range_checks] == ["cpu", "meta"]


def test_only_a_flag_on_the_cpu_is_read(monkeypatch):
    """A meta tensor has no data, so a hit that waited for its flag would raise."""

    def function(x):
        index = torch.zeros(2, dtype=torch.int64, device="meta")
        torch.ones(3, device="meta").gather(0, index)
        return x * 2

    def uncompiled(graph, integers, check):
        assert graph.range_checks == [torch.device("meta")]
        return _kernels.Kernel(lambda inputs: graph.module.forward(*inputs), []), "left out"

    monkeypatch.setattr(_kernels, "obtain", uncompiled)
    fast = accelerated(function)
    fast(sample())
    assert_same(hit(fast, sample()), sample() * 2)
