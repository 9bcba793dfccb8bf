"""What logs, traces and reports cost."""

import gc
import itertools
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from timing import Report

import pyhook
from pyhook import guards as g

MILLION = 1_000_000
# The peak comes from /proc, since `ru_maxrss` starts at the parent's size.
REPORT = """
import re, sys, time
from pyhook.__main__ import main
started = time.process_time()
assert main(["report", sys.argv[1], "--html", "--chrome"]) == 0
peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]
print(time.process_time() - started, peak)
"""


def by_tensors(frame):
    guards = {name: g.TensorMatchGuard(value) for name, value in frame.f_locals.items()}
    return pyhook.Entry(lambda a, b, c: None, guards)


def only_zero(frame):
    """Every later miss is compared with this entry, and explained."""
    is_zero = frame.f_locals["x"] == 0
    return pyhook.Entry(frame.function, {"x": g.ValueMatchGuard(0)}) if is_zero else None


def hits(report, folder):
    """The best of many short, interleaved loops, plus the time of the thread that collects hits."""
    f = pyhook.accelerate(lambda a, b, c: None, backend=by_tensors)
    timer = timeit.Timer("f(a, a, a)", globals={"f": f, "a": np.zeros(3)})
    calls = 5000
    timer.timeit(1)
    logger, handler = logging.getLogger("pyhook"), logging.FileHandler(folder / "log")
    times = {"off": [], "logging": [], "tracing": []}
    for _ in range(500):
        times["off"].append(min(timer.repeat(3, calls)))
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
        times["logging"].append(min(timer.repeat(3, calls)))
        logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)
        with pyhook.trace(folder / "hits.jsonl"):
            times["tracing"].append(min(timer.repeat(3, calls)))
    handler.close()
    with pyhook.trace(folder / "hits.jsonl"):
        process, thread = time.process_time(), time.thread_time()
        timer.timeit(10 * MILLION)
        collecting = (time.process_time() - process) / (time.thread_time() - thread) - 1
    assert pyhook.stats(f).misses == 1
    for name, share in (("logging", 0.0), ("tracing", collecting)):
        on, off = (min(times[each]) / calls * 1e9 for each in (name, "off"))
        detail = f"{on:.1f} ns, {off:.1f} ns" + f", collecting {share:.2%}" * (name == "tracing")
        ratio = on / off * (1 + share)
        report.row(
            f"a hit, hand-written guards, with {name} on / with both off",
            ratio,
            at_most=1.05,
            detail=detail,
        )


def resident_megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def misses(report):
    f = pyhook.accelerate(lambda x: x, backend=only_zero)
    for x in range(10_000):
        f(x)
    before, started = resident_megabytes(), time.process_time()
    for x in range(10_000, 10_000 + MILLION):
        f(x)
    detail = f"{time.process_time() - started:.0f} us a miss"
    growth = resident_megabytes() - before
    assert pyhook.explain(f).misses["value"] >= MILLION
    report.row("a million explained misses: growth, MB", growth, at_most=1, detail=detail)


def report_cost(folder, count):
    """A real trace's events, repeated over time and spread over 100 functions."""
    seed, path = folder / f"seed{count}.jsonl", folder / f"{count}.jsonl"
    f = pyhook.accelerate(lambda x: x, backend=only_zero)
    with pyhook.trace(seed):
        for x in range(50):
            f(x), f(0)
    header, *lines = seed.read_text().splitlines()
    events = itertools.cycle([each for each in map(json.loads, lines) if "function" in each])
    with path.open("w") as file:
        print(header, file=file)
        for n, event in zip(range(count), events, strict=False):
            changes = {"time": event["time"] + n / 1000, "line": n % 100, "reason": f"x is {n}"}
            print(json.dumps(event | changes), file=file)
    ran = subprocess.run([sys.executable, "-c", REPORT, path], capture_output=True, check=True)
    seconds, kilobytes = ran.stdout.split()[-2:]
    return float(seconds), int(kilobytes) / 1000


def reports(report, folder):
    few, _ = report_cost(folder, MILLION // 10)
    many, megabytes = report_cost(folder, MILLION)
    case, detail = "report --html --chrome", f"{many:.1f} s, {few:.2f} s"
    report.row(f"{case}: 1,000,000 events / 100,000", many / few, at_most=13, detail=detail)
    report.row(f"{case}: peak for 1,000,000 events, MB", megabytes, at_most=200)


def main():
    report = Report("Logs, traces and reports")
    with tempfile.TemporaryDirectory() as folder:
        hits(report, Path(folder))
        misses(report)
        reports(report, Path(folder))
    report.finish()


if __name__ == "__main__":
    main()
