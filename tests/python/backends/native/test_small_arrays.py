"""The operations on small arrays that have a native form: their results, and that they are used."""

import numpy as np
import pytest
from native_checks import assert_agrees, assert_native, compiled, exits

import pyhook

NAN, INF = float("nan"), float("inf")
FLOAT_ROWS = (
    [], [2.5], [1, 1, 0, 0], [0.1] * 10, [3, NAN, -1, NAN], [INF, -INF, 1], [INF, INF],
    [-0.0, 0.0, -0.0], [0.0, -0.0, -1], [3e38, 3e38], [-2, -7, -1e-40, -7, 5], range(3000),
)  # fmt: skip


def _rows(dtype):
    if np.dtype(dtype).kind == "f":
        rows = FLOAT_ROWS
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        rows = ([], [7], [1, 1, 0, 0], [high] * 2, [low] * 3, [5, high, low, 100, high], [3] * 3000)
    return [np.array(row, dtype) for row in rows]


def _reduce(a, which):
    if which == 0:
        return np.argmin(a), a.argmax(), a.min(), np.max(a)
    if which == 1:
        return a.any(), np.all(a), np.count_nonzero(a), (a > 1).sum()
    if which == 2:
        return np.median(a)
    if which == 3:
        return a.var()
    if which == 4:
        return a.prod()
    ordered = np.sort(a)
    a.sort()
    return ordered


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.uint64])
def test_reductions_and_sorting(dtype):
    fast = compiled(_reduce)
    wide = np.random.default_rng(0).integers(0, 9, 24).astype(dtype)
    for which in range(6):
        assert_native(fast, wide[: 11 + which % 2].copy(), which)
        assert_native(fast, wide[:12].copy(), which)
        for row in _rows(dtype):
            assert_agrees(fast, row, which)


def test_a_reversed_row():
    fast = compiled(_reduce)
    for which in range(6):
        assert_native(fast, np.array([4.0, 1, 9, 0, 1, 3, 9, 5, 2])[::-2], which)


def test_a_variance_is_numpys_to_the_last_bit():
    fast = compiled(lambda a, n, m: (a[0, : n * m].std(), np.var(a[:n, :m]), a[:n, :m].var(axis=1)))
    for grid in (np.full((22, 500), 0.1), np.random.default_rng(0).random((22, 500)) + 1e6):
        for n, m in ((1, 1), (2, 3), (3, 3), (2, 9), (11, 13), (22, 23)):
            assert repr(fast(grid, n, m)) == repr(fast.__wrapped__(grid, n, m))
            assert_native(fast, grid, n, m)


def _select(a, x, which):
    if which == 0:
        return a < x, x <= a, a == x, a != x, ~(a > x) & (a >= 1) | np.isnan(a) ^ np.isinf(a)
    if which == 1:
        return np.clip(a, 1, x), np.maximum(a, x), np.clip(x, 0, 2), a.clip(x, 3)
    if which == 2:
        return np.where(a, x, a * 2), np.where(np.isfinite(a), 1, 0.5)
    if which == 3:
        return abs(-a) ** 2 * x - a
    return a.astype(np.int16), (a + a).astype(bool), a.astype("f4")


@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [
        (np.float32, (2.0, 0.1, 1e300, NAN, -0.0, -INF)),
        (np.uint8, (2, -1, 300)),
        (np.int64, (np.uint64(2), np.uint64(2**63))),
    ],
)
def test_comparisons_choices_and_conversions(dtype, numbers):
    fast = compiled(_select)
    for which in range(5):
        assert_native(fast, np.arange(5).astype(dtype), numbers[0], which)
        for row in _rows(dtype):
            for x in numbers:
                assert_agrees(fast, row[:10].copy(), x, which)


def test_comparing_with_a_nan_is_no_floating_point_error():
    fast = compiled(lambda a: (np.count_nonzero(a > 0.5), a.sum(), np.argmax(a)))
    with np.errstate(all="raise"):
        assert_agrees(fast, np.array([1, NAN] * 40))


