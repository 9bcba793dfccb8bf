"""A site that calls more of `operator`'s functions than it tells apart needs no frames for them."""

import math
import operator
import sys

import pytest
from native_checks import assert_agrees, assert_exits_agree, assert_stays_compiled, profiled

OPERATORS = [
    operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.lt,
    operator.eq, min, max, math.hypot, lambda left, right: left - 2 * right,
]  # fmt: skip


def _applied(function, left, right):
    return function(left, right)


def _spread(function, *operands):
    return function(*list(operands))


def applying(apply):
    def run(pairs):
        return [apply(function, *pair) for pair in pairs for function in OPERATORS]

    return run


class Looking(int):
    def __add__(self, _):
        frame = sys._getframe(1)
        raise LookupError(frame.f_code.co_name, sorted(frame.f_locals), frame.f_back.f_lineno)


@pytest.mark.parametrize("apply", [_applied, _spread])
def test_results_errors_and_frames_are_the_interpreters(apply):
    run, pairs = applying(apply), [(7, 2), (2.5, 4)]
    fast = profiled(run, pairs * 5)
    assert_stays_compiled(fast, pairs)
    for pair in (1, 0), ("a", "b"), (True, 3), (7**300, 5), (math.nan, 1), (Looking(1), 1):
        assert_agrees(fast, [pair], is_exact=True)
    assert_exits_agree(run, pairs[:1], fast=profiled(run, pairs * 5, forces_exits=True))
