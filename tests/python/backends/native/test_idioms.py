"""Common ways of writing things, on builtins that take functions, iterators and defaults."""

import array
import cmath
import collections
import enum
import functools
import gc
import itertools
import math
import numbers
import operator
import random
import re
import types
import typing
from collections.abc import MutableSequence

import pytest
from native_checks import assert_agrees, assert_typed, profiled

import pyhook
from pyhook.backends.native.unit import Unit

UNSET = object()
REAL = int | float


class Record(typing.TypedDict, total=False):
    first: int
    rest: list


class Colour(enum.Enum):
    RED = 1
    BLUE = "b"


def appended(items):
    made = array.array("b", b"\x01")
    return [made.append(each) or made[-1] + len(made) for each in items]


class Doubles(dict):
    def __missing__(self, key):
        self[key] = made = key * 2
        return made


def looked_up(items):
    table = Doubles()
    return [table[each] for each in items + items], len(table)


def united(items):
    table = alias = {"a": 1}
    table |= {"b": len(items), "a": 2}
    table |= table
    return alias, table is alias


def reversed_in_place(items):
    items[1:] = reversed(items[:2])
    items[:1] = len(items), 7
    items[1:2] = reversed(items)
    return items


def counted_twice(items):
    counts = collections.Counter()
    counts.update(items[1:])
    counts.update(items)
    return counts


def combined_keys(items):
    one, other = dict.fromkeys(items).keys(), dict.fromkeys(items[1:]).keys()
    return [list(each) for each in (one & other, one - other, {7} | one, one ^ set(items[:1]))]


class Marker(type):
    pass


class Pool(type):
    def __call__(cls, value):
        return Tagged(value * 2)


class Tagged(metaclass=Marker):
    def __init__(self, value):
        self.value = value


class Pooled(metaclass=Pool):
    pass


TYPED = {
    "missing": looked_up,
    "slice": lambda xs: (xs[slice(1)], xs[slice(xs[0], None)], xs[slice(None, None, -xs[0])]),
    "is": lambda xs: [(x + 1 is UNSET, (x, 1) is xs, x + 0.5 is xs[0]) for x in xs],
    "none": lambda xs: (xs == None, None != xs),  # noqa: E711, SIM300
    "operator": lambda xs: [(operator.floordiv(7, x), operator.le(x, 2)) for x in xs],
    "operator on text": lambda xs: sum(map(operator.ne, str(xs), "[1, 2, 2]")),
    "operator on containers": lambda xs: (
        functools.reduce(operator.getitem, (1, 0), [xs, xs]),
        operator.add(xs, xs),
        operator.contains(xs, 3),
        operator.le((xs[0], 1), (1, xs[-1])),
    ),
    "unary operator": lambda xs: [(operator.neg(x), operator.not_(xs)) for x in xs],
    "sums": lambda xs: (
        sum(dict(enumerate(xs)).values()),
        sum(set(xs)),
        sum(collections.deque(xs)),
    ),
    "transposed": lambda xs: list(map(sum, zip(*[xs, xs][:]))),  # noqa: B905
    "union of classes": lambda xs: [
        (
            isinstance(x, int | float | None),
            isinstance(x, REAL),
            isinstance(xs, MutableSequence | str),
        )
        for x in xs
    ],
    "typed dict": lambda xs: (Record(first=xs[0], rest=xs), Record({"first": 1}), Record()),
    "reduce": lambda xs: functools.reduce(lambda a, b: a * 2 - b, xs),
    "reduce from": lambda xs: functools.reduce(operator.sub, (x * x for x in xs), 1),
    "sum from": lambda xs: (sum((x / 10 for x in xs), 0.1), sum(xs, start=2)),
    "default": lambda xs: (max(xs, default=None), min((x for x in xs if x > 1), default=-1)),
    "key": lambda xs: (max((x for x in xs), key=lambda x: -x), min(xs[0], -2, key=abs)),
    "item as key": lambda xs: min(range(len(xs)), key=xs.__getitem__),
    "pairs": lambda xs: max((xs[0], 1), (xs[-1], 0)),
    "next": lambda xs: (next((x for x in xs if x > 9), None), next(x for x in xs if x > 1)),
    "keys": lambda xs: (dict.fromkeys(xs), dict.fromkeys(reversed(xs), xs), dict(a=xs, b=1)),  # noqa: C408
    "join": lambda xs: ("-".join(reversed(str(xs))), bytes(reversed(xs))),
    "count": lambda xs: [a + b for a, b in zip(itertools.count(3), itertools.repeat(2, len(xs)))],
    "cycle": lambda xs: [a + b for a, b in zip(xs * 2, itertools.cycle(xs))],
    "longest": lambda xs: [(b, a) for a, b in itertools.zip_longest(xs, xs[1:])],
    "pairwise": lambda xs: [a - b for a, b in itertools.pairwise(xs)],
    "chain": lambda xs: list(itertools.chain.from_iterable([xs, (), xs])),
    "counts": lambda xs: (math.comb(9, xs[0]), math.factorial(xs[0]), math.gcd(xs[0], 6, 9)),
    "repeat": lambda xs: [a - b for a, b in itertools.product(xs, repeat=2)],
    "strict": lambda xs: [a - b for a, b in zip(xs, [4, 5, 6], strict=True)],
    "union": lambda xs: ({"a": xs, "b": 1} | {"c": 2, "a": 3}, {xs[0]: 1} | {1.0: xs}),
    "union in place": united,
    "class names": lambda xs: [type(x).__name__ + type(x).__qualname__ for x in (xs, Colour.RED)],
    "not in a class": lambda xs: (hasattr(type(xs), "absent"), getattr(Tagged, "absent", 1)),
    "metaclass": lambda xs: [Tagged(x).value + Pooled(x).value for x in xs],
    "extended": lambda xs: dict({"a": 1, "b": len(xs)}, b=xs, c=2),
    "reversed in place": reversed_in_place,
    "cmath": lambda xs: [(cmath.exp(1j * x), cmath.polar(x), cmath.log(x - 0.5)) for x in xs],
    "counted": lambda xs: collections.Counter(enumerate(xs)),
    "counted again": counted_twice,
    "keys as sets": combined_keys,
    "math": lambda xs: (math.dist(xs, xs[::-1]), math.fsum(xs), math.log(xs[0], 2)),
}
OTHERS = [], [0], [1], [2.5, 1], [300, 2**70], [3, "a"], [3, None], [[1]], None


