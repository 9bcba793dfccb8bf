"""The native compiler itself: generic code, exits, compile time and memory."""

import collections
import decimal
import gc
import logging
import os
import re
import subprocess
import sys
import time
from typing import Any

import numpy as np
import tqdm
from timing import Report, best_ns

import pyhook

COLD_CALL = """
import time, numpy as np
start = time.process_time()
from {0} import {1}

@{1}
def smooth(series, decay):
    out = np.empty_like(series)
    level = 0.0
    for i in range(len(series)):
        if series[i] > level:
            level = series[i]
        else:
            level = decay * level + (1 - decay) * series[i]
        out[i] = level
    return out

smooth(np.ones(100), 0.9)
print(time.process_time() - start)
"""

ROUNDS = r"""
import gc, os, pyhook

def resident():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") / 1024

for k in range(1020):
    before = resident() if k == 20 else k and before
    space = {}
    exec(f"def f(n):\n s = 0\n for i in range(n): s += i % {k + 3}\n return s", space)
    assert pyhook.accelerate(space["f"], fallback=False)(3) == 3
print((resident() - before) / 1000)
"""


def compiled(function: Any) -> Any:
    return pyhook.accelerate(function, backend="native", fallback=False)


def bare(x: float, rounds: int, n: int) -> float:
    for _ in range(rounds):
        for _ in range(n):
            x = 3.9 * x * (1 - x)
    return x


def dressed(x: float, rounds: int, n: int, sink: Any) -> dict[int, float]:
    results = {}
    for k in tqdm.tqdm(range(rounds), file=sink):
        try:
            for _ in range(n):
                x = 3.9 * x * (1 - x)
        except OverflowError:
            x = 0.5
        logging.getLogger("bench").info("round %d: %f", k, x)
        results[k] = x
    return results


def loop_among_calls(report: Report) -> None:
    with open(os.devnull, "w") as sink:
        space = {"bare": compiled(bare), "fast": compiled(dressed), "plain": dressed, "sink": sink}
        assert space["fast"](0.3, 100, 5000, sink) == dressed(0.3, 100, 5000, sink)
        calls = {"bare": "bare(0.3, 100, 5000)", "fast": "fast(0.3, 100, 5000, sink)"}
        ns = best_ns({**calls, "calls": "plain(0.3, 100, 0, sink)"}, space)
    case = "a loop among tqdm, logging, try and a dict, less those: times the bare loop"
    report.row(case, (ns["fast"] - ns["calls"]) / ns["bare"], at_most=1.3)


WORD, STEP = re.compile(r"[a-z]+"), decimal.Decimal("1.5")


def weigh_words(lines: list[str]) -> list[decimal.Decimal]:
    """Its calls are cheap, and those on decimals have no typed forms."""
    weights = collections.OrderedDict[str, decimal.Decimal]()
    for line in lines:
        for match in WORD.finditer(line):
            word = match.string[match.pos :]
            weights[word] = weights.setdefault(word, STEP) + STEP.copy_abs()
            weights.move_to_end(word)
    return [each.copy_negate() for each in weights.values()]


def generic_code(report: Report) -> None:
    lines = str(logging.Formatter.__doc__).splitlines()
    space: dict[str, Any] = {"fast": compiled(weigh_words), "plain": weigh_words, "lines": lines}
    assert all(space["fast"](lines) == weigh_words(lines) for _ in range(400))
    ns = best_ns({name: f"{name}(lines)" for name in ("fast", "plain")}, space)
    report.row(
        "cheap calls, with generic ones in each turn: speed-up",
        ns["plain"] / ns["fast"],
        at_least=0.95,
    )


def halve(x: float, y: int) -> float:
    z = x / 2
    if y < 0:
        raise ValueError
    return z


def exiting_call(report: Report) -> None:
    """A `raise` is always left to the interpreter, so this exit never becomes compiled code."""
    space = {"fast": compiled(halve), "plain": halve, "empty": lambda: None}
    calls = {name: f"try: {name}(1.5, -1)\nexcept ValueError: pass" for name in ("fast", "plain")}
    ns = best_ns({**calls, "empty": "empty()"}, space)
    extra = ns["fast"] - ns["plain"]
    report.row("an exit: plain calls", extra / ns["empty"], at_most=50, detail=f"{extra:.0f} ns")


def _printed_by(program: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", program]))


def first_call(report: Report) -> None:
    ours, raw = (
        min(_printed_by(COLD_CALL.format(*names)) for _ in range(3))
        for names in (("pyhook", "accelerate"), ("numba", "njit"))
    )
    case, detail = (
        "cold first call, with imports",
        f"{ours * 1e3:.0f} ms against {raw * 1e3:.0f} ms",
    )
    report.row(f"{case}: times numba.njit", ours / raw, at_most=0.5, detail=detail)


def compile_time(report: Report) -> None:
    def seconds(repeats: int) -> float:
        space: dict[str, Any] = {}
        body = " for i in range(1, n):\n  if a[i] > s: s += a[i - 1] * 0.5\n a[0] = s\n" * repeats
        exec(f"def f(a, n):\n s = 0.0\n{body} return s", space)
        gc.collect()
        start = time.process_time()
        compiled(space["f"])(np.ones(3), 3)
        return time.process_time() - start

    short, long = min(seconds(3) for _ in range(3)), seconds(30)
    detail = f"{long * 1e3:.0f} ms against {short * 1e3:.0f} ms"
    report.row("compile time of ten times the code: times", long / short, at_most=15, detail=detail)


def memory(report: Report) -> None:
    report.row("define, compile, call and drop: KB a round", _printed_by(ROUNDS), at_most=20)


PARTS = (loop_among_calls, generic_code, exiting_call, first_call, compile_time, memory)
