"""Whole-array code on arrays too large for plain loops: what is fused, and that it is right."""

import ctypes
import itertools
import math
import os
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_exits_agree,
    assert_native,
    compiled,
    exits,
    generic_lines,
    outcome,
    same,
    with_settings,
)

from pyhook.backends.native.codegen import vectors
from pyhook.backends.native.ir.emitter import Emitter
from pyhook.backends.native.ir.graph import Block
from pyhook.backends.native.ir.vectors import Formula
from pyhook.backends.native.library.numpy import elementwise

NAN, INF = float("nan"), float("inf")
RNG = np.random.default_rng(0)
# Quarters are added and multiplied exactly, in any order.
GRID, OTHER = (each.copy() for each in RNG.integers(1, 40, (2, 19, 37)) / 4)
ROW = GRID[3].copy()
PICKS = RNG.integers(-37, 37, 550)


def _scaled(x, by=2):
    y = x * by
    y += 1
    return y


def statements(a, b):
    t = _scaled(a) - b
    u = t
    u *= _scaled(t, by=a)
    t[t < 50] = 0
    return t is u, np.where(a > b, u, -t), t.shape


def stencil(a, b):
    for _ in range(3):
        around = a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]
        a[1:-1, 1:-1] += 0.25 * (around - b[1:-1, 1:-1])


def overlaps(a, b):
    a -= a[0]
    a[:, 1:] = a[:, :-1]
    a[::-1] += a
    b[:19, :19] = b[:19, :19].T * 2
    np.subtract(b[1:], b[:-1], out=b[1:])


def broadcasts(a, b):
    return a * b[0] + b[:, :1], (a[:, None, :3] - b[None, :, :3]) ** 2, np.add.outer(a[0], b[:, 0])


def folds(a, b):
    t = a / 4
    return t.sum(), (t * b).max(axis=0), t.min(-1, keepdims=True), (a > b).any(1), (a > 3).sum()


def moments(a, b):
    cube = a[:, :, None] * b[0]
    return cube.mean(axis=(0, 2)), cube.std(axis=0), np.linalg.norm(a - b), np.var(a)


def integers(a, b):
    n = (a * 4).astype(np.int16) - 20
    return n // 3, n % 7, n >> 2, ~n & 5, (n**3).astype(np.uint8), np.clip(n, -3, 4) / b


def masks(a, b):
    a[a > b] = b[a > b] * 2
    b[b < 2] = -1
    return a[b > 5], a[0][(b * 3).astype(int)]


def shifts(a, b):
    return np.roll(a, 2, 0) + np.roll(b, -40, axis=1), np.diff(a * b), np.flip(a, 1) - b


def shapes(a, b):
    return a.reshape(37, -1) + b.T.copy(), a.reshape((19, 1, 37)).transpose(2, 1, 0)[..., 0] * 2


def products(a, b):
    return a @ b.T, (a * 2) @ b[0], a[:, 0] @ b, a[:, 1].dot(b[:, 2]), a.reshape(19, 1, 37) @ b.T


def small_systems(a, b):
    m, v = a[:3, :3] @ b[:3, :3], b[0, :3]
    return np.linalg.solve(m, v), np.linalg.solve(m, b[:3]), np.linalg.inv(m), np.cross(v, a[1, :3])


def running(a, b):
    totals = np.cumsum(a * b), a.cumsum(0), np.cumsum(a.T.copy(), axis=-1), (a > b).cumsum(axis=1)
    return totals, np.cumprod(a / 4, 1), np.minimum.accumulate(a), np.maximum.accumulate(a - b, 1)


def grids(a, b):
    y, x = np.mgrid[: len(a), 2 : 2 + a.shape[1]]
    column, row = np.ogrid[-1:1:19j, 0.5:19:0.5]
    return a * x - y, b + column * row, np.arange(9, -9, -2), np.mgrid[:1:4j], np.mgrid[3:9]


def ranks(a, b):
    low, high = np.percentile(a * b, [2, 98])
    return low, high, np.median(a), np.median(b[:, 1:] / 3), np.quantile(a.T, (0, 0.3, 1))


def points(a, b):
    rows, columns = np.mgrid[:19, :37]
    return a[(b * 2).astype(int) % 19, columns] + b[rows[:, :1], -columns[0]]


