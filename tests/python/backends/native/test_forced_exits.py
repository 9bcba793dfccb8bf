"""Each value that compiled code keeps unboxed, at each exit in turn."""

import array
import math
import random

import numpy as np
import pytest
from native_checks import assert_exits_agree

SHARED = [1.5, 2.5]
TABLE = np.arange(12.0).reshape(3, 4).copy()


class Grid:
    def __init__(self):
        self.cells, self.width, self.count = array.array("d", range(6)), 3, 0

    def __eq__(self, other):
        return vars(self) == vars(other)

    def __getitem__(self, at):
        return self.cells[self.place(at[0], at[1])]

    def __setitem__(self, at, value):
        self.count += 1
        self.cells[self.place(at[0], at[1])] = value

    def place(self, x, y=0):
        if not 0 <= x < self.width:
            raise IndexError(x)
        return y * self.width + x

    @property
    def last(self):
        return self.cells[-1]


def iterators(xs, text):
    out = []
    for i, (x, letter, k) in enumerate(zip(xs, reversed(text), range(9, 0, -2)), 3):  # noqa: B905
        out.append(i * x + k + ord(letter))
    for row in TABLE:
        for item in reversed(SHARED):
            out.append(item * row[1])
    for index in np.ndindex(2, 2):
        out.append(TABLE[index])
    return out, letter, index


def views(a):
    row = alias = a[1]
    for i in range(3):
        if i == 1:
            row = alias = a[i:, ::-1].T[0]
        row[0] += 1
        a[i] += a[0] * 2
    return row is alias, row, (a[0] - a[1]).sum(), np.sqrt(a[2]) + np.zeros(4)


def unions(n):
    best, z = None, 1j
    for i in range(n):
        value = i if i % 2 else np.float32(i) / 4
        if best is None or value > best[0]:
            best = value, i > 1, slice(i, None)
        z = z * z + 0.5
    return best, z


def helpers(grid, n):
    for x in range(n):
        grid[x, 1] = grid[x, 0] * 2 + grid.last
    return grid.place(2)


def folds(xs, k):
    return (
        sum(x * k for x in xs),
        max(math.floor(x) for x in xs if x),
        all(x < k for x in xs),
        sum(SHARED),
        [x + k for x in xs],
    )


def _fib(n, log):
    log.append(n)
    return n if n < 2 else _fib(n - 1, log) + _fib(n - 2, log)


def recursion(n):
    log = [0]
    return _fib(n, log), log


def lists(xs):
    ys = xs[:]
    for k in range(1, 4):
        ys[: k + 1] = ys[k::-1]
        ys.insert(k, ys.pop(0))
        xs[k] += SHARED[0]
    return ys, [0] * 2


def draws(n):
    source = random.Random(0)
    return [source.random() * i for i in range(n)]


def statements(n, *rest, **named):
    seen = {}
    for i in range(n):
        try:
            with np.errstate(all="ignore"):
                seen[f"{i:02}"] = 6 // (i - 1) + len(rest)
        except ZeroDivisionError as error:
            seen[str(error)] = i
        finally:
            n += 1
    return seen, n, named


CASES = [
    (iterators, [1, 2, 3], "abcd"),
    (views, TABLE),
    (unions, 4),
    (helpers, Grid(), 3),
    (helpers, Grid(), 4),
    (folds, [0.1, 0.0, 1e100, 2.5, -1e100], 3),
    (recursion, 4),
    (lists, [1.0, 2.0, 3.0, 4.0]),
    (draws, 3),
    (statements, 3, 4),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_each_exit_gives_the_interpreters_outcome(case):
    assert_exits_agree(*case, tracked=(SHARED, TABLE, *SHARED, _fib, case[0].__code__))
