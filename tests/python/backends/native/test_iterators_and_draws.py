"""NumPy's iterators, the characters of strings, and uniform random numbers, in native code."""

import random
import threading

import numpy as np
import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_native,
    check,
    compiled,
    each_exit,
    exits,
    outcome,
    steps,
    with_settings,
)

import pyhook

GRID = np.arange(12.0).reshape(3, 4).copy()


def _visit(a):
    seen = []
    for index in np.ndindex(a.shape):
        seen.append(index)
    return seen, [x for x in a.flat], [pair for pair in np.ndenumerate(a)]  # noqa: C416


def test_every_index_is_visited_in_c_order():
    fast = compiled(_visit)
    for a in (GRID, GRID.T[::-1], np.zeros((2, 0)), np.array(True), np.ones((2, 1, 2), np.int8)):
        assert_native(fast, a)


def test_ndindex_checks_its_sizes():
    fast = check(lambda n, m: sum(i * 10 + j for i, j in np.ndindex(n, m)), [2, 3], [0, 3], [1, 1])
    assert_agrees(fast, 2, -1)


def test_an_index_from_ndindex_is_checked():
    def fill(a, n):
        for index in np.ndindex(n, 4):
            a[index] = a[0, 0] + n

    check(fill, [GRID, 3], [GRID, 4])


def test_flat_sees_a_store_made_during_the_loop():
    def spread(a):
        for i, x in enumerate(a.flat):
            a[(i + 1) % 3, 0] += x

    check(spread, [GRID])


def test_a_flat_iterator_that_is_kept_is_the_real_one():
    def twice(a):
        items = a.flat
        return sum(items), sum(items)

    check(twice, [GRID])


def _letters(text, other, at):
    total = 0
    for letter in text:
        total += ord(letter) * (letter in "aeé") + (letter != other[at]) + (letter < "m")
    return total, len(text), other[at], list(reversed(text))


def test_characters():
    fast = compiled(_letters)
    for text in ("kettle", "", "né\0\U0001f600\ud800", "ab" * 600):
        assert_native(fast, text, "t\U0001f600", -1)
        for at in (0, 2, -3):
            assert_agrees(fast, text, "t\U0001f600", at)


def test_a_character_is_a_string_to_everything_else():
    def use(text, i):
        c = text[i]
        kept = c if i else text
        return c + c, c.upper(), int(c), f"{c}", isinstance(c, str), c == "12", c in text, kept

    check(use, ["123", 0], ["123", 1], ["1x3", 1])


def _draw(n, modern, legacy):
    out = np.empty((n, 5))
    for i in range(n):
        out[i, 0], out[i, 1] = random.random(), np.random.random()
        out[i, 2], out[i, 3], out[i, 4] = np.random.rand(), modern.random(), legacy.random_sample()
    return out


def test_uniform_draws_are_native_and_keep_every_stream():
    def run(function):
        random.seed(1)
        random.getrandbits(32)  # so that a draw straddles each refill
        np.random.seed(2)
        modern, legacy = np.random.default_rng(3), np.random.RandomState(np.random.Philox(4))
        drawn = function(700, modern, legacy).tolist()
        return drawn, random.getstate(), np.random.rand(), modern.random(), legacy.rand()

    fast = compiled(_draw)
    assert run(fast) == run(fast) == run(_draw)
    assert exits(fast) == "none" and "," not in pyhook.explain(fast).notes["generic operations"]
    assert pyhook.stats(fast).hits == 1


def test_a_uniform_draw_between_bounds():
    def draw(rng, low, high):
        return rng.uniform(low, high), rng.uniform(-1, np.float32(0.1)), rng.random()

    fast, inf = compiled(draw), float("inf")
    for rng in (np.random.default_rng(0), np.random.RandomState(0)):
        for bounds in ((0.1, 0.7), (2.0, 1.0), (0.0, -0.0), (0.0, inf), (inf - inf, 1.0)):
            actual, expected = (outcome(each, (rng, *bounds)).result for each in (fast, draw))
            assert repr(actual) == repr(expected)
    assert pyhook.stats(fast).hits == 8


def test_a_draw_follows_a_new_bit_generator():
    fast, original = compiled(lambda: np.random.random()), np.random.get_bit_generator()
    fast()
    np.random.set_bit_generator(np.random.PCG64(5))
    try:
        assert fast() == np.random.default_rng(5).random()
    finally:
        np.random.set_bit_generator(original)
    assert pyhook.stats(fast).hits == 1


def test_a_draw_waits_for_the_generators_lock():
    fast, rng, drawn = compiled(lambda rng: rng.random()), np.random.default_rng(0), []
    fast(rng)
    thread = threading.Thread(target=lambda: drawn.append(fast(rng)))
    with rng.bit_generator.lock:
        thread.start()
        thread.join(0.05)
        assert not drawn
    thread.join()
    assert drawn == [np.random.default_rng(0).random(2)[1]]


def test_a_replaced_method_is_the_one_that_is_called():
    fast, rng = compiled(lambda rng: rng.random()), random.Random(0)
    fast(rng)
    rng.random = lambda: 0.5
    assert fast(rng) == 0.5


@pytest.mark.parametrize(
    "source", ["zip(xs, reversed(xs))", "dict.fromkeys(xs, 2).items()", "enumerate(zip(xs, xs))"]
)
def test_a_running_loop_is_taken_over_with_its_iterator(source):
    namespace = {}
    body = f" seen = []\n for a, b in {source}:\n  seen.append((b, a))\n return seen"
    exec(f"def f(xs):\n{body}", namespace)
    items = list(range(1000, 1200))
    fast = with_settings(
        namespace["f"], QUICK._replace(warm_up=100, profiles_first=True, forces_exits=True)
    )
    expected = namespace["f"](items)
    assert all(each == expected for each in each_exit(lambda: fast(items), most=40))
    assert steps(fast) < 40 * 200 * 5
