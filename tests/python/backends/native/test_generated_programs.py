"""Seeded programs whose variables change type along branches and loops, against the interpreter."""

import gc
import os
import random
import sys
import textwrap

import numpy as np
import pytest
from auto_checks import trap, was_taken_over, without_sampler
from native_checks import compiled, each_exit, with_forced_exits

import pyhook

SEEDS = range(int(os.environ.get("PYHOOK_TEST_SEEDS", "24")))

VALUES = [
    "n", "0.5", "None", "a", "a[1:]", "a * 2", "a[n % 3]", "[n]", "[0.5, n]", "rows", "rows[0]",
    "(n, a)", "{v}", "{v}", "either({v}, {v}, n)", "{v} if n % 2 else {v}",
]  # fmt: skip
STATEMENTS = [
    *["{v} = {value}"] * 5,
    "{v}, {v} = {v}, {v}",
    "n += 1",
    "a[n % 3] += 1",
    "rows.append(a[n % 2 :])",
    "rows[0], rows[-1] = rows[-1], np.zeros(2)",
    "if isinstance(x, list): x.append(x[0])",
    "if isinstance(y, np.ndarray): n += len(y)",
    "if n % 5 == 4: return [{v}]",
    "if n == 7: a[9] = 0",
    "n = n * 3**38 // 3**38",
    "log.append((n, {v} is None, len(rows)))",
    "log.append(sorted(k for k, v in locals().items() if v is not None))",
    "n += meddle(rows, log)",
    "{v} = Noisy(log, n)",
    "{v} = [e * K for e in a if e != n]",
    "n += sum(k * K for k in range(n % 4))",
    "n += 6 // (n % 4)",
    "if n % 4 == 1: raise KeyError(f'{n:03}')",
    "if n == 3: del {v}",
]


def block(rng, depth, in_loop):
    def fill(text):
        text = text.replace("{value}", rng.choice(VALUES))
        while "{v}" in text:
            text = text.replace("{v}", rng.choice("xyz"), 1)
        return text

    lines = []
    for _ in range(rng.randint(2, 3)):
        if depth and rng.random() < 0.6:
            head = rng.choice(
                [
                    "if n % 2:", "if x is None:", "for i in range(n % 3):", "for e in a:", "try:",
                    "try:", "for i, row in enumerate(rows[:3]):", "with Noisy(log, n):",
                ]
            )  # fmt: skip
            body = block(rng, depth - 1, in_loop or head.startswith("for"))
            lines += [head, *(f"    {line}" for line in body)]
            if head == "try:":
                tail = rng.choice(["except (LookupError, ZeroDivisionError):", "finally:"])
                lines += [tail, f"    {fill(rng.choice(STATEMENTS))}"]
        else:
            jumps = ["if n % 3: break", "if n % 2: continue"] * in_loop
            lines.append(fill(rng.choice(STATEMENTS + jumps)))
    return lines


PRELUDE = """
import numpy as np

def either(first, second, n):
    return first if n % 3 else second

def meddle(rows, log):
    global K
    K = K + 0.5 if K < 2 else 1
    rows[0] = rows[0].astype(np.float32)
    log.append("meddled")
    return len(rows)

class Noisy:
    def __init__(self, log, n): self.log, self.n = log, n
    def __del__(self): self.log.append(("freed", self.n))
    def __enter__(self): self.log.append("entered")
    def __exit__(self, cls, error, traceback): return cls is KeyError

def run(f, a, rows, n):
    global K
    K, log = 1, []
    try:
        result = repr([type(v).__name__ if "Noisy" in repr(v) else v for v in f(a, rows, n, log)])
    except Exception as error:
        result = repr(error), error.__traceback__.tb_next.tb_lineno
    return result, log[:], a.tolist(), repr(rows)
"""


def define(seed):
    lines = ["x, y, z = 0, a, None", *block(random.Random(seed), 2, False), "return x, y, z, n"]
    source = "def f(a, rows, n, log):\n    " + "\n    ".join(lines)
    print(source)
    namespace = {}
    exec(PRELUDE + source, namespace)
    return namespace["f"], lambda f, n, row: namespace["run"](f, np.arange(3.0), [row], n)


@pytest.mark.parametrize("seed", SEEDS)
def test_results_errors_effects_and_finalisers(seed):
    function, run = define(seed)
    fast = compiled(function)
    for n in range(9):
        assert run(fast, n, np.ones(2)) == run(function, n, np.ones(2))
    assert pyhook.stats(fast).fallbacks == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_each_exit_in_turn(seed):
    function, run = define(seed)
    fast, row = with_forced_exits(function), np.ones(2)
    count = sys.getrefcount(row)
    for n in (2, 5):
        expected = run(function, n, row)
        assert all(each == expected for each in each_exit(lambda n=n: run(fast, n, row)))
    gc.collect()
    assert sys.getrefcount(row) == count


@pytest.mark.parametrize("at_top_level", [False, True])
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_running_loop_that_is_taken_over(seed, at_top_level):
    body = [f"    {line}" for line in block(random.Random(seed), 2, False)]
    lines = ["x, y, z = 0, a, None", "for turn in range(9):", *body, "    n = (n + 1) % 7"]
    source = "\n".join(lines).replace("return ", "result = ")
    print(source)
    namespace = {"trap": lambda code: None}
    exec(PRELUDE, namespace)
    if at_top_level:
        code, names = compile(source, "<test>", "exec"), set(namespace)

        def function(a, rows, n, log):
            namespace.update(a=a, rows=rows, n=n, log=log)
            try:
                namespace["trap"](code)
                exec(code, namespace)
                return [namespace[name] for name in "xyzn"]
            finally:
                for name in sorted(namespace.keys() - names):
                    del namespace[name]
    else:
        head = "def f(a, rows, n, log):\n    trap(f.__code__)\n"
        exec(head + textwrap.indent(source + "\nreturn x, y, z, n", "    "), namespace)
        function, code = namespace["f"], namespace["f"].__code__

    def outcomes():
        return [namespace["run"](function, np.arange(3.0), [np.ones(2)], n) for n in range(6)]

    expected = outcomes()
    with without_sampler() as unit:
        namespace["trap"] = trap
        assert outcomes() == expected
        raises_at_once = all(type(result) is tuple for result, *_ in expected)
        assert raises_at_once or was_taken_over(unit, code)