@pytest.mark.parametrize("name", TYPED)
def test_an_idiom_is_typed(name):
    fast = assert_typed(TYPED[name], [1, 3, 2])
    for other in OTHERS:
        assert_agrees(fast, other)


def test_a_union_of_classes_follows_its_parts(monkeypatch):
    fast = profiled(lambda x: (isinstance(x, REAL), isinstance(x, Tagged | None)), 1)
    monkeypatch.setitem(globals(), "REAL", str | bytes)
    assert assert_agrees(fast, 1) == (False, False)
    monkeypatch.setattr(Marker, "__or__", lambda *_: int, raising=False)
    assert assert_agrees(fast, 1) == (False, True)
    monkeypatch.setitem(globals(), "REAL", list[int] | str)
    assert type(assert_agrees(fast, 1)) is TypeError


def test_an_array_grows():
    fast = profiled(appended, [1] * 40)
    for other in OTHERS:
        assert_agrees(fast, other)


def test_a_descriptor_written_in_python(monkeypatch):
    fast = assert_typed(lambda colours: [each.value for each in colours], list(Colour))
    descriptor = type(vars(enum.Enum)["value"])
    monkeypatch.setattr(descriptor, "__get__", lambda *_: 7)
    assert fast([Colour.RED]) == [7]


def weigh(number):
    total = 0
    for each in range(8):
        total += each // int(number)
    return total


class Countdown:
    def __init__(self, items):
        self.items = list(items)

    def __iter__(self):
        return self

    def __next__(self):
        if not self.items:
            raise StopIteration
        return weigh(self.items.pop())


@pytest.mark.costly
@pytest.mark.parametrize(
    "run",
    [
        lambda xs: list(filter(weigh, xs)),
        lambda xs: sorted(Countdown(xs)),
        lambda xs: sorted(xs, key=lambda x: weigh(x), reverse=len(xs)),
        lambda xs: re.sub(r"\d", lambda found: str(weigh(found[0])), str(xs)),
        lambda xs: [functools.partial(weigh, number=x)() for x in xs],
        lambda xs: [functools.lru_cache(2)(weigh)(x) for x in xs],
    ],
)
def test_what_a_builtin_calls_back_stays_with_the_kernel(run):
    fast = profiled(run, [1, 2, 3])
    (unit,) = (each for each in gc.get_objects() if type(each) is Unit and each.function is run)
    assert unit.script_of(weigh.__code__).runs()[0] > 3
    assert isinstance(assert_agrees(fast, [1, 0, 2]), ZeroDivisionError)


