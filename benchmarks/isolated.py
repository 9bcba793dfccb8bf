"""Runs one measurement in a process of its own. PyPy runs this too, so it imports pyhook late.

usage: isolated.py TASK [MODULE NAME], where MODULE has a function `workload(name)`.
"""

from __future__ import annotations

import functools
import importlib
import json
import math
import os
import re
import subprocess
import sys
import sysconfig
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))

from programs.workload import Runner, Workload, difference

TIME_LIMIT, SHORT_RUN = 300, 3  # seconds
Define = Callable[..., Workload]


class Failed(Exception):
    """The process crashed, raised or ran out of time."""


def run(task: str, *program: str, python: str = sys.executable) -> Any:
    environment = {
        **os.environ,
        "PYHOOK_CACHE_DIR": "off",
        "PYTHONHASHSEED": "0",  # The order of a set of strings changes the work of some programs.
        "BENCH_PACKAGES": sysconfig.get_path("purelib"),
    }
    try:
        done = subprocess.run(
            [python, __file__, task, *program],
            env=environment,
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        raise Failed(f"over the limit of {TIME_LIMIT} s") from None
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise Failed(f"exit status {done.returncode} {last_line}".strip())
    return json.loads(done.stdout.splitlines()[-1])


def megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert match is not None
    return int(match[1]) / 1024


def peak_megabytes() -> float:
    """`getrusage` would not do, since it starts from the parent's peak."""
    return megabytes("VmHWM")


def entry(define: Define) -> Any:
    from programs.contest import THOROUGH, Contest

    contest = Contest(define, THOROUGH)
    contest.warm_up()
    # The interpreter's copy of the program is not loaded yet.
    memory = peak_megabytes(), megabytes("VmRSS")
    return contest.finish(), memory


def everywhere(define: Define) -> Any:
    from programs.contest import THOROUGH, Contest

    contest = Contest(define, THOROUGH, ours=define(decorate_all))
    contest.warm_up()
    return contest.finish()


def undecorated(define: Define) -> Any:
    from programs.contest import THOROUGH, without_decorator

    return without_decorator(define, THOROUGH)


def short_run(define: Define) -> float:
    """The speed-up of a few seconds' work under `enable()`, from before pyhook is imported."""
    plain, ours = Runner(define()), Runner(define())
    start = time.process_time()
    calls = len(plain.run_for(SHORT_RUN, calls=1))
    middle = time.process_time()
    import pyhook

    pyhook.enable()
    for _ in range(calls):
        ours.run()
    end = time.process_time()
    ours.run(check=True)
    pyhook.disable()
    plain.run(check=True)
    if wrong := difference(plain, ours, "outcome"):
        sys.exit(wrong)
    return (middle - start) / (end - middle)


def decorate_all(module: types.ModuleType) -> None:
    """Decorates each function, method and property that the module's own source defines."""
    import pyhook

    def decorated(value: Any) -> Any:
        if isinstance(value, property):
            return property(*map(decorated, (value.fget, value.fset, value.fdel)))
        code = getattr(getattr(value, "__func__", value), "__code__", None)
        is_own = code is not None and code.co_filename == module.__file__
        return pyhook.accelerate(value) if is_own else value

    classes = [value for value in vars(module).values() if isinstance(value, type)]
    for owner in (module, *(cls for cls in classes if cls.__module__ == module.__name__)):
        for name, value in list(vars(owner).items()):
            if (new := decorated(value)) is not value:
                setattr(owner, name, new)


def interpreter_memory(define: Define) -> float:
    Runner(define()).run_for(1.0, calls=3)
    return peak_megabytes()


def compiler_memory() -> float:
    """What it adds to the peak to import pyhook and to compile one small loop with LLVM."""

    def total(count: int) -> float:
        result = 0.0
        for index in range(count):
            result += index * 0.5
        return result

    importlib.import_module("pyperf")  # Every program imports it, so it is not the compiler's.
    before = peak_megabytes()
    import pyhook

    fast = pyhook.accelerate(total, fallback=False)
    assert fast(1000) == fast(1000) == total(1000) and pyhook.stats(fast).hits
    return peak_megabytes() - before


def pypy(define: Define) -> float:
    """The programs need only pyperf's clock, and the rest of pyperf is built for CPython."""
    sys.path.append(os.environ["BENCH_PACKAGES"])
    sys.modules["pyperf"] = types.SimpleNamespace(perf_counter=time.perf_counter)
    runner = Runner(define())
    runner.run_for(4.0, calls=10)
    best = math.inf
    while runner.best < 0.97 * best:
        best = runner.best
        runner.run_for(1.0, calls=3)
    return runner.best


_MEASURES = entry, everywhere, undecorated, short_run, interpreter_memory, compiler_memory, pypy
TASKS = {task.__name__: task for task in _MEASURES}


def main(task: str, module: str = "", name: str = "") -> None:
    measure = TASKS[task]
    if module:
        define = functools.partial(importlib.import_module(module).workload, name)
        measure = functools.partial(measure, define)
    print(json.dumps(measure()))


if __name__ == "__main__":
    main(*sys.argv[1:])
