"""Generated operations on variables that hold one kind of value in several forms.

A number may be unboxed on one way and an object on another, and a tuple may not be allocated. The
words of a form mean nothing while the variable has another.
"""

import bisect
import collections
import heapq
import itertools
import math
import operator
import os
import random
import re
import struct

import numpy as np
import pytest
from native_checks import QUICK, assert_typed, each_exit, with_settings

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "30"))
MODULES = {
    x.__name__: x for x in (bisect, collections, heapq, itertools, math, operator, re, struct)
}


class Box:
    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return f"Box({self.value!r})"


Pair = collections.namedtuple("Pair", "left right")
FORMS = {
    "i": ["t % 3", "1", "INTS[t % 2]", "WIDE[t % 2]", "WIDE[0] + 0", "t % 2 == 0", "BOX.value"],
    "f": ["t / 4", "1.5", "FLOATS[t % 2]", "VECTOR[t % 3]", "REALS[t % 2]", "t % 3", "INTS[t % 2]"],
    "s": ["'ab'", "TEXT[t % 3]", "TEXT[t % 2 :]", "WORDS[t % 2]", "f'{t}'", "chr(97 + t)"],
    "q": [
        "(t, 1, 2)",
        "(0, 2, 1)",
        "ROWS[t % 2]",
        "[t, 0, 1]",
        "range(3)",
        "Pair(t, 1)",
        "INTS[:]",
    ],
    "o": ["Box(t)", "BOX", "BOXES[t % 2]", "Box(TEXT)", "None"],
}
FORMS["x"] = [each for forms in FORMS.values() for each in forms]
OPERATIONS = """
    GRID[{i}, {i}]; GRID[{i}][{i}]; GRID[{i}:, {i}].sum(); VECTOR[{i}] + {f}; VECTOR[{i}:{i}].size
    (VECTOR * {f})[0]; np.zeros({i}).size; np.sqrt({f}); np.maximum({f}, {f}); GRID.sum(axis={i})[0]
    grid.__setitem__(({i}, {i}), {f}); range({i}, 4)[0]; list(range({i}, 5, 2))
    {i} in range({i}, 3)
    list(enumerate({q}, {i})); {q}[{i}]; {q}[{i}:]; {q}[::-1]; len({q}); sum({q}); max({q})
    sorted({q}); tuple({q}); list(zip({q}, {q})); list(reversed({q})); {i} in {q}; {q} == {q}
    {q}.index({i}); {q}.count({i}); [x + {i} for x in {q}]; set({q}); {q} * {i}; [*{q}, {x}]
    any(x > {i} for x in {q}); list(itertools.islice({q}, {i})); list(itertools.chain({q}, {q}))
    list(itertools.accumulate({q})); list(map(operator.add, {q}, {q})); bisect.bisect({q}, {i})
    {s}[{i}:]; {s}[-1]; {s} * {i}; {s} + {s}; {s} == {s}; {s} < {s}; {s} in {s}; {s}.upper()
    {s}.find({s}, {i}); {s}.startswith({s}); {s}.join([{s}, {s}]); {s}.split({s}); len({s})
    {s}.replace({s}, {s}); {s}.ljust({i}); ord({s}[0]); {s}.encode(); {s}.isdigit(); list({s})
    re.compile('a+').match({s}, {i}) is None; '%s %d' % ({x}, {i}); format({f}, '.2f'); str({x})
    chr(65 + {i}); {i} << {i}; {i} // 2; {i} % 2; {i} ** 2; -{i}; {i} & {i}; divmod({i}, 2)
    abs({f}); round({f}); int({f}); float({i}); {f} * {f}; {f} < {i}; {f} == {f}; min({f}, {f})
    max({i}, {i}, {i}); math.floor({f}); math.hypot({f}, {f}); math.isnan({f}); complex({f}, {i})
    pow({i}, 2, 5); bool({x}); not {x}; {x} is None; {x} == {x}; {x} or {x}; type({x})
    isinstance({x}, int); isinstance({x}, (str, tuple)); ({x}, {x}); struct.pack('<b', {i})
    table.get({i}, {x}); table.setdefault({s}, {x}); table.pop({i}, None); ({i}, {s}) in table
    table.__setitem__(({i}, {i}), {x}); items.append({x}); items.insert({i}, {x}); items.pop({i})
    items[{i}]; heapq.heappush(heap, ({f}, {i})); marks.add({i}); marks.discard({s}); {i} in marks
    queue.appendleft({x}); queue.rotate({i}); data.append({i}); data[{i}]; bytes([{i}])
    {o}.value; setattr({o}, 'other', {x}); getattr({o}, 'other', {x}); Box({x}).value
    Pair({x}, {i})
    (lambda a, b={x}: (a, b))({x}); pick({i}, {x}, {x}); dict(a={x}); collections.Counter({q})
"""
OPERATIONS = [each.strip() for each in re.split("[;\n]", OPERATIONS) if each.strip()]
DATA = """
INTS, WIDE, FLOATS = [2, 0, 1], [np.int64(1), np.int64(0)], [0.5, 2.0]
REALS = [np.float64(0.25), np.float64(3)]
VECTOR, GRID = np.arange(3.0), np.arange(9.0).reshape(3, 3)
TEXT, WORDS, ROWS = "abc", ["a", "bca"], [(1, 0, 2), (2, 2, 0)]
def pick(which, one, other): return one if which else other
def make_boxes():
    global BOX, BOXES
    BOX, BOXES = Box(2), [Box(1), Box(0.5)]
"""
SET_UP = """
    found, grid, items, table = [], GRID.copy(), [0] * 40, {1: 2}
    heap, marks, queue, data = [], {1}, collections.deque([1, 2]), bytearray(3)
    box = Box(0)
"""


