"""NumPy's functions and draws on a few elements: typed for usual operands, and right for any.

In each body, `a` and `b` are rows, `m` is a matrix, `k` has positions, `s` ascends, `p` has
probabilities, `x` is a float, `i` is an integer, and `items` is a list.
"""

import ast
import copy
import os
import random
import weakref

import numpy as np
import pytest
from native_checks import (
    assert_agrees,
    assert_typed,
    compiled,
    each_exit,
    exits,
    generic_lines,
    outcome,
    same,
    with_forced_exits,
)

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "4")) // 4
PARAMETERS = "a, b, m, k, s, p, x, i, items"
# Sums are added in another order than NumPy's.
ROUNDED = ("sum", "mean", "average", "dot", "inner", "trace", "norm", "std", "var", "@")
CALLS = """
np.array([x, i, 2]), np.array((i, True)), np.array([[x, 1], [i, -x]]), np.array([1.5, 2, 3])
np.array([a, b]), np.array([m, m]), np.array([x, 1j]), np.array([a[0], x]), np.array([x > 0])
np.array([x, i], dtype=np.float32), np.array([x, 2.5], int), np.array((a, b), float)
np.array(items), np.asarray(items, dtype=float), np.array(items, np.float32)
np.array([items, items]), np.array([each for each in m]), np.array([(x, j) for j in range(3)])
np.array(a), np.copy(m), np.array(k, float), np.array(a * 2), np.asarray(k, dtype=float)
np.asarray(a) is a, np.asanyarray(m) is m, np.atleast_1d(a) is a, np.asarray(a, a.dtype) is a
np.ascontiguousarray(m) is m, np.asarray(a + 1)
np.max([x, 0.5]), np.argmin([x, i, 0.25]), np.sort([i, 3, 1]), np.sqrt([4.0, 9]), np.any((i, 0))
np.mean(items), np.sum([x, 1]), np.dot([x, 1, 2], a), a.dot([1, 2, 3]), np.linalg.norm((x, i))
a + [1, 2, 3], [x, 1, 2] * a, a == (1, x, 2), np.maximum(a, [0, 1, x]), np.where(a > 0, a, items)
m[0] = [x, 1, 2]; m[1] = x, i, 3; a[:2] = items[:2]; a += [1, 1, 1]
a[[0, i]], m[[i, 0]], m[k], a[[True, False, True]]
m[[0, i]] = m[[i, 0]]; a[k] = x; b[k] += 1; m[k] = a; a[[1, 0]] = [x, 7]
np.ones(i), np.ones((2, i), int), np.full(3, x), np.full((i, 2), i), np.full(2, x, np.int8)
np.ones_like(m), np.full_like(a, x), np.full_like(k, x), np.ones_like(a, dtype=bool)
a.fill(x); m[0].fill(i)
np.eye(i), np.identity(2, dtype=int), np.diag(a), np.diag(m), np.diag([x, i])
np.linspace(0, x, 5), np.linspace(x, i, i + 2, endpoint=False), np.linspace(-1, a[0], num=i + 1)
np.tile(a, i), np.repeat(a, i), k.repeat(2), np.tile([x, 1], 3)
np.concatenate([a, b]), np.concatenate((a, k, [x])), np.concatenate([m, m], axis=-1)
np.hstack((a, x, k)), np.hstack([m, m]), np.vstack([a, b]), np.vstack((m, a, [x, 1, 2]))
np.stack([a, b]), np.stack((a, b), axis=1), np.stack([m, m], -1), np.column_stack([a, b, m])
np.append(a, x), np.append(k, i), np.append(a, [x, 1]), np.append(m, [a], axis=0)
np.delete(a, i), np.delete(m, i, 0), np.delete(m, -1, axis=1), np.append(x, a[:0])
np.searchsorted(s, x), s.searchsorted(i, side="right"), np.searchsorted([1, 2, 2, 5], i)
np.searchsorted(np.sort(k), x, "right"), np.digitize(x, s), np.digitize(i, [0, 2, 4], right=True)
np.interp(x, s, a), np.interp(i, [0, 2, 5], b), np.interp(s[1], s, fp=b)
np.where(a > x), np.nonzero(m > 0.5), k.nonzero(), np.flatnonzero(a < 0), np.argwhere(m > x)
np.argsort(a), k.argsort(kind="stable"), np.unique(k), np.unique(a)
np.bincount(k), np.bincount([i, 1, 1], minlength=5), np.unravel_index(i, m.shape)
x in a, i not in k, a[1] in m
np.isclose(x, 0.75), np.isclose(a, b), np.isclose(k, i, atol=1), np.isclose(a[0], b[0], 2.5)
np.allclose(a, a + 1e-9), np.allclose(m, x, rtol=9), np.allclose(x, i)
np.array_equal(a, b), np.array_equal(m, m), np.array_equal(k, [2, 0, 2])
np.round(x, 1), np.round(a, 2), a.round(), round(a[0], 3), np.around(x), np.round([x, 2.5])
np.ptp(a), np.ptp(k), np.polyval(a, x), np.polyval([2, i, 1], b), np.linalg.det(m)
np.average(a), np.average(a, weights=p), np.trace(m), m.trace(), np.inner(a, b), np.vdot(a, b)
np.sign(x), np.sign(i), np.sign(a), np.sign(k), np.deg2rad(x), np.degrees(a), np.radians(i)
np.add(x, i), np.multiply(i, k[0]), np.divide(x, i), np.square(x), np.negative(i), np.subtract(i, 1)
np.mod(x, 0.3), np.mod(i, 3), np.floor_divide(a[0], i), np.logical_and(x, i), np.logical_not(x)
a[0].item(), k[1].item(), (a[0] > 0).item(), a[:1].item(), a.tolist(), k.tolist(), (a > 0).tolist()
np.power(x, 2), np.power(x, 1.7), np.power(a[0], i + 1), np.power(2.5, x), sorted(a), sorted(k)
a % 0.5, a // x, m % b, np.mod(k, x), np.fliplr(m), np.flipud(m), np.searchsorted(s, a)
np.unique(k, return_counts=True), np.searchsorted(np.sort(k), k, side="right"), len(set(k))
k.dot(k), np.outer(k, k) @ k, np.dot(np.outer(k, k).T, m), k @ m.T, m.T.dot(np.outer(k, k)), m @ k
np.swapaxes(m, 0, -1), m[None].squeeze(), np.squeeze(m[:, :1], axis=1), np.expand_dims(a, -1)
np.linalg.norm(a, 1), np.linalg.norm(k, ord=np.inf), np.linalg.norm(a - b, 2), np.std(a, ddof=1)
np.exp(1j * x), np.sqrt(complex(x, i)), np.log(a[0] + 1j), np.abs(complex(x, a[1])), np.tan(x + 1j)
np.conj(complex(i, x)), np.real(x * 1j), np.imag(a[0] * 1j), np.real(i), np.angle(complex(x, b[0]))
np.fill_diagonal(m, x); np.fill_diagonal(m[:2], i); a[0] = m[:, :2].diagonal()[1] + k.var(ddof=1)
np.nansum(a), np.nanmean(m), np.nanmin(np.where(a < 0, np.nan, a)), np.nanmax(b * x)
list(a), tuple(k), tuple(a + 1), np.shape(m), np.ndim(a), np.size(m), np.isscalar(x), np.ndim(i)
""".strip().splitlines()
DRAWS = """
r.random(i), r.normal(x, 2, 3), r.normal(size=(i, 2)), r.uniform(-1, x, size=a.shape)
r.poisson(3, 2), r.standard_normal(2), r.exponential(x, i)
r.binomial(i, 0.3, 4), r.beta(x, i, 2), r.gamma(x, size=2)
r.binomial(1, x), r.binomial(40, p[0]), r.beta(x, 0.5), r.gamma(i, x), r.chisquare(x), r.beta(i, 3)
r.normal(a, x), r.normal(m, p), r.beta(p, k + 1), r.poisson(s), r.uniform([0, 1], [x, 2])
r.binomial(k, p), r.normal(a, 1, (2, 3)), r.exponential(p, size=3), r.gamma(i, p)
r.choice(5), r.choice(a), r.choice([-1, 1]), r.choice(i, 3), r.choice(k, size=i), r.choice(items)
r.choice(3, p=p), r.choice(a, p=p), r.choice([0, 1], p=[x, 1 - x]), r.choice(k, 4, True, p)
r.choice(9, i, replace=False), r.choice(a, 2, replace=False), r.choice(3, size=3, replace=False)
r.permutation(i), r.permutation(a), r.permutation(items)
r.shuffle(a), r.shuffle(items), r.shuffle(m[:, 0])
""".strip().splitlines()
GENERATORS = {
    np.random.default_rng: ["r.integers(5, size=i), r.integers(-i, 2**40, 3), r.random((2, 2))"],
    np.random.RandomState: ["r.randint(5, size=i), r.randint(-i, 9, 3), r.rand(2, i), r.randn(3)"],
}
ALL_DRAWS = [(make, body) for make, own in GENERATORS.items() for body in DRAWS + own]
ODD = (0.0, -0.0, np.nan, np.inf, -np.inf, 1e308, -1e308, 5e-324, 0.5, 2.5, 2.0**53, -1.0)


