"""Python's statements, containers and builtins give the interpreter's results and errors."""

import array
import math
import traceback
import weakref

import numpy as np
import pytest
from native_checks import assert_agrees, check, compiled

import pyhook


def test_a_sum_that_starts_as_an_int_has_the_type_that_the_interpreter_gives():
    def total(values):
        result = 0
        for value in values:
            result += value
        return result

    check(
        total, [np.arange(4.0)], [np.zeros(0)], [np.ones(3, np.float32)], [[1, 2.5]], [[]], [(1, 2)]
    )


def test_a_variable_is_an_int_on_one_path_and_a_float_or_none_on_another():
    def pick(n):
        x = None
        if n > 0:
            x = 2**60 + n if n % 2 else n / 2
        return x, x is None, (x or 1) + 1

    check(pick, [0], [1], [2])


def test_loops_with_break_continue_and_else():
    def search(start, stop, step):
        seen = 0
        for i in range(start, stop, step):
            if i % 3 == 0:
                continue
            j = i
            while j > 0:
                j -= 7
                if j == 5:
                    break
            else:
                seen += 1
        return seen, len(range(start, stop, step))

    edge = 2**63 - 1
    check(
        search,
        [0, 50, 1],
        [50, -9, -4],
        [3, 3, 2],
        [0, 5, 0],
        [-edge, -edge + 9, edge],
        [0.5, 1, 1],
    )


def test_swaps_and_nested_unpacking():
    def shuffle(pair, row):
        a, b = pair
        a, b = b, a
        [x, y], z = row, a
        return (b, a), x - y, z

    check(
        shuffle,
        [(1, 2.0), [3, 4]],
        [(1, 2.0), [3]],
        [(1, 2, 3), [3, 4]],
        [(1, 2), np.ones(2)],
        [1, [3, 4]],
    )


def test_an_unbound_variable_raises():
    def last(n):
        for i in range(n):  # noqa: B007
            pass
        return i

    fast = check(last, [3])
    assert_agrees(fast, 0)


def test_enumerate_zip_and_reversed():
    def weigh(xs, ys):
        out = []
        for i, (x, y) in enumerate(zip(xs, reversed(ys)), 1):  # noqa: B905
            out.append(i * x + y)
        for j in reversed(range(1, 9, 3)):
            out.append(j)
        return out

    check(weigh, [np.arange(3), [1.5, 2.5, 3.5, 4.5]], [(1, 2.0), np.ones(0)])


def test_list_methods_and_slices():
    def edit(xs, i, j):
        ys = xs[i:j] + [7] * 2
        ys.insert(i, xs.pop())
        xs[i:j] = ys[::-2]
        del ys[0]
        xs += ys
        xs.extend(range(2))
        ys.reverse()
        ys.sort()
        return ys, xs[j], 7 in xs, xs

    check(edit, *([[5, 1, 4, 2], i, j] for i in (-9, -1, 0, 2, 9) for j in (-30, -2, 3, 30)))
    check(edit, [[], 0, 0])


def test_a_list_argument_is_changed_in_place_and_keeps_its_identity():
    @compiled
    def push(rows, row):
        row.append(0.5)
        rows[0], rows[1] = rows[1], rows[0]
        return rows

    first, second, extra = [1], [2], [3]
    rows = [first, second]
    assert push(rows, extra) is rows
    assert rows[0] is second and rows[1] is first and extra == [3, 0.5]
    assert pyhook.stats(push).fallbacks == 0


def test_a_list_that_is_passed_twice_stays_one_list():
    def both(a, b):
        a[0] += 1
        b[0] += a[0]
        return a[0]

    def widened(a, b):
        a[0] = 0.5
        return b[0]

    for function, expected in ((both, 4), (widened, 0.5)):
        shared = [1]
        assert compiled(function)(shared, shared) == shared[0] == expected


def test_what_was_done_before_an_error_stays_done():
    def fill(xs, out, n):
        for i in range(n):
            xs.append(i)
            out[i] = 10 // (3 - i)

    check(fill, [[9], np.zeros(9), 9], [[9], np.zeros(2), 9])


def test_rows_of_a_repeated_list_are_one_row():
    def grid(n):
        shared, apart = [[0] * n] * n, [[0] * n for _ in range(n)]
        shared[0][0] = apart[0][0] = 1.5
        return shared, apart

    shared, apart = assert_agrees(compiled(grid), 2)
    assert shared[0] is shared[1] and apart[0] is not apart[1]


def test_generator_expressions_in_builtins():
    def summary(xs, limit):
        return (
            sum(x * x for x in xs if x != limit),
            any(1 / x > limit for x in xs),
            all(x for x in xs),
            sorted(-x for x in xs),
            min(xs),
            max(abs(x) for x in xs),
        )

    check(
        summary,
        [[0.25, 0.0, -3.0], 1],
        [[], 1],
        [[math.nan, 1.0], 2],
        [[0.0], 1],
        [np.arange(1, 4), 2],
    )


def test_helpers_with_defaults_keywords_and_closures():
    def scale(x, factor=2, *rest, shift=0.5):
        return x * factor + len(rest) + shift

    def caller(x):
        def twice(f, y):
            return f(f(y)) + x

        return scale(x), scale(x, shift=1), scale(*(x, 3, 4, 5)), twice(lambda v: v * x, 2)

    check(caller, [3], [1.5])


