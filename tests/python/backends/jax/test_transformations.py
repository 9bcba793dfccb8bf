"""A decorated function under grad, vmap and jit."""

import gc
import types
import weakref

import jax
import jax.numpy as jnp
import pytest
from jax_checks import accelerated, assert_same, hit, sample

import pyhook

TRANSFORMS = {
    "grad": jax.grad,
    "vmap": jax.vmap,
    "jit": lambda f: jax.jit(lambda x: f(x)),  # a new function, or jit's own cache would answer
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (x,)),
    "vmap of grad": lambda f: jax.vmap(jax.grad(f)),
    "grad of jit": lambda f: jax.grad(jax.jit(lambda x: f(x))),
    "grad of grad": lambda f: jax.grad(lambda x: jax.grad(f)(x).sum()),
    "scan": lambda f: lambda x: jax.lax.scan(lambda carry, row: (carry, f(row)), 0, x)[1],
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_hits_and_follows_changes(transform):
    settings = types.SimpleNamespace(scale=2)

    def function(x):
        return (jax.nn.relu(x) * x * settings.scale).sum()

    fast, x = accelerated(function), sample()
    for settings.scale in (2, 3):
        assert_same(transform(fast)(x), transform(function)(x))
        assert_same(hit(fast, -x, through=transform), transform(function)(-x))


def test_entry_for_arrays_serves_constants_under_a_transformation():
    fast, x = accelerated(lambda x: x * 2), sample()
    fast(x)
    for transform in (jax.jit, jax.vmap, jax.grad):
        expected = transform(lambda y: (x * 2 * y).sum())(x)
        assert_same(transform(lambda y: (hit(fast, x) * y).sum())(x), expected)


def test_gradient_of_a_pytree_and_of_a_python_float():
    def function(tree, scale):
        return (tree["a"] * tree["b"][0] * scale).sum()

    fast, tree = accelerated(function), {"a": sample(), "b": (sample(seed=1),)}
    for scale in (2.0, 3.0):
        assert_same(jax.grad(fast, (0, 1))(tree, scale), jax.grad(function, (0, 1))(tree, scale))
    assert pyhook.stats(fast).hits == 1


def test_tracer_in_a_closure_is_an_input_and_is_not_kept():
    weight, tracers = None, []
    fast = accelerated(lambda x: (x * weight).sum())

    def outer(w):
        nonlocal weight
        weight = w
        tracers.append(weakref.ref(w))
        result, weight = fast(sample()), None
        return result

    for seed in (1, 2):
        assert_same(jax.grad(outer)(sample(seed=seed)), sample())
    assert pyhook.stats(fast).hits == 1
    gc.collect()
    assert [tracer() for tracer in tracers] == [None, None]


def test_branch_on_a_value_under_grad():
    def function(x):
        return x * 2 if x > 0 else x * 3

    fast = pyhook.accelerate(function, backend="jax")
    assert [jax.grad(fast)(x) for x in (1.0, -1.0) * 3] == [2, 3] * 3


def test_custom_rule_that_reads_state_is_never_stale():
    settings = types.SimpleNamespace(clip=1.0)

    @jax.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, gradient: (gradient * settings.clip,))
    fast = pyhook.accelerate(lambda x: clipped(x) * 2, backend="jax")
    for settings.clip in (1.0, 2.0, 3.0):
        assert jax.grad(fast)(1.0) == 2 * settings.clip
        assert jax.grad(jax.jit(lambda x: fast(x)))(1.0) == 2 * settings.clip
    assert "custom rule" in pyhook.explain(fast).details


def test_named_axis():
    def function(x):
        return x / jax.lax.psum(jnp.abs(x), "rows") * jax.lax.axis_size("rows")

    fast = pyhook.accelerate(function, backend="jax")
    for rows in (4, 5, 4, 5):
        expected = jax.vmap(function, axis_name="rows")(sample(rows, 3))
        assert_same(jax.vmap(fast, axis_name="rows")(sample(rows, 3)), expected)


def test_decorated_helper_is_part_of_its_caller():
    helper = accelerated(lambda x: (x * x).sum())
    fast, x = accelerated(lambda x: jax.grad(helper)(x) * helper(x)), sample()
    fast(x)
    assert_same(hit(fast, x), 2 * x * (x * x).sum())
