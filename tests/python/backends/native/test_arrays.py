"""NumPy arrays in compiled code: indexing, views, layouts, stores and whole-array operations."""

import gc
import itertools
import random
import sys
import warnings

import numpy as np
import pytest
from native_checks import assert_agrees, check, compiled

import pyhook

GRID = np.arange(12.0).reshape(3, 4).copy()


def test_indices_wrap_once_and_are_checked():
    def swap(a, i, j):
        a[i, j], a[0][0] = a[0, 0], a[i][j]

    check(swap, *([GRID, i, j] for i in (-4, -3, 2, 3) for j in (-5, -1, 4, np.uint8(3))))


def test_an_index_that_is_no_integer_does_what_numpy_does():
    fast = check(
        lambda a, i: a[i], [GRID, True], [GRID, None], [GRID, np.array([2, 0])], [GRID, GRID > 5]
    )
    assert_agrees(fast, GRID, np.uint64(2**64 - 1))


def test_slices_match_pythons():
    bounds = (-(2**63), -5, -1, 0, 2, 9)
    calls = itertools.product([np.arange(4)], bounds, bounds, (-(2**63), -2, -1, 0, 1, 3))
    check(lambda a, i, j, step: (a[i:j], a[i:j:step], a[:j:step], a[i::step]), *calls)


def test_a_returned_view_shares_memory_and_an_argument_keeps_its_identity():
    a = GRID.copy()
    same, column = compiled(lambda a: (a, a[1:].T[2]))(a)
    column[:] = -1
    assert same is a and a[:, 2].tolist() == [2, -1, -1]


def _stencil(a):
    out = np.zeros_like(a)
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] = a[i, j] - a[i - 1, j]
    a[:1, :1] = 5
    return out, out.T[:1] * 2


def test_layouts():
    read_only = GRID.copy()
    read_only.flags.writeable = False
    fast = compiled(_stencil)
    for a in (GRID, read_only, GRID.T, GRID[::2, ::-1], GRID[:, 1:], np.zeros((0, 3)), GRID):
        assert_agrees(fast, a)


@pytest.mark.parametrize(
    "array",
    [
        GRID.astype(">f8"),
        np.zeros(97, np.uint8)[1:].view(np.float64).reshape(3, 4),
        np.ma.masked_less(GRID, 3),
        GRID.astype(object),
    ],
)
def test_an_array_with_no_typed_form_is_left_to_numpy(array):
    fast = compiled(lambda box: box[0][0, 0] + box[0][2, 3])
    fast([GRID])
    assert repr(fast([array])) == repr(compiled(fast.__wrapped__)([array]))
    assert repr(fast([array])) == repr(fast.__wrapped__([array]))


def test_two_arguments_become_and_stop_being_one_array():
    def shift(a, b):
        for i in range(1, len(a)):
            a[i] = b[i - 1] + 1
        a[1:] = b[:-1] * 2
        a += b[::-1]
        return a.copy()

    fast = compiled(shift)
    for alias in (False, True, False):
        x, y = np.arange(40.0), np.arange(40.0)
        expected = shift(x, x if alias else x.copy())
        np.testing.assert_array_equal(fast(y, y if alias else y.copy()), expected)
    assert pyhook.stats(fast).hits == 2


def test_stores_convert_as_numpy_does():
    def put(a, value):
        a[0] = value
        a[1:] = value

    values = (300, -1, 2.9, float("nan"), np.int64(-129), True, 1j, None)
    check(put, *([np.zeros(2, dtype), v] for dtype in (np.int8, np.float32, bool) for v in values))


def test_a_pending_expression_is_worked_out_before_its_operand_changes():
    def bump(a):
        a[0] += 100
        return 1

    check(lambda a: (a + a) * bump(a) + (a - 1), [np.ones(3)])