def test_recursion():
    @compiled
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    assert fib(25) == 75025
    assert fib(3.0) == 2.0
    assert pyhook.stats(fib).misses == 2 and pyhook.stats(fib).hits == 0


def test_raise_and_assert_give_the_users_exception_at_the_users_line():
    class Custom(Exception):
        pass

    def strict(x):
        if x < 0:
            raise ValueError(f"negative: {x}")
        if x == 1:
            raise Custom(x, "one")
        if x == 2:
            raise KeyError
        return x

    fast = check(strict, [-1.5], [1], [2], [3])
    with pytest.raises(ValueError, match="negative: -2") as raised:
        fast(-2)
    assert traceback.extract_tb(raised.tb)[-1].line == 'raise ValueError(f"negative: {x}")'
    check(eval("lambda x: x.missing"), [1], [None])
    namespace = {}
    exec("def f(x):\n assert x, 'no'\n assert x > 1", namespace)  # pytest rewrites our own
    check(namespace["f"], [0], [1], [2])


def test_print_happens_once_and_in_order(capsys):
    @compiled
    def count(n):
        for i in range(n):
            print("step", i, i / 2, sep=",")

    count(2)
    assert capsys.readouterr().out == "step,0,0.0\nstep,1,0.5\n"


def test_strings_choose_a_branch():
    def apply(x, mode):
        if mode == "double":
            return 2 * x
        return -x if mode in ("negate", "flip") else None

    check(apply, [1, "double"], [1, "flip"], [1, "other"], [1, "double"], [1, None])


def test_tuples_as_tables():
    def look(i, mixed):
        return (10, 20, 30)[i], (0.5, True, None)[i], mixed[i], mixed[1:] + (i,)  # noqa: RUF005

    check(look, *([i, (np.float32(1), 2, 3j)] for i in (0, 1, 2, -1, 3, -4)))


@pytest.mark.parametrize("code", "bHqQfd")
def test_array_module_arrays(code):
    def bump(items, i, by):
        items[i] += by
        return items[i], len(items), sum(items)

    items = array.array(code, [1, 2, 100])
    check(bump, [items, 1, 3], [items, -1, 100], [items, 0, -5], [items, 3, 0], [items, 0, 0.5])


def test_bytes_are_read_and_a_bytearray_is_written():
    def mask(source, target):
        for i, byte in enumerate(source):
            target[i] = byte * 2

    check(mask, [b"ab", bytearray(2)], [b"a\xff", bytearray(2)], [b"a", b"b"])


def _uses_try(x):
    try:
        return 1 / x
    except ZeroDivisionError:
        return 0


def _uses_with(x):
    with np.errstate(all="ignore"):
        return np.float64(1) / x


def _keeps_an_iterator(x):
    pairs = enumerate([x, x])
    return [i for i, _ in pairs] + [i for i, _ in pairs]


def _closure_sees_a_later_value(x):
    def get():
        return x

    x = x + 1
    return get()


def _holds_itself(x):
    items = [x]
    items.append(items)
    return len(items)


def _nests_without_end(x):
    for _ in range(3):
        x = (x, 1)
    return x


@pytest.mark.parametrize(
    "function",
    [
        _uses_try, _uses_with, _keeps_an_iterator, _closure_sees_a_later_value, _holds_itself,
        _nests_without_end, lambda x: {x: 1}, lambda x: id(x) * 0,
    ],
)  # fmt: skip
def test_what_has_no_typed_form_compiles_all_the_same(function):
    assert pyhook.stats(check(function, [0], [1], [2])).misses == 1


def test_a_function_past_the_limit_is_tried_once_and_then_interpreted():
    namespace = {}
    exec("def f(x):\n" + " x = x * 3 % 7\n" * 20_000 + " while x: x -= 1", namespace)
    fast = pyhook.accelerate(namespace["f"], backend="native")
    assert [fast(x) for x in range(3)] == [namespace["f"](x) for x in range(3)]
    assert pyhook.stats(fast).misses == 1 and "bytecode is longer" in str(pyhook.explain(fast))


def test_the_size_of_a_complex_number_compares_exactly():
    def sizes(z):
        return abs(z) < 2, abs(z) <= 2, abs(z) == 2.0, abs(z) != 2, abs(z) > 0.1, abs(z)

    fast, inf = compiled(sizes), float("inf")
    edges = (0.0, -2.0, 0.1, 1e-200, 1e200, 1.7e308, -inf, inf - inf)
    circle = (complex(2 * math.cos(angle), 2 * math.sin(angle)) for angle in range(200))
    for z in (*circle, *(complex(x, y) for x in edges for y in edges)):
        assert_agrees(fast, z)


def test_a_quotient_of_large_integers_is_rounded_once():
    fast = compiled(lambda a, b: (a / b, (a > 0) / b))
    for a, b in ((1, 3), (1, 2**53 + 1), (2**53 + 1, 3), (-(2**62) - 1, 2**53 + 3)):
        assert_agrees(fast, a, b, is_exact=True)


def test_a_proxy_is_an_instance_of_its_referents_class():
    class Thing:
        pass

    thing = Thing()
    assert compiled(lambda x: isinstance(x, Thing))(weakref.proxy(thing))
