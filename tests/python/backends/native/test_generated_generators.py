"""Generated generators with many yields among their loops, under each kind of consumer."""

import os
import random
import textwrap

import pytest
from native_checks import assert_agrees, assert_exits_agree, define_run, profiled

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "8"))
NUMBERS = [n * n % 11 for n in range(9)]
ROW = [3, 1, 2]


class Box:
    def __init__(self, value):
        self.value = value

    def plus(self, other):
        return self.value + (other or 0)


class Logged:
    def __init__(self, log):
        self.log = log

    def __enter__(self):
        self.log.append("enter")

    def __exit__(self, cls, *_):
        self.log.append(cls)


_YIELDS = ["yield a", "yield x + b", "yield a / 2", "yield box.value", "yield len(log)"]
_AMID = ["a += (yield b) or 1", "b = box.plus((yield x))", "b = max(x, (yield a) or 2)"]
_OTHERS = [
    "a = (a * 3 + x) % 17",
    "b += 0.5",
    "b = x",
    "box = Box(a)",
    "box.value += 1",
    "log.append(a)",
    "late = a",
    "a += late if x == 4 else 1",
    "a += 6 // (x - 7)",
    "if a == 13: return",
]
_CONSUMERS = [
    "for item in source(items, log):\n    total += item",
    "for index, item in enumerate(source(items, log)):\n    total += index * item",
    "for item in source(items, log):\n    if (total := total + item) > 150: break",
    "total = sum(source(items, log))",
    "total = [2 * item for item in source(items, log)]",
    "kept = source(items, log)\nfor item in kept:\n    total += item",
    "kept = source(items, log)\nwhile (item := next(kept, None)) is not None:\n    total += item",
    "kept = source(items, log)\nnext(kept)\nfor _ in range(40):\n    total += kept.send(2)",
]


def _block(chance, depth, is_plain):
    text = "\n".join(_statement(chance, depth, is_plain) for _ in range(chance.randint(1, 3)))
    return textwrap.indent(text, "    ")


def _statement(chance, depth, is_plain):
    """A generator that `is_plain` can be fused."""
    kind = chance.randrange(9 if is_plain else 13) if depth else 0
    if kind < 4:
        return chance.choice(_YIELDS * 2 + _AMID + _OTHERS)
    body, turn = _block(chance, depth - 1, is_plain), f"turn{depth}"
    jump = chance.choice(["pass", "break", "continue"])
    end = f"    if (a + x) % 3 == 0: {jump}\n{_block(chance, 0, is_plain)}"
    return {
        4: f"if (a + x) % 2:\n{body}",
        5: f"if x % 3:\n{body}\nelse:\n{_block(chance, depth - 1, is_plain)}",
        6: f"for {turn} in range(x % 3):\n{body}\n{end}",
        7: f"for {turn} in ROW:\n{body}\n{end}\nelse:\n    a += 1",
        8: f"{turn} = 0\nwhile {turn} < x % 4:\n    {turn} += 1\n{body}\n{end}",
        9: f"with Logged(log):\n{body}",
        10: f"try:\n{body}\nfinally:\n    log.append(-a)",
        11: f"try:\n{body}\n    a += {{0: 1}}[x % 2]\nexcept KeyError:\n    a += 2",
        12: f"yield from ROW\nif x:\n{body}",
    }[kind]


def _generated(seed):
    chance = random.Random(seed)
    is_plain = seed % 2
    source = f"""
def source(items, log):
    a, b, x, box = 1, 2, 0, Box(3)
    if items[0]: late = 0
{_block(chance, 0, is_plain)}
    for x in items:
{textwrap.indent(_block(chance, 2, is_plain), "    ")}
    yield a

def run(items):
    total, log = 0, []
    try:
{textwrap.indent(chance.choice(_CONSUMERS), "        ")}
    except Exception as error:
        log.append(repr(error))
    return total, log"""
    return define_run(globals(), source)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated(seed):
    run = _generated(seed)
    fast = profiled(run, NUMBERS[1:])
    for items in NUMBERS, [2, 7, 1], list(range(8, 30)):
        assert_agrees(fast, items, is_exact=True)
    if seed % 4 == 0:
        forced = profiled(run, NUMBERS[1:], forces_exits=True)
        assert_exits_agree(run, [5, 3], tracked=[ROW], fast=forced)
