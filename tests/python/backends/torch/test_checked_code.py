"""Inductor's code is held against eager mode before it is used."""

import pytest
import torch
from torch import nn
from torch_checks import accelerated, assert_falls_back, assert_same, hit, sample, warm

import pyhook
from pyhook.backends.torch import _copies, _kernels, _source


@pytest.fixture(autouse=True)
def no_earlier_code(monkeypatch, tmp_path):
    monkeypatch.setenv("PYHOOK_CACHE_DIR", str(tmp_path))
    _kernels._in_memory.clear()


def swap(a, b):
    kept = a.clone()
    a.copy_(b)
    b.copy_(kept)


def shift(a, b):
    a[1:] = a[:-1].clone()


def shift_a_product(a, b):
    product = a @ b.t()
    product[1:] = product[:-1].clone()
    return product @ a


def write_twice(a, b):
    a.diagonal().copy_(b.diagonal())
    a.copy_(-a[0].roll(1).expand_as(a))


def add_to_nothing(a, b):
    return torch.zeros_like(a) + a


def keep_and_clear(a, b):
    kept = torch.select_scatter(a, b[0], 0, 1)
    a.zero_()
    return kept


def effects(function, dtype=torch.float32):
    a, b = (sample() * 9).to(dtype), (sample().flip(0) * 5).to(dtype)
    result = function(a, b)
    return a, b, None if result is None else result.add_(1)


def compiled_on_zeros(function, dtype=torch.float32):
    fast = accelerated(function)
    fast(torch.zeros(4, 8, dtype=dtype), torch.zeros(4, 8, dtype=dtype))
    assert_same(effects(lambda *args: hit(fast, *args), dtype), effects(function, dtype))
    return pyhook.explain(fast).details


@pytest.mark.parametrize(
    "function", [swap, shift, shift_a_product, write_twice, add_to_nothing, keep_and_clear]
)
def test_a_copy_that_matters_is_kept(function):
    assert "fewer optimisations" not in compiled_on_zeros(function)


@pytest.mark.parametrize(
    ("function", "dtype", "part"),
    [
        (swap, torch.float32, "the contents of b"),
        (swap, torch.int64, "the contents of b"),
        (add_to_nothing, torch.float32, "what computed result 1 shares memory with"),
    ],
)
def test_inductors_own_fault_leads_to_safer_code(monkeypatch, function, dtype, part):
    monkeypatch.setattr(_copies.RestoreCopies, "__call__", lambda self, graph: None)
    monkeypatch.setattr(_copies.RestoreCopies, "uuid", lambda self: "left out")
    assert f"its first code got {part} wrong" in compiled_on_zeros(function, dtype)
    _kernels._in_memory.clear()
    assert "loaded from the disk cache" in compiled_on_zeros(function, dtype)


def miscompile(monkeypatch, wrong):
    """Has Inductor compile `wrong` in place of each product."""

    def rewritten(graph):
        module = graph.copy_of_module()
        for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.mul.Tensor):
            node.target = wrong
        module.recompile()
        return module

    monkeypatch.setattr(_source, "with_faster_products", rewritten)


def tripled(x, factor):
    return x * 3


def with_half_the_gradient(x, factor):
    return x + x.detach()


def with_a_draw(x, factor):
    torch.rand(1)
    return x * factor


@pytest.mark.parametrize(
    ("wrong", "argument", "part"),
    [
        (tripled, lambda: torch.zeros(4, 8), "computed result 1"),
        (with_half_the_gradient, lambda: sample().requires_grad_(), "the gradient of x"),
    ],
)
def test_code_that_stays_wrong_is_neither_used_nor_stored(
    monkeypatch, tmp_path, wrong, argument, part
):
    miscompile(monkeypatch, wrong)
    assert_falls_back(lambda x: x * 2, f"differs from eager mode in {part}", lambda: [argument()])
    assert not list(tmp_path.iterdir())


def test_code_that_draws_too_many_numbers(monkeypatch):
    miscompile(monkeypatch, with_a_draw)
    with pytest.raises(pyhook.CompileError, match="in the random state of cpu"):
        accelerated(lambda x: torch.rand_like(x) * 2)(sample())


def right_for_few_rows(x, factor):
    return x * (2 + x.shape[0] // 16)


def test_code_that_is_right_at_small_sizes_only(monkeypatch):
    fast = accelerated(lambda x: x * 2)
    fast(sample(4, 8))
    miscompile(monkeypatch, right_for_few_rows)
    assert_same(warm(fast, sample(5, 8)), sample(5, 8) * 2)
    assert "differs from eager mode" in pyhook.explain(fast).details
    monkeypatch.undo()
    assert_same(fast(sample(6, 8)), sample(6, 8) * 2)


@pytest.mark.parametrize("draws", [False, True])
def test_a_trace_that_changes_an_input_in_another_way(draws):
    def function(x):
        x.add_(torch.rand(8) if draws else 1, alpha=2 if type(x + 1) is torch.Tensor else 3)

    with pytest.raises(pyhook.CompileError, match="when it is run, in the contents of x"):
        accelerated(function)(sample())


def test_the_check_leaves_no_mark():
    def outcome(wrap):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout())
        seen = []
        model[0].weight.register_hook(seen.append)
        result = wrap(model)(sample())
        return result, model.state_dict(), model[0].weight.grad, len(seen), torch.rand(2)

    assert_same(outcome(accelerated), outcome(lambda model: model), rtol=0, atol=0)


def test_a_custom_operator_runs_once_for_each_call():
    calls = torch.zeros(())

    @torch.library.custom_op("pyhook_tests::counted", mutates_args=["total"])
    def counted(x: torch.Tensor, total: torch.Tensor) -> torch.Tensor:
        calls.add_(1)
        total += x
        return x + 1

    counted.register_fake(lambda x, total: torch.empty_like(x))
    counted(sample(), sample())
    fast, total = accelerated(lambda x, total: counted(x, total) * 2), torch.zeros(4, 8)
    assert_same(warm(fast, sample(), total), (sample() + 1) * 2)
    assert_same(total, sample() * 2)
    assert calls == 3


def test_rounding_noise_is_no_fault():
    def function(x):
        return (x - x.mean()).sum()

    fast = accelerated(function)
    assert abs(warm(fast, sample(100, 100))) < 1e-2
    assert "fewer optimisations" not in pyhook.explain(fast).details
