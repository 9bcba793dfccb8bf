"""Sites that see more classes than compiled code names."""

import random

import pytest
from native_checks import assert_typed, outcome, profiled

SOURCE = """
class Base({"list": list}.get(kind, object)):
    if kind == "slots":
        __slots__ = ("parent", "value")

    def __init__(self, value):
        self.value = value

    def size(self):
        return self.value + 1

    @property
    def twice(self):
        return self.value * 2

    def __len__(self):
        return self.value % 3

    def __getitem__(self, index):
        return self.value - index

class Middle(Base):
    __slots__ = ()

    def __init__(self, value):
        super().__init__(value + 1)

    def size(self):
        return super().size() * 3
"""


def hierarchy(kind):
    """A base, a class in the middle, and a dozen that only inherit."""

    exec(SOURCE, space := {"kind": kind, "__name__": __name__})
    base, middle = space["Base"], space["Middle"]
    return base, middle, [type(f"Leaf{i}", (middle,), {"__slots__": ()}) for i in range(12)]


def survey(nodes):
    found = []
    for node in nodes:
        node.parent = node.value + 1000
        found.append((node.size(), node.twice, len(node), node[2], 1 if node else 0, node.parent))
    return found


def _mixed_in(base, middle, leaves):
    class Between(base):
        def size(self):
            return -5

    return type("Mixed", (middle, Between), {})(4)


def _with(**members):
    return lambda base, middle, leaves: type("Odd", (leaves[0],), members)(4)


def _hidden(base, middle, leaves):
    made = _with()(base, middle, leaves)
    made.size = lambda: 77
    return made


def _fail(self):
    raise AttributeError


ODD = [
    _mixed_in,
    _hidden,
    _with(size=lambda _: 9),
    _with(size=staticmethod(lambda: 9)),
    _with(twice=9),
    _with(twice=property(_fail), __getattr__=lambda _, name: name),
    _with(
        __getattribute__=lambda own, name: (
            8 if name == "twice" else object.__getattribute__(own, name)
        )
    ),
    _with(__len__=lambda _: 9),
    _with(__bool__=lambda _: True),
    _with(__getitem__=None),
    _with(parent=property(lambda _: 9, lambda *_: None)),
    _with(__setattr__=lambda own, name, _: object.__setattr__(own, name, 9)),
    lambda base, middle, leaves: leaves[0],
    lambda *_: None,
]


@pytest.mark.costly
@pytest.mark.parametrize("kind", ["plain", "slots", "list"])
def test_what_all_inherit_is_typed_and_an_override_is_seen(kind):
    base, middle, leaves = hierarchy(kind)
    rng, usual = random.Random(0), [leaves[i % 12](i) for i in range(36)]
    fast = profiled(lambda: survey(usual))
    assert_typed(lambda: survey(usual), tracked=(*usual, *leaves))
    for make in ODD:
        usual.insert(place := rng.randrange(36), make(base, middle, leaves))
        assert repr(outcome(fast, ())) == repr(outcome(fast.__wrapped__, ()))
        del usual[place]
    for cls, name, member in (
        (base, "size", lambda _: 1),
        (middle, "twice", 2),
        (leaves[3], "__len__", lambda _: 3),
    ):
        setattr(cls, name, member)
        assert fast() == fast.__wrapped__()


@pytest.mark.parametrize("kind", ["plain", "slots", "list"])
def test_a_constructor_that_all_inherit(kind):
    def build(count):
        made = [leaves[i % 12](i) for i in range(count)]
        for each in made[::2]:
            each.parent = each
        return made

    def look(made):
        return [
            (each.value, getattr(each, "parent", None) is each, list(getattr(each, "__dict__", ())))
            for each in made
        ]

    *_, leaves = hierarchy(kind)
    fast = profiled(lambda count: len(build(count)), 48)
    assert fast(50) == 50
    fast = profiled(lambda count: look(build(count)), 48)
    assert fast(50) == look(build(50))


def test_a_store_that_hides_a_method_is_seen_at_once():
    def hide(nodes, first):
        total = 0
        for node in nodes:
            node.size = seven
            total += first.size()
        return total

    def seven():
        return 7

    *_, leaves = hierarchy("plain")
    first, others = leaves[0](1), [leaves[i % 11 + 1](i) for i in range(30)]
    fast = profiled(lambda: hide(others, first))
    vars(sibling := leaves[0](2))
    others += [sibling, first, others[0]]
    assert fast() == 31 * 9 + 2 * 7