def test_a_parameter_that_is_filled_in_when_it_is_none():
    def head(items, count=None):
        if count is None:
            count = len(items)
        return sum(items[i] for i in range(count - 1))

    def f(items, *rest):
        return head(items) + head(items)

    fast = assert_typed(f, [1, 2, 3])
    head.__defaults__ = (2,)
    assert_agrees(fast, [1, 2, 3])


def test_decorated_special_methods_are_profiled_with_their_caller():
    class Row:
        @pyhook.accelerate
        def __init__(self, cells):
            self.cells = cells

        @pyhook.accelerate
        def __getitem__(self, index):
            return self.cells[index]

    rows = [Row([1, 2, 3])]

    def f(cells):
        row = Row(cells)
        return sum(rows[0][i] + row[i] for i in range(3))

    assert_typed(f, [1.5, 2.5, 3.5])
    assert Row([7])[0] == 7


def test_a_decorated_method_is_given_unpacked_arguments():
    class Scale:
        @pyhook.accelerate
        def of(self, first, second):
            return first * second

    def f(pairs):
        scale = Scale()
        return [scale.of(*(each[0], each[1])) for each in pairs]

    assert_agrees(assert_typed(f, [(1, 2), (3, 4)]), [(1, 2), ("a", 2), (0.5, 4)])


def noted(log, items):
    for each in items:
        log.append(each)
        yield each


def stop_at_three(item):
    if item == 3:
        raise StopIteration
    return item


def unpacked(items, log):
    first, second, third = (log.append(each) or each for each in items)
    return third, second, first


def from_map(items, log):
    first, second, third = map(abs, items)
    return first, third - second


def from_set(items, log):
    first, second, third = set(items)
    return first + second + third


def sorted_in_place(items, log):
    items.sort(key=lambda each: log.append(len(items)) or -each)
    return items


CONSUMED = {
    "unpack": unpacked,
    "unpack a map": from_map,
    "unpack a set": from_set,
    "sort": sorted_in_place,
    "filter": lambda xs, log: [x * 2 for x in filter(lambda x: log.append(x) or x % 2, xs)],
    "filter by truth": lambda xs, log: list(filter(None, [*xs, 0])),
    "filterfalse": lambda xs, log: sum(itertools.filterfalse(lambda x: x > 2, xs)),
    "starmap": lambda xs, log: list(itertools.starmap(operator.sub, enumerate(xs))),
    "dict": lambda xs, log: dict((x, log.append(x)) for x in xs),  # noqa: C402
    "dict of pairs": lambda xs, log: (dict(enumerate(xs)), dict(zip(xs, xs[::-1], strict=False))),
    "frozenset": lambda xs, log: list(frozenset(x * 8 for x in noted(log, xs * 3))),
    "spread": lambda xs, log: [0, *(x + 1 for x in noted(log, xs)), *map(abs, xs)],
    "counter": lambda xs, log: collections.Counter(x % 2 for x in noted(log, xs)),
    "deque": lambda xs, log: collections.deque(-x for x in noted(log, xs)),
    "product": lambda xs, log: (math.prod(x + 1 for x in xs), math.prod(xs)),
}


@pytest.mark.parametrize("name", CONSUMED)
def test_a_consumer_takes_the_items_that_the_interpreter_would(name):
    fast = assert_typed(CONSUMED[name], [1, 3, 2], [])
    for other in (*OTHERS, [1, 2, 3, 4, 5, 6], [0, 0, 0], ["a", "bc", ""]):
        assert_agrees(fast, other, [], is_exact=True)


def test_a_filter_ends_when_its_function_raises_stop_iteration():
    fast = assert_typed(lambda xs: [x + 1 for x in filter(stop_at_three, xs)], [1, 0, 2])
    assert assert_agrees(fast, [1, 0, 3, 4]) == [2]


