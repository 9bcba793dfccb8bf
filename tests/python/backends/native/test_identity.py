"""A number that the program passes on stays one object, which `id` and `is` can tell."""

import collections
import heapq
import os
import random

import pytest
from native_checks import compiled, define_run, each_exit, profiled


class Node:
    def __init__(self, item):
        self.item = item


class Tree:
    """As in a spatial index, an item lands in several leaves and is reported once."""

    def __init__(self, depth):
        self.nodes, self.children = [], [Tree(depth - 1) for _ in range(2 * (depth > 0))]

    def insert(self, item):
        for child in self.children:
            child.insert(item)
        if not self.children:
            self.nodes.append(Node(item))

    def find(self, seen):
        for child in self.children:
            child.find(seen)
        for node in self.nodes:
            seen.setdefault(id(node.item), node.item)
        return seen


def in_a_tree(start):
    tree = Tree(2)
    for i in range(6):
        tree.insert(start + i)
    return len(tree.find({}))


def distinct(items):
    return len({id(item) for item in items})


def store_everywhere(item, out):
    out.append(item)
    out.append(Node(item).item)
    out.insert(0, [item][0])
    for holder in [{0: item}.values(), collections.deque([item]), (item, None)[:1]]:
        out.extend(holder)
    heap, queue = [], collections.deque()
    heapq.heappush(heap, item)
    queue.append(item)
    out.append(heap[0])
    out.append(queue[0])


def in_containers(start):
    out = []
    for i in range(5):
        store_everywhere(start + i, out)
    return distinct(out)


def copied_and_swapped(start):
    items = [start + i for i in range(6)]
    copies, nodes = [0] * 6, [Node(0) for _ in items]
    for i, item in enumerate(items):
        copies[i] = item
    for i in range(5):
        copies[i], copies[i + 1] = copies[i + 1], copies[i]
        nodes[i].item = copies[i]
    return distinct(items + copies + [node.item for node in nodes[:5]])


def in_some_branches(start):
    out, plain = [], [0]
    for i in range(6):
        item = start + i
        if i % 2:
            out.append((item, i))
        for _ in range(i % 3):
            out.append((item, i))
            plain.append(item)
        plain[0] = item
    return distinct([pair[0] for pair in out] + plain)


def compared(start):
    items, count = [start + i for i in range(6)], 0
    for one in items:
        for other in items:
            count += one + 1 > start and one is other
    return count


def _enqueue(trail, literal):
    if literal > 0 and literal + 1:
        trail.append(literal)


def _others(clause, literal):
    return [each for each in clause if each is not literal]


def checked_on_the_way(start):
    """As a SAT solver does, it looks at a number in one function and identifies it in another."""
    clause, trail = [start + i for i in range(6)], []
    for i in range(6):
        _enqueue(trail, clause[i])
    return [len(_others(clause, literal)) for literal in trail if literal * 2]


CASES = [
    in_a_tree, in_containers, copied_and_swapped, in_some_branches, compared, checked_on_the_way,
]  # fmt: skip


@pytest.mark.parametrize("start", [1000, 0.5])
@pytest.mark.parametrize("function", CASES)
def test_a_number_that_is_passed_on_is_one_object(function, start):
    expected = function(start)
    assert compiled(function)(start) == expected
    fast = profiled(function, start, forces_exits=True)
    assert all(each == expected for each in each_exit(lambda: fast(start), most=150))


def _larger(one, other):
    return one if one > other else other


def _pass_down(number, depth):
    return _pass_down(number, depth - 1) if depth and number + 1 else number


def _put(items, index, number):
    if number * 2 > 0:
        items[index % len(items)] = number


_PLACES = "xs[i]", "xs[(i + 1) % 4]", "ys[i]", "node.item", "table['k']", "cell[0]"
_MOVES = (
    "{v} = {p}", "{v} = {p}", "{p} = {v}", "{v} = {w}", "{v}, {w} = {w}, {v}", "{p} = {q}",
    "total += {v} * 2", "total += {v} > {w}", "if {v} < {p}: {v} = {p}", "if {v} >= {w}: {p} = {v}",
    "{v} = _larger({w}, {p})", "{v} = _pass_down({w}, i)", "_put(ys, i, {v})", "out.append({v})",
    "out.append(({v}, {w})[i % 2])", "for {v} in xs: total -= {v}", "out += [{v}, {p}]",
    "total += abs({v})", "node = Node({v})", "{v} = {w} if total % 2 else {p}",
    "{v} = max({v}, {p})", "{v} = min({v}, {w})",
)  # fmt: skip


def _program(draws):
    lines = [
        "def run(start):",
        "    xs, ys = [start + i * 7 % 4 for i in range(4)], [start + i for i in range(4)]",
        "    node, table, cell = Node(xs[0]), {'k': ys[1]}, [xs[2]]",
        "    a, b, c, total, out = xs[0], xs[1], ys[2], 0, xs + ys",
        "    for i in range(4):",
    ]
    for move in draws.choices(_MOVES, k=10):
        (v, w), (p, q) = draws.sample("abc", 2), draws.sample(_PLACES, 2)
        lines.append(" " * 8 + move.format(v=v, w=w, p=p, q=q))
    return "\n".join([*lines, "    return out + xs + ys + cell + [node.item, table['k'], a, b, c]"])


def _aliases(items):
    first = {}
    return [first.setdefault(id(item), index) for index, item in enumerate(items)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYHOOK_TEST_SEEDS", 12))))
def test_a_number_that_is_computed_with_and_passed_on_is_one_object(seed):
    source, start = _program(random.Random(seed)), (1000, 0.5)[seed % 2]
    run = define_run(globals(), source)
    for fast in compiled(run), profiled(run, start):
        assert _aliases(fast(start)) == _aliases(run(start)), source


NO_DEGREE = float("-inf")


def _degree(terms):
    return len(terms) - 1 if terms else NO_DEGREE


@pytest.mark.parametrize(
    "highest",
    [
        lambda rows: max(_degree(each) for each in rows),
        lambda rows: max(_degree(rows[0]), _degree(rows[1])),
        lambda rows: _stored_over_a_float(rows)[0],
    ],
)
def test_an_infinity_with_a_name_is_still_that_object_after_max(highest):
    fast = profiled(lambda: [highest([[], []]), highest([[1], []])])
    assert fast()[0] is NO_DEGREE


def _stored_over_a_float(rows):
    found = [len(rows) / 3]
    found[0] = max(_degree(rows[0]) * 1.0, NO_DEGREE) if rows[0] else _degree(rows[1])
    return found
