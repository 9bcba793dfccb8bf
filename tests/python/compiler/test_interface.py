"""The parts of `pyhook.compiler` that reach a function's cache and the frame hook."""

import pathlib
import re

import pytest
from core_checks import counts, echo

import pyhook
from pyhook import compiler


def inner(x):
    return x


def outer(x):
    return inner(x)


def test_every_public_name_is_in_the_manual():
    manual = (pathlib.Path(__file__).parents[3] / "docs/backends.md").read_text()
    assert set(compiler.__all__) <= set(re.findall(r"`(\w+)", manual))


@pytest.mark.parametrize("cls", [compiler.FunctionCache, compiler.GuardBuilder, compiler.Recorder])
def test_what_is_no_frame_is_named(cls):
    with pytest.raises(TypeError, match=r"frame: expected a pyhook\.Frame, got int"):
        cls(3)


def test_an_unknown_library_is_named():
    with pytest.raises(ValueError, match=r"library: expected one of .*'torch'.*, got 'tf'"):
        compiler.settings_of("tf")


def test_a_part_is_counted_explained_and_reset_with_its_function():
    def backend(frame):
        cache = compiler.FunctionCache(frame)
        cache.notes["options"] = f"{cache.fallback} {cache.strict} {cache.stats().misses}"
        return pyhook.Entry(cache.accelerate(inner, echo, "the part"), [])

    fast = pyhook.accelerate(outer, backend=backend, strict=True)
    assert [fast(1), fast(2)] == [("compiled", 1), ("compiled", 2)]
    assert counts(fast) == (2, 2, 0)
    assert "options: True True 1" in pyhook.explain(fast)
    assert [child.function for child in pyhook.explain(fast).children] == ["the part"]
    pyhook.reset(fast)
    assert counts(fast) == (0, 0, 0)


def test_a_hook_is_offered_only_the_code_that_it_asks_for():
    hook = compiler.Hook(echo, offers=lambda code: code is inner.__code__)
    assert compiler.call_under(hook, outer, 1) == ("compiled", 1)
    assert compiler.swap_hook(hook) is None
    try:
        assert outer(2) == ("compiled", 2)
    finally:
        assert compiler.swap_hook(None) is hook
    assert outer(3) == 3


def test_decorated_functions_can_be_unwrapped_or_interpreted():
    class Model:
        def __call__(self):
            return "interpreted"

    model = Model()
    fast, fast_model = (pyhook.accelerate(each, backend=echo) for each in (inner, model))
    assert [compiler.unwrap(each) for each in (fast, fast_model, 3)] == [inner, model, 3]
    with compiler.Interpreting():
        assert (fast(1), fast_model()) == (1, "interpreted")
    assert fast(1) == ("compiled", 1)


def test_a_refusal_that_the_recorded_call_outdates_covers_only_calls_like_it():
    class Box:
        value = None

    def fill(box):
        if box.value is None:
            box.value = 1
        return box.value

    def backend(frame):
        recorder = compiler.Recorder(frame)
        result = recorder.record()
        if recorder.effects:
            assert recorder.effects[0][:2] == (compiler.EffectKind.WRITE, "box.value")
            raise compiler.Refusal("it writes", guards=recorder.guards())
        return pyhook.Entry(lambda _: result, recorder.guards())

    fast, boxes = pyhook.accelerate(fill, backend=backend), [Box() for _ in range(5)]
    assert [fast(box) for box in boxes * 2] == [1] * 10
    assert counts(fast) == (4, 2, 5)
