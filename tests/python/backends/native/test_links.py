"""Helpers that are called natively keep their machine code between compiles."""

import gc
import math
import sys
import types
import weakref

import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_exits_agree,
    assert_stays_compiled,
    assert_typed,
    profiled,
    settle,
    with_settings,
)

from pyhook.backends.native import entries
from pyhook.backends.native.variant import HELPER

# The lines of padding keep each helper from being inlined.
SOURCE = """
SCALE = 3

class Box:
    def weight(self):
        return 2

    def __eq__(self, other):
        return True

def short(x):
    return x + 7

def pair(x):
    return x + 1, 0.5

def leaf(items, k):
    total = items[0] * SCALE
PADDING
    if k == -1:
        return short(total)
    if k == -2:
        return pair(total)
    if k == -3:
        return len(sys._getframe(1).f_code.co_name)
    return total

def middle(items, k, box):
    total = box.weight()
PADDING
    return leaf(items, k), total

def top(items, k, box, n):
    for _ in range(n):
        last = middle(items, k, box)
    return last

def either(items, box, n):
    if n < 0:
        return [leaf(items, 1) for _ in range(-n)]
    return top(items, 1, box, n)

def countdown(items, n):
    total = items[0]
PADDING
    return total + again(items, n - 1) if n else total

def again(items, n):
    total = items[1]
PADDING
    return total + countdown(items, n)
""".replace("PADDING", "    total = total * 1 + 0\n" * 12)


@pytest.fixture
def program():
    module = types.ModuleType("program")
    module.sys = sys
    exec(SOURCE, vars(module))
    return module


def unit_of(fast):
    (unit,) = (unit for backend in fast.backends for unit in backend.units)
    return unit


def helpers(fast):
    """The name of each that was compiled, once for each time."""
    return [x.place[0].code.co_name for x in unit_of(fast).variants if x.place[1] == HELPER]


def started(function, *arguments):
    fast = profiled(function, *arguments)
    assert_stays_compiled(fast, *arguments)
    return fast


def test_a_new_branch_compiles_only_its_own_helper_again(program):
    fast = started(program.top, [1], 1, program.Box(), 100)
    unit, before = unit_of(fast), helpers(fast)
    start = unit.installed[unit.script, -1]
    assert {"leaf", "middle"} == set(before)
    assert_stays_compiled(fast, [1], -1, program.Box(), 100)
    assert helpers(fast)[len(before) :] == ["leaf"]
    assert unit.installed[unit.script, -1] is start


def test_a_changed_class_leaves_the_other_code_in_place(program):
    fast = started(program.top, [1], 1, program.Box(), 100)
    unit, before = unit_of(fast), helpers(fast)
    start = unit.installed[unit.script, -1]
    program.Box.weight = lambda self: 5
    assert assert_agrees(fast, [1], 1, program.Box(), 100) == (3, 5)
    assert_stays_compiled(fast, [1], 1, program.Box(), 100)
    assert helpers(fast)[len(before) :] == ["middle"]
    assert unit.installed[unit.script, -1] is start


def test_a_wider_result_has_the_callers_compiled_again(program):
    fast = started(program.top, [1], 1, program.Box(), 100)
    unit = unit_of(fast)
    start = unit.installed[unit.script, -1]
    assert_stays_compiled(fast, [1], -2, program.Box(), 100)
    assert_stays_compiled(fast, [1], 1, program.Box(), 100)
    assert unit.installed.get((unit.script, -1)) is not start


def test_a_helper_that_comes_to_need_its_frame_is_no_longer_called_natively(program):
    fast = started(program.top, [1], 1, program.Box(), 100)
    settle(fast, [1], -3, program.Box(), 100)
    assert assert_agrees(fast, [1], -3, program.Box(), 100) == (len("middle"), 2)
    assert HELPER not in [each.place[1] for each in unit_of(fast).running()]


def test_another_caller_uses_the_code_that_is_there(program):
    fast = started(program.either, [1], program.Box(), 100)
    assert helpers(fast).count("leaf") == 1
    assert_stays_compiled(fast, [1], program.Box(), -100)
    assert helpers(fast).count("leaf") == 1


def test_a_helper_learns_what_else_its_callers_give_it(program):
    fast = started(program.top, [1], 1, program.Box(), 100)
    for items in (4,), [4], bytes([4]):
        assert_stays_compiled(fast, items, 1, program.Box(), 100)


@pytest.mark.parametrize("items", [[1.5, 2], [1, 2**70], [math.nan, 2], ["a", 2]])
def test_helpers_that_call_each_other(program, items):
    fast = started(program.countdown, [1, 2], 20)
    settle(fast, items, 20)
    assert_agrees(fast, [1, 2], 20, is_exact=True)


def test_each_exit_passes_through_the_code_of_several_compiles(program):
    items, box = [1], program.Box()
    fast = profiled(program.either, items, box, 3, forces_exits=True)
    for n in -3, 3, -3:
        settle(fast, items, box, n)
    assert helpers(fast).count("leaf") == 1
    for n in -2, 2:
        assert_exits_agree(program.either, items, box, n, tracked=[program.Box], fast=fast)


@pytest.mark.parametrize("forces_exits", [False, True])
def test_a_function_starts_by_calling_its_code_as_a_helper(program, monkeypatch, forces_exits):
    monkeypatch.setattr(entries, "_WORTH_SHARING", 0)
    fast = profiled(program.countdown, [1, 2], 20, forces_exits=forces_exits)
    unit = unit_of(fast)
    unit.compile_start(unit.script, program.countdown)
    start = unit.installed[unit.script, -1]
    assert [each.script for each in start.calls] == [unit.script]
    for items in [1, 2], [1.5, 2], (1, 2), [1], None:
        assert_agrees(fast, items, 20, is_exact=True)
    if forces_exits:
        assert_exits_agree(program.countdown, [1, 2], 2, fast=fast)


def test_a_helpers_interface_keeps_no_argument_alive(program):
    fast = with_settings(program.top, QUICK._replace(warm_up=200, profiles_first=True))
    box = program.Box()
    seen = weakref.ref(box)
    for _ in range(50):
        fast([1], 1, box, 100)
    assert "middle" in helpers(fast)
    gc.disable()
    try:
        del box
        assert seen() is None
    finally:
        gc.enable()


def test_a_none_from_a_helper_meets_a_constant_one():
    def visit(depth, log):
        if depth:
            visit(depth - 1, log)
        log.append(depth)

    def run(items):
        log = []
        return [visit(2, log) if item % 2 else None for item in items], log

    profiled(run, list(range(20)))


def nested(depth, leaf):
    if not depth:
        return leaf
    if depth % 3 == 0:
        return "neg", nested(depth - 1, leaf)
    return "+", nested(depth - 1, leaf), nested(depth - 1, leaf)


@pytest.mark.parametrize("leaf", [7, 2.5, ["shared"]], ids=repr)
def test_a_helper_builds_tuples_of_any_depth(leaf):
    assert_typed(lambda leaf: nested(5, leaf), leaf)


def test_a_tuple_too_large_to_stay_virtual_keeps_identities():
    def run(count):
        shared, number = [count], count * 1000.5
        row = (shared, number, count, shared, number, count, shared, number)
        table = (row, row, row, row, row, row, row)
        shared.append(len(table))
        return table, table[0][0] is table[6][3] is shared

    assert_typed(run, 3)
