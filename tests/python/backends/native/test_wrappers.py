"""Decorators' wrappers, starred arguments, and the ways in which programs choose a function."""

import abc
import enum
import functools
import gc
import operator
import weakref

import numpy as np
import pytest
from native_checks import assert_agrees, assert_stays_compiled, assert_typed, profiled


def logged(function):
    @functools.wraps(function)
    def wrapper(first, *args, **kwargs):
        return function(first, *args, **kwargs)

    wrapper.cells = dict(zip(wrapper.__code__.co_freevars, wrapper.__closure__, strict=True))
    return wrapper


MANY = {f"add{kind}": logged(eval(f"lambda x, y=1, **rest: x + y + {kind}")) for kind in range(8)}


def test_one_decorator_on_many_functions_is_typed_for_each():
    space = dict(MANY)
    exec("def run(x): return " + " + ".join(f"{name}(x, x, z=0)" for name in MANY), space)
    fast = assert_typed(space["run"], 5)
    cell = MANY["add3"].cells["function"]
    before, original, cell.cell_contents = fast(5), cell.cell_contents, lambda *_, **__: 1000
    try:
        assert assert_agrees(fast, 5) == before - 13 + 1000
    finally:
        cell.cell_contents = original


def _gathered(*given):
    return given


def starred(first, rest):
    return _gathered(first, *rest, [first], *rest), (*rest, first)


def test_starred_arguments_of_any_length_and_class():
    fast = assert_typed(starred, 1.5, ("a", [2]))
    for rest in (), (1,), (1, 2, 3), [4, 5], "xy", 7, tuple(range(40)):
        assert_agrees(fast, 1.5, rest, is_exact=True)


def test_starred_arguments_keep_their_identity():
    def run(first, rest):
        found = _gathered(first, *rest)
        return found[0] is first, found[1] is rest[0], found[2] is rest[1]

    assert assert_typed(run, [1], (10**12, 2.5))([1], (10**12, 2.5)) == (True, True, True)


def test_keywords_in_a_dict_reach_any_of_many_functions():
    table = [each.__wrapped__ for each in MANY.values()]

    def run(options):
        return [each(1, **options) for each in table]

    fast = profiled(run, {"y": 2, "z": 3})
    assert_stays_compiled(fast, {"y": 2, "z": 3}, most=2000)
    for options in {}, {"x": 1}, {"".join(["y", "y"]): 1}, {1: 2}, dict.fromkeys("abcdefgh", 0):
        assert_agrees(fast, options, is_exact=True)


@functools.singledispatch
def weight(value):
    return 0


weight.register(int, lambda value: 1)


def test_single_dispatch_sees_a_later_registration():
    def run(values):
        return [weight(each) for each in values]

    fast = profiled(run, [1, "a", 2.5])
    assert_stays_compiled(fast, [1, "a", 2.5], most=2000)
    weight.register(float, lambda value: 2)
    assert fast([1, "a", 2.5]) == [1, 0, 2]


class Node:
    def __init__(self, parent=None):
        self.size, self.parent = 3, parent and weakref.ref(parent)


def test_a_weak_reference_dies_with_its_object():
    def run(is_kept):
        parent = Node()
        child = Node(parent)
        before = child.parent().size
        parent = parent if is_kept else None
        return before, child.parent() is None

    fast = assert_typed(run, True)
    assert [fast(True), fast(False)] == [(3, False), (3, True)]
    assert profiled(run, False)(False) == (3, True)


def test_a_weak_reference_to_a_new_array_dies_with_it():
    def run(n):
        made = np.zeros(n)
        reference = weakref.ref(made)
        made = None
        return reference() is None

    assert profiled(run, 5)(5) is True


def test_weak_keys_with_and_without_an_equality_of_their_own():
    class Alike:
        def __hash__(self):
            return 1

        def __eq__(self, other):
            return True

    table, keys = weakref.WeakKeyDictionary(), [Node(), Node()]
    table[keys[0]] = "first"

    def run():
        return [table.get(each) for each in keys]

    fast = assert_typed(run)
    keys[:] = Alike(), Alike(), 5
    table[keys[0]] = "alike"
    assert type(assert_agrees(fast)) is TypeError
    del keys[-1]
    gc.collect()
    assert fast() == ["alike", "alike"]