def complex_numbers(a, b):
    z = a + 1j * b
    w = np.where(a > b, z**2, -z.conj()) / (z[0] - 0.1)
    far = abs(w) > 9
    w[far] = w[far] * z[far]
    z[~far] = 2j
    return w, z.real - w.imag, z[:2, :3] @ z[:3, :2], z @ z.T, z.astype(np.complex64) == 2j


PROGRAMS = (
    statements, stencil, overlaps, broadcasts, folds, moments, integers, masks, shifts, shapes,
    products, small_systems, running, ranks, points, grids, complex_numbers,
)  # fmt: skip


@pytest.mark.parametrize("program", PROGRAMS)
def test_it_never_calls_numpy(program):
    fast = compiled(program)
    assert_native(fast, GRID, OTHER)
    assert (generic_lines(fast), exits(fast)) == ("none", "none")
    for last in (NAN, INF, 1e308, 0.0) if program not in (small_systems, moments) else (NAN,):
        odd = GRID.copy()
        odd[-1, -1] = odd[0, 0] = last
        actual, expected = outcome(fast, (odd, OTHER)), outcome(program, (odd, OTHER))
        assert same(actual, expected), last


@pytest.mark.costly
@pytest.mark.parametrize("program", PROGRAMS)
def test_each_exit(program):
    assert_exits_agree(program, GRID, OTHER)


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32])
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_the_end_of_a_row_stores_no_further(wide, dtype):
    def function(out, a, n):
        out[:, :n] = a[:, :n] > 0

    fast, a = compiled(function), np.ones((9, 80), wide)
    for n in range(20, 60):
        fast(out := np.zeros(a.shape, dtype), a, n)
        assert out[:, :n].all() and not out[:, n:].any()
    assert exits(fast) == "none"


@pytest.mark.parametrize("wide", ["float", "double"])
def test_a_mask_that_outlives_a_call_covers_only_the_row(wide):
    """With AVX-512, LLVM has spilled such a mask with more lanes set than the vector has."""
    if not vectors.has_routine("sin", 1):
        pytest.skip("there is no vector library")
    e = Emitter(Block())
    sine = e.call("sin", wide, e.emit("element", wide, detail=0))
    stores = [(1, e.cast("zext", e.binary("fcmp ogt", sine, 0), "i8"))]
    formula = Formula(e.block.ops, 2, [], stores, e.const(0, "i1"))
    code = vectors._compiled(vectors._LoopWriter(formula, False).write())
    loop = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(code.address)
    source = np.ones(99, wide.replace("float", "single"))
    for count in range(1, 34):
        out = np.full(99, 7, np.uint8)
        slots = np.array([source.ctypes.data, 0, -1, out.ctypes.data, 0, -1])
        loop(slots.ctypes.data, 0, 1, count)
        assert out.tolist() == [1] * count + [7] * (99 - count)


def _peak(function, *arguments):
    function(*arguments)
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_no_temporary_is_made_across_statements_and_helpers():
    def update(a, b):
        gap = _scaled(a) - b
        size = np.abs(gap).sum()
        a -= gap * gap / size

    a = np.ones(100_000)
    assert _peak(compiled(update), a, a + 1) < a.nbytes / 10


def test_a_temporary_in_a_loop_is_used_again():
    def relax(a):
        for _ in range(9):
            a = a[::-1] * 0.5 + a * 0.25 + 1
        return a

    a, fast = np.arange(50_000.0), compiled(relax)
    assert np.array_equal(fast(a), relax(a))
    assert _peak(fast, a) < 2.1 * a.nbytes


def test_an_expression_is_worked_out_before_its_operand_changes():
    def function(a, b):
        t = a * 2
        a[0, 0] = -5
        u = t + a
        a += 1
        return t, u

    assert_native(compiled(function), GRID, OTHER)


def _variables_of_caller():
    return sorted(sys._getframe(1).f_locals)


def test_code_that_looks_at_the_frame_finds_a_fused_variable():
    def function(a, look):
        t = a * 2
        a += t
        return look()

    assert assert_agrees(compiled(function), GRID, _variables_of_caller) == ["a", "look", "t"]


def test_a_handler_finds_a_fused_variable():
    def function(a, i):
        t = a * 2
        try:
            a += t
            return a[i, 0]
        except IndexError:
            return t

    assert assert_agrees(compiled(function), GRID, 99).shape == GRID.shape


def test_a_value_that_nothing_uses_still_warns():
    def function(a):
        t = 1 / a
        t = a + 1
        return t

    fast = compiled(function)
    assert_native(fast, GRID)
    assert_agrees(fast, GRID * 0)


