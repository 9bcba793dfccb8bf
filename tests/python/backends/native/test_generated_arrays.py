"""Generated array programs against NumPy: shapes, strides, broadcasts, overlaps and dtypes."""

import os
import random
import traceback
import warnings

import numpy as np
import pytest
from native_checks import QUICK, compiled, each_exit, with_forced_exits, with_settings

from pyhook.backends.native.library.numpy import contention
from pyhook.backends.native.specialise.builder import Builder

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "24"))
FAILURES = (
    (), ("overlap", "shape", "layout"), ("overlap",), ("overlap", "shape", "late warning"),
    ("threads",),
)  # fmt: skip
DTYPES = "f8", "f8", "f8", "f4", "f4", "i8", "i4", "i2", "u1", "?", "c16", "c16", "c8"
EXACT = (
    "({} + {})", "({} - {})", "({} * {})", "({} / {})", "({} * s)", "(2 - {})", "({} ** 2)",
    "abs({})", "np.sqrt(abs({}))", "np.maximum({}, {})", "np.minimum({}, 1)", "helper({}, {})",
    "np.where({} > {}, {}, 3)", "({} <= {})", "np.clip({}, 0, 2)", "{}.astype(np.float32)",
    "{}.astype(np.int16)", "np.floor({} * 0.75)", "np.isnan({} * 1.0)", "np.logical_and({}, {})",
    "({}.astype(int) // 3)", "({}.astype(np.int8) % 5)", "({}.astype(int) >> 1)", "{}.copy()",
    "({} - {}.max(axis=-1, keepdims=True))", "({} + np.min({}, axis=0))", "{}[::-1]", "{}.T.T",
    "({} * ({} > 0).sum())", "np.add({}, {})", "({} + a[..., :1])", "({} + a[0])",
    "np.flip({} + a, 0)", "np.roll({} + a, -4, axis=-1)", "r[({} > 0) * -1]", "({} + {}.size)",
    "np.cumsum({} + a, axis=0)", "({} + a).cumsum(-1)", "np.maximum.accumulate({} + a, axis=-1)",
    "({} * 1j)", "({} + 0j).imag", "np.conj({} + 1j)", "({} != {})", "(-{})",
    "({} + np.arange(1, len(r) + 1))", "({} * np.mgrid[2:4, 0:len(r)][1, 0])",
)  # fmt: skip
ROUNDED = (
    "{}.sum()", "np.sum({}, axis=0)", "{}.sum(-1)", "{}.mean(axis=-1, keepdims=True)", "{}.mean()",
    "np.std({}, axis=0)", "{}.var()", "np.linalg.norm({}, axis=-1)", "np.exp({} * np.float32(0.1))",
    "np.sin({} * 1.0)", "np.log({} * 1.0)", "({} * 1.0) ** 3", "({} * 1.0) ** -1.5", "{}.max()",
    "({} * 1.0) ** s", "({} * 1.0) @ (r * 1.0)", "np.any({}, axis=-1)", "({} > 1).all()", "{}",
    "np.count_nonzero({})", "np.outer(r, r) * {}.min()", "{}.sum(axis=(0, -1))", "{}.reshape(-1)",
    "{}[None] + a[:3, None]", "{}.argmax(axis=0)", "{}.transpose() + 1",
    "np.diff({})", "np.diff({}, axis=0) * 2", "a[{} + b > 1]", "({} + a)[b > 0].sum()",
    "({} * 1.0) @ np.add.outer(r, r[:3] * 1.0)", "np.dot(r * 1.0, ({} + a).T)",
    "np.flip({})", "r[({} + a).astype(int)]", "np.cumsum({})", "np.cumprod({} > 0, axis=-1)",
    "np.exp({} * 0.1j)", "np.multiply.accumulate({} * 0.5)", "np.mgrid[-s:s:5j, 1:len(r)] * s",
    "np.ogrid[s:9:0.75, :len(a):2][0] + r", "np.median({})", "np.percentile({} * 1.0, (s, 90))",
    "a.reshape(len(a), -1)[({} > 0) * -1, (r > 1) * 1]",
)  # fmt: skip
STATEMENTS = (
    "{t} = {e}", "{t} = {e}", "{t} = {e}", "{v} += {e}", "{v} *= {e}", "{v}[...] = {e}",
    "{v}[1:] = ({e} + a)[:-1]", "{v}[..., :-1] = a[..., 1:] + b[..., :-1] * 2", "{t} = {v}",
    "{v}[1:] -= b[:-1]", "np.multiply({e}, {e}, out={v})", "{v}[{v} > 1] = 0", "a[0] = s",
    "{v}[::-1] = {v}", "for _ in range(2): {t} = {e} + a", "if s > 1: {t} = {e} + b",
    "{t} = np.sort({e} + a) * 2 + {e}", "{e}", "a[..., 0] += b[..., -1] * r[0]",
    "a[b > 0] = b[b > 0] * 2", "a[{e} + b > 1] = 1", "np.maximum({e} + b, 0, out={v})",
    "for i in range(3): w = np.sort(a) + {e}; w = w * 2 + b; a[...] = w > i", "{t} = pair({e})[1]",
)  # fmt: skip


