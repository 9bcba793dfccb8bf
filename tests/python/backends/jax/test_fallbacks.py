"""What XLA cannot stand in for runs in the interpreter, with each side effect once."""

import random
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_checks import accelerated, assert_compiles, assert_falls_back, assert_same, hit, sample

import pyhook


def caught(x):
    try:
        return x * 2 if x.sum() > 0 else x * 3
    except TypeError:
        return x * 2


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x * 2 if x.sum() > 0 else x * 3, "needs the values in an array"),
        (caught, "needs the values in an array"),
        (lambda x: x * float(x.sum()), "needs the values in an array"),
        (lambda x: x * np.asarray(x).max(), "needs the values in an array"),
        (lambda x: x * x.sum().item(), "ConcretizationTypeError"),
        (lambda x: x[x > 100], "NonConcreteBooleanIndexError"),
        (lambda x: f"{x}", "into text"),
        (lambda x: x * (2 if isinstance(x, jax.core.Tracer) else 3), "another result"),
        (lambda x: jax.pure_callback(np.abs, x, x), "calls back into Python"),
    ],
)
def test_dependence_on_data(function, reason):
    signs = iter([1, 1, -1, -1] * 2)
    fast = assert_falls_back(function, reason, lambda: (jnp.abs(sample()) * next(signs),))
    assert pyhook.stats(fast).misses <= 2


def test_reason_names_the_line():
    fast = assert_falls_back(caught, "test_fallbacks.py:", lambda: (sample(),))
    assert f"test_fallbacks.py:{caught.__code__.co_firstlineno + 2}" in pyhook.explain(fast).details


def test_side_effects_happen_once(capsys):
    log = []

    def appends(x):
        log.append(x)
        return x * 2

    def prints(x):
        print("called")
        return x * 2

    def prints_in_jax(x):
        jax.tree.map(jax.debug.print, ["debugged"])
        return x * 2

    for function in (appends, prints, prints_in_jax):
        fast = pyhook.accelerate(function, backend="jax")
        for _ in range(5):
            assert_same(fast(sample()), sample() * 2)
        assert pyhook.stats(fast).compiles == (function is appends)
    jax.effects_barrier()
    assert [type(each) for each in log] == [type(sample())] * 5
    assert capsys.readouterr().out == "called\n" * 5 + "debugged\n" * 5


@pytest.mark.parametrize("draw", [random.random, np.random.random, time.perf_counter])
def test_random_numbers_and_clocks_are_not_frozen(draw):
    fast = pyhook.accelerate(lambda x: (x * 2, draw()), backend="jax")
    assert len({fast(sample())[1] for _ in range(6)}) == 6


def test_write_to_an_argument():
    def function(state):
        state["x"] = state["x"] * 2

    fast, state = pyhook.accelerate(function, backend="jax"), {"x": sample()}
    for _ in range(5):
        fast(state)
    assert_same(state["x"], sample() * 32)


def test_write_to_a_reference():
    def function(counter):
        counter[...] += 1

    fast, counter = pyhook.accelerate(function, backend="jax"), jax.new_ref(jnp.int32(0))
    for _ in range(5):
        fast(counter)
    assert counter[...] == 5


@pytest.mark.parametrize("consume", [lambda x: x.delete(), jax.jit(jnp.abs, donate_argnums=0)])
def test_array_that_the_call_deletes_or_donates(consume):
    fast = pyhook.accelerate(lambda x: (x * 2, consume(x)), backend="jax")
    for _ in range(5):
        x = sample() + 0
        assert_same(fast(x)[0], sample() * 2)
        assert x.is_deleted()


def test_exceptions_are_the_interpreters():
    def function(x, y):
        if x.ndim != 2:
            raise ValueError("rank")
        return x * y

    fast = assert_compiles(function, sample(), sample(seed=1))
    with pytest.raises(ValueError, match="rank"):
        fast(sample(3), sample(3))
    with pytest.raises(TypeError, match="incompatible shapes"):
        fast(sample(), sample(5, 3))
    hit(fast, sample(), sample(seed=1))


def test_try_with_and_generators():
    def function(x):
        try:
            with jax.named_scope("sum"):
                return sum(x * n for n in (1, 2)) + {}["absent"]
        except KeyError:
            return x * 2

    def generator(x):
        yield x * 2

    assert_compiles(function, sample())
    assert_same(list(pyhook.accelerate(generator, backend="jax")(sample())), [sample() * 2])


def test_disable_jit_runs_the_interpreter():
    fast = pyhook.accelerate(lambda x: x * 2 * 2 * 2 * 2 / 8, backend="jax")
    for _ in range(20):
        fast(sample())
    with jax.disable_jit():
        for _ in range(3):
            assert_same(fast(sample()), sample() * 2)
    assert pyhook.stats(fast).compiles == 1
    assert "jax_disable_jit is on" in pyhook.explain(fast).details


def test_without_fallback_a_failure_is_an_error():
    with pytest.raises(pyhook.CompileError, match="needs the values in an array"):
        accelerated(caught)(sample())


def test_recorded_run_outside_the_back_end_does_not_cache_jax_results():
    def memoize(frame):
        run = frame.record()
        return None if run.effects else pyhook.Entry(lambda *_: run.result, run.guards)

    fast = pyhook.accelerate(lambda x: x * 2, backend=memoize)
    for seed in range(3):
        assert_same(fast(sample(seed=seed)), sample(seed=seed) * 2)


def test_inferred_guards_make_jit_safe():
    scale = 2

    def compiler(frame):
        return pyhook.Entry(jax.jit(lambda x: frame.function(x)))

    fast = pyhook.accelerate(lambda x: jnp.abs(x) * scale, backend=compiler, fallback=False)
    for scale in (2, 3):
        fast(sample())
        assert_same(hit(fast, sample(seed=1)), jnp.abs(sample(seed=1)) * scale)


def test_a_function_of_jax_that_no_rule_lists_is_an_effect():
    def described(x):
        return x * len(jax.print_environment_info(return_string=True)[:2])

    fast = pyhook.accelerate(described, backend="jax")
    for _ in range(4):
        assert_same(fast(sample(4)), sample(4) * 2)
    assert pyhook.stats(fast).compiles == 0
    assert "print_environment_info, which is not known to be pure" in pyhook.explain(fast)
