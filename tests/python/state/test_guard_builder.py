"""`GuardBuilder` finds what Python would, and its guards fail once that may have changed."""

import random

import pytest
from core_checks import counts

import pyhook
from pyhook import guards as g
from pyhook.compiler import MISSING, GuardBuilder

SOURCE = """
import collections, types
class Base:
    shared = 1
    def method(self): return 2
    @classmethod
    def of_class(cls): return 3
    @staticmethod
    def static(): return 4
    @property
    def computed(self): return 5
class Thing(Base):
    __slots__ = ("slot",)
class Other(Base): shared = 6
thing = Thing()
thing.own, thing.slot = 7, 8
pair = collections.namedtuple("Pair", "left right")(9, 9)
module = types.ModuleType("module")
module.setting = 10
def value_of(found): return found() if callable(found) else found
"""
READS = [
    *(("thing", name) for name in ("shared", "method", "of_class", "static", "computed", "own")),
    ("thing", "slot"),
    ("Thing", "shared"),
    ("Thing", "of_class"),
    ("pair", "right"),
    ("module", "setting"),
]
CHANGES = [
    "Base.shared = 20",
    "Thing.shared = 21",
    "thing.shared = 22",
    "thing.own = 23",
    "thing.slot = 24",
    "Thing.own = property(lambda self: 25)",
    "thing.method = lambda: 26",
    "Base.method = lambda self: 27",
    "Thing.of_class = classmethod(lambda cls: 28)",
    "Base.static = staticmethod(lambda: 29)",
    "Base.computed = property(lambda self: 30)",
    "Thing.__getattribute__ = lambda self, name: 31",
    "Thing.__bases__ = (Other,)",
    "thing = Other(); thing.own = thing.slot = 32",
    "pair = pair._replace(right=33)",
    "module.setting = 34",
    "module = types.SimpleNamespace(setting=35)",
]


def folding(variable, name):
    """A compiler that folds one attribute, and answers from what the builder found alone."""

    def compiler(frame):
        builder = GuardBuilder(frame)
        found = builder.attribute(builder.variable(variable), name)
        if found is None:
            return None
        value = found.place.value
        if callable(value):
            builder.pin(found.place)
            value = value() if found.kind == "value" else value(None)
        else:
            builder.require(g.ValueMatchGuard(value), found.place)
        return pyhook.Entry(lambda: value, builder.nodes)

    return compiler


@pytest.mark.parametrize(("variable", "name"), READS)
def test_a_folded_attribute_follows_any_series_of_changes(variable, name):
    for seed in range(30):
        space = {}
        exec(f"{SOURCE}def f(): return value_of({variable}.{name})", space)
        fast = pyhook.accelerate(space["f"], backend=folding(variable, name), strict=True)
        assert fast() == fast() == space["f"]()
        assert counts(fast) == (1, 1, 0)
        for change in random.Random(seed).sample(CHANGES, 6):
            try:
                exec(change, space)
            except AttributeError:  # An earlier change has made it a property.
                continue
            assert fast() == fast() == space["f"](), (seed, change)


def built(function, build, *arguments):
    """Accelerates `function` under the guards that `build` makes, and warms it."""

    def compiler(frame):
        builder = GuardBuilder(frame)
        build(builder)
        return pyhook.Entry(frame.f_code, builder.nodes)

    fast = pyhook.accelerate(function, backend=compiler, strict=True)
    fast(*arguments), fast(*arguments)
    assert counts(fast) == (1, 1, 0)
    return fast


def test_a_place_is_guarded_by_its_type_alone_until_more_is_required():
    fast = built(lambda d: 0, lambda b: b.follow(b.variable("d"), "item", "k"), {"k": 1})
    fast({"k": 2, "other": 3})
    assert counts(fast) == (2, 1, 0)
    fast({"k": 2.0})
    assert "type(d['k']) is float, was int" in pyhook.explain(fast)


def test_an_absence_is_guarded():
    def build(builder):
        place = builder.follow(builder.variable("d"), "item", "k")
        assert (place.value is MISSING) == (len(found) == 0)
        found.append(place.path)

    found = []
    fast = built(lambda d: 0, build, {})
    fast({"k": None})
    assert counts(fast) == (1, 2, 0)
    assert found[0] == (("argument", "d"), ("item", "k"))


def test_a_helpers_global_and_cell_are_reached_through_the_helper():
    space = {}
    exec("G = 1\ndef make(c): return lambda: G + c\nhelper = make(2)\ndef f(): return 0", space)

    def build(builder):
        helper = builder.pin(builder.variable("helper"))
        for place in builder.follow(helper, "global", "G"), builder.follow(helper, "cell", "c"):
            builder.require(g.ValueMatchGuard(place.value), place)

    fast = built(space["f"], build)
    for misses, change in enumerate(["G = 5", "helper.__closure__[0].cell_contents = 5"], 2):
        exec(change, space)
        fast()
        assert pyhook.stats(fast).misses == misses


def test_a_value_guard_takes_the_place_of_the_type_guard():
    fast = built(lambda x: 0, lambda b: b.require(g.ValueMatchGuard(1), b.variable("x")), 1)
    assert pyhook.explain(fast).entries[0].guards == ("x: ValueMatchGuard(1)",)
