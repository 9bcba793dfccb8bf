"""Expressions, nodes, and the tree held against plain Python."""

import random
import sys
import types

import numpy as np
import pytest
from core_checks import counts, frame_of, guarded_by

import pyhook
from pyhook import guards as g

X, Y = g.LocalVarExprNode("x"), g.LocalVarExprNode("y")


def test_expressions_evaluate_and_print():
    frame = frame_of({"TABLE": {"k": 3}}, x=2, y=1 + 4j)
    item = g.ItemExprNode(g.GlobalVarExprNode("TABLE"), g.ConstantExprNode("k"))
    total = g.BinaryExprNode(X, item, "+")
    for expr, text, value in [
        (item, "TABLE['k']", 3),
        (g.AttributeExprNode(Y, "imag"), "y.imag", 4),
        (g.UnaryExprNode(total, "-"), "-(x + TABLE['k'])", -5),
        (g.UnaryExprNode(X, "not"), "not x", False),
        (g.BinaryExprNode(total, g.ExternVarExprNode("five", 5), "=="), None, True),
        (g.GlobalVarExprNode("len"), "len", len),
    ]:
        assert expr.eval(frame) == value
        assert text in (None, expr.stringify())
    with pytest.raises(NameError):
        g.LocalVarExprNode("z").eval(frame)


def test_nodes_look_up_through_their_next_nodes():
    leaves = [g.GuardNode(g.ValueMatchGuard(n), [X], [], n) for n in (1, 2)]
    root = g.ExprGuardNode(Y, [g.DummyGuardNode(False, [], 7), *leaves])
    found = [root.lookup(frame_of(x=x, y=y)) for x, y in [(1, 1), (2, 1), (3, 1), (1, 0)]]
    assert found == [1, 2, None, None]


def test_a_tree_takes_a_real_frame_and_prints_shared_checks_once():
    is_int = g.GuardNode(g.TypeMatchGuard(int), [X])
    tree = g.GuardTree([[is_int, g.GuardNode(g.ValueMatchGuard(n), [Y])] for n in (1, 2)])
    tree.add_guard_chain([g.ExprGuardNode(g.LocalVarExprNode("absent"))])
    tree.add_guard_chain([g.DummyGuardNode()])

    def lookup(x, y):
        return tree.lookup(sys._getframe())

    assert [lookup(0, 2), lookup(0, 1), lookup("", 1)] == [1, 0, 3]
    assert tree.stringify().count("TypeMatchGuard") == 1
    assert tree.stringify().count("ValueMatchGuard") == 2


def test_chains_share_a_fetch_and_a_check():
    calls = []

    class Counting:
        @property
        def size(self):
            calls.append("fetch")
            return 40

    def check(value):
        calls.append("check")
        return True

    def chain(n):
        size = g.AttributeExprNode(g.LocalVarExprNode("x"), "size")
        return [g.GuardNode(g.LambdaGuard(check), [X]), g.GuardNode(g.ValueMatchGuard(n), [size])]

    assert g.GuardTree([chain(n) for n in range(64)]).lookup(frame_of(x=Counting())) == 40
    assert calls == ["check", "fetch"]


LIMITS = [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "x[0]", " x [ -1 ] ", "x[0] + LIMITS[1] * 2", "-x[0]", "len(x) < x[0]", "x[:1]", "max(x)",
        "x[0] in LIMITS", "x[0] or 5", "0 < x[0] < 2", "[v * 2 for v in x]", "sorted(x, key=abs)",
        "(x[0], 1)", "x.count(1)", "f'{x}'",
    ],
)  # fmt: skip
def test_guards_written_as_text(text):
    def function(x):
        return eval(text.strip())

    guards = guarded_by(lambda frame: {text: g.ValueMatchGuard(function(frame.f_locals["x"]))})
    fast = pyhook.accelerate(function, backend=guards)
    assert [fast([1]), fast([1]), fast([3])] == [function([1]), function([1]), function([3])]
    assert counts(fast) == (1, 2, 0)


def test_private_names_in_text_are_mangled():
    class Owner:
        __size = 1

        @pyhook.accelerate(backend=guarded_by({"self.__size": g.ValueMatchGuard(1)}))
        def method(self):
            return self.__size

    assert [Owner().method(), Owner().method()] == [1, 1]
    assert counts(Owner.method) == (1, 1, 0)


