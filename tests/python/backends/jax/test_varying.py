"""Numbers and sizes that differ from call to call."""

import math
import types

import jax
import jax.numpy as jnp
import pytest
from jax_checks import accelerated, assert_same, hit, sample

import pyhook


def run(function, calls, **options):
    fast = accelerated(function, **options)
    for arguments in calls:
        assert_same(fast(*arguments), function(*arguments))
    return fast


def test_a_thousand_learning_rates():
    x = sample()
    fast = run(lambda x, rate: x - rate * x, [(x, 1 / n) for n in range(1, 1001)])
    assert pyhook.stats(fast).compiles == 2
    assert pyhook.stats(fast).hits == 998


@pytest.mark.parametrize(
    "function",
    [
        lambda x, v: x * (1 - v / 3) ** 2,
        lambda x, v: jnp.maximum(x, v),
        lambda x, v: jnp.where(x > v, v, 0),
        lambda x, v: jax.lax.mul(x, v),
        lambda x, v: (jnp.asarray(v), jnp.array(v, x.dtype)),
        lambda x, v: (x * v, v * 2),
        lambda x, v: x * v if isinstance(v, float) and v > 0 else x,
        lambda x, v: x * ((v + 1e10) - 1e10),  # Python's arithmetic stays in 64 bits
        lambda x, v: jax.tree.map(lambda leaf: x * ((leaf + 1e10) - 1e10), [v]),
    ],
)
def test_float_is_an_input(function):
    fast = run(function, [(sample(), n / 8) for n in range(1, 8)])
    assert pyhook.stats(fast).compiles == 2


def test_branch_on_a_float_and_division_by_zero():
    def function(x, v):
        return x * (1 / v) if v < 1 else x

    fast = run(function, [(sample(), v) for v in (0.5, 0.25, 0.125, 2.0, 3.0, 0.75)])
    assert pyhook.stats(fast).compiles == 3
    with pytest.raises(ZeroDivisionError):
        fast(sample(), 0.0)


def test_float_in_state():
    schedule = types.SimpleNamespace(rate=0.0)
    fast, x = accelerated(lambda x: x * schedule.rate), sample()
    for step in range(10):
        schedule.rate = step / 4
        assert_same(fast(x), x * (step / 4))
        assert type(schedule.rate) is float
    assert pyhook.stats(fast).compiles == 2


def test_floats_in_tuples():
    def function(x, first, second):
        return x * first[0] - second[0]

    shared = [(n / 4, "name") for n in range(1, 4)]
    calls = [(sample(), each, each) for each in shared] + [(sample(), shared[0], shared[2])]
    assert pyhook.stats(run(function, calls)).compiles == 2


def test_float_that_can_only_be_a_constant_stops_compiling():
    calls = [(sample(), n / 8) for n in range(1, 20)]
    fast = run(lambda x, v: x * v.as_integer_ratio()[0], calls, fallback=True)
    assert pyhook.stats(fast).compiles <= 3
    assert "v keeps changing" in pyhook.explain(fast).details


def test_math_on_a_float_that_varies():
    calls = [(sample(), n / 8) for n in range(1, 6)]
    assert pyhook.stats(run(lambda x, v: x * math.exp(v), calls)).compiles == 2


def test_step_counter():
    def function(x, step):
        return x * (1 - 0.9**step) * (step * 10**12 % 7) * step

    fast = run(function, [(sample(), step) for step in range(1, 80)])
    assert pyhook.stats(fast).compiles == 2
    with pytest.raises(OverflowError):
        fast(sample(), 2**40)


def test_step_counter_folded_into_a_key():
    key = jax.random.key(0)
    fast = run(lambda key, step: jax.random.fold_in(key, step), [(key, n) for n in range(6)])
    assert pyhook.stats(fast).compiles == 2
    with pytest.raises(OverflowError):
        fast(key, -1)


def test_float_that_is_converted_to_an_int_keeps_its_precision():
    calls = [(2.0**24 + n,) for n in range(6)]
    run(lambda v: jnp.asarray(v, jnp.int32), calls, fallback=True)


def test_int_that_does_not_fit_its_type_raises():
    fast = run(lambda n: jnp.asarray(n, jnp.uint8), [(1,), (2,), (3,)])
    assert hit(fast, 255) == 255
    with pytest.raises(OverflowError):
        fast(256)


def test_int_that_shapes_the_program_gets_an_entry_for_each_value():
    def function(x, count):
        for _ in range(count):
            x = x * 2
        return x

    fast = run(function, [(sample(), count) for count in range(5)] * 2)
    assert (pyhook.stats(fast).compiles, pyhook.stats(fast).hits) == (5, 5)


def test_global_array_that_is_rebound_becomes_an_input():
    weight = None
    fast, x = accelerated(lambda x: x * weight), sample()
    for seed in range(8):
        weight = sample(seed=seed)
        assert_same(fast(x), x * weight)
    assert pyhook.stats(fast).compiles == 2


def test_batch_sizes_share_an_entry():
    weight = sample(3)

    def function(x, y, rate=1.0):
        return (x * y).sum(0) / x.shape[0] * weight * rate

    sizes = (4, 5, 6, 1, 7, 2)
    fast = run(function, [(sample(n, 3), sample(n, 3, seed=1), n / 2) for n in sizes])
    assert (pyhook.stats(fast).compiles, pyhook.stats(fast).hits) == (3, 3)
    with pytest.raises(TypeError, match="incompatible shapes"):
        fast(sample(5, 3), sample(6, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * (2 if x.shape[0] == 6 else 3),
        lambda x: x * (2 if x.shape != (6, 3) else 3),
        lambda x: x * (2 if x.shape[0] > 5 else 3),
        lambda x: x * (2 if x.shape[0] % 3 else 3),
        lambda x: x * (2 if x.shape[0] - 6 else 3),
        lambda x: x * {6: 2}.get(x.shape[0], 3),
        lambda x: x * (2 if x[2:].size else 3),
        lambda x: x * (2 if isinstance(x.shape[0], int) else 3),
        lambda x: x * len(x),
        lambda x: (x * 2, x.shape),
    ],
)
def test_python_that_depends_on_a_size_is_not_frozen(function):
    run(function, [(sample(n, 3),) for n in (4, 5, 6, 2)])