def test_small_vector_arithmetic():
    def step(points, centres, weights):
        nearest = np.zeros(len(points), dtype=np.int64)
        for i in range(len(points)):
            gaps = np.empty(len(centres))
            for j, centre in enumerate(centres):
                gaps[j] = np.sqrt(((points[i] - centre) ** 2).sum()) + np.dot(centre, weights)
            nearest[i] = gaps.argmin()
            centres[nearest[i]] += 0.5 * points[i]
            points[i, :] = points[i] / np.linalg.norm(points[i])
        return nearest, points.mean(axis=0), points @ weights, nearest.sum(), nearest.max()

    rng = np.random.default_rng(0)
    check(step, [rng.random((9, 3)), rng.random((4, 3)), rng.random(3)])
    check(step, [rng.random((9, 3)), rng.random((4, 2)), rng.random(3)])


def test_allocation_errors_are_numpys():
    check(lambda n, m: np.zeros((n, m), np.int32), [2, 3], [0, 3], [-1, 3], [2**62, 8])


def test_seeded_random_numbers_are_the_interpreters():
    def draw(n, rng):
        out = np.empty(n)
        for i in range(n):
            out[i] = np.random.rand() + random.random() + rng.normal() + random.randint(0, 9)
        np.random.shuffle(out)
        return out

    def run(function):
        np.random.seed(1)
        random.seed(2)
        rng = np.random.default_rng(3)
        return function(5, rng).tolist(), np.random.rand(), random.random(), rng.random()

    fast = compiled(draw)
    assert run(fast) == run(draw)
    assert pyhook.stats(fast).fallbacks == 0


def test_references_are_released_on_every_way_out():
    @compiled
    def churn(rows, a, n):
        kept = [a, np.ones(2)]
        for row in rows:
            view = row[1:] if n % 2 else a
            kept.append(view)
            a = view + 1.0 if n == 1 else a
        return kept[n], 2**62 * n

    a, rows = np.ones(3), [np.ones(3), np.ones(3)]
    counts = [sys.getrefcount(each) for each in (a, rows, rows[0])]
    for n in (0, 1, 2, 3) * 5:  # From 2 on, it exits.
        churn(rows, a, n)
    with pytest.raises(IndexError):
        churn(rows, a, 9)
    gc.collect()
    assert [sys.getrefcount(each) for each in (a, rows, rows[0])] == counts


def test_temporaries_are_freed():
    import tracemalloc

    @compiled
    def churn(a, n):
        for i in range(n):
            rows = [np.sort(a * i), a + 1, np.zeros(500)]
            a = rows[i % 3][:500] if i % 2 else rows[1]
        return rows[n]

    def run():
        with pytest.raises(IndexError):
            churn(np.ones(500), 200)

    for _ in range(20):  # until it has been compiled for the last time
        run()
    tracemalloc.start()
    try:
        for _ in range(20):
            run()
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 40_000
    finally:
        tracemalloc.stop()


def test_views_with_ever_new_strides_come_to_share_an_entry():
    fast = compiled(lambda a: a[1] - a[0])
    for width in range(2, 100):
        assert fast(np.arange(3 * width).reshape(3, width)[:, 1]) == width
    assert pyhook.stats(fast).compiles <= 3 and pyhook.stats(fast).fallbacks == 0


def test_compiling_never_runs_a_side_effect(capsys):
    compiled(lambda a: np.apply_along_axis(print, 0, a))(np.ones(2))
    assert capsys.readouterr().out == "[1. 1.]\n"


def test_in_place_arithmetic_on_an_array_that_overlaps_itself():
    def bump(a):
        a += 1.0

    bases = np.zeros(5), np.zeros(5)
    for function, base in zip((bump, compiled(bump)), bases, strict=True):
        function(np.lib.stride_tricks.sliding_window_view(base, 3, writeable=True))
    assert bases[0].tolist() == bases[1].tolist()


def test_a_view_keeps_its_dtypes_metadata():
    fast = compiled(lambda box: box[0][1:])
    for metadata in ({}, {"metadata": {"unit": "m"}}):
        dtype = np.dtype(float, **metadata)
        assert fast([np.ones(3, dtype)]).dtype.metadata == dtype.metadata


def test_a_warning_that_is_an_error_stops_the_loop_on_time():
    @compiled
    def square(a):
        for i in range(len(a)):
            a[i] *= a[i]

    a = np.array([2.0, 1e200] + [3.0] * 99)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        square(a)
    assert a[:3].tolist() == [4.0, 1e200, 3.0]
