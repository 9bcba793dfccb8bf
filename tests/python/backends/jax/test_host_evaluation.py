"""The recorded run's operations, which NumPy computes, held against XLA's."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src import monitoring, pjit
from jax_checks import accelerated, assert_same, sample

import pyhook
from pyhook.backends.jax._host_evaluation import HostEvaluation
from pyhook.backends.jax._jaxprs import equations
from pyhook.backends.jax._numpy_primitives import PRIMITIVES

# No other test uses these shapes, so XLA has nothing compiled for them.
X, Y = sample(3, 11, 2), sample(3, 11, 2, seed=1)


@contextlib.contextmanager
def xla_compiles():
    seen = []

    def note(event, *_, **__):
        seen.extend([event] * event.endswith("backend_compile_duration"))

    monitoring.register_event_duration_secs_listener(note)
    try:
        yield seen
    finally:
        monitoring.unregister_event_duration_listener(note)


def every_primitive(x, y):
    positive, counts = abs(x) + 1, (x > 0).astype("i4") + jnp.arange(2)
    functions = "exp expm1 log log1p sqrt rsqrt tanh sin cos logistic square neg is_finite"
    comparisons = [x == y, x != y, x < y, x <= y, x > y, x >= y]
    return [
        *(getattr(lax, name)(positive) for name in functions.split()),
        *comparisons,
        *((x < 0) & (y < 0), (x < 0) | ~(y < 0), ~counts, counts * 2**30 * 4 - 1, counts**3),
        *(x - y, x / positive, positive**y, x**-2, jnp.where(x > y, x, 2.0), jnp.minimum(x, y)),
        *(jax.nn.relu(x), jax.nn.softmax(x), jnp.copy(x), jax.grad(lambda v: (v * v).sum())(x)),
        *(x.sum(1), counts.sum(), x.max((0, 2), keepdims=True), x.min(-1), x.mean()),
        *(x.reshape(6, 11).T, jnp.concatenate([x, y], 1), x[None].squeeze(0)),
        *(lax.slice(x, (0, 1, 0), (3, 10, 2), (2, 3, 1)), lax.broadcasted_iota("f4", (2, 11), 1)),
        lax.dot_general(x, y, (((0,), (0,)), ((2,), (2,))), precision="highest"),
        lax.dot_general(x, y, (((2, 0), (2, 0)), ((), ()))),
        jnp.ones(11) * 2,
        jnp.sin(2.0) + 1,
    ]


def test_each_primitive_agrees_with_xla():
    with xla_compiles() as compiles, HostEvaluation().active():
        results = every_primitive(X, Y)
    assert not compiles
    traced = jax.jit(every_primitive).trace(X, Y)
    assert_same(results, traced.lower().compile()(X, Y))
    assert PRIMITIVES.keys() <= {each.primitive.name for each in equations(traced.jaxpr.jaxpr)}


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda x: x * 1e30, [1e-40, 1.0]),
        (lambda x: x * 1e-30, [1e-10, 1.0]),
        (lambda x: x.astype("i4"), [1e20, -1e20]),
        (lambda x: lax.div(x, x - 7), [-3, 7]),
        (lambda x: 1 / jnp.maximum(x, -x), [0.0, -0.0]),
        (lambda x: 1 / jnp.minimum(x, -x), [0.0, -0.0]),
        (jax.jit(lambda x: (x + 1e8) - 1e8), [1.0, 100.0]),
    ],
    ids=["subnormal", "underflow", "saturation", "division", "max", "min", "own jit"],
)
def test_where_numpy_differs_the_result_is_xlas(function, values):
    x = jax.device_put(np.array(values * 13))
    with HostEvaluation().active():
        result = function(x)
    np.testing.assert_array_equal(result, function(x))


def test_result_is_placed_as_xla_would_and_owns_its_data():
    data = np.ones((13, 2), "f4")
    with HostEvaluation().active():
        loose, committed = jnp.transpose(data), -jax.device_put(data, jax.devices()[0])
    data += 1
    assert (loose.committed, committed.committed) == (False, True)
    np.testing.assert_array_equal(loose, np.ones((2, 13)))
    np.testing.assert_array_equal(jax.jit(lambda x: x * 2, donate_argnums=0)(committed), -2)


def test_later_operations_get_jaxs_fast_path(monkeypatch):
    x = sample(31)

    def operate():
        return jnp.tanh(x), lax.neg(x), jax.grad(lambda v: jnp.sin(v).sum())(x)

    with HostEvaluation().active():
        operate()
    operate()
    monkeypatch.delattr(pjit, "_pjit_call_impl_python")
    operate()


def test_check_for_infinities_still_raises():
    x = jax.device_put(np.full(29, np.inf, "f4"))
    with HostEvaluation().active(), jax.debug_infs(True), pytest.raises(FloatingPointError):
        jnp.negative(x)


def test_changing_rate_compiles_only_the_whole_step():
    def step(w, x, rate):
        return w - rate * jax.grad(lambda w: (jnp.tanh(x @ w) ** 2).mean())(w)

    fast, w, x = pyhook.accelerate(step), sample(19, 5), sample(7, 19)
    with xla_compiles() as compiles:
        results = [fast(w, x, 1 / count) for count in range(1, 41)]
    assert (len(compiles), pyhook.stats(fast).hits) == (2, 38)
    jitted = jax.jit(step)
    assert_same(results, [jitted(w, x, 1 / count) for count in range(1, 41)])


def test_result_that_is_all_rounding_error_still_compiles():
    def noise(x):
        return jnp.tanh(x) - jnp.expm1(2 * x) / (jnp.exp(2 * x) + 1)

    fast, x = accelerated(noise), sample(37)
    for _ in range(2):
        np.testing.assert_allclose(fast(x), 0, atol=1e-5)
    assert pyhook.stats(fast).hits == 1