def defined(body):
    statement = body if " = " in body or " += " in body or "; " in body else f"return {body}"
    exec(f"def f({PARAMETERS}, r=None):\n {statement}", space := {"np": np})
    return space["f"]


def one_by_one(body):
    """After one call has exited, the interpreter would make the rest."""
    if "; " in body:
        return body.split("; ")
    return list(map(ast.unparse, ast.parse(body, mode="eval").body.elts))


def usual():
    matrix = np.array([[0.9, 0.2, 0.4], [0.1, 0.8, 0.6], [0.7, 0.3, 1.5]])
    rows = [0.5, -1.25, 2.125], [1.5, 0.25, -3.0]
    rest = [2, 0, 2], [0.0, 0.5, 2.0], [0.2, 0.5, 0.3]
    return [*map(np.array, rows), matrix, *map(np.array, rest), 0.75, 2, [0.5, 1.5, 4.0]]


def odd_array(rng, array):
    array = array.copy()
    for _ in range(rng.randrange(3)):
        pool = ODD if array.dtype.kind == "f" else (-1, -4, 0, 1, 3, 600, 2**62, -(2**63))
        array.flat[rng.randrange(array.size)] = rng.choice((*pool, rng.choice(array.flat)))
    match rng.randrange(12):
        case 0:
            return np.repeat(array, 2, axis=-1).copy()[..., ::-2]
        case 1:
            return np.asfortranarray(array)
        case 2:
            return array[: rng.randrange(3)].copy()
        case 3:
            return np.concatenate([array] * rng.choice((2, 5, 900)))
        case 4:
            array.flags.writeable = False
        case 5:
            with np.errstate(all="ignore"):
                return array.astype(rng.choice("fbBqQ?D"))
    return array


