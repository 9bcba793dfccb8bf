"""Code on instances is typed, and each exit from it gives the interpreter the real objects."""

import abc
import collections
import dataclasses
import enum
import gc
import sys
import tracemalloc
import types
import weakref
from typing import NamedTuple

import pytest
from native_checks import assert_agrees, assert_typed, compiled, generic_lines, profiled

import pyhook

TRACKED = object()
TOTAL = 0


class Point:
    made = 0

    def __init__(self, x, y=1.5):
        self.x = x
        self.y = y

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    @property
    def size(self):
        return abs(self.x) + abs(self.y)

    @size.setter
    def size(self, value):
        self.x = self.y = value / 2

    @classmethod
    def diagonal(cls, x):
        return cls(x, x)

    @staticmethod
    def half(x):
        return x / 2


class Heavy(Point):
    def __init__(self, x, y, mass):
        self.mass = mass
        super().__init__(x, y)

    def dot(self, other):
        return self.mass * super().dot(other)


class Slots:
    __slots__ = ("__hidden", "x", "y")

    def __init__(self, x, y):
        self.x, self.y, self.__hidden = x, y, 3

    def dot(self, other):
        return self.x * other.y + self.__hidden


@dataclasses.dataclass
class Record:
    x: float
    y: object = None


@dataclasses.dataclass(frozen=True)
class Frozen:
    x: float
    y: float = 2.0


@dataclasses.dataclass(frozen=True, slots=True)
class FrozenSlots:
    x: float
    y: float = 2.0


class Named(NamedTuple):
    x: float
    y: float

    def dot(self, other):
        return self.x - other.y


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...


class Square(Shape):
    def __init__(self, side):
        self.side = side

    def area(self):
        return self.side * self.side


class Vector:
    def __init__(self, x):
        self.x = x

    def __add__(self, other):
        return Vector(self.x + other.x) if isinstance(other, Vector) else NotImplemented

    def __rmul__(self, factor):
        return Vector(factor * self.x)

    def __isub__(self, other):
        self.x -= other.x
        return self

    def __neg__(self):
        return Vector(-self.x)

    def __abs__(self):
        return abs(self.x)

    def __eq__(self, other):
        return self.x == other.x

    def __lt__(self, other):
        return self.x < other.x

    def __len__(self):
        return self.x

    def __contains__(self, item):
        return self.x % (item + 1)

    def __getitem__(self, index):
        return self.x + index

    def __setitem__(self, index, value):
        self.x = value - index

    def __call__(self, by):
        return self.x * by


def _with_own_dict(instance):
    instance.__dict__ = dict(vars(instance))
    return instance


KINDS = {
    "plain": Point,
    "own dict": lambda x, y: _with_own_dict(Point(x, y)),
    "slots": Slots,
    "dataclass": Record,
    "namespace": lambda x, y: types.SimpleNamespace(x=x, y=y),
}


@pytest.mark.parametrize("kind", KINDS)
def test_attributes_are_read_and_stored_in_place(kind):
    items = [KINDS[kind](float(k), TRACKED) for k in range(5)]

    def work(n):
        total = 0.0
        for each in items:
            each.x = n * 0.5
        for i in range(n):
            each = items[i % 5]
            each.x += i
            each.y = items[i % 3].y
            total += each.x
        return total

    assert_typed(work, 7, tracked=[TRACKED, *items])


@pytest.mark.parametrize("cls", [Point, Slots, Record, Frozen, FrozenSlots])
def test_an_object_that_does_not_escape_is_never_allocated(cls):
    def work(n):
        p = cls(0.0, 1.0)
        for i in range(n):
            p = cls(p.y, p.x + i) if i % 3 else cls(1.0, p.x)
        return p.x + p.y

    def peak(function):
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        function(100)
        return tracemalloc.get_traced_memory()[1] - before

    assert_typed(work, 6)
    functions = compiled(work), compiled(lambda n: n * 0.5), work
    tracemalloc.start()
    try:
        # A call also allocates when it finds a free list empty, as it is after a collection.
        fast, bare, plain = (min(peak(each) for _ in range(10)) for each in functions)
    finally:
        tracemalloc.stop()
    assert fast < bare + sys.getsizeof(cls(0.0, 1.0)) <= plain


def test_an_object_that_escapes_is_one_object_with_its_attributes_in_order():
    kept = [None, None]

    def work(n):
        p = q = Heavy(1.0, 2.0, TRACKED)
        holder = Record(0.5, p)
        for i in range(n):
            q.x += 1
            if i == 2:
                kept[0] = holder
        kept[1] = p
        q.y = 9.0
        return kept[0].y is kept[1], kept[1].x, kept[0].y.y

    assert_typed(work, 5, tracked=[TRACKED])(5)
    assert type(kept[1]) is Heavy and list(vars(kept[1])) == ["mass", "x", "y"]
    assert gc.is_tracked(kept[1]) and TRACKED in gc.get_referents(vars(kept[1]))


