"""A global is read from its place in the module's dict, for as long as it stays there."""

import builtins
import math
import types

import pytest
from native_checks import profiled

SOURCE = """
def total(count):
    found = 0
    for n in range(count):
        found += abs(n) + SCALE[0] + math.floor(0.5)
        hook(n)
    return found
"""


def _add_many(space):
    space.update({f"name{n}": n for n in range(200)})


def _move(space):
    scale = space.pop("SCALE")
    _add_many(space)
    space["SCALE"] = [scale[0] + 1]


CHANGES = {
    "more names": _add_many,
    "moved": _move,
    "deleted": lambda space: space.pop("SCALE"),
    "hides a builtin": lambda space: space.update(abs=lambda n: -n),
    "a key that is no string": lambda space: space.update({1: 1, "SCALE": [9]}),
    "in a module": lambda space: vars(space["math"]).update(floor=math.ceil),
    "gone from a module": lambda space: vars(space["math"]).clear(),
    "a builtin": lambda space: space["__builtins__"].update(abs=lambda n: 7),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_namespace_that_changes_during_the_call(change):
    def outcome(prepare):
        module, due = types.ModuleType("math"), []
        module.floor = math.floor

        def hook(n):
            if due and n == 5:
                change(space)

        space = {"__builtins__": dict(vars(builtins)), "SCALE": [3], "math": module, "hook": hook}
        exec(SOURCE, space)
        function = prepare(space["total"])
        due.append(True)
        try:
            return function(10)
        except (NameError, AttributeError) as error:
            return repr(error)

    assert outcome(lambda total: profiled(total, 50)) == outcome(lambda total: total)


def test_typed_code_that_adds_numbers_to_its_own_globals():
    def outcome(prepare):
        space = {"SCALE": [3], "table": {}}
        exec("def f(t):\n for n in range(99):\n  t[n] = n\n return SCALE[0] + len(t)", space)
        function = prepare(space["f"])
        return function(space), function(space)

    assert outcome(lambda f: profiled(f, {})) == outcome(lambda f: f)


SETTINGS = types.ModuleType("settings")
SETTINGS.rate = 2


@pytest.mark.parametrize("when", [-1, 5])
def test_a_module_that_gets_another_class(when):
    class Computed(types.ModuleType):
        rate = property(lambda _: 7)

        def __getattr__(self, name):  # Without it, CPython 3.14's own warm code misses the change.
            raise AttributeError(name)

    def total(change_at):
        found = []
        for turn in range(9):
            if turn == change_at:
                SETTINGS.__class__ = Computed
            found.append((SETTINGS.rate, type(SETTINGS) is Computed))
        SETTINGS.__class__ = types.ModuleType
        return found

    fast = profiled(total, when)
    assert fast(3) == [(2, False)] * 3 + [(7, True)] * 6
    SETTINGS.__class__ = Computed
    assert fast(-1) == [(7, True)] * 9
