"""torch.compile, threads, debuggers and profilers in the same process."""

import cProfile
import io
import pdb
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch_checks import accelerated, assert_same, hit, sample, warm

import pyhook

RATE = 2


def scaled(x):
    return x * RATE


@pytest.fixture
def graphs():
    """A torch.compile back end that keeps the graphs that it is given."""

    class Graphs(list):
        def backend(self, graph, examples):
            self.append(graph)
            return graph

    torch.compiler.reset()
    yield Graphs()
    torch.compiler.reset()


def test_side_by_side(graphs, monkeypatch):
    fast, peer, x = accelerated(scaled), torch.compile(scaled, backend=graphs.backend), sample()
    for rate in (2, 3):
        monkeypatch.setattr(sys.modules[__name__], "RATE", rate)
        assert_same(peer(x), x * rate)
        assert_same(warm(fast, x), x * rate)
    assert len(graphs) == 2


@pytest.mark.filterwarnings("ignore:Dynamo does not know")
def test_accelerated_inside_torch_compile(graphs, monkeypatch):
    fast, x = accelerated(scaled), sample()
    outer = torch.compile(lambda x: fast(x + 1) - 1, backend=graphs.backend)
    for rate in (2, 2, 3, 3):
        monkeypatch.setattr(sys.modules[__name__], "RATE", rate)
        assert_same(outer(x), (x + 1) * rate - 1)
    assert 0 < len(graphs) <= 3  # none of them is of pyhook's own code


def test_torch_compile_inside_accelerated(graphs, monkeypatch):
    inner, x = torch.compile(scaled, backend=graphs.backend), sample()
    fast = pyhook.accelerate(lambda x: inner(x + 1) - 1, backend="torch")
    for rate in [2] * 5 + [3] * 5:
        monkeypatch.setattr(sys.modules[__name__], "RATE", rate)
        assert_same(fast(x), (x + 1) * rate - 1)
    assert len(graphs) <= 2


def test_torch_compile_under_enable(graphs):
    offered = []
    peer, x = torch.compile(scaled, backend=graphs.backend), sample()
    peer(x)

    def afterwards():
        return 1

    with pyhook.enable(lambda frame: offered.append(frame.f_code.co_name) or pyhook.SKIP):
        assert_same(peer(x), x * 2)
        afterwards()
    assert "afterwards" in offered
    assert_same(peer(x), x * 2)
    assert len(graphs) == 1


def test_accelerated_inside_accelerated(monkeypatch):
    inner = accelerated(scaled)
    outer, x = accelerated(lambda x: inner(x)), sample()
    warm(inner, x), warm(outer, x)
    monkeypatch.setattr(sys.modules[__name__], "RATE", 3)
    assert_same(warm(outer, x), x * 3)


def test_threads_that_miss_together_make_one_entry_for_each_mode():
    fast, x, barrier = accelerated(scaled), sample(), threading.Barrier(4)

    def work(index):
        barrier.wait()
        with torch.set_grad_enabled(index % 2 == 0):
            return [fast(x) for _ in range(50)]

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(work, range(4))), [[x * 2] * 50] * 4)
    assert 1 <= pyhook.stats(fast).entries <= 2


def test_reset_between_forward_and_backward():
    fast, x = accelerated(scaled), sample().requires_grad_()
    result = warm(fast, x)
    pyhook.reset()
    result.sum().backward()
    assert_same(x.grad, torch.full((4, 8), 2.0))


def test_a_profiler_leaves_hits_on():
    fast = accelerated(scaled)
    with cProfile.Profile():
        warm(fast, sample())
        assert_same(hit(fast, sample()), sample() * 2)


def test_a_breakpoint_is_reached():
    fast, x, output = accelerated(scaled), sample(), io.StringIO()
    warm(fast, x)
    line = scaled.__code__.co_firstlineno + 1
    commands = io.StringIO(f"tbreak {__file__}:{line}\ncontinue\np RATE + 40\ncontinue\n")
    debugger = pdb.Pdb(stdin=commands, stdout=output, nosigint=True, readrc=False)
    assert_same(debugger.runcall(lambda: fast(x)), x * 2)
    assert "42" in output.getvalue()
    assert "scaled()" in output.getvalue()


def test_auto_picks_torch_for_tensors_and_modules():
    model, x = torch.nn.Linear(8, 8, bias=False), sample()
    for eager in (scaled, model):
        fast = pyhook.accelerate(eager, fallback=False)
        assert_same(warm(fast, x), eager(x))


def test_a_module_made_in_the_call_hits_after_torch_compile_has_run(graphs):
    def loss(x):
        return torch.nn.MSELoss()(x, x * 2)

    torch.compile(scaled, backend=graphs.backend)(sample())
    x = sample()
    assert_same(warm(accelerated(loss), x), loss(x))
