"""Whole-array NumPy: the kernels of array_kernels.py beside NumPy, Numba, numexpr and JAX.

usage: bench_arrays.py [--no-peers] [--cores] [KERNEL...]

With `--cores` it measures only the gain from a second core, which needs an idle machine.
"""

import argparse
import concurrent.futures
import copy
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import types
import warnings
from collections.abc import Callable
from typing import Any

# These two make a current NumPy's BLAS choose slow routines.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import array_kernels  # noqa: E402
import numpy as np  # noqa: E402
from timing import Report  # noqa: E402

import pyhook  # noqa: E402

WARM_UP, ROUNDS = 8, 9  # calls
COMPUTE_BOUND = ("great_circle", "black_scholes", "periodogram", "density", "gamma")
# The kernels that are one expression of their arguments, as numexpr spells them.
FOR_NUMEXPR = {
    "gelu": "0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x**3)))",
    "pair_energy": "sum(where(distance < 1.7, 4 * (distance**-12 - distance**-6), 0.0))",
}
FAR_PAST_THE_CACHE = 2**26  # doubles in each array


def fresh_module() -> Any:
    spec = importlib.util.spec_from_file_location("kernels", array_kernels.__file__)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def arguments_of(name: str) -> tuple[Any, ...]:
    make = array_kernels.LOOPS.get(name) or array_kernels.KERNELS[name][1]
    return make(np.random.default_rng(0))


def timed(
    function: Any, arguments: tuple[Any, ...], clock: Callable[[], float] = time.process_time
) -> tuple[float, Any]:
    """One call on fresh arguments: its time, and all that it made or changed."""
    arguments = copy.deepcopy(arguments)
    start = clock()
    result = function(*arguments)
    return clock() - start, (result, arguments)


def check(actual: Any, expected: Any) -> None:
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            check(*pair)
    elif expected is not None:
        expected = np.asarray(expected)
        tolerance = 1e-4 if expected.dtype == np.float32 else 1e-9
        scale = tolerance * float(np.abs(expected).max())
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=scale)


def with_numba(name: str) -> Any:
    import numba

    module = fresh_module()
    for key, value in list(vars(module).items()):
        if isinstance(value, types.FunctionType):
            setattr(module, key, numba.njit(value))
    return getattr(module, name)


def with_numexpr(name: str) -> Any:
    import numexpr

    text, names = FOR_NUMEXPR[name], getattr(array_kernels, name).__code__.co_varnames
    return lambda *given: numexpr.evaluate(text, dict(zip(names, given, strict=False)))


def with_jax(name: str) -> Any:
    """The same source on `jax.numpy`, which takes only the kernels that store nothing."""
    import jax

    jax.config.update("jax_enable_x64", True)
    module = fresh_module()
    module.np = jax.numpy
    function = getattr(module, name)
    if "range" in function.__code__.co_names:
        raise TypeError("tracing would unroll its loop")
    jitted = jax.jit(function)
    return lambda *given: jax.block_until_ready(jitted(*given))


def peers(name: str, arguments: tuple[Any, ...], expected: Any) -> dict[str, Any]:
    """Those that take the kernel and get it right."""
    found = {}
    for label, make in ("Numba", with_numba), ("numexpr", with_numexpr), ("JAX", with_jax):
        try:
            with warnings.catch_warnings(action="ignore"):
                function = make(name)
                check(timed(function, arguments)[1], expected)
        except Exception:
            continue
        found[label] = function
    return found


def measure(name: str, has_peers: bool) -> dict[str, float]:
    """The best seconds per call of each contender, from interleaved rounds."""
    arguments, plain = arguments_of(name), getattr(array_kernels, name)
    ours, expected = pyhook.accelerate(getattr(fresh_module(), name)), timed(plain, arguments)[1]
    for _ in range(WARM_UP):
        check(timed(ours, arguments)[1], expected)
    contenders = {"NumPy": plain, "pyhook": ours}
    contenders |= peers(name, arguments, expected) if has_peers else {}
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(ROUNDS):
        for label, function in contenders.items():
            best[label] = min(best[label], timed(function, arguments)[0])
    check(timed(ours, arguments)[1], expected)
    return best


