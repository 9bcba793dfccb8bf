"""Builtins that are given an instance with an `__iter__`, or a generator."""

import array
import itertools
import sys
import traceback

import pytest
from native_checks import QUICK, assert_agrees, assert_typed, profiled, with_settings


class Bag:
    def __init__(self, held):
        self.held, self.asked = held, 0

    def __iter__(self):
        self.asked += 1
        return iter(self.held)

    def __eq__(self, other):
        return (self.held, self.asked) == (other.held, other.asked)


class Yielding(Bag):
    def __iter__(self):
        for each in self.held:
            self.asked += 1
            yield each


class Sized(Bag):
    def __len__(self):
        self.asked += 100
        return 0


class Broken(Bag):
    def __iter__(self):
        return self.held


def first_and_last(bag):
    first, _, last = bag
    return first, last


USES = {
    "list": lambda bag: list(bag),
    "set": lambda bag: set(bag),
    "sum": lambda bag: sum(bag),
    "min": lambda bag: min(bag),
    "max": lambda bag: max(bag),
    "any": lambda bag: any(bag),
    "all": lambda bag: all(bag),
    "unpacking": first_and_last,
}


@pytest.mark.parametrize("cls", [Bag, Yielding])
@pytest.mark.parametrize("name", USES)
def test_each_is_typed_and_agrees(name, cls):
    fast = assert_typed(USES[name], cls([0, 2, 1]))
    for held in [], [0, 0, 0], [1, 2.5, 2**70], [1, "a", None], [[1], [2], []], [1, 2, 3, 4], None:
        for other in cls, Sized, Broken:
            assert_agrees(fast, other(held), is_exact=True)


def test_a_list_still_asks_for_the_length():
    fast = profiled(USES["list"], Sized([1, 2]))
    fast(bag := Sized([1, 2]))
    assert bag.asked > 100


def test_iter_gives_the_instances_own_iterator():
    fast = assert_typed(lambda bag: next(iter(bag)), Bag([5]))
    for bag in Bag([]), Broken([1]), Yielding([3]):
        assert_agrees(fast, bag)


def primes(limit):
    for n in range(2, limit):
        for divisor in range(2, n):
            if n % divisor == 0:
                break
        else:
            yield n
    if limit % 2:
        raise ValueError("it is odd")


class Primes:
    def __init__(self, limit):
        self.limit = limit

    def __len__(self):
        return 0

    def __iter__(self):
        return primes(self.limit)


@pytest.mark.parametrize(
    "function",
    [
        lambda n: list(Primes(n)),
        lambda n: sorted(Primes(n)),
        lambda n: list(itertools.islice(primes(n), 1, None)),
        lambda n: list(zip(primes(n), itertools.count())),
    ],
)
def test_a_generator_that_a_builtin_runs_is_compiled(function):
    fast = with_settings(function, QUICK._replace(profiles_first=True))
    for _ in range(20):
        assert fast(200) == function(200)
    units = [unit for backend in fast.backends for unit in backend.units]
    assert any(script.code is primes.__code__ for unit in units for script, _ in unit.installed)
    places = []
    for each in function, fast:
        with pytest.raises(ValueError, match="odd") as caught:
            each(201)
        places.append([(x.name, x.lineno) for x in traceback.extract_tb(caught.tb)])
    assert places[0] == places[1]


class Rank:
    def __init__(self, value):
        self.value = value

    def __lt__(self, other):
        other.seen = sys._getframe(1).f_code.co_name  # This effect rules a comparer out.
        return self.value < other.value


def test_a_comparison_that_a_sort_calls_is_compiled():
    def arrange(items):
        return sorted(items)

    items = [Rank(n * 37 % 101) for n in range(101)]
    fast = with_settings(arrange, QUICK._replace(profiles_first=True))
    for _ in range(20):
        assert fast(items) == arrange(items) == fast(set(items))
    assert items[50].seen == "arrange"
    units = [unit for backend in fast.backends for unit in backend.units]
    assert any(x.code is Rank.__lt__.__code__ for unit in units for x, _ in unit.installed)


