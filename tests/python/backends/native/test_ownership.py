"""Objects that only a variable of compiled code has stay alive for as long as that variable.

An argument would not show this, since its caller keeps it.
"""

import collections
import copy
import functools
import heapq
import itertools
import math
import os
import random

import pytest
from native_checks import assert_agrees, define_run, profiled

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "8"))
MODULES = collections, copy, functools, heapq, itertools, math
# Each has items that nothing else has.
CONTAINERS = {
    "list": "[f'a{n}', f'b{n}', f'c{n}']",
    "tuple": "tuple([f'a{n}', f'b{n}', f'c{n}'])",
    "dict": "{f'a{n}': [n], f'b{n}': [n + 1]}",
    "set": "{f'a{n}'}",
    "deque": "collections.deque([f'a{n}', f'b{n}'])",
    "text": "f'text{n}'",
    "floats": "[n + 0.5, n + 1.5]",
}
SOURCES = ["x", "iter(x)", "reversed(x)", "enumerate(x)", "zip(x, x)", "zip(range(1), x)"]
SOURCES += ["iter([x])", "(x, x)", "x.items()", "iter(x.values())", "map(str, x)", "(y for y in x)"]
USES = [
    "list({})", "tuple({})", "sorted(set({}))", "len(frozenset({}))", "sorted({})", "[*{}]",
    "(*{},)", "max({})", "min({}, default=0)", "sum({})", "any({})", "all({})", "''.join({})",
    "dict({})", "dict.fromkeys({})", "collections.Counter({})", "collections.deque({})",
    "next({})", "next({}, 0)", "1 in {}", "[y for y in {}]", "[0].extend({})", "set().update({})",
    "{{}}.update({})", "collections.deque().extend({})", "list(itertools.chain({}, [1]))",
    "list(itertools.islice({}, 9))", "list(itertools.pairwise({}))", "math.prod({})",
    "list(itertools.zip_longest({}, [1]))", "list(itertools.product({}, [1]))", "bytes({})",
    "list(itertools.combinations({}, 2))", "list(zip(*{}))", "len({{1}}.union({}))",
    "{{1}}.isdisjoint({})", "{{1}}.difference({})", "heapq.nsmallest(1, {})", "copy.copy({})",
    "functools.reduce(max, {})", "unpacked({})", "assigned({})", "spread(*{})",
]  # fmt: skip


def unpacked(items):
    first, *rest = items
    return first, rest


def assigned(items):
    target = [0, 1]
    target[:1] = items
    return target


def spread(*items):
    return len(items)


def _function(container, expression):
    """A new object of the same size would take the place of one that has been freed."""
    source = f"""def run(n):
    x = {container}
    result = {expression}
    other = {container.replace("{n}", "{-n}")}
    return result, [*x, *other]"""
    return define_run(globals(), source)


def _gives_a_value(run):
    try:
        return " at 0x" not in repr(run(1))
    except (TypeError, AttributeError, ValueError):
        return False


@pytest.mark.parametrize("kind", ["list", "dict"])
@pytest.mark.parametrize("use", ["list({})", "sorted({})", "[*{}]", "max({})", "assigned({})"])
def test_a_container_outlives_the_iterator_that_a_builtin_exhausts(kind, use):
    assert_agrees(profiled(_function(CONTAINERS[kind], use.format("iter(x)")), 1), 2)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated(seed):
    chance = random.Random(seed)
    cases = list(itertools.product(CONTAINERS.values(), SOURCES, USES))
    runs = (_function(x, use.format(source)) for x, source, use in chance.sample(cases, 100))
    for run in itertools.islice(filter(_gives_a_value, runs), 12):
        assert_agrees(profiled(run, 1), 2)