@pytest.mark.parametrize("odd", ["ab", [5, 6], (1, 2, 3), 7, "abc", None, ([], 1)])
def test_a_dict_takes_or_refuses_an_odd_pair(odd):
    fast = assert_typed(lambda pairs: dict(each for each in pairs), [(1, 2), (3, 4)])
    assert_agrees(fast, [(1, 2), (3, 4), odd, (9, 9)], is_exact=True)


@pytest.mark.parametrize("maker", [zip, itertools.chain, itertools.product])
def test_an_iterator_over_any_number_of_containers(maker):
    fast = assert_typed(lambda rows: list(maker(*rows)), [[1, 2], (3, 4), "ab"])
    for rows in [], [[1]], [[1], 2], [range(2), {3: 4}], ([1], [2]):
        assert_agrees(fast, rows, is_exact=True)


def test_sorting_numbers_is_stable():
    def orders(items):
        keyed = sorted(range(len(items)), key=lambda i: items[i], reverse=True)
        return sorted(items), sorted(items, reverse=True), keyed

    fast, rng = assert_typed(orders, [2, 1.5, 1]), random.Random(0)
    values = [0, 0.0, -0.0, 1, 1.0, -3, 2.5, 2**29, math.inf]
    for _ in range(300):
        odd = rng.choice([[], [], [], [math.nan], [2**53 + 1, 2.0**53], [True]])
        items = rng.choices(values + odd, k=rng.choice([0, 1, 5, 16, 17, 90]))
        assert_agrees(fast, items, is_exact=True)


def test_sorting_strings_and_tuples():
    def orders(items):
        keyed = sorted(range(len(items)), key=lambda i: items[i], reverse=True)
        return sorted(items), sorted(items, reverse=True), keyed

    def text():
        return "".join(
            rng.choices("\0ab\xfe\xff\u0100\U00010000", [1, 9, 3, 1, 1, 1, 1], k=rng.randrange(9))
        )

    def number():
        return rng.choice([0, -0.0, 1, 1.0, 2.5, math.inf])

    def odd():
        return (
            rng.choice([text(), number(), None, math.nan, True, (1,), 2**70])
            if rng.random() < 0.1
            else 1
        )

    rng = random.Random(0)
    on_text, on_tuples = (
        assert_typed(lambda x: orders(x), x) for x in (["b", "a"], [(1, "b"), (1, "a")])
    )
    for _ in range(600):
        count, columns = rng.choice([2, 5, 16, 17, 60]), rng.choices([text, number, odd], k=3)
        rows = [tuple(each() for each in columns[: rng.choice([1, 3, 3])]) for _ in range(count)]
        assert_agrees(on_tuples, rows, is_exact=True)
        assert_agrees(on_text, [each[0] for each in rows], is_exact=True)


