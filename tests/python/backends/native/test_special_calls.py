"""A step that is one call of a method that differs by class needs no frames of its callers."""

import abc
import gc
import sys
import traceback
import weakref

import pytest
from native_checks import (
    assert_exits_agree,
    assert_stays_compiled,
    define_run,
    outcome,
    profiled,
)

KINDS = 8  # more than a site tells apart
SOURCE = """
class Node{kind}:
    def __init__(self, size, scale=1):
        self.size = size * scale + {kind}
        if hooks:
            return hooks[0](self)

    @property
    def weight(self):
        return hooks[0](self) if hooks else self.size + {kind}

    @weight.setter
    def weight(self, value):
        self.last = value + {kind}
        return hooks[0](self) if hooks else [value]

    def __getitem__(self, index):
        return hooks[0](self) if hooks else index * {kind}

    def __setitem__(self, index, value):
        self.last = index * {kind} + value
        return hooks[0](self) if hooks else [value]

    def __call__(self, first, *rest, last=0):
        return hooks[0](self) if hooks else first + len(rest) + last + {kind}
"""
USES = [
    "total += node.weight",
    "node.weight = total; total += node.last",
    "total += node[total % 7]",
    "node[3] = total; total += node.last",
    "total += node(total % 7, 2, last=4)",
    "total += type(node)(total % 7, scale=3).size",
    "total += type(node)(*pair).size",
]
RUN = """
def visit(node, total):
    half = total / 2
    {use}
    return total % 1000

def run():
    total = 0
    for node in nodes:
        total = visit(node, total)
    return total
"""


def _program(use):
    space = {"hooks": [], "pair": (2, 3), "__name__": __name__}
    for kind in range(KINDS):
        exec(SOURCE.format(kind=kind), space)
    space["nodes"] = [space[f"Node{i % KINDS}"](i) for i in range(24)]
    return define_run(space, RUN.format(use=use)), space["nodes"], space["hooks"]


@pytest.fixture(scope="module", params=USES)
def shared(request):
    run, nodes, hooks = _program(request.param)
    return profiled(run), nodes, hooks


@pytest.fixture
def warm(shared):
    fast, nodes, hooks = shared
    usual = nodes[:]
    assert_stays_compiled(fast, most=2000)
    yield shared
    nodes[:], hooks[:] = usual, []


def _agree(fast):
    actual, expected = outcome(fast, ()), outcome(fast.__wrapped__, ())
    assert repr(actual) == repr(expected)
    return actual.result, expected.result


def test_it_has_lazy_frames(warm):
    fast, _, _ = warm
    (unit,) = (unit for backend in fast.backends for unit in backend.units)
    running = [each for each in unit.running() if each.generic_sites]
    assert running and not any(each.weights.generic for each in running)


def test_the_method_sees_its_callers(warm):
    def look(_):
        frame = sys._getframe(2)
        seen.append((frame.f_lineno, frame.f_locals["half"], frame.f_back.f_locals["total"]))
        return None if sys._getframe(1).f_code.co_name == "__init__" else 1

    fast, nodes, hooks = warm
    seen = []
    hooks.append(look)
    _agree(fast)
    assert seen[: len(nodes)] == seen[len(nodes) :] != []


@pytest.mark.parametrize("hook", [lambda node: 1 / 0, lambda node: "text", None])
def test_an_error_is_the_interpreters(warm, hook):
    def lacks(node):
        raise AttributeError("inner")

    def described(error):
        lines = [(x.name, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
        return lines, getattr(error, "name", None), getattr(error, "obj", None)

    fast, _, hooks = warm
    hooks.append(hook or lacks)
    actual, expected = _agree(fast)
    assert not isinstance(expected, Exception) or described(actual) == described(expected)


def _odd_ones(base):
    def made(*bases, **members):
        return object.__new__(type("Odd", (*bases, base), members))

    names = "weight", "__getitem__", "__setitem__", "__call__", "__init__"
    yield made(**dict.fromkeys(names))
    yield made(**{name: staticmethod(lambda *_, **__: None) for name in names})
    yield made(weight=property(_lacks), __getattr__=lambda *_: 5)
    yield made(__getattribute__=lambda *_: 6, __setattr__=lambda *_: None)
    yield made(__new__=lambda *_, **__: base(1))
    meta = type("Meta", (type,), {"__call__": lambda *_, **__: base(2)})
    yield object.__new__(meta("Odd", (base,), {}))
    yield (abstract := made(abc.ABC))
    type(abstract).__abstractmethods__ = frozenset({"weight"})
    yield from (abstract, [0] * 9, {}, base, None)


def _lacks(node):
    return node.missing


def test_any_other_object_takes_the_usual_way(warm):
    fast, nodes, _ = warm
    for odd in _odd_ones(type(nodes[0])):
        nodes.insert(7, odd)
        _agree(fast)
        del nodes[7]


def test_a_method_may_remove_itself_from_its_class():
    run, nodes, hooks = _program(USES[0])
    fast = profiled(run)
    assert_stays_compiled(fast, most=2000)
    getter = weakref.ref(type(nodes[0]).weight.fget)

    def remove(node):
        type(node).weight = 3
        gc.collect()
        return int(node is not nodes[0] or getter() is not None)

    hooks.append(remove)
    assert fast() == KINDS + 3 * (len(nodes) - KINDS)


def test_an_instance_with_a_finaliser_is_made_once():
    run, nodes, _ = _program(USES[-1])
    fast, ended = profiled(run), []
    assert_stays_compiled(fast, most=2000)
    type(nodes[1]).__del__ = lambda node: ended.append(node.size)
    assert (fast(), ended[:]) == (run(), ended[3:]) and len(ended) == 6


@pytest.mark.costly
@pytest.mark.parametrize("use", USES)
def test_each_exit(use):
    run, nodes, _ = _program(use)
    del nodes[KINDS:]
    forced = profiled(run, forces_exits=True)
    assert_exits_agree(run, tracked=(*nodes, *map(type, nodes)), fast=forced)