def test_attribute_getters():
    nodes = [Node(), Node()]
    nodes[0].size = 9

    def run(name):
        getter = operator.attrgetter(name)
        return [getter(each) for each in nodes], getter(min(nodes, key=getter))

    fast = assert_typed(run, "size")
    for name in "size.real", "missing", "__class__.__name__", 5:
        assert_agrees(fast, name)


def _of_many_classes(**members):
    return [type(f"Kind{index}", (), members)() for index in range(9)]


@pytest.mark.parametrize("members", [{}, {"__slots__": ("value",)}])
def test_a_site_with_many_classes_sees_each_change(members):
    items = _of_many_classes(**members)
    for index, each in enumerate(items):
        each.value = index

    def run():
        for each in items:
            each.value += 0
        return [(each.value, each.__class__.__name__) for each in items]

    fast = assert_typed(run)
    type(items[2]).value = property(lambda _: -1, lambda *_: None)
    items[3].__class__ = type(items[4])
    assert assert_agrees(fast)[2:4] == [(-1, "Kind2"), (3, "Kind4")]
    del items[5].value
    assert type(assert_agrees(fast)) is AttributeError


def test_a_store_of_a_class_is_never_taken_for_one_of_a_slot():
    items, wanted = _of_many_classes(), [None]

    def run():
        for each in items:
            each.__class__ = wanted[0] or each.__class__

    fast = profiled(run)
    wanted[0] = int
    assert type(assert_agrees(fast)) is TypeError


def test_a_visitor_finds_methods_by_names_that_it_makes():
    class Visitor:
        def visit(self, node):
            return getattr(self, "visit_" + type(node).__name__, repr)(1)

    items, visitor = _of_many_classes(), Visitor()
    for index in range(8):
        setattr(Visitor, f"visit_Kind{index}", eval(f"lambda self, x: x + {index}"))
    fast = profiled(lambda: [visitor.visit(each) for each in items])
    assert_stays_compiled(fast, most=2000)
    visitor.visit_Kind1, Visitor.visit_Kind8 = str, lambda self, x: "new"
    del Visitor.visit_Kind2
    assert assert_agrees(fast)[1:] == ["1", "1", 4, 5, 6, 7, 8, "new"]


def test_isinstance_of_many_classes_sees_a_class_that_lies_or_is_registered():
    class Base(abc.ABC):  # noqa: B024
        pass

    items = _of_many_classes()
    fast = assert_typed(lambda: [isinstance(x, Base) + 2 * isinstance(x, Node) for x in items])
    Base.register(type(items[1]))
    items[2] = type("Liar", (), {"__class__": Node})()
    assert assert_agrees(fast)[:4] == [0, 1, 2, 0]


class Flags(enum.IntFlag):
    READ, WRITE = 1, 2


class Tally(dict):
    def __add__(self, other):
        return len(self) + len(other) if type(other) is Tally else NotImplemented


def test_operators_of_subclasses_of_builtins():
    def run(one, other):
        return one | other

    def add(one, other):
        return one + other

    fast = assert_typed(run, Flags.READ, Flags.WRITE)
    for pair in (Flags.READ, 4), (4, Flags.READ), (Flags.READ, "a"), (True, Flags.WRITE):
        assert_agrees(fast, *pair, is_exact=True)
    fast = assert_typed(add, Tally(a=1), Tally())
    assert type(assert_agrees(fast, Tally(), {})) is TypeError


def test_equality_with_a_dict():
    class Anything:
        def __eq__(self, other):
            return True

        __hash__ = None

    def run(values):
        return [(each == {}, each != {"a": 1}) for each in values]

    fast = assert_typed(run, ["", [], {}, None, 1, 2.5, (), {1: 2, 3: 4}])
    assert_agrees(fast, [{"a": 1}, {"b": 1}, Tally(), Anything(), set()], is_exact=True)
