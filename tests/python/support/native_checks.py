"""Holds the native back end against the interpreter."""

import array
import copy
import gc
import itertools
import math
import sys
import threading
import warnings
import weakref
from typing import NamedTuple

import numpy as np

import pyhook
from pyhook.backends.native import NativeBackend, _runtime
from pyhook.backends.native.unit import Settings

QUICK = Settings(warm_up=2000, profiles_first=False, is_strict=True)


def with_settings(function, settings):
    """With no trial, so that the counters are exact, and a refusal is an error."""
    made = weakref.WeakSet()

    class Backend(NativeBackend):
        def __init__(self):
            super().__init__()
            self.settings = settings
            made.add(self)

    fast = pyhook.accelerate(function, backend=Backend, fallback=False)
    fast.backends = made
    return fast


def define_run(names, source):
    """The function `run` of this source, which has a copy of the names as its globals."""
    space = dict(names)
    exec(source, space)
    return space["run"]


def steps(fast):
    """How many have run outside compiled code."""
    return sum(unit.kernel.clock for backend in fast.backends for unit in backend.units)


def compiled(function):
    return with_settings(function, QUICK)


def with_forced_exits(function):
    return with_settings(function, QUICK._replace(forces_exits=True))


def each_exit(run, most=400):
    """Calls `run` with the first check that it comes to failing, then the second, and so on."""
    for count in range(1, most):
        _runtime.force_exit(count)
        try:
            result = run()
        finally:
            left = _runtime.force_exit(-1)
        yield result
        if left > 0:
            assert count > 1, "no exit was taken"
            return


def assert_exits_agree(function, *arguments, tracked=(), fast=None):
    """Each exit gives the interpreter's outcome, and leaks no reference to what is tracked."""
    fast, expected = fast or with_forced_exits(function), outcome(function, arguments)

    def count_after_exits():
        for actual in each_exit(lambda: outcome(fast, arguments)):
            assert same(actual[:2], expected[:2]), (actual, expected)
            assert actual.warnings == expected.warnings
        del actual
        if tracked:
            gc.collect()
        return list(map(sys.getrefcount, tracked))

    _runtime.force_exit(0)  # This call may compile, but retires nothing.
    outcome(fast, arguments)
    # A profile or a compile takes its references once, and a leak in every round.
    rounds = itertools.pairwise(count_after_exits() for _ in range(4 if tracked else 1))
    assert any(all(map(int.__le__, later, earlier)) for earlier, later in rounds) or not tracked
    assert pyhook.stats(fast).fallbacks == 0


def run_in_threads(work, count):
    """They take very short turns."""
    threads = [threading.Thread(target=work) for _ in range(count)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)


def generic_lines(fast):
    return pyhook.explain(fast).notes["generic operations"]


def settle(fast, *arguments, most=400):
    """Calls it until a profile has been compiled, and a few calls in a row take no exit."""
    assert_agrees(fast, *arguments)
    quiet = 0
    for _ in range(most):
        before = exits(fast), generic_lines(fast)
        assert_agrees(fast, *arguments)
        is_quiet = before == (exits(fast), generic_lines(fast)) and "profile" not in before[1]
        if (quiet := quiet + 1 if is_quiet else 0) == 12:
            break
    return fast


def profiled(function, *arguments, **settings):
    """Compiled from a profile of these arguments."""
    chosen = QUICK._replace(warm_up=200, profiles_first=True, **settings)
    return settle(with_settings(function, chosen), *arguments)


def assert_stays_compiled(fast, *arguments, most=300):
    """In the end, a call runs no step outside compiled code."""
    for _ in range(most):
        before = steps(fast)
        assert_agrees(fast, *arguments, is_exact=True)
        if steps(fast) == before > 0:
            return
    raise AssertionError(str(pyhook.explain(fast)))


def starts_typed(fast):
    """If so, a hit never comes to the helpers that were compiled on their own before it."""
    units = [unit for backend in fast.backends for unit in backend.units]
    starts = [unit.installed.get((unit.script, -1)) for unit in units]
    return bool(starts) and all(each and not each.generic_sites for each in starts)