def helper(x, y):
    doubled = x * 2
    doubled += x
    return doubled + y


def pair(x):
    first = np.sort(x) * 2
    return first, first + x


def _program(rng):
    names = ["a", "b"]

    def filled(form, depth):
        return form.format(*(expression(depth) for _ in range(form.count("{}"))))

    def expression(depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice([*names, *names, "r", "c"])
        return filled(rng.choice(EXACT), depth - 1)

    lines = []
    for _ in range(rng.randint(1, 4)):
        form, fresh = rng.choice(STATEMENTS), rng.choice("tu")
        while "{e}" in form:
            form = form.replace("{e}", expression(2), 1)
        lines.append(form.format(t=fresh, v=rng.choice(names)))
        if lines[-1].startswith(f"{fresh} =") and fresh not in names:
            names.append(fresh)
    if rng.random() < 0.3:  # The traceback has to show all the variables.
        lines.append("r[0 if s < 3 else 9999]")
    lines.append(f"return {filled(rng.choice(ROUNDED), 1)}, {filled(rng.choice(ROUNDED), 1)}")
    return "def program(a, b, r, c, s):\n" + "".join(f"    {line}\n" for line in lines)


def _laid_out(rng, values, layout):
    if layout == "F":
        return np.asfortranarray(values)
    if layout == "C":
        return values
    steps = [rng.choice([1, 2, -1]) for _ in values.shape]
    room = np.zeros([2 * size + 1 for size in values.shape], values.dtype)
    view = room[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, values.shape))]
    view[...] = values
    return view


def _arguments(seed, rank, dtypes, most):
    """The same each time, with the same memory shared."""
    rng, draws = random.Random(seed), np.random.default_rng(seed)
    sizes = (2, 3, 5, 8, 17, most) if seed % 8 < 5 else (0, 1, 1, 2, 4, most)
    shape = [rng.choice(sizes) for _ in range(rank)]
    if seed % 8 == 0:
        shape[rng.randrange(rank)] = most
    while np.prod(shape) > 40 * most:
        shape[rng.randrange(rank)] = 3
    layouts = rng.choice(["C", "C", "C", "F", "CF", "S", "CFS"])

    def array(shape, dtype):
        values = np.asarray(draws.integers(-6, 9, shape) / 2)
        values = values + draws.integers(-4, 5, shape) * 0.5j if dtype[0] == "c" else values
        if dtype[0] in "fc" and values.size and rng.random() < 0.08:
            values.flat[rng.randrange(values.size)] = rng.choice([np.nan, np.inf, -0.0, 3e38])
        values = values.astype(int) if dtype[0] not in "fc" else values
        return _laid_out(rng, values.astype(dtype), rng.choice(layouts))

    a, b = array(shape, dtypes[0]), array(shape, dtypes[1])
    if dtypes[0] == dtypes[1] and rng.random() < 0.4:
        both = array([shape[0] + 1, *shape[1:]], dtypes[0])
        a, b = rng.choice([(both[1:], both[:-1]), (both[:-1], both[1:]), (a, a), (a, a[::-1])])
    elif rng.random() < 0.15:
        b = b[:1]
    is_part = a.size and dtypes[0] == dtypes[2] and rng.random() < 0.3
    r = a[(0,) * (rank - 1)] if is_part else array(shape[-1:], dtypes[2])
    return a, b, r, array([*shape[:-1], 1], dtypes[3]), rng.choice([0.5, 2.5, 3.0])


