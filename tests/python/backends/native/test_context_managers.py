"""`@contextmanager`, and what it is made of: `next` under a handler, and `del` of attributes."""

import contextlib
import sys
import traceback

import pytest
from native_checks import assert_agrees, assert_typed, profiled


class Writer:
    def __init__(self):
        self.parts, self.depth = [], 0

    @contextlib.contextmanager
    def block(self, start, end):
        self.parts.append(start)
        yield
        self.parts.append(end)

    @contextlib.contextmanager
    def level(self, depth):
        """This one has a docstring."""
        outer, self.depth = self.depth, depth
        try:
            yield depth * 2
        except LookupError:
            self.parts.append("caught")
        finally:
            self.depth = outer

    @contextlib.contextmanager
    def repeated(self, times):
        for _ in range(times):
            yield


def nested(items):
    writer = Writer()
    for index in range(len(items)):
        with writer.block("(", ")"), writer.level(index) as doubled:
            writer.parts.append(10 // items[items[index]] + doubled + writer.depth)
    return writer.parts, writer.depth


def test_managers_from_generators_are_typed():
    fast = assert_typed(nested, [1, 2, 1])
    assert "caught" in assert_agrees(fast, [1, 7, 1], is_exact=True)[0]
    assert type(assert_agrees(fast, [1, 0, 1])) is ZeroDivisionError


def test_a_manager_that_yields_too_seldom_or_too_often():
    def run(times):
        with Writer().repeated(times):
            return times

    def trace(function, times):
        with pytest.raises(RuntimeError) as raised:
            function(times)
        frames = traceback.extract_tb(raised.tb)[1:]
        return raised.value.args, [(each.name, each.lineno) for each in frames]

    fast = profiled(run, 1)
    assert [trace(fast, n) for n in (0, 2)] == [trace(run, n) for n in (0, 2)]


def counting(n):
    for i in range(n):  # noqa: UP028
        yield i


def ending_with_a_value(n):
    yield n
    return "result"


def drained(make, n, on_end=None):
    source, total = make(n), 0
    while True:
        try:
            total += next(source)
        except StopIteration:
            return total, on_end and on_end()


def test_next_of_a_generator_whose_end_is_caught():
    def handled():
        error = sys.exception()
        return error.args, [each.lineno for each in traceback.extract_tb(error.__traceback__)]

    fast = assert_typed(drained, counting, 4)
    for make in counting, ending_with_a_value, range:
        assert_agrees(fast, make, 3, handled)


class Plain:
    def __init__(self, value):
        self.first, self.second, self.third = value, [value], value + 1


class Slotted:
    __slots__ = ("first", "second", "third")
    __init__ = Plain.__init__


def _state(item):
    return [getattr(item, name, None) for name in Slotted.__slots__]


@pytest.mark.parametrize("cls", [Plain, Slotted])
@pytest.mark.parametrize("escapes", [False, True])
def test_deleting_attributes(cls, escapes):
    def run(value, is_twice):
        kept = []
        item = cls(value)
        if escapes:
            kept.append(item)
        del item.first, item.second
        if is_twice:
            del item.second
        item.first = item.third + 1
        return item.first, item

    def outcome(value, is_twice):
        *rest, item = run(value, is_twice)
        return rest, item.third

    fast = assert_typed(outcome, 3, False)
    assert type(assert_agrees(fast, 3, True)) is AttributeError
    profiled(lambda: _listed(run(3, False)[1]))


def _listed(item):
    return list(getattr(item, "__dict__", ())), _state(item)


def test_a_deleted_attribute_is_finalised_at_once():
    log = []

    class Noisy:
        def __del__(self):
            log.append("freed")

    def run(holder, make):
        holder.second = make()
        del holder.second
        log.append("after")

    holder, makers = Plain(1), [list]
    fast = profiled(lambda: run(holder, makers[0]))
    makers[0] = Noisy
    log.clear()
    fast()
    assert log == ["freed", "after"]


def test_a_class_may_gain_a_hook_for_deleting():
    class Late(Plain):
        pass

    def run():
        item = Late(1)
        del item.first
        return hasattr(item, "first")

    fast = assert_typed(run)
    Late.__delattr__ = lambda self, name: None
    assert fast() is True