def _divide_in_place(a, b):
    a /= b


def test_a_store_that_warns_does_so_once_and_then_with_numpys_words():
    fast, messages = compiled(_divide_in_place), []
    for _ in range(3):
        with warnings.catch_warnings(record=True, action="always") as caught:
            fast(a := GRID.copy(), GRID * 0)
        assert np.isinf(a).all()
        messages += [str(each.message).removeprefix("divide by zero ") for each in caught]
    assert messages == [f"encountered in {x}" for x in ("array arithmetic", "divide", "divide")]


@pytest.mark.parametrize(
    "strictness",
    [lambda: np.errstate(all="raise"), lambda: warnings.catch_warnings(action="error")],
)
def test_an_error_in_a_store_leaves_what_numpy_leaves(strictness):
    def function(a, b):
        a[:] = 1 / b + 1

    fast, b = compiled(function), np.arange(-9000.0, 1)
    fast(b * 0, b - 1)
    with strictness(), pytest.raises((FloatingPointError, RuntimeWarning)):
        fast(a := b * 0, b)
    assert not a.any()


def test_nans_and_ignored_errors_stay_in_compiled_code():
    fast = compiled(lambda a: np.where(a > 2, np.maximum(a, 3), 1 / a) + a.sum())
    a = np.array([NAN, 0.0, 5.0] * 200)
    with np.errstate(all="ignore"):
        assert_native(fast, a)
    assert_native(fast, a + 1)


@pytest.mark.parametrize("error", ["divide", "over", "under", "invalid"])
def test_each_setting_of_errstate_is_heeded(error):
    fast, a = compiled(lambda a, b: a / b), np.ones(600)
    x, y = {"divide": (1, 0), "over": (1e300, 1e-300), "under": (1e-300, 1e300)}.get(error, (0, 0))
    for mode in ("ignore", "warn", "raise"):
        with np.errstate(**{"all": "ignore", error: mode}):
            assert_agrees(fast, a * x, a * y)


def test_zeros_keep_numpys_signs():
    def function(a):
        return np.maximum(a, 0), np.minimum(-0.0, a), np.clip(a, 0, 1), a**0.5, a**1.5, a.sum()

    fast = compiled(function)
    for zeros in ([0.0, -0.0], [-0.0, -0.0]):
        assert_agrees(fast, np.array(zeros * 270))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("formula", ["abs(z)", "z * w", "w / z", "z / w", "np.exp(z)"])
def test_complex_functions_have_numpys_special_cases(formula, dtype):
    fast = with_settings(eval(f"lambda z, w: {formula}"), QUICK._replace(warm_up=10**9))
    usual, huge = np.full(450, 0.3 - 2j, dtype), np.finfo(dtype).max / 1.1
    assert_native(fast, usual, usual)
    for parts in itertools.product((0.0, -0.0, 1.5, -INF, NAN, huge), repeat=2):
        with warnings.catch_warnings(record=True, action="always") as caught:
            z = np.full(450, complex(*parts), dtype)
            actual, count = fast(z, usual), len(caught)
            assert same(actual[-3:], fast.__wrapped__(z, usual)[-3:]) and len(caught) == 2 * count


def test_quantiles_are_numpys_to_the_last_bit():
    fast = compiled(lambda a, q: (np.median(a), np.percentile(a, q), np.quantile(a, [q / 100])))
    noise = RNG.standard_normal(30_001)
    for a in noise, noise[:2], np.sort(noise[1:]), noise.round() + 0, np.arange(9000.0) // 8999:
        for q in 0.0, 0.01, 37.7, 50.0, 99.995, 100.0:
            assert repr(fast(a, q)) == repr(fast.__wrapped__(a, q))
    assert exits(fast) == "none"
    for odd in NAN, INF, -0.0:
        assert_agrees(fast, np.append(noise.round()[:3000] + 0, [odd] * 9), 100.0)
    assert isinstance(assert_agrees(fast, noise[:999].copy(), 101.0), ValueError)


def test_a_result_lies_in_memory_as_numpys_does():
    fast = compiled(lambda a, b: (a * 2 + b, (a * b).sum(axis=1)))
    cube = np.arange(600.0).reshape(5, 10, 12)
    for a in (cube.T, cube.transpose(1, 2, 0), cube[::-1, :, ::2]):
        for b in (a, a.copy()):
            expected = fast.__wrapped__(a, b)
            assert [x.strides for x in fast(a, b)] == [x.strides for x in expected]
            assert same(fast(a, b), expected)