def test_attributes_keep_the_order_of_each_instances_own_stores():
    class Bag:
        pass

    def work(n):
        bag = Bag()
        if n % 2:
            bag.a, bag.b = 1, 2
        else:
            bag.b, bag.a = 3, 4
        return bag

    fast = profiled(lambda n: work(n).a + work(n + 1).a, 0)
    assert generic_lines(fast) == "none"
    kept = []
    fast = profiled(lambda n: kept.append((work(n), work(n + 1))), 0)
    assert [list(vars(each)) for each in kept[-1]] == [["b", "a"], ["a", "b"]]


def test_an_object_that_holds_itself():
    def work(n):
        one = Record(1.0)
        other = Record(2.0, one)
        one.y = other
        for _ in range(n):
            one = one.y
        return one.x, one.y.y is one

    assert_typed(work, 3)


def test_methods_of_every_kind_properties_and_super():
    def work(n):
        total = 0.0
        for i in range(n):
            p, q = Point.diagonal(i * 0.5), Heavy(1.0, y=2.0, mass=3.0)
            p.size = q.size + Point.half(i) + p.half(3)
            dot = q.dot
            total += dot(p) + Point.dot(p, q) + p.made + Square(2).area()
        return total

    assert_typed(work, 4, tracked=[Point.dot])


def test_a_site_that_sees_several_classes():
    items = [Point(1.0, 2.0), Heavy(1.0, 2.0, 3.0), Slots(4.0, 5.0), Named(6.0, 7.0)]

    def work(n):
        total = 0.0
        for i in range(n):
            each = items[i % 4]
            total += each.dot(items[0]) + each.x + isinstance(each, (Heavy, Slots))
        return total

    assert_typed(work, 8, tracked=items)


def test_named_tuples_and_enumerations():
    pair = collections.namedtuple("pair", "colour weight")
    items = [pair(Colour.RED, 2), pair(Colour.GREEN, 3)]

    def work(n):
        total = 0
        for i in range(n):
            each = items[i % 2]
            if each.colour is Colour.RED or each.colour != Colour.GREEN:
                total += each.weight
        return total

    assert_typed(work, 6, tracked=items)


def test_operators_and_special_methods():
    def work(n):
        total = first = Vector(1)
        for i in range(n):
            first -= Vector(-1)
            total = total + 2 * -Vector(-i)
            total[1] = total[2] + abs(total) % 3 + len(first) + first(2)
            if total != first and first < total and (i in total) is not (i not in total):
                total.x += 1
        return total.x, first.x

    assert_typed(work, 5)


class Left:
    def __init__(self, log, answer):
        self.log, self.answer = log, answer

    def _method(name):
        def method(self, other=None):
            self.log.append((type(self).__name__, name))
            return self.answer

        return method

    __add__, __radd__, __iadd__, __pow__, __lt__, __gt__, __eq__, __len__, __contains__ = map(
        _method, ["add", "radd", "iadd", "pow", "lt", "gt", "eq", "len", "contains"]
    )


class Derived(Left):
    def __radd__(self, other):
        return Left.__radd__(self, other)


Right = type("Right", (), {k: v for k, v in vars(Left).items() if callable(v)})


@pytest.mark.costly
@pytest.mark.parametrize("other", [Left, Right, Derived, lambda *_: 2.5, lambda *_: None])
def test_refusals_go_on_to_the_next_method_and_then_to_the_interpreters_error(other):
    def work(first, second):
        log = []
        a, b = Left(log, first), other(log, second)
        for form in range(9):
            try:
                c = a
                if form == 0:
                    c += b
                log.append(
                    a + b if form == 1
                    else b + a if form == 2
                    else a**b if form == 3
                    else a < b if form == 4
                    else a == b if form == 5
                    else a != b if form == 6
                    else len(a) if form == 7
                    else b in a if form == 8
                    else c
                )  # fmt: skip
            except (TypeError, ValueError, OverflowError) as error:
                log.append(error)
        return log

    fast = profiled(work, 1, 2)
    for first in NotImplemented, -1, 2**70, True, 0.5:
        for second in NotImplemented, 0:
            assert_agrees(fast, first, second)


