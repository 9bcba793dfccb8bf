"""A training step of an MLP under Adam in each of JAX's model libraries, beside its own `jit`."""

from collections.abc import Callable
from typing import Any

import equinox
import jax
import numpy as np
import optax
from flax import linen, nnx
from timing import Report, best_ns, count_hits

import pyhook

WARM_UP = 20  # calls; enough for the trial against the interpreter to end
KEY = jax.random.key(0)
X, Y = jax.random.normal(KEY, (8, 16)), jax.numpy.ones((8, 4))
ADAM = optax.adam(1e-3)

Step = Callable[..., tuple[Any, ...]]
"""It takes the state and a batch, and gives any new state and then the loss."""


def error(prediction: Any, y: Any) -> Any:
    return ((prediction - y) ** 2).mean()


def with_equinox() -> tuple[Step, list[Any]]:
    def step(model: Any, moments: Any, x: Any, y: Any) -> tuple[Any, ...]:
        loss, gradient = equinox.filter_value_and_grad(lambda m: error(jax.vmap(m)(x), y))(model)
        updates, moments = ADAM.update(gradient, moments)
        return equinox.apply_updates(model, updates), moments, loss

    model = equinox.nn.MLP(16, 4, 32, 1, key=KEY)
    return step, [model, ADAM.init(equinox.filter(model, equinox.is_array))]


def with_linen() -> tuple[Step, list[Any]]:
    model = linen.Sequential([linen.Dense(32), linen.relu, linen.Dense(4)])

    def step(weights: Any, moments: Any, x: Any, y: Any) -> tuple[Any, ...]:
        loss, gradient = jax.value_and_grad(lambda w: error(model.apply(w, x), y))(weights)
        updates, moments = ADAM.update(gradient, moments)
        return optax.apply_updates(weights, updates), moments, loss

    weights = model.init(KEY, X)
    return step, [weights, ADAM.init(weights)]


def with_nnx() -> tuple[Step, list[Any]]:
    def step(model: Any, optimizer: Any, x: Any, y: Any) -> tuple[Any, ...]:
        loss, gradient = nnx.value_and_grad(lambda m: error(m(x), y))(model)
        optimizer.update(model, gradient)
        return (loss,)

    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(16, 32, rngs=rngs), nnx.relu, nnx.Linear(32, 4, rngs=rngs))
    return step, [model, nnx.Optimizer(model, ADAM, wrt=nnx.Param)]


LIBRARIES = {
    "Equinox": (with_equinox, equinox.filter_jit),
    "Flax Linen": (with_linen, jax.jit),
    "Flax NNX": (with_nnx, nnx.jit),
}


def training(step: Step, state: list[Any]) -> Callable[[], Any]:
    def run() -> Any:
        *new_state, loss = step(*state, X, Y)
        state[: len(new_state)] = new_state
        return loss.block_until_ready()

    return run


def main() -> None:
    report = Report("JAX's model libraries")
    for name, (make, jit) in LIBRARIES.items():
        (step, state), (_, other_state) = make(), make()
        fast = pyhook.accelerate(step, backend="jax")
        runs = {"fast": training(fast, state), "jitted": training(jit(step), other_state)}
        for _ in range(WARM_UP):
            np.testing.assert_allclose(runs["fast"](), runs["jitted"](), rtol=1e-4)
        hits = count_hits(fast)
        ns = best_ns({label: f"{label}()" for label in runs}, runs, seconds=3)
        detail = "{:.0f} us; its own jit {:.0f}".format(*(each / 1e3 for each in ns.values()))
        case = f"{name}: a training step, times its own jit"
        report.row(case, ns["fast"] / ns["jitted"], at_most=1.1, hits=hits(), detail=detail)
    report.finish()


if __name__ == "__main__":
    main()
