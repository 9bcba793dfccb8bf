"""Builtins and statements that ask an object, or its class, for something."""

import abc
import array
import collections
import collections.abc
import dataclasses
import functools
import numbers
import operator
import sys
import types

import pytest
from native_checks import assert_agrees, assert_typed, compiled, profiled


class Box:
    def __init__(self, held):
        self.held = held

    def __eq__(self, other):
        return True


class View(Box):
    def __iter__(self):
        return iter(self.held)


class Yielding(Box):
    def __iter__(self):
        for each in self.held:
            yield each + 1


class Doubling(Box):
    def __iter__(self):
        return (2 * each for each in self.held)


class Passing(Box):
    def __iter__(self):
        return self.held


def add_up(boxes):
    total = 0
    for box in boxes:
        for each in box:
            total += each
    return total


@pytest.mark.parametrize(
    "box", [View([1, 2]), View({3: 0, 4: 0}), Yielding([1, 2]), Doubling((1, 2))]
)
def test_an_instance_is_iterated_over(box):
    assert_typed(add_up, [box, box])


def test_iter_has_to_give_an_iterator():
    fast = profiled(add_up, [Passing(iter([1, 2]))])
    for held in [1], None, Passing([]), reversed((1, 2)):
        assert_agrees(fast, [Passing(held)])


def change_in_loop(table, last):
    total = 0
    for key in table:
        total += key
        if key == last:
            table.clear()
    return total


@pytest.mark.parametrize("table", [dict.fromkeys(range(300)), set(range(300))])
def test_a_loop_over_a_table_is_entered_midway(table):
    fast = profiled(change_in_loop, table, -1)
    assert isinstance(assert_agrees(fast, table, 250), RuntimeError)


class Convertible(Box):
    def __int__(self):
        return self.held[0]

    def __float__(self):
        return self.held[1]

    def __str__(self):
        return self.held[2]

    __repr__ = __str__


def convert(value):
    return int(value), float(value), str(value), repr(value)


def test_conversions():
    fast = assert_typed(convert, Convertible((1, 2.0, "a")))
    for held in (True, 2.0, "a"), (1.0, 2.0, "a"), (1, 2, "a"), (1, 2.0, None):
        assert_agrees(fast, Convertible(held))


class Made:
    def __new__(cls, size, step=1):
        if not 0 < size < 100:
            return Later(1) if size > 0 else size
        made = super().__new__(cls)
        made.size = size + step
        return made


class Later(Made):
    def __init__(self, size, step=1):
        self.size *= step
        return None if step else step


class Span(collections.namedtuple("Span", "low high")):
    def __new__(cls, low):
        return super().__new__(cls, low, low + 1)


def make(cls, sizes, step):
    return [getattr(cls(size, step=step), "size", None) for size in sizes]


@pytest.mark.parametrize("cls", [Made, Later])
def test_a_class_with_its_own_new(cls):
    fast = assert_typed(make, cls, [1, 2], 3)
    assert_agrees(fast, cls, [1, -1, 100], 3)
    assert_agrees(fast, cls, [100], 0)


def test_a_named_tuple_with_its_own_new():
    assert_typed(lambda lows: sum(Span(low).high for low in lows), [1, 2])


def test_init_that_is_added_later_runs(monkeypatch):
    fast = profiled(make, Made, [1, 2], 3)
    monkeypatch.setattr(Made, "__init__", Later.__init__)
    assert assert_agrees(fast, Made, [1], 3) == [12]


KINDS = str, (numbers.Rational, collections.abc.Sized)


def classify(values):
    return [(isinstance(each, KINDS), type(each)) for each in values]


def test_abstract_classes():
    assert_typed(classify, [1, 2.0, "a", [], None, Box(1), {}])


def test_a_later_registration_is_seen():
    class Marked(abc.ABC):  # noqa: B024
        pass

    class Proxy(Box):
        __class__ = property(lambda _: Box)

        def __deepcopy__(self, _):
            return self

    def count(values):
        return sum(isinstance(each, Marked) for each in values)

    fast = assert_typed(count, [Box(1), 2])
    Marked.register(Box)
    assert fast([Box(1), 2]) == 1
    assert assert_agrees(fast, [Box(1), Proxy(1)]) == 2


class Computing(Box):
    def __getattr__(self, name):
        if name == "other":
            return 7
        raise AttributeError(name)


def ask(owners, name):
    found = []
    for owner in owners:
        found.append((hasattr(owner, "other"), hasattr(owner, "__eq__"), getattr(owner, name, 0)))
    return found