def _outcome(function, arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            results = function(*arguments)
        except (ValueError, IndexError, OverflowError, TypeError) as error:
            results, frames = error, traceback.walk_tb(error.__traceback__)
            found = next(x for x, _ in frames if x.f_code.co_name == "program").f_locals
            arguments = (*arguments, *(found[name] for name in "tuw" if name in found))
    return results, arguments, {" ".join(str(each.message).split()[:2]) for each in caught}


def _order(array):
    moving = [axis for axis, size in enumerate(array.shape) if size > 1 and array.size]
    return sorted(moving, key=lambda axis: abs(array.strides[axis]))


def _assert_same(actual, expected):
    for one, other in zip(actual[1], expected[1], strict=True):
        for x, y in (np.real(one), np.real(other)), (np.imag(one), np.imag(other)):
            assert np.array_equal(x, y, equal_nan=True)
            assert np.array_equal(np.signbit(x) | (x != x), np.signbit(y) | (y != y))
    assert actual[2] == expected[2]
    if isinstance(expected[0], Exception) or isinstance(actual[0], Exception):
        assert repr(actual[0]) == repr(expected[0])
        return
    for one, other in zip(actual[0], expected[0], strict=True):
        assert (type(one), one.dtype, one.shape) == (type(other), other.dtype, other.shape)
        assert _order(one) == _order(other)
        if other.dtype.kind not in "fc":
            assert np.array_equal(one, other)
            continue
        tolerance = 1e-3 if other.real.dtype.itemsize < 8 else 1e-9
        with np.errstate(all="ignore"):
            scale = np.max(np.abs(other / 2), where=np.isfinite(other), initial=1)
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance * float(scale))


def _case(seed):
    """A program that NumPy accepts for some arguments, and a maker of arguments."""
    rng = random.Random(seed)
    while True:
        source, rank, space = _program(rng), rng.choice([1, 2, 2, 2, 3, 4]), {}
        dtypes = [rng.choice(DTYPES)] * 4 if rng.random() < 0.6 else rng.choices(DTYPES, k=4)
        most = rng.choice([6, 70, 70, 1100])
        exec(source, globals(), space)

        def make(call, rank=rank, dtypes=dtypes, most=most):
            return _arguments(8 * seed + call, rank, dtypes, most)

        results = _outcome(space["program"], make(0))[0]
        if not isinstance(results, Exception) and max(x.size for x in results) < 200_000:
            print(source, dtypes, rank)
            return space["program"], make


@pytest.mark.costly
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_generated_program_gives_numpys_results_stores_and_warnings(seed, monkeypatch):
    """Most are compiled as if some of their checks had failed before."""
    failed, has_failed = FAILURES[seed % len(FAILURES)], Builder.has_failed
    monkeypatch.setattr(Builder, "has_failed", lambda b, x: x in failed or has_failed(b, x))
    monkeypatch.setattr(contention, "is_contended", lambda _: "threads" in failed)
    program, make = _case(seed)
    fast = compiled(program)
    for call in (0, *range(8), 0):
        print(call, [(x.shape, x.strides) for x in make(call)[:4]])
        _assert_same(_outcome(fast, make(call)), _outcome(program, make(call)))


@pytest.mark.costly
@pytest.mark.parametrize("seed", range(2000, 2000 + SEEDS // 4))
def test_a_generated_program_from_a_profile(seed):
    """Its frames are real when compiled code takes over, and it is compiled again after exits."""
    program, make = _case(seed)
    fast = with_settings(program, QUICK._replace(warm_up=100, profiles_first=True))
    for call in (0,) * 12 + tuple(range(8)) * 3:
        _assert_same(_outcome(fast, make(call)), _outcome(program, make(call)))


@pytest.mark.costly
@pytest.mark.parametrize("seed", range(1000, 1000 + SEEDS // 4))
def test_each_exit_of_a_generated_program(seed):
    program, make = _case(seed)
    fast, expected = with_forced_exits(program), _outcome(program, make(0))
    for actual in each_exit(lambda: _outcome(fast, make(0))):
        _assert_same(actual, expected)
