"""Seeded programs whose variables change type along branches and loops, against the interpreter."""

import gc
import os
import random
import sys

import numpy as np
import pytest
from native_checks import assert_agrees, compiled

SEEDS = range(int(os.environ.get("PYHOOK_TEST_SEEDS", "24")) // 3)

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
    "if n % 5 == 4: return {v}",
    "if n == 7: a[9] = 0",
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
                ["if n % 2:", "if x is None:", "for i in range(n % 3):", "for e in a:"]
            )
            body = block(rng, depth - 1, in_loop or head.startswith("for"))
            lines += [head, *(f"    {line}" for line in body)]
        else:
            jumps = ["if n % 3: break", "if n % 2: continue"] * in_loop
            lines.append(fill(rng.choice(STATEMENTS + jumps)))
    return lines


@pytest.mark.parametrize("seed", SEEDS)
def test_results_and_reference_counts(seed):
    body = "\n    ".join(["x, y, z = 0, a, None", *block(random.Random(seed), 2, False)])
    source = f"""
import numpy as np

def either(first, second, n):
    return first if n % 3 else second

def f(a, rows, n):
    {body}
    return x, y, z, n
"""
    print(source)
    namespace = {}
    exec(source, namespace)
    fast = compiled(namespace["f"])
    for n in range(9):
        assert_agrees(fast, np.arange(3.0), [np.ones(2)], n)

    a, row = np.arange(3.0), np.ones(2)
    before = sys.getrefcount(a), sys.getrefcount(row)
    for n in range(9):
        try:  # noqa: SIM105
            fast(a, [row], n)
        except IndexError:
            pass
    gc.collect()
    assert (sys.getrefcount(a), sys.getrefcount(row)) == before
