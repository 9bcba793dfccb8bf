"""Fits a curve with a small JAX model. It needs only the `jax` extra."""

import jax
import jax.numpy as jnp

import pyhook

RATE = 0.05


def loss(weights, x, y):
    return ((jnp.tanh(x @ weights["hidden"]) @ weights["out"] - y) ** 2).mean()


@pyhook.accelerate(fallback=False)  # raises where it cannot compile
def step(weights, x, y):
    gradients = jax.grad(loss)(weights, x, y)
    return jax.tree.map(lambda value, gradient: value - RATE * gradient, weights, gradients)


x = jnp.linspace(-2, 2, 64).reshape(-1, 1)
y = jnp.sin(x)
weights = {"hidden": jnp.linspace(0.1, 2, 8).reshape(1, 8), "out": jnp.zeros((8, 1))}
for rate in (0.05, 0.01):
    RATE = rate  # jax.jit would go on with the old value
    for _ in range(150):
        weights = step(weights, x, y)
    compiled, expected = step(weights, x, -y), step.__wrapped__(weights, x, -y)
    assert all(jnp.allclose(compiled[name], expected[name], atol=1e-5) for name in weights)
assert loss(weights, x, y) < 0.01

print(pyhook.stats(step))
assert pyhook.stats(step).hits >= 285