def test_a_position_out_of_range_and_a_singular_matrix_raise_numpys_errors():
    fast = compiled(lambda a, i: a[i] * 2)
    assert_native(fast, ROW, PICKS)
    assert isinstance(assert_agrees(fast, ROW[:-1].copy(), PICKS), IndexError)
    solve = compiled(lambda m, v: np.linalg.solve(m, v))
    with np.errstate(all="ignore"):
        assert isinstance(assert_agrees(solve, np.ones((2, 2)), np.ones(2)), np.linalg.LinAlgError)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sum_is_as_accurate_as_numpys(dtype):
    fast = compiled(lambda a, ones: (a.sum(), a[::2].sum(), (ones[:, None] * a[::9]).sum(1)[0]))
    a = RNG.random(400_001).astype(dtype) + 0.1
    for actual, terms in zip(fast(a, np.ones(9, dtype)), (a, a[::2], a[::9]), strict=True):
        exact = math.fsum(terms.tolist())
        assert abs(float(actual) - exact) <= np.spacing(dtype(exact))
    assert exits(fast) == "none"


_FUNCTIONS = """
    exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh cosh tanh
    arcsinh arctanh
"""
_FORMULAS = [
    *(f"np.{name}(x)" for name in _FUNCTIONS.split()),
    *("np.arccosh(y)", "np.arctan2(x, y)", "np.hypot(x, y)", "y ** x"),
    *(f"y ** {power}" for power in (3, 6, -2, 1.5, -1.5, -0.5, 2.5)),
]


@pytest.mark.costly
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("part", range(3))
def test_functions_are_within_five_ulps_and_have_numpys_special_cases(part, dtype):
    x, y = RNG.uniform(0.001, 0.999, 999).astype(dtype), RNG.uniform(1, 30, 999).astype(dtype)
    tiny, huge = np.finfo(dtype).tiny, np.finfo(dtype).max
    for formula in _FORMULAS[part::3]:
        function = eval(f"lambda x, y: {formula}")
        fast, exact = compiled(function), function(x.astype("g"), y.astype("g"))
        assert np.all(np.abs(fast(x, y) - exact) <= 5 * np.spacing(np.abs(exact).astype(dtype)))
        assert exits(fast) == "none", formula
        for special in (0.0, -0.0, 1, -1, -2, NAN, INF, -INF, 1000, tiny, huge):
            assert_agrees(fast, *[np.full(99, special, dtype)] * 2)


@pytest.mark.costly
@pytest.mark.parametrize("width", [16, 32])
def test_narrower_vectors(width, monkeypatch):
    if width > vectors.vector_bytes():
        pytest.skip("the processor lacks them")
    monkeypatch.setattr(vectors, "vector_bytes", lambda: width)
    monkeypatch.setattr(elementwise, "has_routine", vectors.has_routine.__wrapped__)
    for program in (
        folds,
        integers,
        masks,
        lambda a, b: np.exp(a[:2, :20].astype("f4")) + b[0, :20] > 9,
    ):
        assert_native(compiled(program), GRID, OTHER)


def _heavy(a):
    t = np.sqrt(a) / (a + 1)
    a *= t
    return t.sum(), t.sum(axis=0), t.sum(axis=1), t.max(), a


def _threads():
    return len(os.listdir("/proc/self/task"))


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    fast, a, found = compiled(_heavy), RNG.random((700, 1100)), []
    for count in (1, 2, 5):
        monkeypatch.setenv("PYHOOK_THREADS", str(count))
        found.append([each.tobytes() for each in fast(a.copy())])
    assert found[0] == found[1] == found[2] and exits(fast) == "none"
    for actual, expected in zip(fast(a.copy()), _heavy(a.copy()), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-12)
    a[-1, -1] = -1  # Any of the threads may come to it.
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        fast(a)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_ends_the_threads_and_both_processes_start_their_own(monkeypatch):
    monkeypatch.setenv("PYHOOK_THREADS", "3")
    fast, a = compiled(lambda a: (np.sqrt(a) / (a + 1)).sum()), RNG.random(1_000_000)
    expected = fast(a)
    if (child := os.fork()) == 0:
        try:
            before = _threads()
            os._exit(int(fast(a) != expected or _threads() != before + 2))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert fast(a) == expected