def in_child(task: str, name: str, **variables: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYHOOK_CACHE_DIR": folder} | variables
        command = sys.executable, __file__, "--child", task, name
        return float(json.loads(subprocess.check_output(command, env=environment)))


def child(task: str, name: str) -> float:
    arguments, plain = arguments_of(name), getattr(array_kernels, name)
    ours = pyhook.accelerate(plain)
    if task == "cold":
        return timed(ours, arguments)[0] - timed(plain, arguments)[0]
    if task == "wall":
        return min(timed(ours, arguments, time.perf_counter)[0] for _ in range(60))
    with concurrent.futures.ThreadPoolExecutor(int(task.removeprefix("pool of "))) as pool:

        def batch() -> None:
            list(pool.map(lambda _: ours(*arguments), range(16)))

        return min(timed(batch, (), time.perf_counter)[0] for _ in range(20))


def report_kernels(report: Report, names: list[str], has_peers: bool) -> None:
    labels = "NumPy", "Numba", "numexpr", "JAX", "pyhook"
    print(f"  {'ms per call':<36}" + "".join(f"{each:>9}" for each in (*labels, "speed-up")))
    over_numpy, over_both = {}, {}
    for name in names:
        best = measure(name, has_peers)
        over_numpy[name] = best["NumPy"] / best["pyhook"]
        over_both[name] = min(best["NumPy"], best.get("Numba", math.inf)) / best["pyhook"]
        cells = "".join(f"{best[x] * 1e3:>9.2f}" if x in best else f"{'':>9}" for x in labels)
        field = array_kernels.KERNELS[name][0]
        print(f"  {name:<21}{field:<15}{cells}{over_numpy[name]:>9.2f}", flush=True)
    worst = min(over_numpy, key=over_numpy.__getitem__)
    mean = statistics.geometric_mean(over_numpy.values())
    report.row(f"over NumPy: geometric mean of {len(names)}", mean, at_least=4.5)
    report.row("over NumPy: the worst", over_numpy[worst], at_least=0.95, detail=worst)
    if has_peers:
        mean = statistics.geometric_mean(over_both.values())
        report.row("over the faster of NumPy and Numba: geometric mean", mean, at_least=1.5)


def report_memory(report: Report) -> None:
    """The expression reads three arrays and writes one, which is what two copies move."""
    fused = pyhook.accelerate(lambda a, b, c: 2 * a + b * c - (a - c) * 0.5)
    a, b, c = (np.full(FAR_PAST_THE_CACHE, each) for each in (1.0, 2.0, 3.0))

    def copies() -> Any:
        np.copyto(c, b)
        return a.copy()

    best = {}
    for _ in range(4):
        for label, function in ("fused", lambda: fused(a, b, c)), ("copies", copies):
            best[label] = min(best.get(label, math.inf), timed(function, ())[0])
    ratio = best["fused"] / best["copies"]
    report.row("an expression far past the cache, over copying its bytes", ratio, at_most=1.3)
    tracemalloc.start()
    result = fused(a, b, c)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    check(result[::4096], fused.__wrapped__(a[::4096], b[::4096], c[::4096]))
    share = (3 * a.nbytes + peak) / (4 * a.nbytes)
    report.row("its peak memory, over its inputs and its result", share, at_most=1.1)


def report_cores(report: Report) -> None:
    def on_cores(name: str, count: int) -> float:
        return in_child("wall", name, PYHOOK_THREADS=str(count))

    def in_pool(name: str, count: int) -> float:
        return in_child(f"pool of {count}", name)

    for label, names, seconds in (
        ("compute-bound kernels on 2 cores, over 1", COMPUTE_BOUND, on_cores),
        ("explicit loops on 2 cores, over 1", array_kernels.LOOPS, on_cores),
        ("the program's own pool of 2 threads, over 1", COMPUTE_BOUND, in_pool),
    ):
        gains = {name: seconds(name, 1) / seconds(name, 2) for name in names}
        detail = ", ".join(f"{name} {gain:.2f}" for name, gain in gains.items())
        report.row(label, statistics.geometric_mean(gains.values()), at_least=1.6, detail=detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="KERNEL")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--cores", action="store_true")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(child(options.child, *options.names)))
        return
    if unknown := set(options.names) - set(array_kernels.KERNELS):
        parser.error(f"no kernel is called {min(unknown)!r}")
    os.environ["PYHOOK_THREADS"] = "1"
    report = Report("Whole-array NumPy")
    if not options.cores:
        report_kernels(report, options.names or list(array_kernels.KERNELS), not options.no_peers)
    if not options.cores and not options.names:
        report_memory(report)
        delays = {name: in_child("cold", name) for name in array_kernels.KERNELS}
        worst = max(delays, key=delays.__getitem__)
        report.row(
            "a cold first call: seconds over NumPy's", delays[worst], at_most=3, detail=worst
        )
    if not options.names:
        report_cores(report)
    report.finish()


if __name__ == "__main__":
    main()