@pytest.mark.parametrize(
    "function",
    [lambda a: np.where(a < 5, a * a, 1 / a), lambda a: np.where(a * a > 1, 2, 2).sum()],
)
def test_an_operand_that_does_not_affect_the_result_still_warns(function):
    fast = compiled(function)
    assert_native(fast, np.array([1.0, 9.0]))
    for last in (1e200, 0.0):
        assert_agrees(fast, np.array([1.0, last]))


def test_an_image_filter_never_calls_numpy():
    def smooth(image):
        out = np.zeros(image.shape)
        for i in range(1, image.shape[0] - 1):
            for j in range(1, image.shape[1] - 1):
                window = image[i - 1 : i + 2, j - 1 : j + 2]
                third = np.sort(window.ravel())[2] if np.any(window > 200) else window.flatten()[2]
                out[i, j] = np.median(window) + third + np.abs(window.astype(int) - 99).sum()
        return out

    assert_native(compiled(smooth), np.random.default_rng(0).integers(0, 256, (6, 7), np.uint8))


def test_reductions_along_an_axis():
    def nearest(centres, point):
        gaps = ((centres - point) ** 2).sum(axis=1)
        return np.argmin(gaps), np.median(centres, axis=0), np.argmax(centres > 0.5, axis=-1)

    fast, rng = compiled(nearest), np.random.default_rng(0)
    assert_native(fast, rng.random((5, 3)), rng.random(3))
    for shape, size in (((0, 3), 3), ((2, 0), 0), ((2, 3), 1), ((2, 3), 2)):
        assert_agrees(fast, rng.random(shape), rng.random(size))
    assert_agrees(fast, np.array([[1, 2], [NAN, 3]]), np.ones(2))


def test_ravel_shares_memory_exactly_where_numpy_does():
    def mark(a, rows, columns):
        part = a[:rows, :columns]
        flat, copy = part.ravel(), part.copy()
        flat[:1] = copy[:1] = -1
        return flat, copy, part.T.flatten()

    fast = compiled(mark)
    assert_native(fast, np.arange(12).reshape(3, 4).copy(), 2, 4)
    for rows, columns in ((1, 2), (2, 2), (2, 1), (0, 2), (2, 0)):
        assert_agrees(fast, np.arange(12).reshape(3, 4).copy(), rows, columns)


def test_the_median_of_any_size_until_numpy_takes_over():
    fast, rng = compiled(lambda a: np.median(a)), np.random.default_rng(0)
    for size in (*range(1, 60), 511, 512):
        for row in (rng.integers(-2, 3, size), rng.permutation(size), np.arange(size)):
            assert_native(fast, row)
    assert exits(fast) == "none"
    assert_agrees(fast, np.arange(513))
    assert exits(fast) != "none"


def test_a_result_has_the_memory_order_that_numpy_gives_it():
    fast, cube = compiled(lambda a: (a > 1, a * 2.0)), np.arange(24).reshape(2, 3, 4)
    for a in (cube, cube[::-1], cube.transpose(1, 0, 2), np.broadcast_to(cube[0], (2, 3, 4))):
        assert [x.strides for x in fast(a)] == [x.strides for x in fast.__wrapped__(a)]
    assert pyhook.stats(fast).fallbacks == 0


@pytest.mark.parametrize("shape", [(2, 3), (3, 7), (8, 8), (11, 9), (4, 21), (1, 100)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_short_sums_are_numpys_to_the_last_bit(shape, dtype):
    def sums(m):
        rows = m.sum(axis=1), np.mean(m, axis=0), np.linalg.norm(m, axis=1)
        return m[0].sum(), (m * m).sum(), m[0].mean(), m[:, 0].sum(), [x.tolist() for x in rows]

    fast, rng = compiled(sums), np.random.default_rng(0)
    for _ in range(50):
        assert_agrees(fast, rng.normal(size=shape).astype(dtype), is_exact=True)
    assert exits(fast) == "none"
