"""Sites that see many subclasses of one builtin, as the trees of parsers have."""

import abc
import ast
import enum
import random
import re

import pytest
from native_checks import assert_typed, exits, outcome, profiled


def family(base, count=9, **members):
    root = type("Root", (base,), members)
    return [type(f"Kind{place}", (root,), {}) for place in range(count)]


def assert_same_outcome(fast):
    assert repr(outcome(fast, ())) == repr(outcome(fast.__wrapped__, ()))


def assert_sees(run, usual, odd_ones):
    """It is typed for the usual ones, and gives the interpreter's answer with each odd one."""
    assert_typed(run, tracked=tuple(each for each in usual if type(each).__module__ == __name__))
    rng, has_exited = random.Random(0), False
    for odd in odd_ones:
        fast = profiled(run)
        before = exits(fast)
        usual.insert(place := rng.randrange(len(usual)), odd)
        assert_same_outcome(fast)
        has_exited |= exits(fast) != before
        del usual[place]
    assert has_exited


def with_method(cls, name, method, *arguments):
    return type("Odd", (cls,), {name: method})(*arguments)


@pytest.mark.parametrize("base", [list, tuple])
def test_sequences(base):
    kinds = family(base)
    usual = [kinds[i % 9](range(1 + i % 4)) for i in range(27)]

    def run():
        found = []
        for each in usual:
            total = 0
            for item in each:
                total += item
            found.append((total, len(each), each[-1]))
        return found

    borrower = type("Borrower", (), {x: getattr(base, x) for x in ("__iter__", "__len__")})
    odd_ones = [
        with_method(kinds[0], "__iter__", lambda _: iter([50]), [1]),
        with_method(kinds[0], "__len__", lambda _: 50, [1]),
        with_method(kinds[0], "__getitem__", lambda *_: 50, [1]),
        kinds[0](),
        borrower(),
        (tuple if base is list else list)([7]),
        None,
    ]
    assert_sees(run, usual, odd_ones)
    fast = profiled(run)
    kinds[4].__iter__ = lambda _: iter([60])
    assert fast() == run()


def test_methods_of_list():
    kinds = family(list)
    usual = [kinds[i % 9]([i]) for i in range(27)]

    def run():
        found = []
        for each in usual:
            each.append(5)
            found.append(each.pop())
        return found

    hidden = kinds[0]([1])
    hidden.pop = lambda: list.pop(hidden) + 1
    borrower = type("Borrower", (), {"append": list.append})
    odd = with_method(kinds[0], "pop", lambda own: -list.pop(own))
    assert_sees(run, usual, [hidden, borrower(), odd, bytearray(1)])


TEXT_USES = {
    "len(each)": "__len__",
    "each[0], each[1:]": "__getitem__",
    "'b' in each": "__contains__",
    "str(each)": "__str__",
    "f'{each}'": "__format__",
    "f'<{each}>'": "__str__",
    "each + '', each + each": "__add__",
    "'' + each": "__radd__",
    "each.split(' ')": "split",
    "each.join(['x', 'y'])": "join",
    "each.same": "same",
}


@pytest.mark.parametrize("use", TEXT_USES)
def test_texts(use):
    kinds = family(str, same=property(lambda _: "same"))
    usual = [kinds[i % 9]("ab \u2019c"[: 1 + i % 5]) for i in range(27)]
    listed = eval(f"lambda: [({use}) for each in usual]", {"usual": usual})

    def run():
        return listed()

    odd = with_method(kinds[0], TEXT_USES[use], lambda *_: "odd", "ab")
    if use == "each.same":
        odd = with_method(kinds[0], "same", "odd", "ab")
    assert_sees(run, usual, [odd, b"ab"])
    assert list(map(type, profiled(run)())) == list(map(type, run()))


def test_a_subclass_of_str_as_an_operand():
    kinds = family(str)
    usual = [kinds[i % 9]("abc"[i % 3]) for i in range(27)]

    def run():
        return [("cabbac".rsplit(each), "-".join([each, each]), "".join([each])) for each in usual]

    assert_sees(run, usual, [kinds[0](""), 5])
    assert {type(each[2]) for each in profiled(run)()} == {str}


