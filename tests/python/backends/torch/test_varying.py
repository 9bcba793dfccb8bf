"""Sizes and numbers that change from call to call."""

import math
import random
import sys
import threading
import types

import pytest
import torch
from torch_checks import accelerated, assert_same, hit, sample, warm
from uncompiled import without_inductor  # noqa: F401

import pyhook
from pyhook.backends.torch import _compiler

RATE = 0.5


def test_100_batch_sizes():
    def mean(x):
        return x.sum(0) / len(x), len(x)

    fast = accelerated(mean)
    for size in range(1, 101):
        assert_same(fast(sample(size, 8)), mean(sample(size, 8)))
    assert (pyhook.stats(fast).compiles, pyhook.stats(fast).hits) == (2, 98)
    assert "len" not in globals()


def test_sizes_that_were_equal_are_not_tied():
    fast = accelerated(lambda a: a @ a.t())
    for shape in [(3, 3), (5, 5), (4, 9), (9, 2)]:
        assert_same(fast(sample(*shape)), sample(*shape) @ sample(*shape).t())
    assert pyhook.stats(fast).compiles == 2


def test_a_branch_on_a_size_is_guarded():
    def function(a, b):
        return a @ b if a.shape[0] > 5 else a @ b @ b

    fast, b = accelerated(function), sample(8, 8)
    for size in [2, 3, 4, 6, 7, 5, 1, 0, 20, 1, 0]:
        assert_same(fast(sample(size, 8), b), function(sample(size, 8), b))
    assert pyhook.stats(fast).compiles == 5
    assert "a.shape[0] <= 5) is False" in pyhook.explain(fast).details


def test_mismatched_sizes_raise_as_in_eager_mode():
    fast = accelerated(lambda a, b: a @ b)
    for inner in (3, 4, 5):
        fast(sample(2, inner), sample(inner, 6))
    assert pyhook.stats(fast).hits == 1
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        fast(sample(2, 7), sample(9, 6))


def test_slices_of_a_wider_tensor():
    fast, wide = accelerated(lambda x: x * 2), sample(3, 40)
    for length in range(2, 41):
        assert_same(fast(wide[:, :length]), wide[:, :length] * 2)
    assert pyhook.stats(fast).compiles <= 3


def test_an_int_argument():
    def function(x, count):
        return x[:count] * count

    fast = accelerated(function)
    for count in [*range(2, 30), 0, 1, -3, 45]:
        assert_same(fast(sample(40), count), function(sample(40), count))
    assert pyhook.stats(fast).hits >= 26


def test_1000_learning_rates_in_place():
    def step(weight, gradient, lr):
        weight.mul_(1 - lr * 0.01).add_(gradient, alpha=-lr)

    fast, actual, expected = accelerated(step), sample(), sample()
    for index in range(1000):
        lr = 0.1 * 0.99**index
        fast(actual, sample() + 1, lr), step(expected, sample() + 1, lr)
    assert_same(actual, expected)
    assert (pyhook.stats(fast).compiles, pyhook.stats(fast).hits) == (2, 998)


def test_a_float_in_a_global_and_in_an_attribute(monkeypatch):
    config = types.SimpleNamespace(rate=0.5)
    fast, x = accelerated(lambda x, config: x * (RATE + config.rate)), sample()
    for index in range(1, 30):
        monkeypatch.setattr(sys.modules[__name__], "RATE", 1 / index)
        config.rate = 2 - 1 / index + (index > 1) * index
        assert_same(fast(x, config), x * (RATE + config.rate))
        assert type(RATE) is type(config.rate) is float
    assert pyhook.stats(fast).compiles == 2


def test_branches_and_errors_on_a_varying_float():
    def function(x, rate):
        assert isinstance(rate, float)
        return (x * (1 / rate) if rate < 1 else x * rate), rate / 2

    fast, x, rng = accelerated(function), sample(), random.Random(0)
    for rate in [2.0, *(rng.uniform(-2, 4) for _ in range(50)), math.inf, math.nan]:
        assert_same(fast(x, rate), function(x, rate))
    assert pyhook.stats(fast).compiles == 3
    with pytest.raises(ZeroDivisionError):
        fast(x, 0.0)


def test_a_varying_float_promotes_as_a_number_does():
    def function(single, double, whole, scalar, half, v):
        return (
            *(v - single, double * v, whole * v, scalar + v, half * v, v / single, whole > v),
            *(single.clamp(-v, 1), torch.full((3,), v), single.masked_fill(single > 0, v)),
            torch.where(single > 0, v, single),
        )

    x = sample(8)
    tensors = (x, x.double(), torch.arange(8), torch.tensor(2.0), x.bfloat16())
    fast = accelerated(function)
    fast(*tensors, 0.3), warm(fast, *tensors, 0.7)
    actual, expected = hit(fast, *tensors, 1 / 3), function(*tensors, 1 / 3)
    assert_same(actual, expected)
    assert torch.equal(actual[1], expected[1])  # no trip through float32


def test_a_float_that_must_be_a_constant_stops_recompiling():
    def function(x, rate):
        return x * math.floor(rate)

    fast, x = pyhook.accelerate(function, backend="torch"), sample()
    for index in range(100):
        assert_same(fast(x, 2 + index / 50), function(x, 2 + index / 50))
    assert pyhook.stats(fast).compiles <= 3
    assert pyhook.stats(fast).misses <= 10
    assert "rate keeps changing" in pyhook.explain(fast).details


def test_a_global_float_is_never_replaced_while_other_threads_could_see_it(monkeypatch):
    fast, x = pyhook.accelerate(lambda x: x * RATE, backend="torch"), sample()
    done = threading.Event()
    bystander = threading.Thread(target=done.wait)
    bystander.start()
    try:
        for index in range(100):
            monkeypatch.setattr(sys.modules[__name__], "RATE", 2.0 + index)
            assert_same(fast(x), x * RATE)
    finally:
        done.set()
        bystander.join()
    assert pyhook.stats(fast).compiles == 3
    assert "RATE keeps changing" in pyhook.explain(fast).details


def test_entry_limit_keeps_old_entries():
    fast, x = accelerated(lambda x, name: x * len(name), max_entries=2), sample()
    for name in ["aa", "bbb", "cccc"]:
        assert_same(fast(x, name), x * len(name))
    assert pyhook.stats(fast).compiles == 2
    assert_same(hit(fast, x, "aa"), x * 2)


@pytest.mark.usefixtures("without_inductor")
def test_an_unrolled_loop_is_compiled_for_few_lengths(monkeypatch):
    def function(x):
        return sum(x[step] for step in range(x.shape[0]))

    monkeypatch.setattr(_compiler, "_MOST_FIXED_OPERATIONS", 10)
    fast = pyhook.accelerate(function, backend="torch")
    for length in range(2, 12):
        assert_same(fast(sample(length, 8)), function(sample(length, 8)))
    assert pyhook.stats(fast).compiles == 5
    assert "x.shape[0] keeps changing" in pyhook.explain(fast).details


@pytest.mark.usefixtures("without_inductor")
def test_a_trace_sees_the_real_float_and_math():
    def function(x, rate):
        factor = math.cos(float(rate)) if type(rate) is float else 0
        return x * factor, float, math

    fast = accelerated(function)
    for rate in (0.1, 0.2, 0.3, 0.4):
        result, *others = fast(sample(), rate)
        assert_same(result, sample() * math.cos(rate))
        assert others[0] is float and others[1] is math
    assert pyhook.stats(fast).hits == 2
