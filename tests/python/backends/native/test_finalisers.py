"""Typed code frees an object when the interpreter would, and its garbage is collected."""

import collections
import gc
import sys
import time
import weakref

import pytest
from native_checks import (
    QUICK,
    compiled,
    each_exit,
    generic_lines,
    profiled,
    run_in_threads,
    with_settings,
)

PROGRAM = """
import collections, sys, weakref

class Noisy:
    def __init__(self, name): self.name = name
    def __del__(self): log.append(self.name)

class Box:
    def __init__(self, item, other=None): self.item, self.other = item, other

class Slots:
    __slots__ = ("item", "other")
    __init__ = Box.__init__

def waiting(name):
    try:
        yield
    finally:
        log.append(name)

def started(generator):
    next(generator)
    return generator

def watched(name, cls):
    item = cls(None)
    watchers.append(weakref.ref(item, lambda _: log.append(name)))
    return item

def cell_of(item): return lambda: item
def with_default(item, other): return lambda given=other: item
def take(box):
    item, box.item = box.item, None
    return item
def look(item): log.append("looked")
def drop(item, n):
    item = None
    log.append("dropped")
    if n:
        drop(None, n - 1)
def empty(box, n):
    if n:
        return empty(box, n - 1)
    box.item = None
    log.append("emptied")

def work(box, items, n):
    global KEPT
    log.append("start")
    {statements}
    log.append("end")

def run(work, n):
    global KEPT
    log.clear()
    KEPT = make("global")
    box, items = Box(make("attribute")), [make("first"), make("second")]
    work(box, items, n)
    seen, KEPT = log[:], None
    return seen

log, watchers = [], collections.deque(maxlen=9)
"""
STATEMENTS = [
    "box.item = None",
    "box.item = n * 0.5",
    "box.item = box",
    "items[0] = items[1]",
    "items[0] = n",
    "items.pop()",
    "KEPT = None",
    "x = box.item; box.item = None; log.append(1); x = None",
    "x = KEPT; KEPT = 0; log.append(1); del x",
    "x = y = items.pop(); x = None; log.append(1); y = None",
    "x = Box(items.pop()); log.append(1); x.item = None; log.append(2)",
    "x = Box(items.pop()); y = Slots(x); x = None; log.append(1); y = None",
    "x = items.pop(), n; log.append(1); x = n",
    "x = cell_of(items.pop()); log.append(1); x = None",
    "x = Box(items.pop()).__init__; log.append(1); x = None",
    "look(take(box))",
    "x = take(box) if n else items.pop(); log.append(1); x = None",
    "empty(box, n)",
    "drop(items.pop(), 0)",
    "drop(items.pop(), n)",
    "x = take(box)\n    for i in range(n): x = items.pop(); log.append(i)\n    x = None",
    "for x in items: items[0] = None; log.append(1)",
]
MAKERS = [
    "Noisy(name)",
    "watched(name, Box)",
    "started(waiting(name))",
    "[Noisy(name), (Noisy(1), Noisy(2)), Slots(Noisy(3), Noisy(4)), Box(Noisy(5), Noisy(6))]",
    "{'a': Noisy(name), 'b': collections.deque([Noisy(1), Noisy(2)]), 'c': cell_of(Noisy(3))}",
    "[Box(Noisy(name)).__init__, iter([Noisy(1)]), with_default(Noisy(2), Noisy(3))]",
]


@pytest.mark.parametrize("statements", STATEMENTS)
def test_an_object_is_finalised_between_the_same_two_effects(statements):
    namespace = {"__name__": __name__}
    exec(PROGRAM.replace("{statements}", statements), namespace)
    work, run = namespace["work"], namespace["run"]
    gc.disable()
    try:
        for maker in MAKERS:
            exec(f"def make(name): return {maker}", namespace)
            fast = with_settings(work, QUICK._replace(forces_exits=True))
            expected = run(work, 2)
            assert len(expected) > 2 + statements.count("log.")
            for actual in each_exit(lambda fast=fast: run(fast, 2)):
                assert actual == expected, maker
    finally:
        gc.enable()


class Node:
    def __init__(self, link):
        self.link = link


