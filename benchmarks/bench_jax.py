"""The JAX back end beside jax.jit and the interpreter."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import Report, best_ns, count_hits

import pyhook

SCALE = 2.0
WARM_UP = 20  # calls; enough for the trial against the interpreter to end

_xla_compiles = 0


def _count_xla_compile(event: str, _: float, **__: object) -> None:
    global _xla_compiles
    _xla_compiles += event == "/jax/core/compile/backend_compile_duration"


def array(*shape: int, seed: int = 0) -> Any:
    return jax.device_put(np.random.default_rng(seed).normal(size=shape).astype("f4"))


def fused(a: Any, b: Any, c: Any) -> Any:
    return a * b + c * SCALE


def predict(layers: Any, x: Any) -> Any:
    for layer in layers[:-1]:
        x = jnp.tanh(x @ layer["w"] + layer["b"])
    return x @ layers[-1]["w"] + layers[-1]["b"]


def train(layers: Any, x: Any, y: Any, rate: float) -> Any:
    gradients = jax.grad(lambda layers: ((predict(layers, x) - y) ** 2).mean())(layers)
    return jax.tree.map(lambda value, gradient: value - rate * gradient, layers, gradients)


def make_layers() -> Any:
    sizes = [(17, 64), (64, 64), (64, 6)]
    return [{"w": array(m, n, seed=m) / 8, "b": array(n, seed=n)} for m, n in sizes]


def check(actual: Any, expected: Any) -> None:
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def call_cost(
    report: Report,
    case: str,
    function: Callable[..., Any],
    *args: Any,
    wait: str = "",
    at_most: float | None = None,
) -> None:
    fast, jitted = pyhook.accelerate(function), jax.jit(function)
    first_calls = []
    jax.clear_caches()
    for contender in (fast, jitted):
        start = time.perf_counter()
        jax.block_until_ready(contender(*args))
        first_calls.append(time.perf_counter() - start)
    for _ in range(WARM_UP):
        check(fast(*args), function(*args))
    hits = count_hits(fast)
    callables = {"fast": fast, "jitted": jitted, "function": function}
    statements = {name: f"{name}(*args){wait}" for name in callables}
    namespace = {**callables, "args": args}
    # Each goes first as often: that one finds JAX's threads asleep and the caches cold.
    orders = [("fast", "jitted"), ("jitted", "fast")] * 3 + [("function",)]
    runs = [best_ns({name: statements[name] for name in order}, namespace, 0.8) for order in orders]
    ns = {name: min(run[name] for run in runs if name in run) for name in callables}
    check(fast(*args), function(*args))
    detail = "{:.2f} us; jax.jit {:.2f}; interpreter {:.1f}".format(*(t / 1e3 for t in ns.values()))
    report.row(
        f"{case}, times jax.jit",
        ns["fast"] / ns["jitted"],
        at_most=at_most,
        hits=hits(),
        detail=detail,
    )
    detail = "{:.2f} s; jax.jit {:.2f}".format(*first_calls)
    report.row(
        f"{case}, first call, times jax.jit's", first_calls[0] / first_calls[1], detail=detail
    )


@contextmanager
def counted(costs: dict[str, tuple[int, float]], name: str) -> Iterator[None]:
    jax.clear_caches()
    compiles, start = _xla_compiles, time.perf_counter()
    yield
    costs[name] = _xla_compiles - compiles, time.perf_counter() - start


def compile_count(
    report: Report,
    case: str,
    function: Callable[..., Any],
    calls: list[Any],
    at_most: int,
    xla_at_most: int | None = None,
) -> None:
    """pyhook's compiles are recordings that made an entry; XLA's are counted apart."""
    fast = pyhook.accelerate(function)
    jitted, costs = jax.jit(function), dict[str, tuple[int, float]]()
    # pyhook goes last, since clearing JAX's caches drops its entries.
    with counted(costs, "jax.jit"):
        expected = [jitted(*args) for args in calls]
    with counted(costs, "pyhook"):
        results = [fast(*args) for args in calls]
    check(results, expected)
    hits = count_hits(fast)  # the first pass was the warm-up
    check([fast(*args) for args in calls], expected)
    report.row(f"{case}, entries made", pyhook.stats(fast).compiles, at_most=at_most, hits=hits())
    for name, (compiles, seconds) in costs.items():
        limit, detail = xla_at_most if name == "pyhook" else None, f"{seconds:.1f} s in all"
        report.row(f"{case}, XLA compiles under {name}", compiles, at_most=limit, detail=detail)


def main() -> None:
    jax.monitoring.register_event_duration_secs_listener(_count_xla_compile)
    jax.jit(jnp.negative)(1.0)  # starts XLA, which no contender should pay for
    report, layers = Report("JAX"), make_layers()
    small = [array(8, 8, seed=seed) for seed in range(3)]
    call_cost(report, "3 small arrays", fused, *small, at_most=1.1)
    # Larger programs run in the background, so these calls wait for their results.
    wait = ".block_until_ready()"
    call_cost(report, "MLP 17-64-64-6, batch 1", predict, layers, array(1, 17), wait=wait)
    call_cost(
        report,
        "its training step, batch 8",
        train,
        layers,
        array(8, 17),
        array(8, 6),
        0.1,
        wait=f"[0]['w']{wait}",
    )
    batches = [[array(size, 8, seed=seed) for seed in range(3)] for size in range(1, 101)]
    compile_count(report, "100 batch sizes", fused, batches, at_most=4)
    steps = [(layers, array(8, 17), array(8, 6), 1 / step) for step in range(1, 1001)]
    compile_count(report, "1,000 learning rates", train, steps, at_most=3, xla_at_most=3)
    report.finish()


if __name__ == "__main__":
    main()
