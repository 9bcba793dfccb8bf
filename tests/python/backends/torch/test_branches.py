"""Branches, Python values and shapes that depend on a tensor's data."""

import math
import types

import pytest
import torch
from torch_checks import accelerated, assert_same, hit, sample
from uncompiled import without_inductor  # noqa: F401

import pyhook

tracing_only = pytest.mark.usefixtures("without_inductor")
POSITIVE, NEGATIVE = sample().abs(), -sample().abs()


def branch(x):
    return x * 2 if x.sum() > 0 else x * 3


def halve_until_small(x):
    while x.abs().max() > 1:
        x = x / 2
    return x


def swallowing(x):
    try:
        return x * int((x > 0).sum())
    except Exception:
        return x


BRANCHES = {
    "truth": branch,
    "any": lambda x: x + 1 if (x > 0).any().item() else x,
    "a float's comparison": lambda x: x * max(x.max().item(), 1),
    "isnan": lambda x: x * 2 if math.isnan(float(x.sqrt().sum())) else x,
    "an int's comparison": lambda x: x * 2 if (x > 0).sum().item() > 3 else x * 3,
    "an int as a size": lambda x: x.view(-1)[: (x[0] > 0).sum().item()] * 2,
    "an int as an index": lambda x: x * [2, 3][(x[0, 0] > 0).long()],
    "a caught error": swallowing,
    "tolist": lambda x: x * (x[0] > 0).tolist().count(True),
    "equal": lambda x: x * (2 if torch.equal(x, x.abs()) else 3),
    "allclose": lambda x: x * (2 if torch.allclose(x, x.abs()) else 3),
    "nothing is found": lambda x: x[x > 0].sum(),
    "a found size's value": lambda x: x * sum(range(len(x[x > 0]))),
}


@tracing_only
@pytest.mark.parametrize("function", BRANCHES.values(), ids=BRANCHES)
def test_each_path_gets_an_entry(function):
    fast = accelerated(function)
    for x in (POSITIVE, NEGATIVE):
        assert_same(fast(x), function(x))
    assert pyhook.stats(fast).compiles == 2
    for x in (POSITIVE * 2, NEGATIVE * 2):
        assert_same(hit(fast, x), function(x))


SHAPES = {
    "mask": lambda x: x[x > 0] * 2,
    "rows": lambda x: x[x[:, 0] > 0].mean(0),
    "nonzero": lambda x: (x > 0).nonzero(),
    "where": lambda x: torch.where(x > 0)[1] + 1,
    "masked_select": lambda x: x.masked_select(x[0] > 0) / len(x[x > 0]),
    "two masks": lambda x: x[x > 0] + x.exp()[x > 0],
    "a list": lambda x: (x.argmax(1).tolist(), x[:2].tolist()),
    "a count": lambda x: (x / (count := (x > 0).sum().item()), 2 * count - 1, count / 3),
}


@tracing_only
@pytest.mark.parametrize("function", SHAPES.values(), ids=SHAPES)
def test_one_entry_serves_any_number_of_elements(function):
    fast, x = accelerated(function), sample(16, 8)
    fast(x)
    for shift in (-0.3, 0.3, 1):
        assert_same(hit(fast, x + shift), function(x + shift))


@tracing_only
def test_a_branch_on_a_found_size_is_checked():
    def function(x):
        found = x[x > 0]
        return found.squeeze() * (2 if len(found) > 5 else 3)

    fast = accelerated(function)
    for count in (9, 3, 1, 0) * 2:
        x = count - torch.arange(12.0)
        assert_same(fast(x), function(x))
    assert pyhook.stats(fast).compiles == 4


@tracing_only
def test_ints_that_float64_cannot_hold():
    def function(x):
        return x.item() * 3 + 1

    fast = accelerated(function)
    assert [fast(torch.tensor(5)), hit(fast, torch.tensor(6))] == [16, 19]
    fast = pyhook.accelerate(function)
    assert [fast(torch.tensor(n)) for n in (5, 2**62 + 1)] == [16, 3 * 2**62 + 4]


def test_a_wrong_assumption_writes_nothing():
    def function(state, total, x):
        total += x[x.abs() > 0.5].sum() + torch.rand(())
        if x.sum() > 0:
            state.kept = x * 2
            total *= 2
        return total[0]

    fast, outcomes = accelerated(function), []
    for each in (fast, function):
        torch.manual_seed(0)
        state, total = types.SimpleNamespace(kept=None), torch.zeros(2)
        for x in (POSITIVE,) * 3 + (NEGATIVE, POSITIVE * 3, NEGATIVE * 2):
            before, result = pyhook.stats(fast), each(state, total, x)
            assert result.data_ptr() == total.data_ptr()
        outcomes.append((state.kept, total, torch.rand(())))
        assert pyhook.stats(fast).misses == before.misses
    assert_same(*outcomes)


@tracing_only
def test_an_error_on_the_assumed_path_is_not_the_calls():
    def function(calls, x):
        calls += 1
        return torch.linalg.cholesky(x) if x.trace() > 0 else x[7]

    fast, calls = accelerated(function), torch.zeros(())
    fast(calls, torch.eye(8))
    assert_same(fast(calls, -torch.eye(8)), -torch.eye(8)[7])
    with pytest.raises(torch.linalg.LinAlgError):
        fast(calls, torch.eye(8) - 0.9)
    assert calls == 3


@tracing_only
def test_gradients_follow_the_path():
    fast = accelerated(branch)
    for x, slope in [(POSITIVE, 2.0), (NEGATIVE, 3.0)] * 2:
        fast(leaf := x.clone().requires_grad_()).sum().backward()
        assert_same(leaf.grad, torch.full_like(x, slope))
    assert pyhook.stats(fast).misses == 2


@tracing_only
def test_a_rare_path_is_compiled_only_when_it_is_taken_again():
    fast = pyhook.accelerate(branch)
    for x, compiles in [(POSITIVE, 1), (NEGATIVE, 1), (NEGATIVE, 2)]:
        assert_same(fast(x), branch(x))
        assert pyhook.stats(fast).compiles == compiles


@tracing_only
def test_too_many_paths_end_the_entries():
    fast = pyhook.accelerate(halve_until_small)
    for power in range(12):
        assert_same(fast(POSITIVE * 2**power), halve_until_small(POSITIVE * 2**power))
    line = halve_until_small.__code__.co_firstlineno + 1
    assert f"(test_branches.py:{line}), and takes too many paths" in pyhook.explain(fast).details
    before = pyhook.stats(fast)
    assert (before.compiles, before.entries) == (1, 0)
    fast(POSITIVE)
    assert pyhook.stats(fast)[:2] == before[:2]
