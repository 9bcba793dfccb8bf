"""Operators and conversions at sites whose many classes share the special method."""

import decimal
import operator
import random

import pytest
from native_checks import assert_typed, define_run, outcome, profiled

SOURCE = """
class Token:
    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        asked.append((self.text, type(other).__name__))
        return self.text == (other if type(other) is str else other.text)

    def __lt__(self, other):
        return self.text < (other if type(other) is str else other.text)

    def __hash__(self):
        return len(self.text) - 2

    def __repr__(self):
        return self.text + "?"

    def __call__(self, count, extra=0):
        return len(self.text) + count + extra

    @property
    def word(self):
        return self.text

    @word.setter
    def word(self, text):
        self.text = text
"""
USES = [
    "x == 'bb'", "x != 'bb'", "'bb' == x", "'bb' != x", "x < 'c'", "'c' > x", "x == y", "x != y",
    "x < y", "x in ('a', 'bb')", "x not in ['a', 'bb']", "hash(x)", "str(x)", "repr(x)", "f'{x}'",
    "f'{x!r}{x!s}'", "x(2, extra=3)", "rename(x)",
]  # fmt: skip


def rename(token):
    token.word = token.text[::-1]
    return token.text


def _declines(*_):
    return NotImplemented


def _odd_ones(base, leaves):
    """Each differs from the usual ones in what some operator does with it."""
    members = [
        {"__eq__": _declines}, {"__eq__": lambda *_: []}, {"__ne__": lambda *_: "odd"},
        {"__lt__": _declines}, {"__gt__": lambda *_: "first"}, {"__hash__": None},
        {"__str__": lambda _: "own"}, {"__repr__": lambda _: 5}, {"__format__": lambda *_: "own"},
        {"__call__": None}, {"word": 5}, {"word": property(lambda _: 1)},
        {"__setattr__": lambda own, name, _: object.__setattr__(own, name, "set")},
    ]  # fmt: skip
    yield from (type("Odd", (leaves[0],), each)("bb") for each in members)
    yield type("Both", (base, str), {})("bb")
    yield from (base("bb"), leaves[0], "bb", None, 1.5, decimal.Decimal(1))


def _loop(use, classes):
    exec(SOURCE, space := {"asked": [], "__name__": __name__})
    leaves = [type(f"Leaf{i}", (space["Token"],), {}) for i in range(classes)]
    tokens = [leaves[i % classes](("a", "bb", "ccc")[i % 3]) for i in range(24)]
    source = f"""
def run():
    found = []
    asked.clear()
    for i, x in enumerate(tokens):
        y = tokens[i - 5]
        found.append({use})
    return found, asked[:]
"""
    return define_run({**space, "tokens": tokens, "rename": rename}, source), tokens, leaves


@pytest.mark.costly
@pytest.mark.parametrize("classes", [1, 12])
@pytest.mark.parametrize("use", USES)
def test_it_is_typed_and_each_other_class_has_its_say(use, classes):
    run, tokens, leaves = _loop(use, classes)
    fast, rng = assert_typed(run, tracked=(*tokens, *leaves)), random.Random(0)
    for odd in _odd_ones(leaves[0].__base__, leaves):
        for place in rng.randrange(24), 5, 19:  # The last two meet an instance of its base.
            tokens.insert(place, odd)
            outcome(run, ())  # This may rename it.
            assert repr(outcome(fast, ())) == repr(outcome(run, ())), odd
            del tokens[place]


@pytest.mark.parametrize("symbol", ["==", "!=", "<", ">"])
@pytest.mark.parametrize("left", ["None", "3", "'text'", "(1,)"])
def test_a_method_that_declines_leaves_it_to_the_builtin(left, symbol):
    declines = []

    def answer(self, other):
        return NotImplemented if declines else self.number

    base = type("Base", (), dict.fromkeys(("__eq__", "__lt__", "__gt__"), answer))
    items = [type(f"Leaf{i}", (base,), {"number": i})() for i in range(12)]
    source = f"def run(): return [(left {symbol} x, x {symbol} left) for x in items]"
    run = define_run({"items": items, "left": eval(left)}, source)
    fast = profiled(run)
    declines.append(True)
    assert repr(outcome(fast, ())) == repr(outcome(run, ()))
    items[:] = [type("Own", (base, type(eval(left) or 0)), {})(eval(left) or 0)]
    assert repr(outcome(fast, ())) == repr(outcome(run, ()))


def test_a_list_that_changes_while_it_is_searched():
    class Eager:
        def __eq__(self, other):
            operator.setitem(words, slice(None), words[1:] if self.shortens else words)
            return other == "d"

        shortens = False

    def search(item):
        words[:] = "abcd"
        return item in words, len(words)

    words, item = [], Eager()
    fast = profiled(lambda: search(item))
    item.shortens = True
    assert fast() == search(item) == (False, 2)
