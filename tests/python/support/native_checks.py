"""Holds the Numba back end against the interpreter."""

import array
import copy
import math
import sys
import warnings
from typing import NamedTuple

import numpy as np

import pyhook


def compiled(function):
    """With no trial, so that the counters are exact, and a refusal is an error."""
    return pyhook.accelerate(function, backend="native", fallback=False)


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


def assert_agrees(fast, *arguments, falls_back=False, exact_warnings=True):
    """The same result or error, stores and warnings. `falls_back=None` allows either way."""
    expected = outcome(fast.__wrapped__, arguments)
    before = pyhook.stats(fast).fallbacks
    actual = outcome(fast, arguments)
    assert same(actual.result, expected.result), (arguments, actual.result, expected.result)
    assert same(actual.arguments, expected.arguments), (actual.arguments, expected.arguments)
    # docs/numba.md lists these as gaps.
    inexact = set() if exact_warnings else {"invalid value", "overflow encountered"}
    differing = (actual.warnings ^ expected.warnings) - inexact
    assert not differing, (arguments, actual.warnings, expected.warnings)
    if falls_back is not None:
        assert pyhook.stats(fast).fallbacks - before == falls_back, str(pyhook.explain(fast))
    return actual.result


def operations_interpreted(fast, *arguments):
    """The Python frames that a hit enters. Each operation that it leaves to Python has one."""
    arguments, events = tuple(map(_clone, arguments)), []
    previous = sys.getprofile()
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        fast(*arguments)
    finally:
        sys.setprofile(previous)
    return events.count("call")


def assert_native(fast, *arguments):
    """It agrees, and a hit leaves nothing to the interpreter."""
    assert_agrees(fast, *arguments)
    hits = pyhook.stats(fast).hits
    assert operations_interpreted(fast, *arguments) == 0
    assert pyhook.stats(fast).hits == hits + 1


def check(function, *calls):
    """Each call agrees with the interpreter, and runs in compiled code."""
    fast = compiled(function)
    for arguments in calls:
        assert_agrees(fast, *arguments)
    return fast