class World:
    """State of every kind that the tree watches, and random changes to it."""

    VALUES = (0, 1, True, 1.0, "a", None, (1,), np.zeros(2), np.zeros(3), np.zeros(2, "f4"))
    PLACES = (
        "x", "y", "G", "len", "free", "box.a", "box.b", "other.a", "slots.a", "Class.a", "Base.a",
        "module.a", "table['a']", "table[1]", "items[0]", "items[-1]", "items", "table", "box",
        "box.a.a", "x.a", "x[0]", "items[0][0]", "helper.__defaults__", "box.__class__",
    )  # fmt: skip
    CHANGES = (
        *(f"{place} = v" for place in PLACES[2:16] if place != "free"),
        *(f"del {place}" for place in PLACES[2:16] if place != "free"),
        "items.append(v)", "items.reverse()", "items = [v, v]", "items[0].append(v)",
        "table = {'a': v}", "table.clear()", "table['a'] = table.pop('a')", "box = Class()",
        "box, other = other, box", "box.__dict__ = {'a': v}", "vars(box)['a'] = v", "unrelated = v",
        "box.__class__ = Base", "box.__class__ = Class", "Class.a = property(lambda self: 1)",
        "box.a = other", "box.a = Class(); box.a.a = v", "slots = Slots()",
        "cell.cell_contents = v",
        "del cell.cell_contents", "helper.__defaults__ = (v,)", "for _ in range(40): store(box, v)",
        "module.__getattr__ = lambda name: 1", "Base.__getattr__ = lambda self, name: 0",
    )  # fmt: skip
    SETUP = """
class Base: a = 0
class Class(Base): pass
class Slots: __slots__ = ("a",)
def helper(): pass
def store(owner, value): owner.a = value
def make(free): return lambda x, y: free
function = make(0)
cell = function.__closure__[0]
G, box, other, slots, table, items = 0, Class(), Class(), Slots(), {"a": 0}, [0, 1]
"""

    def __init__(self, rng):
        self.rng = rng
        self.names = {"module": types.ModuleType("module")}
        exec(self.SETUP, self.names)

    def value(self):
        return [0] if self.rng.random() < 0.1 else self.rng.choice(self.VALUES)

    def argument(self):
        return self.names["box"] if self.rng.random() < 0.3 else self.rng.choice(self.VALUES[-5:])

    def change(self):
        self.names["v"] = self.value()
        try:
            exec(self.rng.choice(self.CHANGES), self.names)
        except (AttributeError, LookupError, NameError, TypeError):
            self.change()

    def read(self, place, x, y):
        scope = {"x": x, "y": y}
        if place == "free":
            scope["free"] = self.names["cell"].cell_contents
        return eval(place, self.names, scope)

    def guards(self, x, y):
        """Some that pass now."""
        guards = {}
        for place in self.rng.sample(self.PLACES, 4):
            try:
                value = self.read(place, x, y)
                options = [g.TypeMatchGuard(type(value)), g.IdMatchGuard(value)]
                options += [g.ValueMatchGuard(value)] * 2
            except (AttributeError, LookupError, NameError, TypeError, ValueError):
                continue
            if isinstance(value, list | dict | tuple):
                options.append(g.LengthMatchGuard(len(value)))
            if isinstance(value, np.ndarray):
                options += [g.TensorMatchGuard(value), g.ShapeMatchGuard(value.shape)]
            guards[place] = self.rng.choice(options)
        return guards

    def passes(self, guards, x, y):
        try:
            return all(guard.check(self.read(place, x, y)) for place, guard in guards.items())
        except (AttributeError, LookupError, NameError, TypeError, ValueError):
            return False


@pytest.mark.parametrize("way", ["accelerate", "enable"])
@pytest.mark.parametrize("seed", range(12))
def test_the_tree_finds_the_first_chain_that_passes_in_python(seed, way, monkeypatch):
    monkeypatch.setenv("PYHOOK_STRICT", "1")
    world, chains = World(random.Random(seed)), []
    function = world.names["function"]

    def compiler(frame):
        if frame.function is not function:
            return pyhook.SKIP
        chain = {}
        while len(chain) < 3:
            chain = world.guards(*frame.arguments)
        chains.append(chain)
        index = len(chains) - 1
        return pyhook.Entry(lambda x, y: index, chain)

    fast = pyhook.accelerate(function, backend=compiler) if way == "accelerate" else function
    hits = 0
    for _ in range(300):
        world.change()
        x, y = world.argument(), world.argument()
        first = next((i for i, c in enumerate(chains) if world.passes(c, x, y)), len(chains))
        hits += first < len(chains)
        with pyhook.enable(compiler):
            found = fast(x, y)
        assert found == first
        if len(chains) == 60:
            pyhook.reset(fast)
            chains.clear()
    assert hits > 50


def test_thousands_of_chains_added_between_lookups():
    tree = g.GuardTree()
    for n in range(3000):
        tree.add_guard_chain([g.GuardNode(g.ValueMatchGuard(n // 2), [X])])
        assert tree.lookup(frame_of(x=n // 4)) == n // 4 * 2
