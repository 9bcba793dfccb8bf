"""The cost of the dispatcher itself: targets do nothing."""

import gc
import logging
import subprocess
import sys
import time
import tracemalloc

import numpy as np
from timing import Report, best_ns

import pyhook
from pyhook import guards as g

DEFAULT = np.zeros((8, 4))


def empty(a, b, c):
    pass


def with_default(a, b, c=DEFAULT):
    """It reads each argument, so that inference guards all three."""
    return a + b + c


def infer_guards(frame):
    return pyhook.Entry(empty)


def guard_tensors(frame):
    return pyhook.Entry(empty, {name: g.TensorMatchGuard(v) for name, v in frame.f_locals.items()})


def too_long():
    """No back end takes this function, and for these arguments it does next to nothing."""
    namespace = {}
    exec("def f(a, b, c):\n if a is not None: return\n" + " b.append(c)\n" * 5000, namespace)
    return namespace["f"]


def require_hits(*functions):
    for function in functions:
        stats = pyhook.stats(function)
        assert stats.fallbacks == 0, stats
        assert stats.misses == stats.entries < stats.hits / 100, stats


def in_ns(times, *labels):
    return " against ".join(f"{times[label]:.0f} ns" for label in labels)


def arrays(rows=8):
    return [np.zeros((rows, 4)) for _ in range(3)]


def hits(report):
    fast = pyhook.accelerate(with_default, backend=infer_guards)
    many = pyhook.accelerate(with_default, backend=infer_guards)
    by_hand = pyhook.accelerate(with_default, backend=guard_tensors)
    uncompilable = too_long()
    refused = pyhook.accelerate(uncompilable)
    for rows in range(63):
        many(*arrays(rows + 9))
    a, b, c = arrays()
    statements = {
        "plain": "empty(a, b, c)",
        "hit": "fast(a, b, c)",
        "keyword": "fast(a, b, c=c)",
        "default": "fast(a, b)",
        "last": "many(a, b, c)",
        "by hand": "by_hand(a, b, c)",
        "undecorated": "uncompilable(a, b, c)",
        "refused": "refused(a, b, c)",
    }
    times = best_ns(statements, {**globals(), **locals()}, seconds=4)
    require_hits(fast, many, by_hand)
    assert pyhook.stats(many).entries == 64
    assert pyhook.stats(refused).hits == 0
    for case, label, base, limit in (
        ("hit on 3 NumPy arrays, inferred guards / plain call", "hit", "plain", 3.5),
        ("with a keyword / positional hit", "keyword", "hit", 1.5),
        ("with an omitted default / positional hit", "default", "hit", 1.5),
        ("the last of 64 entries / the only entry", "last", "hit", 1.5),
        ("hit on 3 NumPy arrays, hand-written guards / plain call", "by hand", "plain", 3.5),
        (
            "a function that fell back, default settings / undecorated",
            "refused",
            "undecorated",
            2.5,
        ),
    ):
        report.row(
            case, times[label] / times[base], at_most=limit, detail=in_ns(times, label, base)
        )


def one_liners(report):
    functions = [pyhook.accelerate(eval(f"lambda x: x * 2 + {n}")) for n in range(300)]
    start = time.process_time()
    for n, function in enumerate(functions):
        assert [function(x) for x in range(3)] == [n, n + 2, n + 4]
    seconds = time.process_time() - start
    report.row(
        "300 decorated one-line functions, each called 3 times: no compile",
        sum(pyhook.stats(function).compiles for function in functions),
        at_most=0,
        detail=f"{seconds * 1e3:.0f} ms in all",
    )


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def neighbours(report):
    fast, a = pyhook.accelerate(with_default, backend=infer_guards), DEFAULT
    statements = {
        "alone": "empty(a, a, a); fibonacci(18)",
        "beside": "fast(a, a, a); fibonacci(18)",
    }
    times = best_ns(statements, {**globals(), **locals()}, seconds=3)
    require_hits(fast)
    assert not pyhook._core.hook_is_installed()  # or "alone" would be slowed too
    report.row(
        "undecorated code beside a hit / alone", times["beside"] / times["alone"], at_most=1.03
    )


def reads_state(count, polled):
    """An accelerated function with inferred guards on this many globals and class attributes."""
    half = range(count // 2)
    namespace = {f"G{i}": i for i in half}
    namespace["C"] = type("C", (), {f"a{i}": i for i in half})
    reads = [f"G{i}, C.a{i}" for i in half]
    if polled:
        namespace.update({f"G{i}": {i} for i in half})
        reads = [f"len(G{i}), 0 in G{i}" for i in half]
    exec(f"def f(): return {', '.join(reads)}", namespace)
    return pyhook.accelerate(namespace["f"], backend=lambda frame: pyhook.Entry(lambda: None))


def state(report):
    functions = {
        "few": reads_state(10, polled=False),
        "many": reads_state(1000, polled=False),
        "polled": reads_state(200, polled=True),
    }
    times = best_ns({name: f"{name}()" for name in functions}, dict(functions))
    require_hits(*functions.values())
    report.row(
        "1,000 guarded globals and class attributes / 10",
        times["many"] / times["few"],
        at_most=2,
        detail=in_ns(times, "many", "few"),
    )
    report.row("polled state: ns for each guarded set", (times["polled"] - times["few"]) / 100)


def resident_kib():
    gc.collect()
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmRSS"))


def memory(report):
    fast, a = pyhook.accelerate(with_default, backend=infer_guards), DEFAULT

    def call(times):
        for _ in range(times):
            fast(a, a, a)
            fast(a, b=a)

    call(1000)
    tracemalloc.start()
    before, resident = tracemalloc.get_traced_memory()[0], resident_kib()
    call(500_000)
    grown = resident_kib() - resident + (tracemalloc.get_traced_memory()[0] - before) // 1024
    tracemalloc.stop()
    require_hits(fast)
    report.row("a million hits: KiB of growth", grown, at_most=16)

    def define_and_drop(times):
        for _ in range(times):
            namespace = {}
            exec("def f(a, b, c): pass", namespace)
            function = pyhook.accelerate(namespace["f"], backend=guard_tensors)
            function(a, a, a)
            function(a, a, a)
            assert pyhook.stats(function).hits == 1

    define_and_drop(10_000)
    resident = resident_kib()
    define_and_drop(100_000)
    report.row(
        "100,000 rounds of define, compile, hit, drop: KiB", resident_kib() - resident, at_most=1024
    )


def tree_seconds(count):
    local = g.LocalVarExprNode("x")
    chains = [[g.GuardNode(g.ValueMatchGuard(index), [local])] for index in range(count)]
    frame = type("Frame", (), {"f_locals": {"x": count - 1}, "f_globals": {}})
    start = time.process_time()
    assert g.GuardTree(chains).lookup(frame) == count - 1
    return time.process_time() - start


def building(report):
    gc.disable()
    small, large = (min(tree_seconds(count) for _ in range(5)) for count in (1000, 10_000))
    gc.enable()
    report.row("building a tree of 10,000 guards / of 1,000", large / small, at_most=15)


def importing(report):
    program = "import time; t = time.perf_counter(); import pyhook; print(time.perf_counter() - t)"
    runs = [float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(10)]
    report.row("import pyhook: ms", min(runs) * 1000, at_most=30)


if __name__ == "__main__":
    logging.getLogger("pyhook").setLevel(logging.ERROR)
    table = Report(f"Dispatch, on Python {sys.version.split()[0]}")
    for section in (hits, one_liners, neighbours, state, memory, building, importing):
        section(table)
    table.finish()
