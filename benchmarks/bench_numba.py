"""The Numba back end: the cost of a call, real programs, a changing global and a warm restart."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numba
import numpy as np
from timing import Report, best_ns

import pyhook

EXAMPLES = Path(__file__).parent.parent / "examples"
sys.path.insert(0, str(EXAMPLES))

import demo  # noqa: E402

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
        ours = pyhook.accelerate(kernel, backend="numba", fallback=False)
        a, b, c = np.ones(4), np.ones(4), np.ones(4)
        assert ours(a, b, c) == kernel(a, b, c)
        namespace = {"ours": ours, "raw": numba.njit(kernel), "a": a, "b": b, "c": c}
        ns = best_ns({name: f"{name}(a, b, c)" for name in ("ours", "raw")}, namespace)
        assert pyhook.stats(ours).misses == 1 and pyhook.stats(ours).fallbacks == 0
        report.row(
            f"tiny kernel that {kernel.__name__}, 3 arrays, 3 globals: times numba.njit",
            ns["ours"] / ns["raw"],
            at_most=1,
            detail=f"{ns['ours']:.0f} ns against {ns['raw']:.0f} ns",
        )


def programs(report: Report) -> None:
    for case in demo.cases():
        row = demo.measure(case)
        assert row.compiled or not case.loop_heavy
        report.row(
            f"{case.function}: speed-up over the interpreter",
            row.interpreter / row.pyhook,
            at_least=20 if case.loop_heavy else 0.95,
            detail=f"{row.pyhook * 1e3:.2f} ms, " + ("compiled" if row.compiled else "interpreted"),
        )
        if row.numba is not None:
            report.row(f"{case.function}: times raw Numba", row.pyhook / row.numba, at_most=1.3)


def changing_global(report: Report) -> None:
    namespace: dict[str, Any] = {}
    exec("def f(a): return a[0] * RATE", namespace)
    fast = pyhook.accelerate(namespace["f"], backend="numba", fallback=False)
    for step in range(1001):
        namespace["RATE"] = step / 8
        assert fast(np.ones(1)) == step / 8
    assert pyhook.stats(fast).fallbacks == 0
    report.row("1,000 changes of a global: compiles", pyhook.stats(fast).compiles, at_most=3)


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
    report = Report("Numba")
    for part in (tiny_kernels, changing_global, warm_restart, programs):
        part(report)
    report.finish()
