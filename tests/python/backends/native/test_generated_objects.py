"""Seeded programs over a few classes, against the interpreter.

Most statements have typed forms, so that objects stay virtual across branches and loops. A run's
outcome is its log, in which finalisers write too, and the graph of the objects that are left.
"""

import gc
import os
import random

import pytest
from native_checks import QUICK, each_exit, with_settings

import pyhook
from pyhook.backends.native import _runtime

FIRST_SEED = int(os.environ.get("PYHOOK_FIRST_TEST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("PYHOOK_TEST_SEEDS", "8")))

PRELUDE = """
import dataclasses, itertools

class Node:
    scale = 2
    def __init__(self, v, link=None):
        self.v = v
        self.link = link
    def bump(self, by=1):
        self.v += by
        return self
    def __add__(self, other): return Node(self.v + other.v, self)
    def __lt__(self, other): return self.v < other.v
    @property
    def twice(self): return self.v * self.scale
    @twice.setter
    def twice(self, value): self.v = value // 2

class Child(Node):
    def __init__(self, v, link=None):
        self.extra = 1
        super().__init__(v + 1, link)
    def bump(self, by=1): return super().bump(by * 2)

class Slotted:
    __slots__ = ("link", "v", "extra")
    scale = 3
    __init__, bump, twice, __lt__ = Node.__init__, Node.bump, Node.twice, Node.__lt__
    def __add__(self, other): return NotImplemented if other.v % 2 else Slotted(other.v, other)
    def __iadd__(self, other): return self.bump(other.v)

class Noisy(Node):
    def __init__(self, name, log):
        self.v, self.link, self.name, self.log = name, None, name, log
    def __del__(self): self.log.append({self.name})

@dataclasses.dataclass(frozen=True)
class Pair:
    first: object
    second: object

def either(first, second, n):
    return first if n % 3 else second

def chain(n, link):
    return link if n <= 0 else Node(n, chain(n - 1, link))

def last(node, n):
    return node if n <= 0 or node.link is None else last(node.link, n - 1)

def unlink(node, n):
    old, node.link = node.link, None
    if n > 0 and old is not None:
        unlink(old, n - 1)

def picky(node):
    if node.v % 4 == 3:
        raise KeyError(node.v)
    return node

def counter(node):
    def step():
        nonlocal node
        node = Node(node.v + 1, node.link)
        return node
    return step

def meddle(node, items):
    Node.scale = 5 - Node.scale
    vars(node if type(node) is not Slotted else Node(0))["v"] = 7
    items.reverse()

def describe(value, seen):
    if type(value) in (list, tuple):
        return [describe(each, seen) for each in value]
    if not isinstance(value, (Node, Slotted)):
        return repr(value)
    if id(value) in seen:
        return seen[id(value)]
    seen[id(value)] = f"object {len(seen)}"
    names = Slotted.__slots__ if type(value) is Slotted else [k for k in vars(value) if k != "log"]
    return type(value).__name__, [(k, describe(getattr(value, k, ...), seen)) for k in names]

def run(f, n, shared):
    global G
    Node.scale, G, log = 2, Node(0), []
    root, items = Node(1, Slotted(2, shared)), [Node(3), Child(4)]
    pool = [Noisy(name, log) for name in range(100, 112)]
    try:
        result = f(root, items, pool, n, log)
    except Exception as error:
        result, trace = [repr(error)], error.__traceback__
        # CPython's fused instructions may give an unbound variable the line before.
        while (trace := trace.tb_next) and type(error) is not UnboundLocalError:
            result.append((trace.tb_frame.f_code.co_name, trace.tb_lineno))
    # Objects that die in one step may be finalised in any order.
    runs = [list(each) for _, each in itertools.groupby(log, lambda entry: type(entry) is set)]
    log = [sorted(map(min, each)) if type(each[0]) is set else each for each in runs]
    outcome = log, describe([result, root, items, G], {})
    G = None
    return outcome
"""

VALUES = [
    *["Node(n)", "Node(n, {v})", "{v}"] * 3, "Slotted(n, {v})", "Child(n, link={v})", "root",
    "items[n % 2]", "G", "{v}.bump()", "{v} + {v}", "either({v}, {v}, n)", "{v}.link or {v}",
    "{v} if n % 2 else Node(0.5)", "chain(n % 3, {v})", "last({v}, 2)", "picky({v})",
    "Pair({v}, Node(n)).first", "({v}, Node(n))[n % 2]", "counter({v})()",
    *["pool.pop() if pool else root"] * 3, "Node(n, pool.pop() if pool else None)",
]  # fmt: skip
STATEMENTS = [
    *["{v} = {value}"] * 8,
    *["{v}.link = {value}"] * 3,
    *["{v}.v += n", "n += 1", "log.append({v}.v)"] * 2,
    "{v} = {v} = {value}",
    "{v}, {v} = {v}, {v}",
    "{v}.link = None",
    "{v}.link, {v}.link = {v}, {v}.link",
    "{v}.extra = {value}",
    "{v}.v = {v}.v * 0.5",
    "{v}.twice = {v}.twice + 2",
    "{v} += {v}",
    "{v}.bump(by=n)",
    "{value}",
    "G = {value}",
    "items[n % 2] = {value}",
    "items.append({value})",
    "unlink({v}, 2)",
    "log.append(({v} is {v}, {v} == {v}.link, isinstance({v}, Node)))",
    "step = counter({v}); step(); {v} = step()",
    "method = {v}.bump; {v} = {value}; method()",
    "if n % 5 == 4: return {v}",
    "n += 6 // (n % 4)",
]
SELDOM = [
    "meddle({v}, items)",
    "{v} = Noisy(n, log)",
    "log.append(sorted(locals()))",
    "if n == 3: del {v}",
    "if n == 2: del {v}.link",
    "items.sort(key=lambda each: each.v + {v}.v)",
    "{v} = [Node(k, {v}) for k in range(2)][n % 2]",
    "if n == 4: {v}.__class__ = Child",
]
HEADS = [
    "if n % 2:", "if n % 3:", "if {v} < {v}:", "if {v}.link is None:", "try:",
    "for i in range(n % 4):", "for i in range(3):", "for {v} in items[:2]:",
]  # fmt: skip


def block(rng, depth, in_loop):
    def fill(text):
        text = text.replace("{value}", rng.choice(VALUES))
        while "{v}" in text:
            text = text.replace("{v}", rng.choice("xyz"), 1)
        return text

    lines = []
    for _ in range(rng.randint(2, 3)):
        if depth and rng.random() < 0.5:
            head = fill(rng.choice(HEADS))
            body = block(rng, depth - 1, in_loop or head.startswith("for"))
            lines += [head, *(f"    {line}" for line in body)]
            if head == "try:":
                tail = rng.choice(["except (KeyError, ZeroDivisionError, TypeError):", "finally:"])
                lines += [tail, f"    {fill(rng.choice(STATEMENTS))}"]
            elif head.startswith("if") and rng.random() < 0.5:
                lines += ["else:", f"    {fill(rng.choice(STATEMENTS))}"]
        else:
            jumps = ["if n % 3: break", "if n % 2: continue"] * in_loop
            lines.append(fill(rng.choice(SELDOM if rng.random() < 0.06 else STATEMENTS + jumps)))
    return lines


def define(seed):
    rng = random.Random(seed)
    first = f"x = Node(n); y = {rng.choice(['x', 'Node(1, x)', 'Slotted(2)'])}; z = root"
    last = rng.choice(["x, y, z", "x", "x.v + y.v + z.v"])
    lines = ["global G", first, *block(rng, 2, False), "log.append('end')", f"return {last}"]
    source = "def f(root, items, pool, n, log):\n    " + "\n    ".join(lines)
    print(source)
    namespace = {"__name__": __name__}
    exec(PRELUDE + source, namespace)
    return namespace["f"], namespace["run"], namespace["Node"]


def makes_a_check(call):
    _runtime.force_exit(1)
    call()
    return _runtime.force_exit(-1) == 0


@pytest.fixture(autouse=True)
def _no_collections():
    """When a cycle is collected is no part of the outcome."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("is_profiled", [False, True], ids=["blind", "profiled"])
@pytest.mark.parametrize("seed", SEEDS)
def test_each_call_and_each_exit_agrees_and_leaks_nothing(seed, is_profiled):
    function, run, node = define(seed)
    settings = QUICK._replace(warm_up=600, profiles_first=True) if is_profiled else QUICK
    fast = with_settings(function, settings._replace(forces_exits=True))
    expected = [run(function, n, node(9)) for n in range(6)]
    for turn in range(12 if is_profiled else 1, 0, -1):
        # The last turns compile, but retire nothing, so that there is code to exit from.
        _runtime.force_exit(-1 if turn > 4 else 0)
        for n in range(6):
            assert run(fast, n, node(9)) == expected[n], n
    # From a profile, only some loops may have been compiled.
    reaching = [n for n in (2, 5, 3, 1) if makes_a_check(lambda n=n: run(fast, n, node(9)))]
    assert reaching
    for n in reaching[:2]:
        for outcome in each_exit(lambda n=n: run(fast, n, node(9)), most=100):
            assert outcome == expected[n], n
    assert pyhook.stats(fast).fallbacks == 0
    gc.collect()
    classes = node, *node.__subclasses__(), function.__globals__["Slotted"]
    assert not [each for each in gc.get_objects() if any(type(each) is x for x in classes)]