def test_attributes_by_name():
    owners = [Box(1), types.SimpleNamespace(other=2), types.SimpleNamespace(held=3), "text"]
    fast = assert_typed(ask, owners, "held")
    assert_agrees(fast, owners, "".join(["ot", "her"]))
    assert_agrees(fast, [Computing(1), Box], "other")
    assert_agrees(fast, owners, 3)


def test_setattr_and_a_method_by_name():
    def call(box, name):
        setattr(box, "held", getattr(box, "held") + 1)  # noqa: B009, B010
        return box.held, getattr(box, name)(box)

    fast = assert_typed(call, Box(1), "__eq__")
    assert isinstance(assert_agrees(fast, Box(1), "absent"), AttributeError)


class Lazy(Box):
    @functools.cached_property
    def double(self):
        return 2 * self.held


def test_a_cached_property_and_a_stored_function():
    def read(boxes):
        return sum(box.apply(box.double) for box in boxes)

    ready, fresh = Lazy(1), Lazy(2)
    ready.apply, fresh.apply = abs, float
    assert ready.double == 2
    assert_agrees(assert_typed(read, [ready, ready]), [ready, fresh])


@dataclasses.dataclass
class Node:
    x: int
    name: str
    parent: object = None


def test_fields_are_compared_in_turn():
    def count(nodes, goal):
        return sum(node == goal for node in nodes)

    goal = Node(1, "a")
    fast = assert_typed(count, [Node(2, "a", goal), Node(1, "b", goal), Node(1, "a")], goal)
    assert assert_agrees(fast, [Node(1, "a", Box(0))], goal) == 1


def cut(span, start, stop, step):
    part = span[start:stop:step]
    return part.__reduce__(), len(span), span[-1], [-each for each in reversed(span[1:])]


def test_slices_of_ranges():
    assert_typed(lambda span: (span[1:], span[::-2], len(span), span[2]), range(3, 20, 4))
    fast = profiled(cut, range(9), 1, 5, 2)
    for span in range(9), range(20, 3, -3), range(0), range(0, 2**63 - 1, 2**61), range(2**70):
        for bounds in (1, 5, 2), (-2, -20, -1), (7, 2, 3), (0, 9, 0), (0, 9, 2**62):
            assert_agrees(fast, span, *bounds)


def logged(items, log):
    for item in items:
        log.append(item)
        yield item