class Nodes(list):
    pass


@pytest.mark.parametrize("other", [tuple, Nodes, "".join])
def test_a_loop_over_sequences_of_several_classes(other):
    def lengths(rows):
        found = []
        for row in rows:
            for place, item in enumerate(row):
                found.append(item * place)
            for item in row:
                found.append(len(item))
        return found

    assert_typed(lengths, [["a", "bc"], other(["d", "e", "f"]), [], other([])] * 5)


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __iter__(self):
        yield self.x
        yield self.y

    def __lt__(self, other):
        return self.x < other.x

    def __add__(self, other):
        return Vector(*(a + b for a, b in zip((self.x, self.y), (other.x, other.y), strict=True)))


def test_an_instance_with_a_generator_is_unpacked_and_compared():
    def run(one, other):
        first, second = Vector(*one), Vector(*other)
        total, least = first + second, min(first, second)
        return tuple(total), [*least], Vector(*max([first, second, total])).y

    fast = assert_typed(run, (1.5, 2), (0.5, 3))
    for other in (1, 2, 3), (None, 1), "ab", (1.5, 9):
        assert_agrees(fast, (1.5, 2), other, is_exact=True)


def test_a_call_on_the_items_of_a_generator_shows_no_frame_of_its_own():
    def callee(*given):
        return sys._getframe(1).f_code.co_name, given

    def run(n):
        return callee(*(1 / each for each in range(n, 3)))

    fast = profiled(run, 1)
    assert fast(2) == ("run", (0.5,))
    assert type(assert_agrees(fast, 0)) is ZeroDivisionError


def test_a_text_is_reversed_by_joining():
    fast = assert_typed(lambda text: "".join(reversed(text)), "abc")
    for text in "", "é€\U0001f600", ["a", "bc"], b"ab":
        assert_agrees(fast, text)


class Indexed:
    """It has only the older protocol."""

    def __init__(self, held):
        self.held, self.asked = held, 0

    def __getitem__(self, index):
        self.asked += 1
        return self.held[index]

    __eq__ = Bag.__eq__


class SizedIndexed(Indexed):
    def __len__(self):
        self.asked += 100
        return len(self.held)


class Own(Bag):
    """Its iterator is written in Python, and must not be asked for an iterator again."""

    def __iter__(self):
        return Cursor(iter(self.held))


class Cursor:
    def __init__(self, items):
        self.items = items

    def __next__(self):
        return next(self.items)


class Unsized(Bag):
    def __len__(self):
        self.asked += 100
        return {0: None, 1: -1, 2: 2**62}.get(len(self.held), 0)


def looped(bag):
    total = []
    for each in bag:
        total += [each]
    return total


WRAPPED = {
    "loop": looped,
    "zip": lambda bag: [pair for pair in zip(bag, bag)],  # noqa: B905, C416
    "zip with a list": lambda bag: [a + b for a, b in zip([1, 2], bag)],  # noqa: B905
    "enumerate": lambda bag: [index * each for index, each in enumerate(bag)],
    "map": lambda bag: [each for each in map(abs, bag)],  # noqa: C416
    "filter": lambda bag: [each for each in filter(None, bag)],  # noqa: C416
    "list": lambda bag: list(bag),
    "tuple": lambda bag: tuple(bag),
    "sorted": lambda bag: sorted(bag),
    "unpacking": first_and_last,
}


@pytest.mark.parametrize("cls", [Sized, Yielding, SizedIndexed])
@pytest.mark.parametrize("name", WRAPPED)
def test_builtins_ask_an_instance_what_the_interpreter_does(name, cls):
    fast = assert_typed(WRAPPED[name], cls([0, 2, 1]))
    for held in [], [3], [1, 2], [1, 2.5, 2**70], [1, "a", None], {0: 1}, None:
        for other in cls, Bag, Own, Unsized, Broken, Indexed:
            assert_agrees(fast, other(held), is_exact=True)