def _variable(draw, name, kind, helpers):
    """The lines that set it. Each way of merging leaves other forms as they are."""
    one, other = draw.sample(FORMS[kind], 2)
    test, way = f"t % {draw.choice([2, 3, 4])}", draw.randrange(6)
    if way == 0:
        return [f"{name} = {one} if {test} else {other}"]
    if way == 1:
        return [f"{name} = {one}", f"for _ in range({test}): {name} = {other}"]
    if way == 2:
        return [f"{name} = {one} if {test} else {other}", f"found.append({name} is found)"]
    if way == 3:
        return [f"{name}, _ = ({one}, 0) if {test} else ({other}, 0)"]
    body = [f"if depth: return get_{name}(t, 0)", f"if {test}: return {one}", f"return {other}"]
    helpers.append("\n    ".join([f"def get_{name}(t, depth):", *body]))
    return [f"{name} = get_{name}(t, 1)"]


def _generated(seed):
    draw, helpers, lines, names = random.Random(seed), [], [], itertools.count()

    def operand(match):
        name = f"v{next(names)}"
        lines.extend(_variable(draw, name, match[1], helpers))
        return name

    for operation in draw.sample(OPERATIONS, 3):
        expression = re.sub(r"\{(\w)\}", operand, operation)
        lines += [f"try: found.append({expression})", "except Exception: found.append('error')"]
    body = "".join(f"        {line}\n" for line in lines)
    end = "    return found, grid, items, table, heap, sorted(marks), queue, data"
    return "\n".join([DATA, *helpers, f"def run():{SET_UP}    for t in range(12):\n{body}{end}"])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated(seed):
    source = _generated(seed)
    space = {**MODULES, "np": np, "Box": Box, "Pair": Pair}
    exec(source, space)

    def outcome(function):
        space["make_boxes"]()
        return repr(function())

    is_forced = seed % 10 == 1
    settings = QUICK._replace(warm_up=300, profiles_first=seed % 4 > 0, forces_exits=is_forced)
    fast, expected = with_settings(space["run"], settings), outcome(space["run"])
    for _ in range(25):
        assert outcome(fast) == expected, source
    if is_forced:
        assert set(each_exit(lambda: outcome(fast), most=100)) == {expected}, source


def test_an_index_that_is_now_unboxed_and_now_an_object():
    def row_for(turn, rows, depth):
        if depth:
            return row_for(turn, rows, 0)
        if turn % 3:
            return rows[turn % 2]
        return turn % 2

    def run(table, rows):
        return [table[row_for(turn, rows, 1), 1] for turn in range(12)]

    assert_typed(run, np.arange(4.0).reshape(2, 2), [np.int64(1), np.int64(0)])