def test_a_subclass_of_str_that_is_also_an_index_is_asked():
    asked = []
    counted = with_method(str, "__index__", lambda _: asked.append(len(limits)) or 1, "x")
    limits = [1] * 20

    def run():
        limits.append(limits[-1])
        try:
            return ["a b c".rsplit(" ", each) for each in limits]
        finally:
            limits.pop()

    fast = profiled(run)
    before, limits[5] = exits(fast), counted
    assert fast() == [["a b", "c"]] * 21
    assert asked == [21] and exits(fast) != before


@pytest.mark.parametrize(
    ("base", "given"),
    [(object, ()), (str, ("a",)), (int, (7,)), (float, (0.5,)), (tuple, ([1, 2],))],
)
def test_a_base_makes_the_instances_of_all(base, given):
    class Root(base):
        @classmethod
        def make(cls):
            return super().__new__(cls, *given)

    kinds = [type(f"Kind{place}", (Root,), {}) for place in range(9)]
    usual, make, freed = kinds * 3, Root.make.__func__, []

    def run():
        made = [make(each) for each in usual]
        return [(type(x), x if base is not object else 0) for x in made]

    class Between(base):
        __slots__ = ()

        def __new__(cls, *_):
            return "between"

    class Abstract(Root, metaclass=abc.ABCMeta):
        @abc.abstractmethod
        def missing(self): ...

    noted = type("Noted", (Root,), {"__del__": lambda _: freed.append(1)})
    assert_sees(run, usual, [type("Mixed", (Root, Between), {}), Abstract, noted, dict, 5])
    assert len(freed) == 2  # once each way


def test_a_class_method_of_a_base_gets_each_class():
    class Base:
        @classmethod
        def named(cls):
            return cls

    class Root(Base):
        @classmethod
        def named(cls):
            return super().named()

    usual, named = [type(f"Kind{i}", (Root,), {}) for i in range(9)] * 3, Root.named.__func__
    between = type("Between", (Base,), {"named": classmethod(lambda _: "between")})
    odd_ones = [type("Mixed", (Root, between), {}), Base, usual[0]()]
    assert_sees(lambda: [named(each) for each in usual], usual, odd_ones)


def test_errors_and_lists_are_initialised_by_their_builtins():
    errors, lists = family(ValueError), family(list)
    usual = [(errors[i % 9](), lists[i % 9](), (i, 2)) for i in range(27)]

    def run():
        found = []
        for error, items, source in usual:
            ValueError.__init__(error, source)
            list.__init__(items, source)
            found.append((items.pop(), items.pop()))
        return found, "".join(str(len(each[1])) for each in usual)

    def fails(_):
        raise KeyError

    odd_ones = [
        (KeyError(), [], (1, 2)),
        (errors[0](), lists[0]([9, 9]), (1, 2)),
        (errors[0](), {}, (1, 2)),
        (errors[0](), lists[0](), with_method(tuple, "__len__", fails, (1, 2))),
    ]
    assert_sees(run, usual, odd_ones)
    usual[3][0].args = ()
    profiled(run)()
    assert usual[3][0].args == ((3, 2),)


class Lazy:
    def __getattr__(self, name):
        return int


def test_isinstance_of_classes_modules_and_methods():
    usual = [int, abc.ABC, enum.Enum, re, Lazy(), Lazy().__getattr__, ast.Name("x"), 1, "a"] * 3
    wanted = [int, enum.Enum, ast.AST, type]

    def run():
        return [(isinstance(x, int), isinstance(x, cls)) for x in usual for cls in wanted]

    def claims(own, name):
        return int if name == "__class__" else type.__getattribute__(own, name)

    odd_ones = [
        type("Meta", (type,), {"__getattribute__": claims})("Claims", (), {}),
        type("Meta", (type,), {"__class__": int})("Claims", (), {}),
        with_method(type(re), "__class__", int, "module"),
        with_method(Lazy, "__class__", property(lambda own: own.missing)),
    ]
    assert_sees(run, usual, odd_ones)
    generous = type("Meta", (type,), {"__instancecheck__": lambda *_: True})
    assert_sees(run, wanted, [generous("Anything", (), {})])