def test_a_finaliser_sees_the_calls_stores_and_the_call_sees_the_finalisers():
    class Meddler:
        def __del__(self):
            holder.count *= 10
            items.clear()

    def work():
        first = items[0]
        holder.count += 1
        holder.link = None
        return holder.count, len(items), first.link

    fast = compiled(work)
    for victim in Node, Node, lambda _: Meddler():
        holder, items = Node(victim(None)), [Node("alive")]
        holder.count = 1
        result = fast()
    assert result == (20, 0, "alive")


def test_a_finaliser_that_keeps_its_object_runs_once():
    class Phoenix:
        def __del__(self):
            risen.append(self)

    def work(node):
        node.link = None
        node.link = risen.pop()
        node.link = None
        return len(risen)

    risen, node = [], Node(Phoenix())
    assert compiled(work)(node) == 0


def test_a_weak_reference_is_dead_by_the_next_step():
    def work(node, weak):
        node.link = None
        return weak() is None

    node = Node(Node(None))
    weak = weakref.ref(node.link)
    assert compiled(work)(node, weak)


def test_compiling_keeps_no_closure_alive():
    def work(makers):
        held = makers.pop()()
        for _ in range(500):
            held()
        held = None
        return weak[0]() is None

    def make():
        node = Node(None)
        weak.append(weakref.ref(node))
        return lambda: node

    weak = []
    gc.disable()
    try:
        assert with_settings(work, QUICK._replace(warm_up=200, profiles_first=True))([make])
    finally:
        gc.enable()


def test_a_long_chain_is_freed_with_no_recursion():
    def work(n):
        head = None
        for _ in range(n):
            head = Node((head,))
        head = None
        return n

    fast = profiled(work, 20)
    before = sys.getrefcount(Node)
    assert generic_lines(fast) == "none" and fast(300_000)
    assert sys.getrefcount(Node) < before + 100


def test_the_cycles_that_a_long_loop_makes_are_collected_as_it_runs():
    def work(n):
        for _ in range(n):
            node = Node(None)
            node.link = node
        return n

    def note(phase, _):
        most.append(sys.getrefcount(Node))

    fast, most = profiled(work, 20), collections.deque()
    assert generic_lines(fast) == "none"
    gc.callbacks.append(note)
    try:
        fast(400_000)
    finally:
        gc.callbacks.remove(note)
    assert max(*most, sys.getrefcount(Node)) < 100_000


def _collections_during(function, *arguments):
    """How many objects of the class were alive at each."""
    alive = []

    def note(phase, _):
        alive.extend([sys.getrefcount(Node)] * (phase == "start"))

    gc.collect()
    gc.callbacks.append(note)
    try:
        function(*arguments)
    finally:
        gc.callbacks.remove(note)
    return alive


def test_collections_come_sooner_while_most_new_objects_are_garbage():
    def f(count, most):
        kept = collections.deque(maxlen=most)
        for _ in range(count):
            cycle = []
            cycle.append(cycle)
            kept.append(cycle)

    def collections_in(most):
        return len(_collections_during(fast, 400_000, most))

    fast = profiled(f, 100, 1)
    assert collections_in(1) > 3 * collections_in(400_000)


def test_generic_forms_put_off_collections_only_while_objects_come_fast():
    def work(rounds, pause):
        for _ in range(rounds):
            time.sleep(pause)
            for _ in range(500):
                node = type.__call__(Node, None)
                node.link = node

    fast = profiled(work, 1, 0)
    assert generic_lines(fast) != "none"
    plain, ours = (_collections_during(each, 200, 0) for each in (work, fast))
    assert 2 < len(ours) < len(plain) and max(ours) < max(plain) + 30_000
    assert max(_collections_during(fast, 8, 0.02)) < max(plain) + 1500


def test_the_collector_frees_nothing_that_only_typed_code_holds():
    def work(n):
        ring = Node(None)
        ring.link = Node(ring)
        for _ in range(n):
            garbage = Node(None)
            garbage.link = garbage
            ring = ring.link
        return ring.link.link is ring

    assert profiled(work, 20)(100_001)


def test_threads_that_share_objects_keep_each_count_right():
    token = object()
    shared = Node(Node(token))

    def work(n):
        for _ in range(n):
            old = shared.link
            shared.link = Node(old.link)
            if old.link is not token:
                return False
        return True

    fast, results = profiled(work, 20), []
    count = sys.getrefcount(token)
    run_in_threads(lambda: results.append(fast(300_000)), 3)
    assert results == [True] * 3 and sys.getrefcount(token) == count
