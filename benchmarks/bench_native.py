"""The native back end: real programs, the cost of a call, a changing global and a warm restart."""

import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import compiler_costs
import numba
import numpy as np
from timing import Report, best_ns, count_hits

import pyhook

EXAMPLES = Path(__file__).parent.parent / "examples"
sys.path.insert(0, str(EXAMPLES))

import demo  # noqa: E402
from programs.workload import load  # noqa: E402

WARM_UP = 1000  # calls; enough for the trial against the interpreter to end
GAIN, OFFSET, POWER = 2.0, 0.5, 3

FIRST_CALL = """
import time, numpy as np, pyhook
from programs.learning import k_means
fast, points = pyhook.accelerate(k_means), np.random.default_rng(0).random((20, 4))
start = time.process_time()
fast(points, 3, 1)
print(time.process_time() - start)
assert pyhook.stats(fast).compiles == 1
"""


def reads(a: Any, b: Any, c: Any) -> Any:
    return a[0] * GAIN + b[0] * OFFSET + c[0] * POWER


def writes(a: Any, b: Any, out: Any) -> None:
    for i in range(len(out)):
        out[i] = a[i] * GAIN + b[i] * OFFSET + POWER


def tiny_kernels(report: Report) -> None:
    for kernel in (reads, writes):
        ours = pyhook.accelerate(kernel)
        a, b, c = np.ones(4), np.ones(4), np.ones(4)
        for _ in range(WARM_UP):
            ours(a, b, c)
        hits = count_hits(ours)
        namespace = {"ours": ours, "raw": numba.njit(kernel), "a": a, "b": b, "c": c}
        ns = best_ns({name: f"{name}(a, b, c)" for name in ("ours", "raw")}, namespace)
        out, expected = np.zeros(4), np.zeros(4)
        assert ours(a, b, out) == kernel(a, b, expected) and (out == expected).all()
        report.row(
            f"tiny kernel that {kernel.__name__}, 3 arrays, 3 globals: times numba.njit",
            ns["ours"] / ns["raw"],
            at_most=1,
            hits=hits(),
            detail=f"{ns['ours']:.0f} ns against {ns['raw']:.0f} ns",
        )


def programs(report: Report) -> None:
    speed_ups = {}
    for case in demo.cases():
        row = demo.measure(case)
        speed_ups[case.function] = row.speed_up
        report.row(
            f"{case.function}: speed-up over the interpreter",
            row.speed_up,
            at_least=20 if case.has_loops else 0.95,
            hits=row.hits if case.has_loops else None,  # the other target is met by falling back
            detail=f"{row.pyhook * 1e3:.2f} ms, first call {row.first_call:.1f} s",
        )
        if row.numba is not None:
            report.row(f"{case.function}: times raw Numba", row.pyhook / row.numba, at_most=1.3)
    report.headline("speed-up over the interpreter", speed_ups)


def changing_global(report: Report) -> None:
    namespace: dict[str, Any] = {}
    exec("def f(a):\n total = 0.0\n for x in a: total += x * RATE\n return total", namespace)
    fast, ones = pyhook.accelerate(namespace["f"]), np.ones(1000)
    hits = count_hits(fast)
    for step in range(1001):
        namespace["RATE"] = step / 8
        assert fast(ones) == step * 125
    compiles = pyhook.stats(fast).compiles
    report.row("1,000 changes of a global: compiles", compiles, at_most=3, hits=hits())


def orbit(x: float, turns: int) -> float:
    for _ in range(turns):
        x = 3.9 * x * (1 - x)
    return x


def threads(report: Report) -> None:
    points = np.random.default_rng(0).random((2000, 64))
    jobs = {
        "one long loop on scalars": (orbit, (0.3, 100_000_000), 2),
        "calls of k_means": (load(EXAMPLES / "programs/learning.py").k_means, (points, 10, 2), 200),
    }
    for name, (function, arguments, calls) in jobs.items():
        fast, best = pyhook.accelerate(function), {1: math.inf, 2: math.inf}
        expected = fast(*arguments)
        for count in [1, 2] * 4:
            with ThreadPoolExecutor(count) as pool:
                start = time.perf_counter()
                futures = [pool.submit(fast, *arguments) for _ in range(calls)]
                results = [each.result() for each in futures]
                best[count] = min(best[count], time.perf_counter() - start)
            assert all(np.array_equal(each, expected) for each in results)
        report.row(f"{name}: 2 threads over 1", best[1] / best[2], at_least=1.7)


def warm_restart(report: Report) -> None:
    def first_call(folder: str) -> float:
        environment = {**os.environ, "PYHOOK_CACHE_DIR": folder}
        command = [sys.executable, "-c", FIRST_CALL]
        return float(subprocess.check_output(command, cwd=EXAMPLES, env=environment))

    pairs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            pairs.append((first_call(folder), first_call(folder)))
    cold, warm = map(min, zip(*pairs, strict=True))
    detail = f"{warm * 1e3:.0f} ms against {cold * 1e3:.0f} ms"
    report.row("first call of k_means, warm: times faster", cold / warm, at_least=5, detail=detail)


if __name__ == "__main__":
    os.environ["PYHOOK_CACHE_DIR"] = "off"
    report = Report("Native")
    for part in (
        programs,
        tiny_kernels,
        changing_global,
        threads,
        warm_restart,
        *compiler_costs.PARTS,
    ):
        part(report)
    report.finish()