@pytest.mark.parametrize("cls", [bytes, bytearray])
def test_bytes_of_a_generator(cls):
    def pack(items, log):
        return cls(logged(items, log)), cls(each // 2 for each in items)

    fast = assert_typed(pack, [1, 2, 255], [])
    for items in [1, 256, 2], [-1], [True, "a", 3], []:
        assert_agrees(fast, items, [])


def test_containers_are_extended_by_generators():
    def extend(items, seen):
        items.extend(len(items) // each for each in items[:3])
        seen.update(logged(items[:2], items))

    assert_agrees(assert_typed(extend, [1, 2, 3], set()), [1, 0, 3], set())


def returning(count):
    for each in range(count):
        yield 6 // (3 - each)
    return count, "done"


@pytest.mark.parametrize(
    "consume",
    [
        lambda source: collections.deque(source, maxlen=1),
        lambda source: array.array("b", source),
        lambda source: (sum(source, 1), frozenset(source), max(*source, 0, 1)),
        lambda source: [*source, next(source, None)],
        lambda source: [next(source), next(source), next(source)],
        lambda source: [(n, -each) for n, each in enumerate(source, 5)],
        lambda source: dict(source),
    ],
)
def test_builtins_consume_a_real_generator(consume):
    def run(count):
        return consume(returning(count))

    fast = profiled(run, 3)
    for count in 0, 2, 4:
        assert_agrees(fast, count)


def test_a_subclass_stores_through_its_base():
    class Counting(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, value + 1)

    def store(table):
        table[1] = 2
        return table[1]

    assert_typed(store, Counting())


class Options(dict):
    def __getattr__(self, name):
        if name in self:
            return self[name]
        raise AttributeError(name)


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __setattr__(self, name, value):
        super().__setattr__(name, value * 2 if name == "count" else value)


def test_the_hooks_for_attributes_are_compiled_in(monkeypatch):
    def read(count):
        outer.count = count
        return outer.count + outer.real + options.rate

    outer, options = Forwarding(types.SimpleNamespace(real=5)), Options(rate=2)
    fast = assert_typed(read, 3)
    assert fast(1) == 9
    object.__setattr__(outer, "real", 100)
    options.rate = 1000
    assert fast(1) == 1102
    del outer.real, options.rate, options["rate"]
    with pytest.raises(AttributeError) as caught:
        fast(1)
    assert (caught.value.name, caught.value.obj) == ("rate", options)
    assert [each.name for each in caught.traceback[1:]] == ["read", "__getattr__"]
    monkeypatch.setattr(Options, "rate", 7, raising=False)
    monkeypatch.delattr(Forwarding, "__setattr__")
    assert fast(1) == 13


def in_text(value):
    return f"{value}|{value!s}|{value!r}"


def test_an_instance_in_an_f_string(monkeypatch):
    fast = assert_typed(in_text, Convertible((1, 2.0, "a")))
    assert_agrees(fast, Convertible((1, 2.0, None)))
    monkeypatch.setattr(Convertible, "__format__", lambda *_: "b", raising=False)
    assert assert_agrees(fast, Convertible((1, 2.0, "a"))) == "b|a|a"


class Shrinking(Box):
    def __delitem__(self, index):
        return self.held.pop(index)


def test_an_item_of_an_instance_is_deleted():
    def remove(box, index):
        del box[index]
        return box.held

    assert_agrees(assert_typed(remove, Shrinking([1, 2]), 0), Shrinking([1, 2]), 2)


class Refusing(Box):
    @property
    def value(self):
        if self.held < 0:
            raise AttributeError("it is negative")
        return self.held


def test_an_attribute_error_from_a_property_names_its_place():
    fast, box = assert_typed(lambda box: box.value + 1, Refusing(1)), Refusing(-1)
    with pytest.raises(AttributeError) as caught:
        fast(box)
    assert caught.value.name == "value" and caught.value.obj is box


def test_a_property_that_fails_leaves_the_attribute_to_getattr():
    class Lenient:
        def __init__(self, base):
            self.base = base

        @property
        def next(self):
            return self.base.real + 1

        def __getattr__(self, name):
            if name != "next" or self.base is None:
                raise AttributeError("none")
            return name, sys.exception()

    def read(bases):
        try:
            return [Lenient(each).next for each in bases]
        except AttributeError as error:
            return error.args, error.name, type(error.obj).__name__, error.__context__

    fast = assert_typed(read, list(range(20)))
    assert assert_agrees(fast, [1, "a"]) == [2, ("next", None)]
    assert assert_agrees(fast, [1, None]) == (("none",), "next", "Lenient", None)


def test_a_new_that_gives_a_subclasses_instance_has_that_initialised():
    class Path:
        def __new__(cls, size):
            return object.__new__(Local) if size >= 0 else size

    class Local(Path):
        def __init__(self, size):
            self.real = size + 1

    def sizes(items):
        return [Path(each).real for each in items]

    fast = assert_typed(sizes, list(range(20)))
    assert assert_agrees(fast, [1, -5]) == [2, -5]


def _yields(*_):
    yield 1


def _yields_much(*_):
    """It cannot be fused with its consumer."""
    try:
        yield 1
    finally:
        yield from ()


def _store(x):
    x[0] = x.y = 1


def _unpack(x):
    (a,) = x
    return a


USES_OF_GENERATOR_METHODS = {
    "__iter__": [
        lambda x: [each for each in x],  # noqa: C416
        lambda x: list(iter(x)),
        lambda x: list(_delegate(x)),
        lambda x: sum(x),
        lambda x: list(enumerate(x)),
        _unpack,
    ],
    "__next__": [lambda x: list(next(x))],
    "__add__": [lambda x: list(x + x)],
    "__neg__": [lambda x: list(-x)],
    "__lt__": [lambda x: list(x < x), lambda x: len(sorted([x, x]))],
    "__eq__": [lambda x: list(x == x), lambda x: x != x, lambda x: [x].index(1)],
    "__hash__": [lambda x: hash(x), lambda x: len({x})],
    "__len__": [lambda x: len(x), lambda x: 1 if x else 0],
    "__bool__": [lambda x: 1 if x else 0, lambda x: not x],
    "__contains__": [lambda x: 1 in x, lambda x: 1 not in x],
    "__getitem__": [lambda x: list(x[0])],
    "__setitem__": [_store],
    "__setattr__": [_store],
    "__getattr__": [lambda x: list(x.missing)],
    "__call__": [lambda x: list(x())],
    "__str__": [lambda x: str(x), lambda x: f"{x}"],
    "__init__": [lambda x: type(x)()],
    "__new__": [lambda x: list(type(x)())],
    "items": [lambda x: list(x.items), lambda x: [each for each in x.items]],  # noqa: C416
}


def _delegate(x):
    yield from x


@pytest.mark.parametrize("method", [_yields, _yields_much])
@pytest.mark.parametrize("name", USES_OF_GENERATOR_METHODS)
def test_a_special_method_may_be_a_generator_function(name, method):
    cls = type("Lazy", (), {name: property(method) if name == "items" else method})
    instance = object.__new__(cls)
    for use in USES_OF_GENERATOR_METHODS[name]:

        def run(use=use):
            return use(instance)

        assert_agrees(compiled(run))
        assert_agrees(profiled(run))


BINDERS = [object.__setattr__.__get__]


class Frozen:
    __slots__ = ("value",)

    def __init__(self, value):
        store = BINDERS[0](self)
        store("value", value)

    def __setattr__(self, name, value):
        raise AttributeError(name)


def test_a_frozen_class_that_binds_the_setter_of_object(monkeypatch):
    fast = assert_typed(lambda x: Frozen(x).value, 3)
    for other in object.__delattr__.__get__, object.__setattr__.__call__, int.__add__.__get__:
        monkeypatch.setitem(globals(), "BINDERS", [other])
        assert type(assert_agrees(fast, 3)) is TypeError


class Relaying:
    def __init__(self, target):
        self.target = target

    @property
    def action(self):
        return self.target.count if self.target else _refuse

    def __getattr__(self, name):
        return getattr(self.target, name)

    def __deepcopy__(self, _):
        return self

    def __bool__(self):
        return self.target[0]

    def __eq__(self, other):
        return self.target == other.target


def _refuse(value):
    raise ValueError(value)


@pytest.mark.parametrize("use", ["x.action(1)", "x.count(1)", "bool(x)", "[not x]"])
def test_what_a_getter_or_a_special_method_gives_is_used_in_place(use):
    fast = assert_typed(eval(f"lambda x: {use}"), Relaying([True, 1]))
    for target in [], [False], (True, 1, 1), [1], None, "1":
        assert_agrees(fast, Relaying(target), is_exact=True)


class Vector:
    def __init__(self, *parts):
        self.parts = parts

    def __add__(self, other):
        return Vector(*[a + b for a, b in zip(self.parts, other.parts)])  # noqa: B905

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __eq__(self, other):
        return self.parts == other.parts


@pytest.mark.parametrize(
    "use", ["sum(xs)", "sum(xs, xs[0])", "operator.add(xs[0], xs[1])", "Vector(*xs[0].parts[1:])"]
)
def test_instances_are_summed_and_made_of_any_number_of_parts(use):
    function = eval(f"lambda xs: {use}.parts", globals() | {"operator": operator})
    fast = assert_typed(function, [Vector(1, 2), Vector(3, 4)])
    for other in Vector(), Vector(1.5), Vector(*range(50)), Vector("a"), 5, None:
        assert_agrees(fast, [Vector(1, 2), other], is_exact=True)
        assert_agrees(fast, [other, other], is_exact=True)


def test_a_list_that_is_unpacked_into_a_rest_is_copied_and_checked():
    def _rest(first, *rest, last=0):
        return first, rest, last

    def run(items, function):
        found = function(*items, last=1)
        items.clear()
        return found

    for function in _rest, lambda *rest, last: rest, lambda *rest: rest:
        fast = profiled(run, [1, 2], function)
        for items in [], [1], (1, 2, 3), "ab":
            assert_agrees(fast, items, function, is_exact=True)


@pytest.mark.parametrize("indices", [(1,), (2, 0), (0, -1, 1)])
def test_an_itemgetter_with_several_indices(indices):
    getters = [operator.itemgetter(*indices)]

    def run(rows):
        return [getters[0](row) for row in rows], sorted(rows, key=operator.itemgetter(1, 0))

    fast = assert_typed(run, [(1, 5, 3), (2, 4, 6)])
    for others in (0,), ((0, 1),), (1, 0), (0, 1, 2, 0), (0, 7), (0, "a"), (slice(1), 0):
        getters[0] = operator.itemgetter(*others)
        assert_agrees(fast, [(1, 5, 3), [2, 4, 6]], is_exact=True)


@pytest.mark.parametrize("use", ["max(*x)", "'{}-{}'.format(*x)", "len(range(*x))"])
def test_a_short_list_is_spread_over_a_builtin(use):
    fast = assert_typed(eval(f"lambda x: {use}"), [1, 5])
    for items in [], [3], [1, 9, 2], [1.5, 2], (4, 6), None:
        assert_agrees(fast, items, is_exact=True)