@pytest.mark.parametrize("name", WRAPPED)
def test_an_iterator_written_in_python_is_not_asked_again(name):
    profiled(WRAPPED[name], Own([0, 2, 1]))


def test_the_iterator_of_a_sequence_keeps_its_place_and_stays_ended():
    def run(sequence):
        iterator, found = iter(sequence), []
        for each in iterator:
            found.append(each)
            if each == 2:
                break
        found.append(iterator.__reduce__()[2:])
        found += [each for each in iterator]  # noqa: C416
        sequence.held.append(9)
        return found, list(iterator)

    fast = profiled(run, Indexed([1, 2, 3]))
    assert assert_agrees(fast, Indexed([1, 2, 3])) == ([1, 2, (2,), 3], [])
    assert_agrees(fast, Indexed([1]))


def test_a_sequence_that_gains_an_iter_is_seen(monkeypatch):
    fast = assert_typed(looped, Indexed([1, 2]))
    monkeypatch.setattr(Indexed, "__iter__", lambda _: iter("ab"), raising=False)
    assert fast(Indexed([1, 2])) == ["a", "b"]


class Holder:
    def __init__(self, items, other=None):
        self.items, self.other = items, other

    def __eq__(self, items):
        self.items = items
        return NotImplemented

    def __contains__(self, items):
        self.items = items
        return True


@pytest.mark.parametrize("source", ["iter(x)", "zip(x, x)", "map(abs, x)", "(y for y in x)"])
@pytest.mark.parametrize(
    "use",
    [
        "Holder({}).items",
        "Holder(other=1, items={}).items",
        "Holder({}, inner := Holder(x)).other is inner and x",
        "((made := Holder(0)) == {}, made.items)[1]",
        "({} in (made := Holder(0)), made.items)[1]",
    ],
)
def test_a_new_instance_keeps_the_iterator_that_it_is_given(use, source):
    profiled(eval(f"lambda x: list({use.format(source)})"), [1, -2])


class Asking:
    log = []  # noqa: RUF012

    def __init__(self, name):
        self.name = name

    def __eq__(self, other):
        self.log.append(self.name)
        return False


@pytest.mark.parametrize(
    "use",
    [
        "2 in (x + 1 for x in xs)",
        "2 not in map(abs, xs)",
        "b'-'.join(bytes([x]) for x in xs)",
        "array.array('B', (x + 1 for x in xs))",
        "[i * x for i, x in enumerate(Bag(xs), 3)]",
    ],
)
def test_more_builtins_that_run_through_their_argument(use):
    fast = assert_typed(eval(f"lambda xs: {use}", globals() | {"array": array}), [0, 3, 1])
    for items in [], [255], [1, "a"], ["a", 1], [1.0], [2**70], None:
        assert_agrees(fast, items, is_exact=True)


def test_a_search_of_a_generator_asks_the_same_operand():
    def run():
        Asking.log.clear()
        return Asking("wanted") in (Asking("item") for _ in range(2)), Asking.log[:]

    profiled(run)


class Delegating:
    def __init__(self, held):
        self.held = held

    def __getitem__(self, index):
        return self.held[index]


def test_the_end_of_a_sequence_is_no_item_whichever_way_its_error_comes():
    """A list's error is virtual and a range's is real, and the two ways meet before the end."""

    def run(sources):
        return [[item for item in Delegating(each)] for each in sources]  # noqa: C416

    profiled(run, [[1, 2], range(2), (3,), range(0), []] * 4)


class Row(list):
    pass


class Pair(tuple):
    __slots__ = ()


@pytest.mark.parametrize("cls", [Row, Pair])
def test_the_items_of_a_subclass_are_typed(cls):
    fast = assert_typed(lambda items: sum(items) + items[0], cls([1.5, 2.5]))
    assert_agrees(fast, cls([1, True]), is_exact=True)