def odd(rng, value):
    if type(value) is np.ndarray:
        return odd_array(rng, value)
    if type(value) is list:
        pool = (*ODD, 1, True, 2**63, np.float32(1.5), np.int64(3), 1j, None, "1", [1.0])
        return [rng.choice((each, rng.choice(pool))) for each in value][: rng.choice((0, 1, 3, 3))]
    if type(value) is float:
        return rng.choice((*ODD, rng.random(), rng.uniform(-3, 3), np.float64(1), np.float32(2), 1))
    return rng.choice((-4, -1, 0, 1, 3, 8, 9, 3000, np.int64(1), np.uint8(2), True, 1.0))


def variations(rng, count):
    for _ in range(count):
        arguments = usual()
        for place in rng.sample(range(len(arguments)), rng.randrange(1, 4)):
            arguments[place] = odd(rng, arguments[place])
        yield arguments


def described(value):
    """All that a program can tell of it, but for the strides that lead to no element."""
    if type(value) in (tuple, list):
        return type(value), *map(described, value)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return repr(value.standard_normal(3))
    if type(value) is not np.ndarray:
        return type(value), repr(value)
    strides = [x for x, size in zip(value.strides, value.shape, strict=True) if size > 1]
    flags = value.flags.owndata, value.flags.writeable
    return value.dtype, value.shape, value.size and strides, flags, repr(value.tolist())


def assert_alike(body, actual, expected, arguments):
    assert actual.warnings == expected.warnings, arguments
    assert described(actual.arguments) == described(expected.arguments), arguments
    if any(name in body for name in ROUNDED):
        assert same(actual.result, expected.result), arguments
    else:
        assert described(actual.result) == described(expected.result), arguments


def assert_agrees_on_any(body, *generator):
    function, rng = defined(body), random.Random(body)
    for seed in range(SEEDS):
        fast = compiled(function)
        for arguments in [usual()] * (seed % 2 == 0) + list(variations(rng, 12)):
            actual, expected = (outcome(f, [*arguments, *generator]) for f in (fast, function))
            assert_alike(body, actual, expected, arguments)


@pytest.mark.costly
@pytest.mark.parametrize("body", CALLS)
def test_a_call_is_typed(body):
    function = defined(body)
    fast = assert_typed(function, *usual())
    assert_alike(body, outcome(fast, usual()), outcome(function, usual()), "usual")


@pytest.mark.costly
@pytest.mark.parametrize("body", [each for body in CALLS for each in one_by_one(body)])
def test_a_call_agrees_on_odd_operands(body):
    assert_agrees_on_any(body)