def assert_typed(function, *arguments, tracked=()):
    """From a profile, it has no generic form and takes no exit. Each exit would be right too."""
    fast = profiled(function, *arguments)
    before = exits(fast)
    assert_agrees(fast, *arguments, is_exact=True)
    assert generic_lines(fast) == "none" or starts_typed(fast), generic_lines(fast)
    assert exits(fast) == before
    forced = profiled(function, *arguments, forces_exits=True)
    assert_exits_agree(function, *arguments, tracked=tracked, fast=forced)
    return fast


def exits(fast):
    return pyhook.explain(fast).notes["exits to the interpreter"]


def same(left, right):
    """Equal in type and in value, but for floating-point rounding."""
    if type(left) is not type(right):
        return False
    if isinstance(left, (tuple, list, array.array)):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, np.ndarray):
        alike = (left.dtype, left.shape) == (right.dtype, right.shape)
        return alike and all(map(same, np.asarray(left).flat, np.asarray(right).flat))
    if isinstance(left, (complex, np.complexfloating)):
        return same(left.real, right.real) and same(left.imag, right.imag)
    if isinstance(left, (float, np.floating)):
        if math.isnan(left) or math.isnan(right):
            return math.isnan(left) and math.isnan(right)
        tolerance = 1e-5 if isinstance(left, np.float32) else 1e-12
        signs_agree = math.copysign(1, left) == math.copysign(1, right)
        return signs_agree and math.isclose(left, right, rel_tol=tolerance)
    if isinstance(left, BaseException):
        return left.args == right.args
    return bool(left == right)


class Outcome(NamedTuple):
    result: object  # or the exception
    arguments: tuple
    warnings: frozenset


def _clone(value):
    """Unlike `deepcopy`, this keeps an array's strides and flags."""
    if type(value) is not np.ndarray or (value.flags.c_contiguous and value.flags.writeable):
        return copy.deepcopy(value)
    if value.base is None:
        clone = value.copy(order="K")
    else:
        base = value.base.copy(order="K")
        offset = value.ctypes.data - value.base.ctypes.data
        clone = np.ndarray(value.shape, value.dtype, base.ravel(order="K"), offset, value.strides)
    clone.flags.writeable = value.flags.writeable
    return clone


def outcome(function, arguments):
    arguments = tuple(map(_clone, arguments))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments)
        except pyhook.CompileError:
            raise
        except Exception as error:
            result = error
    # Such as "overflow encountered"; NumPy goes on to name the operation.
    told = frozenset(" ".join(str(each.message).split()[:2]) for each in caught)
    return Outcome(result, arguments, told)


def assert_agrees(fast, *arguments, is_exact=False):
    """The same result or error, stores and warnings, from a call that starts in compiled code."""
    expected = outcome(fast.__wrapped__, arguments)
    before = pyhook.stats(fast).fallbacks
    actual = outcome(fast, arguments)
    assert same(actual.result, expected.result), (arguments, actual.result, expected.result)
    assert not is_exact or repr(actual.result) == repr(expected.result), arguments
    assert same(actual.arguments, expected.arguments), (actual.arguments, expected.arguments)
    assert actual.warnings == expected.warnings, (arguments, actual.warnings, expected.warnings)
    assert pyhook.stats(fast).fallbacks == before, str(pyhook.explain(fast))
    return actual.result


def assert_native(fast, *arguments):
    """It agrees, and a hit neither exits nor calls a function written in Python."""
    assert_agrees(fast, *arguments)
    arguments, events = tuple(map(_clone, arguments)), []
    hits, before, previous = pyhook.stats(fast).hits, exits(fast), sys.getprofile()
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        fast(*arguments)
    finally:
        sys.setprofile(previous)
    assert "call" not in events and exits(fast) == before, str(pyhook.explain(fast))
    assert pyhook.stats(fast).hits == hits + 1


def check(function, *calls):
    """Each call agrees with the interpreter, and runs in compiled code."""
    fast = compiled(function)
    for arguments in calls:
        assert_agrees(fast, *arguments)
    return fast
