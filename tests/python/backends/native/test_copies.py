"""`copy.copy` and `copy.deepcopy`: what is typed, and all that has a say in a copy."""

import abc
import copy
import copyreg
import dataclasses
import enum
import os
import random
import sys

import pytest
from native_checks import assert_typed, exits, profiled, starts_typed

import pyhook


class Plain(abc.ABC):  # noqa: B024
    def __init__(self, **fields):
        for name, value in fields.items():
            setattr(self, name, value)


class Slotted:
    __slots__ = ("a", "b", "unset")


class Both(Slotted):
    pass


class Wide:
    def __init__(self):
        for index in range(40):
            setattr(self, f"n{index}", [index])


@dataclasses.dataclass(frozen=True, eq=False)
class Frozen:
    items: list


def _parts(item):
    if isinstance(item, dict):
        return [part for pair in item.items() for part in pair]
    if isinstance(item, (list, tuple, set)):
        return list(item)
    slots = [(name, getattr(item, name)) for name in Slotted.__slots__ if hasattr(item, name)]
    return [part for pair in [*getattr(item, "__dict__", {}).items(), *slots] for part in pair]


def structure(*roots):
    """Each object's class and parts in order, and which of them are one object."""
    numbers, order, found = {}, list(roots), []
    for item in order:
        if isinstance(item, (int, float, str, bytes, type(None), type, enum.Enum)):
            found.append(repr(item))
        elif id(item) in numbers:
            found.append(numbers[id(item)])
        else:
            numbers[id(item)] = len(numbers)
            found.append((type(item), len(parts := _parts(item))))
            order += parts
    return found


def _graph(draws):
    """With shared parts and cycles, also through tuples."""
    made = [None, 3, 2.5, 10**30, "text", b"b", int, (1, "a"), {4, 12, (5, 6)}]

    def some():
        return draws.choices(made, k=draws.randrange(4))

    for _ in range(12):
        cls = draws.choice([list, tuple, dict, Plain, Slotted, Both, Frozen, Wide])
        if cls in (list, tuple, Frozen):
            made.append(cls(some()))
        elif cls in (dict, Plain):
            made.append(cls(**dict(zip(draws.sample("abcd", 4), some(), strict=False))))
        else:
            made.append(item := cls())
            for name, value in zip("bac"[: 2 + (cls is not Slotted)], some(), strict=False):
                setattr(item, name, value)
    for item in made[9:]:
        if type(item) is list:
            item.append(draws.choice(made))
        elif type(item) is Plain:
            item.back = draws.choice(made)
    return draws.sample(made[9:], 4)


def deep(item):
    return copy.deepcopy(item)


def shallow(item):
    return copy.copy(item)


class Copier:
    """It takes its item from a list, which no test helper copies."""

    def __init__(self, function, item):
        self.held = held = [item, None]

        def run():
            held[1] = function(held[0])

        self.fast = profiled(run)
        assert starts_typed(self.fast)

    def __call__(self, item, is_typed):
        self.held[0], before = item, exits(self.fast)
        self.fast()
        assert (exits(self.fast) == before) is is_typed, exits(self.fast)
        return self.held[1]


def test_a_deep_copy_has_the_structure_of_the_modules():
    copier = Copier(deep, [Plain(a=[1]), Slotted(), Both(), Wide(), Frozen([])])
    for seed in range(int(os.environ.get("PYHOOK_TEST_SEEDS", 150))):
        graph = _graph(random.Random(seed))
        found = copier(graph, is_typed=True)
        assert structure(graph, found) == structure(graph, copy.deepcopy(graph)), seed


def _filled(cls):
    item = cls()
    item.b, item.a = [1], 2.5
    return item


@pytest.mark.parametrize("cls", [Plain, Slotted, Both, Wide])
def test_a_shallow_copy_shares_its_parts(cls):
    item = _filled(cls)
    found = Copier(shallow, item)(item, is_typed=True)
    assert structure(item, found) == structure(item, copy.copy(item))


class Walker:
    def __init__(self):
        self.x, self.trail = 0, []


def moved(steps):
    point, total = Walker(), 0
    for step in range(steps):
        point, earlier = copy.copy(point), copy.deepcopy(point)
        point.x += step
        point.trail.append(step)
        total += point.x - earlier.x + len(earlier.trail)
    return total


def test_copies_go_on_in_typed_code():
    assert "stays a Python call" not in str(pyhook.explain(assert_typed(moved, 5)))


def _hook(cls, name, method):
    return lambda patch, item: patch.setattr(cls or type(item), name, method, raising=False)


def _remade(item, *_):
    return Plain, (), {"is_remade": True}


def _own(*_):
    return "own"


_SAYS = {
    "__copy__": _hook(None, "__copy__", lambda self: "own"),
    "__deepcopy__": _hook(None, "__deepcopy__", lambda self, memo: "own"),
    "__reduce__": _hook(None, "__reduce__", _remade),
    "__reduce_ex__": _hook(None, "__reduce_ex__", _remade),
    "__getstate__": _hook(None, "__getstate__", lambda self: {"z": 1}),
    "__setstate__": _hook(None, "__setstate__", lambda self, state: None),
    "__getattr__": _hook(None, "__getattr__", lambda self, name: getattr(None, name)),
    "instance": lambda patch, item: setattr(item, "__reduce_ex__", _remade),
    "copyreg": lambda patch, item: patch.setitem(copyreg.dispatch_table, type(item), _remade),
    "module": lambda patch, item: patch.setattr(copy, "_reconstruct", _own),
    "code": lambda patch, item: patch.setattr(copy._reconstruct, "__code__", _own.__code__),
}


@pytest.mark.parametrize("function", [shallow, deep])
@pytest.mark.parametrize("say", _SAYS)
def test_what_has_a_say_is_heard(say, function, monkeypatch):
    item = _filled(type("Fresh", (), {}))
    copier = Copier(function, item)
    copier(item, is_typed=True)
    with monkeypatch.context() as patch:
        _SAYS[say](patch, item)
        found, expected = copier(item, is_typed=False), function(item)
    assert structure(item, found) == structure(item, expected)


def test_a_changed_table_is_heard(monkeypatch):
    copier = Copier(deep, [[1]])
    monkeypatch.setitem(copy._deepcopy_dispatch, list, lambda item, memo: "own")
    assert copier([[1]], is_typed=False) == "own"


def test_a_dict_of_attributes_that_is_also_a_part_is_left_to_the_module():
    item = Plain(a=[1])
    item.own = vars(item)
    found = Copier(deep, [Plain()])([item], is_typed=False)
    assert structure(found) == structure(copy.deepcopy([item]))


def test_a_deep_nest_raises_as_in_the_module():
    copier, nest = Copier(deep, [[1]]), []
    for _ in range(sys.getrecursionlimit()):
        nest = [nest]
    with pytest.raises(RecursionError):
        copier(nest, is_typed=False)


def test_a_copy_that_is_given_up_leaks_nothing():
    text = str(object())
    part, copier = copy.copy(Plain(a=text)), Copier(deep, [[1]])
    count = sys.getrefcount(text)
    copier([part, (text, part, {1: text}), [text, bytearray(1)]], is_typed=False)
    copier.held[:] = None, None
    assert sys.getrefcount(text) == count
