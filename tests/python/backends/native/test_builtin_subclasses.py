"""Instances of a program's subclasses of builtins are made in typed code."""

import pytest
from native_checks import assert_agrees, assert_typed, each_exit, exits, profiled


class Token(str):
    def __new__(cls, text, kind):
        self = super().__new__(cls, text)
        self.kind = kind
        return self


def tokens(words):
    made = [Token(word, len(word)) for word in words]
    return made, [each.kind for each in made]


def test_a_subclass_of_str():
    fast = assert_typed(tokens, ["a", "bc", "", "\u2019"] * 5)
    assert assert_agrees(fast, [b"a"])[0] == ["b'a'"]


@pytest.mark.parametrize("base", [list, dict, set])
def test_a_container_that_calls_its_bases_init(base):
    class Tagged(base):
        def __init__(self, tag, *rest, **named):
            super().__init__(*rest, **named)
            self.tag = tag

    def tags(count):
        return [Tagged(each).tag for each in range(count)]

    def again(made):
        for each in made:
            base.__init__(each)
        return made

    assert_typed(tags, 20)
    fast = assert_typed(again, [base() for _ in range(20)])
    before = exits(fast)
    assert_agrees(fast, [base([(1, 2)])])
    assert exits(fast) != before


@pytest.mark.parametrize("base", [str, tuple])
def test_an_exit_makes_no_second_instance_for_a_finaliser_to_see(base):
    freed = []

    class Noted(base):
        def __del__(self):
            freed.append(None)

    def make(parts):
        return len([(base.__new__(Noted, part), part[0] + part[1]) for part in parts])

    parts = [base("ab")] * 5
    fast = profiled(make, parts, forces_exits=True)
    freed.clear()
    for _ in each_exit(lambda: fast(parts)):
        assert len(freed) == len(parts)
        freed.clear()


class Plain(str):
    pass


class Row(list):
    pass


def wrapped(words):
    return [(Plain(each), Row([each, 1]), Row(())) for each in words]


def test_a_subclass_with_no_constructor_of_its_own(monkeypatch):
    fast = assert_typed(wrapped, ["a", "", "\u2019"] * 7)
    monkeypatch.setattr(Row, "__init__", lambda self, items: self.append(len(items)), raising=False)
    assert assert_agrees(fast, ["a"]) == [("a", [2], [0])]


CHANGING = "capitalize expandtabs lower lstrip rstrip strip swapcase title upper encode split"


@pytest.mark.parametrize(
    "call",
    [
        *(f"{name}()" for name in CHANGING.split()),
        *(f"{name}(2)" for name in ("center", "ljust", "rjust", "zfill")),
        *(f"{name}('a')" for name in ("removeprefix", "removesuffix", "partition", "find")),
        "replace('a', 'b')",
        "splitlines()",
    ],
)
def test_a_method_of_str_gives_what_it_would_for_a_subclass(call):
    function = eval(f"lambda words: [(x := each.{call}, type(x)) for each in words]")
    assert_typed(function, list(map(Plain, ["", "a", "12", "B a\t", "\u2019"] * 4)))


class Text(str):
    pass


class Pair(tuple):
    pass


class Count(int):
    pass


_TEXTS = [Text("abc"), Text(""), Text("é\u2019x"), "abc", Text("b"), None]
_ROWS = [Row([1, 2, 3]), Row(), [4, 5], Pair((1, 2)), (7,), None]
_COUNTS = [Count(6), Count(-2), 3, Count(0), Count(2**70), True, 1.5]


@pytest.mark.parametrize(
    ("call", "values"),
    [
        ("len(x), x[1], x[-1]", _TEXTS),
        ("x[:], x[1:], x[:-1], x[5:]", _TEXTS),
        ("str.__eq__(x, y), str.__ne__(x, y), str.__lt__(x, y), str.__len__(x)", _TEXTS),
        ("list.__getitem__(x, 1), list.__len__(x), list.__getitem__(x, slice(1, None))", _ROWS),
        ("list.__setitem__(x, -1, 0), x", _ROWS),
        ("tuple.__getitem__(x, 1), tuple.__len__(x)", _ROWS[3:] + _ROWS[:3]),
        ("int.__add__(x, y), int.__mul__(x, y), int.__xor__(x, y), int.__lt__(x, y)", _COUNTS),
        ("int.__floordiv__(x, y), int.__mod__(x, y), int.__truediv__(x, y)", _COUNTS),
    ],
)
def test_the_special_methods_of_a_base(call, values):
    function = eval(f"lambda x, y: ({call})")
    fast = assert_typed(function, values[0], values[0])
    for one in values:
        for other in values:
            found = assert_agrees(fast, one, other, is_exact=True)
            assert type(found) is not tuple or Text not in map(type, found)


def test_a_text_that_gains_its_own_getitem_is_seen(monkeypatch):
    fast = assert_typed(lambda text: (text[0], len(text)), Text("abc"))
    monkeypatch.setattr(Text, "__getitem__", lambda *_: "own", raising=False)
    monkeypatch.setattr(Text, "__len__", lambda _: 9, raising=False)
    assert fast(Text("abc")) == ("own", 9)


def test_a_subclass_of_tuple_with_no_constructor():
    fast = assert_typed(lambda x: Pair((x, [x])), 1)
    assert_agrees(fast, float("nan"), is_exact=True)


@pytest.mark.parametrize("formula", ["str(x)", "f'{x!s}'"])
def test_the_exact_text_of_a_subclass(formula, monkeypatch):
    function = eval(f"lambda xs: [(type(y := {formula}), y) for x in xs]")
    texts = [Text("ab"), Text(""), Text("\u2019")] * 4
    fast = assert_typed(function, texts)
    monkeypatch.setattr(Text, "__str__", lambda _: Text("other"), raising=False)
    assert assert_agrees(fast, texts)[0][1] == "other"


class Counting(dict):
    deleted = 0

    def __delitem__(self, key):
        super().__delitem__(key)
        self.deleted += 1


def test_a_dict_that_deletes_through_its_base():
    def run(table, keys):
        for key in keys:
            del table[key]
        return table.deleted

    table = Counting.fromkeys(range(30))
    table.deleted = 0
    fast = assert_typed(run, table, list(range(20)))
    for keys in [3, 3], [(1, 2)], [[]]:
        assert_agrees(fast, table, keys)