def test_an_error_under_a_counter_has_the_interpreters_traceback():
    def count(items):
        return collections.Counter(1 // each for each in items)

    def lines(function):
        with pytest.raises(ZeroDivisionError) as caught:
            function([1, 2, 0])
        return [(each.name, each.lineno) for each in caught.traceback[1:]]

    assert lines(assert_typed(count, [1, 2, 3])) == lines(count)


def test_a_change_to_a_class_or_its_metaclass_is_seen(monkeypatch):
    def describe(value):
        return type(made).__name__, hasattr(type(made), "extra"), Tagged(value).value

    made = Tagged(0)
    fast = assert_typed(describe, 1)
    monkeypatch.setattr(Marker, "extra", 1, raising=False)
    assert fast(1) == ("Tagged", True, 1)
    Tagged.__name__ = "Renamed"
    try:
        assert fast(1)[0] == "Renamed"
    finally:
        Tagged.__name__ = "Tagged"
    monkeypatch.setattr(Marker, "__call__", lambda *_: made, raising=False)
    assert fast(1)[2] == 0


def test_an_enum_is_called_with_a_value():
    fast = profiled(lambda values: [Colour(each).name for each in values], [1, "b"] * 30)
    assert assert_agrees(fast, ["b", Colour.RED]) == ["BLUE", "RED"]
    assert type(assert_agrees(fast, [1, 2])) is ValueError


class _Token(tuple):
    def kind(self):
        return self[0]


class _Level(int):
    pass


class _Empty(int):
    def get(self, _):
        return 0


class _Failure(Exception):
    def __init__(self, place):
        self.place = place


_FAILURE, _WORD = _Failure(0), re.compile("[a-z]+")


def _on_subclasses(token, n):
    _FAILURE.place = n
    return token.kind(), _Level(n) + 1, _FAILURE.place, n.__class__


def _on_mixed_tables(tables, n):
    found = [each.get(n) for each in tables]
    return found, [n] * (n > 2), tables[0] == {}, re.match(_WORD, "ab")[0]


def _on_registered_classes(items):
    return [isinstance(items[0], numbers.Integral), isinstance(items[1], MutableSequence)]


def test_subclasses_of_builtins_and_mixed_owners():
    fast = assert_typed(_on_subclasses, _Token("ab"), 3)
    hiding = _Token("cd")
    hiding.kind = int
    assert fast(hiding, 4)[0] == 0
    assert_agrees(assert_typed(_on_mixed_tables, [{3: 1}, _Empty()], 3), [{}, {1: 2}], 1)


def test_classes_that_an_abstract_one_has_in_its_registry():
    fast = assert_typed(_on_registered_classes, [1, [], 1, []])
    assert_agrees(fast, [True, 1.5, bytearray(), ()])


def _on_sets(one, other, items):
    return [list(each) for each in (one - other, one & other, set(items), frozenset(items))]


def test_sets_have_cpythons_order():
    fast, draw = assert_typed(_on_sets, {1, 2, 3}, {2}, [5, 1]), random.Random(1)
    for _ in range(300):
        one, other, items = (
            [draw.randrange(-9, 200) for _ in range(draw.randrange(60))] for _ in "123"
        )
        one = set(one)
        one.difference_update(items[:9])  # This leaves gaps in its table.
        assert fast(one, set(other), items) == _on_sets(one, set(other), items)


def depth_first(graph):
    seen, stack, plain = [0], [(0, iter(graph[0]))], []
    while stack:
        for child in stack[-1][1]:
            if child not in seen:
                seen.append(child)
                stack.append((child, iter(graph[child])))
                plain.append(iter(graph[child]))
                break
        else:
            stack.pop()
    return seen, [next(each, None) for each in plain]


def test_a_stack_of_iterators():
    assert_typed(depth_first, [[1, 3], [2], [0, 4], [], [3]])


def test_nested_tuples_sort_as_in_the_interpreter():
    def run(keys):
        return sorted(keys), sorted(keys, reverse=True), min(keys)

    def key(depth):
        if depth == 0 or chance.random() < oddness:
            return chance.choice([0, 1, 1.0, 2, -0.0] + [None, "a", math.nan] * (oddness > 0))
        return tuple(key(depth - 1) for _ in range(chance.randrange(oddness == 0, 3)))

    chance, oddness = random.Random(2), 0
    fast = profiled(run, [key(2) for _ in range(30)])
    for oddness, depth in itertools.product([0, 0.02], [1, 2, 3, 5] * 8):  # noqa: B007
        assert_agrees(fast, [key(depth) for _ in range(chance.choice([5, 40]))], is_exact=True)


def test_a_class_as_a_method():
    class Event:
        def __init__(self, owner, delay):
            self.time = owner.now + delay

    class Clock:
        now = 3

    bound = types.MethodType(Event, Clock())
    assert_typed(lambda delay: bound(delay).time, 2)


def searches_from_a_place(items, wanted):
    found = [items.index(wanted, start) for start in (-99, -3, 0, 1)]
    return found, tuple(items).index(wanted, 1, -1), items.index(wanted, 0, 99)


@pytest.mark.parametrize(
    "items", [[7, 300, 7, 7], ["ab", "ac", "ab", "ab"], [(1,), 2.5, (1,), (1,)]]
)
def test_index_with_bounds(items):
    fast = assert_typed(searches_from_a_place, items, items[0])
    assert_agrees(fast, [*items[:2], items[1], items[0]], items[0])


def truths_of_objects(count):
    found = [{n: 1} if n % 3 else None for n in range(1, count)]
    return all(found), any(found), all(found[:2]), any([each and {} for each in found])  # noqa: C419


def test_any_and_all_of_a_list_of_objects():
    assert_typed(truths_of_objects, 6)


_Candidate = collections.namedtuple("_Candidate", "level language")


def fields_by_name(names):
    rows = [_Candidate(n, str(n)) for n in range(5)]
    return [getattr(row, name, None) for row in rows for name in names]


def test_getattr_of_a_named_tuple_by_any_name():
    assert_typed(fields_by_name, ["level", "language", "other"])