def test_an_operand_keeps_its_value_when_the_method_stores_over_its_source():
    class Scaler:
        def __rmul__(self, factor):
            holder.x = holder.y + 0.25
            return factor

    holder, scaler = Point(0.5), Scaler()
    sources = [holder, Point(Point(0.5))]

    def work(n):
        for i in range(n):
            holder.x = i + 0.5
            seen = sources[i % 2].x * scaler
        return seen

    assert profiled(work, 5)(5) == 4.5


def test_closures_share_their_cells():
    def work(n):
        count, kept = 0, TRACKED

        def bump(by):
            nonlocal count
            count += by
            return kept

        def read():
            return count

        for i in range(n):
            bump(i)
            count *= 2
        return read(), bump(1) is TRACKED

    assert_typed(work, 5, tracked=[TRACKED])


def test_a_closure_that_escapes_has_the_cell_that_the_call_goes_on_with():
    kept = [None]

    def work(n):
        count = 0
        kept[0] = lambda: count
        for i in range(n):
            count += i
        return count

    assert assert_typed(work, 5)(6) == kept[0]() == 15


def test_a_global_that_is_stored():
    def add(i):
        global TOTAL
        TOTAL += i

    def work(n):
        global TOTAL
        TOTAL = 0
        for i in range(n):
            add(TOTAL + i)
        return TOTAL

    assert assert_typed(work, 5)(4) == TOTAL == 11


def test_a_store_by_another_way_is_seen():
    p, space, own = Point(0), globals(), _with_own_dict(Point(0))
    dicts = vars(p), vars(own)

    def work(n):
        total = 0
        for i in range(n):
            dicts[0]["x"] = dicts[1]["x"] = space["TOTAL"] = i
            total += p.x + own.x * 10 + TOTAL * 100
            own.x = i + 1
            total += dicts[1]["x"] * 1000
        return total

    profiled(work, 5)


def test_two_names_for_one_slot():
    class Twice:
        __slots__ = ("x",)

    Twice.other = Twice.x
    p = Twice()

    def work(n):
        p.x = total = 0
        for i in range(n):
            p.x = i
            total += p.other
        for i in range(n):
            p.other = i
            total += p.x
        return total

    profiled(work, 5)


def test_a_builtin_that_looks_up_in_its_own_way():
    class Child(Point):
        pass

    child = Child(1.0)
    proxies = super(Child, child), weakref.proxy(child), list[int]

    def work(n):
        proxies[0].__init__(n)
        return child.x, proxies[1].__class__, proxies[2].__class__

    assert profiled(work, 2.0)(3.0)[0] == 3.0


def test_a_method_of_an_unrelated_builtin():
    class Odd:
        append = list.append

    def work():
        Odd().append  # noqa: B018
        return 1

    assert isinstance(assert_agrees(profiled(work)), TypeError)


@pytest.mark.parametrize(
    "mistake",
    [
        "p.missing", "Slots.__new__(Slots).x", "p.dot()", "Point()", "Point(1, 2, 3)", "Shape()",
        "Frozen(1).__setattr__('x', 2)", "-p", "p[0]", "p(1)", "len(p)", "p < p", "p + 1",
        "type('Odd', (), {'__init__': lambda self: 1})()", "Vector(1) + p", "Slots(1, 2).z",
    ],
)  # fmt: skip
def test_a_mistake_is_the_interpreters_error(mistake):
    namespace = dict(globals())
    exec(f"def work(n):\n p = Point(n)\n return {mistake}", namespace)
    assert isinstance(assert_agrees(profiled(namespace["work"], 1), 1), Exception)


def test_compiling_runs_none_of_a_metaclasss_code():
    log = []

    class Meta(type):
        def __getattribute__(cls, name):
            log.append(name)
            return super().__getattribute__(name)

        def __eq__(cls, other):
            log.append("==")
            return cls is other

        def __hash__(cls):
            log.append("hash")
            return 1

        def __subclasscheck__(cls, other):
            log.append("subclass")
            return False

    class Odd(Vector, Point, metaclass=Meta):
        pass

    p = Odd(1)
    p.y = 2

    def work(n):
        for _ in range(n):
            p.x = p.dot(p) % 5 + p.size + (p + Vector(1)).x + (p < Vector(2)) + len(p)
        p.x = 1

    log.clear()
    profiled(work, 5)
    assert log == []


def test_super_of_a_class_that_has_no_order_yet():
    seen = []

    @compiled
    def look(cls):
        return hasattr(super(cls, cls), "mro")

    class Meta(type):
        def mro(cls):
            seen.extend([look(cls), look.__wrapped__(cls)])
            return type.mro(cls)

    class Early(metaclass=Meta):
        pass

    assert seen == [False, False]
    assert pyhook.stats(look).fallbacks == 0
