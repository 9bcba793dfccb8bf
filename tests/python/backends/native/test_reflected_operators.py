"""The order in which two operands are asked, where the class of one derives from the other."""

import random

import pytest
from native_checks import assert_agrees, assert_typed, profiled

_METHODS = "add radd iadd lt gt eq ne".split()  # noqa: SIM905
_USES = ["x + y", "y + x", "add_in_place(x, y)", "x < y", "y < x", "x == y", "x != y"]


def add_in_place(one, other):
    one += other
    return one


def _class(name, base, chance, log):
    def method(label, declines):
        def run(*_):
            log.append(label)
            return NotImplemented if declines else label

        return run

    chosen = [each for each in _METHODS if chance.random() < 0.5]
    methods = {f"__{x}__": method(f"{name}.{x}", chance.random() < 0.4) for x in chosen}
    return type(name, (base,), methods)


@pytest.mark.parametrize("seed", range(12))
def test_generated_pairs_of_classes(seed):
    chance, log = random.Random(seed), []
    root = chance.choice([object, int])
    base = root if root is int and seed % 2 else _class("Base", root, chance, log)
    derived = _class("Derived", base, chance, log)
    space = {"add_in_place": add_in_place, "log": log, "x": base(), "y": derived()}
    for use in _USES:
        exec(
            f"""def run():
    log.clear()
    try:
        result = {use}
    except TypeError as error:
        result = str(error)
    return result, log[:]""",
            space,
        )
        profiled(space["run"])


class Node:
    def __init__(self, weight):
        self.weight = weight

    def __lt__(self, other):
        return self.weight < other.weight

    def __add__(self, other):
        return self.weight + other.weight

    __radd__ = __add__

    def __eq__(self, other):
        return self.weight == other.weight


class Leaf(Node):
    pass


def test_a_subclass_is_typed_until_it_gets_a_reflected_method(monkeypatch):
    fast = assert_typed(lambda x, y: (x < y, x + y, x == y), Node(1), Leaf(2))
    monkeypatch.setattr(Leaf, "__gt__", lambda *_: "gt", raising=False)
    monkeypatch.setattr(Leaf, "__radd__", lambda *_: "radd")
    assert assert_agrees(fast, Node(1), Leaf(2)) == ("gt", "radd", False)