@pytest.mark.costly
@pytest.mark.parametrize(("make", "body"), ALL_DRAWS)
def test_a_draw_is_typed_and_keeps_the_stream(make, body):
    function, ours, theirs = defined(body), make(1), make(1)
    fast, forced = compiled(function), with_forced_exits(function)
    for _ in range(300):
        given, other = usual(), usual()
        assert described((fast(*given, ours), given)) == described(
            (function(*other, theirs), other)
        )
    assert (exits(fast), generic_lines(fast)) == ("none", "none")
    arguments = [*usual(), ours]
    outcome(forced, arguments)
    for actual in each_exit(lambda: outcome(forced, arguments)):
        assert_alike(body, actual, outcome(function, arguments), "usual")


@pytest.mark.costly
@pytest.mark.parametrize(
    ("make", "body"), [(f, x) for f, body in ALL_DRAWS for x in one_by_one(body)]
)
def test_a_draw_agrees_on_odd_operands(make, body):
    assert_agrees_on_any(body, make(2))


def test_the_draws_of_the_module_itself():
    def draw(p):
        np.random.shuffle(p)
        return np.random.choice(3, p=p), np.random.rand(2), np.random.permutation(4)

    fast, drawn = compiled(draw), []
    for function in (fast, fast, draw):
        np.random.seed(0)
        drawn.append(repr((function(np.array([0.5, 0.2, 0.3])), np.random.random())))
    assert len(set(drawn)) == 1 and generic_lines(fast) == "none"


def test_a_search_of_unsorted_items_gives_numpys_answer():
    fast, rng = compiled(lambda a, x: np.searchsorted(a, x)), np.random.default_rng(0)
    for size in range(1, 200):
        items = rng.random(size)
        assert fast(items, 0.5) == np.searchsorted(items, 0.5)
        assert fast(np.sort(items), 0.5) == (items < 0.5).sum()


def _spoil_flags(array):
    array.flags.writeable = False


def _spoil_shape(array):
    array.resize((3, 2), refcheck=False)


@pytest.mark.parametrize("spoil", [_spoil_flags, _spoil_shape, memoryview, weakref.ref])
def test_an_array_is_used_again_only_if_it_is_as_new(spoil):
    def renew(holder):
        holder.clear()
        return np.zeros((2, 3))

    fast = compiled(renew)
    for _ in range(3):
        holder = [fast([])]
        holder[0].fill(7)
        trace = spoil(holder[0])
        made = fast(holder)
        assert described(made) == described(np.zeros((2, 3)))
        assert spoil is not weakref.ref or trace() is None
        assert spoil is not memoryview or trace[0, 0] == 7


def test_a_list_that_numpy_is_not_alone_in_seeing_is_real():
    class Spy:
        def __array_function__(self, function, types, arguments, named):
            return arguments[0]

    def call(x, other):
        first = np.dot([x, 1.0], other)
        second = np.array(kept := [x, 2.0])
        kept.append(3.0)
        return first, second, kept

    fast = compiled(call)
    for other in np.ones(2), Spy():
        assert repr(fast(0.5, copy.copy(other))) == repr(call(0.5, other))


def test_rows_of_the_target_itself_are_stored_as_numpy_does():
    def swap(m):
        m[:] = [m[1], m[0]]

    assert_agrees(compiled(swap), np.eye(2))


def test_the_sign_of_a_zero_from_a_polynomial():
    fast = compiled(lambda p, x: np.polyval(p, x))
    for x in -2, -2.0, 2:
        assert_agrees(fast, np.array([-0.0]), x, is_exact=True)


def test_powers_of_scalars_are_numpys_to_the_last_bit():
    fast = compiled(lambda x, y: (np.power(x, y), np.power(x, 2)))
    for x, y in np.random.default_rng(0).uniform(0, 9, (500, 2)).tolist():
        assert_agrees(fast, x, y, is_exact=True)
        assert_agrees(fast, x, round(y) / 2 - 1, is_exact=True)


def test_a_site_may_see_arrays_of_several_types():
    def total(rows, origin):
        result = 0.0
        for row in rows:
            result += np.linalg.norm(row - origin) + row.sum()
        return result

    assert_typed(total, [np.array([1, 2]), np.array([0.5, 2]), np.ones((2, 2))] * 3, np.zeros(2))


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("name", ["nansum", "nanmean", "nanmin", "nanmax"])
def test_nans_are_skipped(name, size):
    row = 1 + np.arange(size) / 8192  # These add up exactly, in any order.
    row[::3] = np.nan
    fast = assert_typed(eval(f"lambda row: np.{name}(row)"), row)
    for other in row * np.nan, -row, row * np.inf, row * 1e308, row[:0], row * -0.0:
        assert_agrees(fast, other)
