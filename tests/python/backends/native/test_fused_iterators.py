"""The iterators of `itertools` over builtin sequences: fused with their loop, or real."""

import functools
import itertools
import math
import os
import random

import numpy as np
import pytest
from native_checks import assert_agrees, assert_typed, define_run, profiled

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "16"))

MAKERS = {
    "product": "itertools.product(xs, ys)",
    "product of three": "itertools.product(xs, range(n % 7), 'ab')",
    "product, repeated": "itertools.product(xs, repeat=2)",
    "combinations": "itertools.combinations(xs, 2)",
    "triples": "itertools.combinations(xs, 3)",
    "with replacement": "itertools.combinations_with_replacement(xs, 2)",
    "permutations": "itertools.permutations(xs, 2)",
    "pairwise": "itertools.pairwise(xs)",
    "chain": "itertools.chain(xs, ys)",
    "chain of a range": "itertools.chain(range(n), xs)",
    "islice": "itertools.islice(xs, n)",
    "islice from": "itertools.islice(xs, n, None)",
    "islice by": "itertools.islice(xs, 1, 9, n)",
    "zip_longest": "itertools.zip_longest(xs, ys)",
    "filled": "itertools.zip_longest(ys, xs, fillvalue=n)",
    "repeat": "itertools.repeat(xs, n)",
    "count": "itertools.count(n, 3)",
    "zip of a count": "zip(itertools.count(n), xs)",
    "zip of a cycle": "zip(xs, itertools.cycle(ys))",
    "columns": "zip(*[xs, ys][:])",
}
USUAL = [3, 1, 4, 1, 5], [9, 2, 6], 2
OTHERS = [
    ([], [], 0),
    ([7], [], 1),
    ([], [7], -1),
    ((1, 2, 3), "ab", 5),
    ([1.5, math.nan, "a", None, 2**70], [[], ()], 3),
    ({1: 2, 3: 4}, {5}, 1),
    (range(4), b"xy", True),
    ([1, 2, 3], [4], np.int64(2)),
    ([1, 2, 3], [4], 2**63 - 2),
    ([1, 2, 3], [4], 1.5),
    ([1, 2, 3], None, None),
    (5, [1], 1),
]
LOOP = """
def run(xs, ys, n):
    found = []
    for item in {}:
        found.append(item)
        if len(found) == 30:
            break
        {}
    return found
"""


define = functools.partial(define_run, globals())


@pytest.mark.parametrize("name", MAKERS)
def test_a_loop_over_each_is_typed_and_agrees(name):
    fast = assert_typed(define(LOOP.format(MAKERS[name], "")), *USUAL)
    for arguments in OTHERS:
        assert_agrees(fast, *arguments, is_exact=True)


@pytest.mark.parametrize("maker", [*MAKERS.values(), "zip(*[iter(xs)] * 2)"])
def test_one_that_is_kept_is_the_real_iterator(maker):
    source = f"""
def run(xs, ys, n):
    kept, found = {maker}, []
    for _ in range(3):
        for item in kept:
            found.append(item)
            if len(found) % 3 == 0:
                break
    return type(kept).__name__, found, next(kept, "ended")
"""
    fast = profiled(define(source), *USUAL)
    for arguments in OTHERS:
        assert_agrees(fast, *arguments, is_exact=True)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_lists_may_change_under_the_loop(seed):
    draw = random.Random(seed)
    changes = "{}.append(len(found))", "del {}[-1:]", "{}.clear()", "{}.reverse()", "del {}[:1]"
    body = "\n        ".join(
        f"if len(found) == {draw.randrange(1, 7)}: {draw.choice(changes).format(name)}"
        for name in draw.choices(["xs", "ys"], k=4)
    )
    maker = draw.choice([each for each in MAKERS.values() if "repeat(" not in each])
    maker = f"iter({maker})" if seed % 3 == 0 else maker
    fast = profiled(define(LOOP.format(maker, body)), *USUAL)
    for _ in range(20):
        lists = [draw.choices(range(9), k=draw.randrange(7)) for _ in range(2)]
        assert_agrees(fast, *lists, draw.randrange(1, 4), is_exact=True)


@pytest.mark.parametrize(
    "body",
    [
        "return list(itertools.pairwise(xs))",
        "return sum(itertools.chain(xs, ys))",
        "return max(itertools.product(xs, ys))",
        "return set(itertools.pairwise(xs)), sorted(itertools.chain(xs, ys))",
        "return [i * a for i, (a, _) in enumerate(itertools.pairwise(xs))]",
        "return max(zip(xs, ys)), min(enumerate(xs))",
        "return [a * b for a, b in itertools.combinations(xs, 2)]",
        "return sum(a - b for a, b in itertools.permutations(xs, 2))",
        "a, b = itertools.islice(xs, n); return a - b",
        "a, b = zip(*[(x, x + n) for x in xs]); return a, b",
    ],
)
def test_other_consumers_are_typed(body):
    fast = assert_typed(define(f"def run(xs, ys, n):\n    {body}"), *USUAL)
    for arguments in OTHERS:
        assert_agrees(fast, *arguments, is_exact=True)


def test_an_error_in_the_loop_has_no_frame_of_a_stand_in():
    def run(xs):
        try:
            return [a // b for a, b in itertools.product(xs, xs)]
        except ZeroDivisionError as error:
            link, files = error.__traceback__, set()
            while link:
                files.add(link.tb_frame.f_code.co_filename)
                link = link.tb_next
            return files

    assert assert_agrees(profiled(run, [1, 2]), [1, 0]) == {__file__}


def test_the_items_are_let_go_of():
    class Item:
        def __deepcopy__(self, memo):
            return self

    def run(xs):
        pairs = [a is b for a, b in itertools.combinations(xs, 2)]
        return pairs, [a is b for a, b in itertools.zip_longest(xs, xs[1:], fillvalue=xs[0])]

    items = [Item(), Item(), Item()]
    assert_typed(run, items, tracked=items)


@pytest.mark.parametrize("maker", ["itertools.chain(xs, xs)", "itertools.islice(xs, 3)"])
def test_an_item_dies_when_the_program_lets_go_of_it(maker):
    run = define(f"""
def run(xs, log):
    for item in {maker}:
        xs[xs.index(item)] = 0
        del item
        log.append("turn")
    return log
""")

    class Noted:
        def __del__(self):
            log.append("died")

    fast, logs = profiled(run, [1, 2], []), []
    for function in run, fast:
        log = []
        logs.append(function([Noted(), Noted()], log))
    assert logs[0] == logs[1] and logs[0][:2] == ["died", "turn"]
