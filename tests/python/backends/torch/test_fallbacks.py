"""Calls that one graph cannot stand for."""

import copy
import random

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint
from torch_checks import accelerated, assert_falls_back, assert_same, sample

import pyhook


def rounded(x):
    return x * round(x.max().item())


def swallowing(x):
    try:
        return x * round(float(x.max()))
    except Exception:
        return x


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def test_a_use_of_data_names_its_line():
    where = f"depends on tensor data (test_fallbacks.py:{rounded.__code__.co_firstlineno + 1})"
    fast = assert_falls_back(rounded, where, lambda: [sample()])
    assert_same(fast(sample() * 3), rounded(sample() * 3))
    assert pyhook.stats(fast).misses == 1
    with pytest.raises(pyhook.CompileError, match="depends on tensor data"):
        accelerated(rounded)(sample())


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.unique(), "result depends on tensor data"),
        (lambda x: x * int(x.max()), "depends on tensor data"),
        (swallowing, "depends on tensor data"),
        (lambda x: x * x.repeat(9, 1).tolist()[0][0], "depends on tensor data"),
        (lambda x: x * x.storage_offset(), "storage_offset depends on"),
        (lambda x: x * (x.grad is None), "grad depends on"),
        (lambda x: x.unsqueeze_(0), "changes an argument's shape"),
        (
            lambda x: x * (2 if type(x + 1) is torch.Tensor else 3),
            "another result when it is traced",
        ),
    ],
)
def test_never_frozen(function, reason):
    assert_falls_back(function, reason, lambda: [sample()])


def test_side_effects_happen_once_for_each_call(capsys):
    log = []

    def function(x):
        log.append(x * 2)
        print("called")
        return x * 2

    fast = pyhook.accelerate(function, backend="torch")
    for _ in range(20):
        assert_same(fast(sample()), sample() * 2)
    assert [type(item) for item in log] == [torch.Tensor] * 20
    assert capsys.readouterr().out == "called\n" * 20
    assert pyhook.stats(fast).misses <= 8
    assert "side effect" in pyhook.explain(fast).details


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, generator: x * random.random(),
        lambda x, generator: x * torch.rand(1, generator=generator),
    ],
)
def test_other_generators_are_not_frozen(draw):
    fast, generator = pyhook.accelerate(draw, backend="torch"), torch.Generator()
    assert len({fast(torch.ones(1), generator).item() for _ in range(8)}) == 8


@pytest.mark.parametrize(
    ("change", "undo", "is_changed"),
    [
        (
            lambda: torch.set_grad_enabled(False),
            torch.enable_grad,
            lambda: not torch.is_grad_enabled(),
        ),
        (lambda: torch.manual_seed(7), torch.random.fork_rng, lambda: torch.initial_seed() == 7),
    ],
)
def test_changes_to_torchs_state_are_not_lost(change, undo, is_changed):
    def function(x):
        change()
        return x * 2

    fast = pyhook.accelerate(function, backend="torch")
    torch.manual_seed(0)
    for _ in range(6):
        with undo():
            fast(sample())
            assert is_changed()
    assert pyhook.stats(fast).compiles == 0


def test_numpy_memory_behind_a_tensor():
    array = np.zeros(3, np.float32)
    fast = pyhook.accelerate(lambda x: torch.as_tensor(array).add_(x).sum(), backend="torch")
    for count in range(1, 7):
        assert fast(torch.ones(3)) == 3 * count
    assert array.tolist() == [6, 6, 6]


def test_python_backward_is_kept():
    fast = assert_falls_back(
        lambda x: Reversed.apply(x),
        "backward pass written in Python",
        lambda: [sample().requires_grad_()],
    )
    x = sample().requires_grad_()
    fast(x).sum().backward()
    assert_same(x.grad, -torch.ones(4, 8))


def test_tensor_hook_is_kept():
    def function(x):
        y = x * 2
        y.register_hook(torch.neg)
        return y

    fast = pyhook.accelerate(function, backend="torch")
    for _ in range(5):
        x = sample().requires_grad_()
        fast(x).sum().backward()
        assert_same(x.grad, torch.full((4, 8), -2.0))


def test_an_attribute_put_on_the_result_is_kept():
    def function(x):
        y = x * 2
        y.unit = "metres"
        return y

    fast = pyhook.accelerate(function, backend="torch")
    assert [fast(sample()).unit for _ in range(30)] == ["metres"] * 30
    assert pyhook.stats(fast).hits


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    def function(x):
        return (x @ x) @ x

    fast, x = pyhook.accelerate(function, backend="torch"), sample(8, 8).requires_grad_()
    (expected,) = torch.autograd.grad(function(x).sum(), x)
    fast(x)
    for _ in range(10):
        x.grad = None
        checkpoint(fast, x, use_reentrant=reentrant).sum().backward()
        assert_same(x.grad, expected, rtol=1e-4, atol=1e-4)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8, bias=False)

    def forward(self, x):
        return self.linear(x)


class EarlyExit(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList([Block(), Block()])

    def forward(self, x):
        for block in self.blocks:
            if int(x.abs().max()) > 100:
                break
            x = block(x)
        return x


@torch.no_grad()
def test_submodules_of_a_call_that_fell_back_are_accelerated():
    model = EarlyExit()
    reference = copy.deepcopy(model)
    fast = pyhook.accelerate(model, backend="torch")
    for x in [sample(), sample() * 1000] * 10:
        assert_same(fast(x), reference(x))
    assert "depends on tensor data" in pyhook.explain(fast).details
    assert pyhook.stats(fast).compiles == 2, pyhook.explain(fast)
    assert pyhook.stats(fast).hits > 0
    clone = copy.deepcopy(model)
    clone.blocks[0].linear.weight.zero_()
    assert not clone(sample()).any()
