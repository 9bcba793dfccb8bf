"""What `enable` offers, and to whom."""

import threading

import pytest
from core_checks import copy_code, counts, echo, only

import pyhook
from pyhook import _core
from pyhook import guards as g


def leaf():
    return 1


def caller():
    return leaf()


class Offers:
    """A compiler that notes the names of this file's functions, and of any of pyhook's."""

    def __init__(self, answers=None):
        self.names = []
        self.answers = answers or {}

    def __call__(self, frame):
        if frame.f_globals is globals() or frame.f_globals["__name__"].startswith("pyhook"):
            self.names.append(frame.f_code.co_name)
        leaf()
        return self.answers.get(frame.f_code.co_name)


def test_it_acts_at_once_and_nests():
    outer, inner = Offers(), Offers()
    pyhook.enable(outer)
    leaf()
    with pyhook.enable(inner):
        caller()
    leaf()
    pyhook.disable()
    leaf()
    pyhook.disable()
    assert (outer.names, inner.names) == (["leaf", "leaf"], ["caller", "leaf"])
    assert not _core.hook_is_installed()


def test_disable_inside_a_block_ends_only_that_block():
    outer, inner = Offers(), Offers()
    with pyhook.enable(outer):
        with pyhook.enable(inner):
            pyhook.disable()
            leaf()
        leaf()
    assert (outer.names, inner.names) == (["leaf", "leaf"], [])


def test_blocks_may_end_in_any_order():
    first, second = Offers(), Offers()
    one, other = pyhook.enable(first), pyhook.enable(second)
    one.__exit__(None, None, None)
    leaf()
    other.__exit__(None, None, None)
    leaf()
    assert (first.names, second.names) == ([], ["leaf"])


def test_other_threads_are_not_offered_and_a_thread_that_ends_lets_go():
    offers = Offers()
    with pyhook.enable(offers):
        thread = threading.Thread(target=caller)
        thread.start()
        thread.join()
    assert offers.names == []
    thread = threading.Thread(target=lambda: (pyhook.enable(offers), leaf()))
    thread.start()
    thread.join()
    assert offers.names == ["leaf"]
    assert not _core.hook_is_installed()


def test_pyhooks_own_frames_and_guards_are_not_offered():
    def predicate(_):
        return leaf()

    guards = [g.GuardNode(g.LambdaGuard(predicate), [g.ConstantExprNode(0)])]
    offers = Offers({"caller": pyhook.Entry(int, guards)})
    with pyhook.enable(offers):
        caller(), caller()
        pyhook.stats(caller), pyhook.explain(caller), g.ValueMatchGuard([1]).check([1])
    assert offers.names == ["caller"]
    assert counts(caller) == (1, 1, 0)


def test_a_target_and_its_call_of_the_original_are_not_offered_but_their_callees_are():
    def helper():
        pass

    def target():
        helper()
        return caller() + 10

    offers = Offers({"caller": pyhook.Entry(target, [])})
    with pyhook.enable(offers):
        assert [caller(), caller()] == [11, 11]
    assert offers.names == ["caller", "helper", "leaf", "helper", "leaf"]


def test_a_decorated_function_is_not_offered_but_its_callees_are():
    offers = Offers()
    interpreted = pyhook.accelerate(caller, backend=lambda frame: leaf() and None)
    compiled = pyhook.accelerate(caller, backend=copy_code)
    with pyhook.enable(offers):
        assert (interpreted(), compiled(), compiled()) == (1, 1, 1)
    assert offers.names == ["leaf"] * 3


def test_module_and_class_bodies_are_not_offered():
    offers = Offers()
    with pyhook.enable(offers):
        exec("class Body: pass", globals(), {})
    assert offers.names == []


def test_entries_belong_to_the_code_and_the_compiler():
    class Owner:
        def compile(self, frame):
            return pyhook.Entry(lambda: self, [])

    first, second = Owner(), Owner()
    for owner in (first, second, first, second):
        with pyhook.enable(owner.compile):
            result = leaf()
        assert result is owner
    assert counts(leaf) == (2, 2, 0)
    assert leaf() == 1


def test_closures_share_entries_under_guards_on_their_cells():
    def make(scale):
        return lambda x: x * scale

    def compiler(frame):
        scale = frame.f_locals["scale"]
        return pyhook.Entry(lambda x: x * scale, {"scale": g.ValueMatchGuard(scale)})

    with pyhook.enable(only(make(0), compiler)):
        assert [make(scale)(5) for scale in (2, 3, 2, 3)] == [10, 15, 10, 15]
    assert counts(make(0)) == (2, 2, 0)


def test_hits_leave_the_frame_stack_intact_at_every_depth():
    """Some of these frames open a new chunk of CPython's data stack."""

    def wide(a, b, c, d, e, f, g, h):
        pass

    def descend(depth):
        assert wide(*range(8))[0] == "compiled"
        return depth and descend(depth - 1) + 1

    with pyhook.enable(only(wide, echo)):
        assert [descend(250), descend(250)] == [250, 250]
    assert counts(wide) == (501, 1, 0)


def test_an_interrupt_in_the_compiler_reaches_the_caller():
    def compiler(frame):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), pyhook.enable(only(leaf, compiler)):
        leaf()
    assert not _core.hook_is_installed()
