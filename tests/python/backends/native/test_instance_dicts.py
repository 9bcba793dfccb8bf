"""`vars(instance)` and `instance.__dict__`, and descriptors that are asked through their class."""

import enum

import pytest
from native_checks import assert_agrees, assert_stays_compiled, assert_typed, exits, profiled


class Record:
    def __init__(self, **fields):
        self.kind = "record"
        vars(self).update(fields)

    def size(self):
        return 1


def test_a_constructor_fills_its_own_dict():
    def run(value):
        made = Record(a=value, kind=[value], b=2, c=3, d=4, e=5, f=6)
        made.__dict__["g"] = vars(made)["a"]
        return list(vars(made).items())

    assert_typed(run, 1.5)


def test_a_loop_sees_what_is_stored_through_the_dict():
    class Point:
        def __init__(self):
            self.x = 1

        def size(self):
            return 10

    def run(changes):
        point, total = Point(), 0
        held = [point]
        for name, value in changes:
            total += held[0].x + held[0].size()
            point.__dict__[name] = value
        return total

    fast = profiled(run, [("y", 1), ("x", 2), ("x", 3), ("y", 0)])
    assert assert_agrees(fast, [("x", 5), ("size", int), ("y", 0)]) == 11 + 15 + 5


def test_a_class_may_come_to_have_another_dict():
    class Base:
        pass

    class Other:
        @property
        def __dict__(self):
            return {"computed": 1}

    class Item(Base):
        pass

    item = Item()
    fast = assert_typed(lambda: (len(vars(item)), len(item.__dict__)))
    Item.__getattribute__ = lambda self, name: "abc"
    assert fast() == (3, 3)
    del Item.__getattribute__
    item.__class__ = Other
    assert fast() == (1, 1)


class ClassProperty:
    def __init__(self, function):
        self.function = function

    def __get__(self, instance, owner):
        return self.function(instance, owner)


@pytest.mark.parametrize("metaclass", [type, type("Meta", (type,), {"__getattr__": lambda *_: 0})])
def test_a_descriptor_is_asked_through_its_class(metaclass):
    class Holder(metaclass=metaclass):
        limit = 5
        doubled = ClassProperty(lambda instance, owner: (instance, 2 * owner.limit))

    fast = assert_typed(lambda: Holder.doubled)
    Holder.limit = 6
    assert fast() == (None, 12)
    del Holder.limit
    assert_agrees(fast)
    Holder.doubled = 7
    assert fast() == 7


def test_members_of_the_standard_librarys_own_enumerations():
    cls = enum.FlagBoundary
    assert profiled(lambda: (cls.KEEP, cls.STRICT.value))() == (cls.KEEP, "strict")


def test_attributes_that_come_to_be_left_to_the_class_cost_few_compiles():
    names = [f"a{n}" for n in range(8)]
    options = type("Options", (), {**dict.fromkeys(names, 0), "__deepcopy__": lambda x, _: x})
    total = eval(f"lambda xs: [{' + '.join(f'x.{each}' for each in names)} for x in xs]")

    def with_own(count):
        made = options()
        for name in names[:count]:
            setattr(made, name, 1)
        return [made] * 20

    fast = profiled(total, with_own(8))
    (unit,) = (unit for backend in fast.backends for unit in backend.units)
    before = len(unit.variants)
    for count in range(7, -1, -1):
        assert_stays_compiled(fast, with_own(count))
    assert "does not have an attribute of its own" in exits(fast)
    assert len(unit.variants) - before <= 3
