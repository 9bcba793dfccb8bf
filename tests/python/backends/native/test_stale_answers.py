"""Warm a function, change what it reads, and get the interpreter's answer. And no needless miss."""

import collections
import contextlib
import dataclasses
import gc
import logging
import math
import threading
import types
import weakref

import numba
import numpy as np
import pytest
from native_checks import assert_agrees, check, compiled

import pyhook


def module(source):
    made = types.ModuleType("program")
    exec("import math, types, numpy as np\n" + source, vars(made))
    return made


CHANGES = {
    "a global is rebound": ("RATE = 2\nf = lambda x: x * RATE", "RATE = 3"),
    "a global changes type": ("RATE = 1\nf = lambda x: x * RATE", "RATE = 1.0"),
    "a global becomes a bool": ("RATE = 1\nf = lambda x: RATE", "RATE = True"),
    "a zero changes sign": ("Z = 0.0\nf = lambda x: x * Z", "Z = -0.0"),
    "a tuple's item changes type": ("T = (1,)\nf = lambda x: T[0]", "T = (True,)"),
    "a global is deleted": ("RATE = 2\nf = lambda x: x * RATE", "del RATE"),
    "a builtin is shadowed": ("f = lambda x: abs(-x)", "abs = lambda x: x"),
    "a global array is changed": ("T = np.ones(3)\nf = lambda x: T[x]", "T[2] = 9"),
    "a global array is rebound": ("T = np.ones(3)\nf = lambda x: T[x]", "T = np.arange(5)"),
    "a global array is reshaped": ("T = np.ones(4)\nf = lambda x: len(T)", "T.resize((2, 2))"),
    "a global list is changed": ("T = [1, 2, 3]\nf = lambda x: T[x]", "T[2] = 9"),
    "a list's item changes type": ("T = [1, 2, 3]\nf = lambda x: T[x]", "T[2] = 'nine'"),
    "a global list grows": ("T = []\nf = lambda x: len(T)", "T.append(1)"),
    "a global dict is changed": ("D = {'k': 1}\nf = lambda x: D['k'] * x", "D['k'] = 9"),
    "a module's attribute": ("m = types.ModuleType('m'); m.k = 1\nf = lambda x: m.k", "m.k = 3"),
    "a library function": (
        "m = types.ModuleType('m'); m.g = math.sin\nf = lambda x: m.g(x)",
        "m.g = math.cos",
    ),
    "a class's attribute": ("class C: k = 1\nf = lambda x: C.k", "C.k = 3"),
    "an inherited attribute": (
        "class B: k = 1\nclass C(B): pass\nc = C()\nf = lambda x: c.k",
        "B.k = 3",
    ),
    "an instance shadows its class": ("class C: k = 1\nc = C()\nf = lambda x: c.k", "c.k = 3"),
    "a property appears": (
        "class C: pass\nc = C(); c.k = 1\nf = lambda x: c.k",
        "C.k = property(lambda s: 3)",
    ),
    "__getattribute__ appears": (
        "class C: k = 1\nc = C()\nf = lambda x: c.k",
        "C.__getattribute__ = lambda s, n: 3",
    ),
    "a method is patched": (
        "class C:\n def m(s): return 1\nc = C()\nf = lambda x: c.m()",
        "C.m = lambda s: 3",
    ),
    "on the instance": (
        "class C:\n def m(s): return 1\nc = C()\nf = lambda x: c.m()",
        "c.m = lambda: 3",
    ),
    "a cell": ("f = (lambda k: lambda x: x * k)(2)", "f.__closure__[0].cell_contents = 3"),
    "a helper's cell": (
        "h = (lambda k: lambda: k)(2)\nf = lambda x: h()",
        "h.__closure__[0].cell_contents = 3",
    ),
    "a default": ("f = lambda x, k=2: x * k", "f.__defaults__ = (5,)"),
    "a helper's default": ("h = lambda k=2: k\nf = lambda x: h()", "h.__defaults__ = (5,)"),
    "a helper's keyword default": (
        "h = lambda *, k=2: k\nf = lambda x: h()",
        "h.__kwdefaults__['k'] = 5",
    ),
    "a helper is rebound": ("h = lambda: 1\nf = lambda x: h()", "h = lambda: 2"),
    "a helper's code": ("h = lambda: 1\nf = lambda x: h()", "h.__code__ = (lambda: 2).__code__"),
    "its own code": ("f = lambda x: 1", "f.__code__ = (lambda x: 2).__code__"),
    "a global of a helper": ("K = 1\nh = lambda: K\nf = lambda x: h()", "K = 2"),
    "a branch that was dead": ("ON = False\nf = lambda x: {x} if ON else x", "ON = True"),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_gives_the_new_answer(case):
    source, change = CHANGES[case]
    program = module(source)
    fast = compiled(program.f)
    old = assert_agrees(fast, 2)
    assert pyhook.stats(fast).compiles == 1
    assert_agrees(fast, 2)
    assert pyhook.stats(fast).hits == 1
    exec(change, vars(program))
    for _ in range(3):
        assert repr(assert_agrees(fast, 2)) != repr(old)


def test_the_miss_is_logged_with_both_values_and_the_line(caplog):
    program = module("ALPHA = 0.1\ndef step(x):\n    return x * ALPHA")
    fast = check(program.step, [1.0])
    program.ALPHA = 0.2
    with caplog.at_level(logging.INFO, "pyhook"):
        assert fast(1.0) == 0.2
    assert "global ALPHA is 0.2, was 0.1 (read at <string>:4)" in caplog.text


def test_a_global_array_is_read_and_written_in_place_with_no_miss():
    program = module("T = np.zeros(3)\ndef f(i):\n    T[i] += T[0] + 1\n    return T[i]")
    fast = compiled(program.f)
    assert fast(1) == 1
    program.T[0] = 10
    assert fast(1) == program.T[1] == 12
    program.T = np.ones(50)
    assert fast(49) == 3
    assert pyhook.stats(fast).misses == 1


def test_globals_that_keep_changing_become_arguments():
    program = module("A = B = C = 0.0\nf = lambda x: x * A + B - C")
    fast = compiled(program.f)
    for step in range(1000):
        setattr(program, "ABC"[step * 3 // 1000], step / 7)
        assert fast(2.0) == program.f(2.0)
    assert pyhook.stats(fast).compiles <= 3 and pyhook.stats(fast).fallbacks == 0
    assert "A, B, C" in pyhook.explain(fast).notes["read on each call"]


def test_what_does_not_matter_causes_no_miss():
    program = module(
        "N = math.nan\nOTHER = 1\nf = lambda a, rate, unused, k=1: a.sum() * rate + k + N"
    )
    fast = compiled(program.f)
    for size in range(1, 100):
        program.OTHER, program.N = size, float("nan")
        assert math.isnan(fast(np.ones(size), rate=size / 3, unused=[None, "x", size][size % 3]))
    assert pyhook.stats(fast).misses == 1


def test_closures_of_one_function_get_their_own_answers_and_come_to_share_code():
    def make(k):
        return compiled(lambda x: x * k + 17)

    closures = [make(k) for k in range(6)]
    assert [each(2) for each in closures] == [2 * k + 17 for k in range(6)]
    assert "disk" in pyhook.explain(closures[-1]).notes["machine code"]


@dataclasses.dataclass
class Spring:
    stiffness: float
    rest: np.ndarray
    damping: float = 0.5

    @property
    def energy(self):
        return self.stiffness * self.square(self.rest[0])

    @staticmethod
    def square(x):
        return x * x

    def __getitem__(self, i):
        return self.rest[i] * self.damping

    @compiled
    def pull(self, x):
        self.rest[1] += x
        return self.energy + self[1]


def test_instances_share_one_entry_and_each_call_reads_their_attributes():
    for i in range(100):
        spring = Spring(float(i), np.ones(2))
        spring.damping = i / 2
        assert spring.pull(1.0) == i + 2 * (i / 2)
    assert pyhook.stats(Spring.pull).misses == 1


def test_slots_and_named_tuples():
    class Slotted:
        __slots__ = ("depth",)

    config = Slotted()
    fast = compiled(lambda config: config.depth * 2)
    for config.depth in (1, 4, 2.5):
        assert fast(config) == config.depth * 2
    assert fast(collections.namedtuple("Config", "width depth")(1, 7)) == 14


def test_a_dropped_function_is_freed_with_its_globals_and_arguments():
    program = module(
        "T = np.ones(3)\nclass E(Exception): pass\ndef f(a):\n if a[0]: raise E\n return T[0]"
    )
    program.fast, argument = compiled(program.f), np.zeros(2)
    program.fast(argument)
    references = [weakref.ref(each) for each in (program.fast, program.T, program.E, argument)]
    del program, argument
    gc.collect()
    assert [each() for each in references] == [None] * 4


def test_threads_that_miss_together_get_right_answers():
    fast, results = compiled(lambda a: a[0] + a[1] + 23), []
    dtypes = [np.float64, np.int64, np.float32, np.int32] * 2

    def work(dtype):
        results.extend(fast(np.ones(2, dtype)) for _ in range(200))

    threads = [threading.Thread(target=work, args=[dtype]) for dtype in dtypes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [25] * 1600 and pyhook.stats(fast).entries <= 4


def test_reset_while_a_kernel_runs():
    class Resets:
        def write(self, text):
            pyhook.reset()
            gc.collect()

    @compiled
    def noisy(n):
        print(n)
        return [n, n + 1]

    with contextlib.redirect_stdout(Resets()):
        assert [noisy(1), noisy(2)] == [[1, 2], [2, 3]]


def test_an_objects_special_methods_are_compiled_along():
    class Ring:
        start = 1

        def __init__(self, items):
            self.items = items

        @classmethod
        def first(cls):
            return cls.start

        def __len__(self):
            return len(self.items)

        def __setitem__(self, i, value):
            self.items[i % len(self)] = value

        def __call__(self, x):
            return x + self.first()

    @compiled
    def fill(ring, n):
        for i in numba.prange(n):
            ring[i] = ring(i)

    ring = Ring([0, 0, 0])
    fill(ring, 4)
    assert ring.items == [4, 2, 3]
    Ring.start = 10
    fill(ring, 2)
    assert ring.items == [10, 11, 3] and pyhook.stats(fill).fallbacks == 0
