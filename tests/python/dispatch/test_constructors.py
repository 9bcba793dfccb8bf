"""CPython 3.13 inlines `__init__` at a warm call site, where a frame hook would not see it."""

import dis
import sys

import pyhook


def _make_class():
    class Point:
        def __init__(self, x):
            self.x = x

    return Point


def _make_program(cls):
    """New code each time, and so a new call site."""
    namespace = {"Point": cls}
    exec("def build(n):\n return [Point(i).x for i in range(n)]", namespace)
    return namespace["build"]


def _offers_of_init(run):
    offered = []
    with pyhook.enable(lambda frame: offered.append(frame.f_code.co_name)):
        assert run() == list(range(200))
    return offered.count("__init__")


def test_a_constructor_that_was_warm_before_the_hook_is_offered():
    build = _make_program(_make_class())
    build(200)
    assert _offers_of_init(lambda: build(200)) == 200


def test_a_constructor_of_a_class_made_under_the_hook_stays_offered():
    assert _offers_of_init(lambda: _make_program(_make_class())(200)) == 200


def test_constructors_are_inlined_again_once_the_hook_is_gone():
    cls = _make_class()
    _offers_of_init(lambda: _make_program(cls)(200))
    cls(0)
    build = _make_program(cls)
    build(200)
    names = {each.opname for each in dis.get_instructions(build, adaptive=True)}
    assert ("CALL_ALLOC_AND_ENTER_INIT" in names) == (sys.version_info >= (3, 13))
