"""Seeded, generated expressions on edge values, against the interpreter.

PYHOOK_TEST_SEEDS=500 runs a longer hunt.
"""

import itertools
import math
import os
import random

import numpy as np
import pytest
from native_checks import assert_agrees, compiled, exits

SEEDS = range(int(os.environ.get("PYHOOK_TEST_SEEDS", "24")))

INTS = [0, 1, -1, 2, -3, 7, 63, 64, 255, 300, 2**31, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [
    0.0,
    -0.0,
    0.5,
    -1.0,
    2.5,
    -7.25,
    3.0,
    2.0**53,
    2.0**63,
    1e-320,
    1e308,
    math.inf,
    math.nan,
]
EDGES = {
    bool: [False, True],
    np.bool: [np.False_, np.True_],
    int: INTS,
    float: FLOATS,
    np.float64: list(map(np.float64, FLOATS)),
    np.float32: list(map(np.float32, [0.0, -0.0, 0.5, -7.25, 3e38, math.inf, math.nan])),
    complex: [0j, 1 + 2j, complex(-0.0, -1.5), complex(1e308, 1), complex(math.inf, math.nan)],
    np.complex128: list(map(np.complex128, [0, 1 + 2j, -1.5j])),
    **{
        cls: [cls(n) for n in (0, 1, 2, 7, -1, -3, limits.min, limits.max) if n >= limits.min]
        for cls in (np.int8, np.uint8, np.int32, np.int64, np.uint64)
        for limits in [np.iinfo(cls)]
    },
}
TYPES = [*EDGES, int, int, float, float, np.float64, np.int64]


def calls(prefix, names):
    return [f"{prefix}{name}({{}})" for name in names.split()]


OPERATORS = ["+", "-", "*", "/", "//", "%", "&", "|", "^", ">>", "<", "<=", "==", "!=", ">", ">="]
BINARY = [
    *(f"({{}} {symbol} {{}})" for symbol in [*OPERATORS, "and", "or"]),
    *(f"{name}({{}}, {{}})" for name in ("min", "max", "divmod", "complex")),
    *(f"math.{name}({{}}, {{}})" for name in ("atan2", "copysign", "fmod", "hypot", "pow")),
    *(f"np.{name}({{}}, {{}})" for name in ("maximum", "minimum", "power", "hypot", "fmod")),
    # The interpreter itself would never finish these with a huge right operand.
    "({} ** small({}))",
    "({} << small({}))",
]
UNARY = [
    *(
        "(-{})",
        "(+{})",
        "(~{})",
        "(not {})",
        "({} ** 2)",
        "({} ** 3)",
        "({} ** 0.5)",
        "({} ** -1.5)",
    ),
    *("({} // 4)", "({} % 8)", "({} * 300)", "({} + 0.1)", "(2 - {})", "({}).real"),
    *calls("", "abs int float bool round complex"),
    *calls("math.", "sqrt exp log sin acos floor ceil trunc isnan isinf"),
    *calls("np.", "sqrt exp log tanh abs floor rint isfinite sign"),
    *calls("np.", "float32 float64 int8 int64 uint8 uint64 bool"),
]
PRELUDE = """
import math
import numpy as np

def small(n):
    return n if -70 < n < 70 else 3
"""


def define(source):
    namespace = {}
    exec(PRELUDE + source, namespace)
    return compiled(namespace["f"])


def expression(rng, depth):
    if depth == 0:
        return rng.choice("ab")
    form = rng.choice(BINARY if rng.random() < 0.6 else UNARY)
    while form.startswith("divmod") and depth == 1:  # a tuple is no operand
        form = rng.choice(BINARY)
    return form.format(*(expression(rng, rng.randrange(depth)) for _ in range(form.count("{}"))))


def hold(fast, cases, is_exact=True):
    for arguments in cases:
        assert_agrees(fast, *arguments, is_exact=is_exact)


def one_of(expressions, parameters="a, b"):
    """One function for many expressions, since compiling costs far more than calling."""
    cases = "".join(f"    if case == {i}: return {text}\n" for i, text in enumerate(expressions))
    print(cases)
    return define(f"def f(case, {parameters}):\n{cases}")


@pytest.mark.parametrize(
    "types",
    [
        (int, int),
        (float, float),
        (int, float),
        (np.int64, int),
        (np.uint8, np.int8),
        (np.float32, float),
    ],
    ids=str,
)
def test_every_operation_on_every_pair_of_edge_values(types):
    forms = [form.format("a", "b") for form in BINARY + UNARY]
    hold(one_of(forms), list(itertools.product(range(len(forms)), *map(EDGES.get, types))))


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_expressions(seed):
    rng = random.Random(seed)
    left, right = (EDGES[rng.choice(TYPES)] for _ in range(2))
    fast = one_of([expression(rng, 2) for _ in range(24)])
    hold(fast, [(i, rng.choice(left), rng.choice(right)) for i in range(24) for _ in range(30)])


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_generated_loops_that_store_into_an_array(seed):
    rng = random.Random(seed)
    dtype = rng.choice([cls for cls in EDGES if issubclass(cls, np.generic)])
    scalars = EDGES[rng.choice([int, float, np.int64, np.float64, bool])]
    fast = define(f"""
def f(values, b, start):
    total = {rng.choice(["0", "0.0", "b"])}
    for i in range(start, len(values)):
        a = values[i]
        if a {rng.choice(["<", "!=", ">="])} b:
            total {rng.choice("+-*")}= a
        else:
            values[i - 1] = {rng.choice(["b", "total", "a + b", "a * 2.5"])}
    return total
""")
    arrays = (np.array(rng.choices(EDGES[dtype], k=rng.randrange(4)), dtype) for _ in range(200))
    hold(fast, [(each, rng.choice(scalars), rng.choice([0, 0, 0, 1, -2])) for each in arrays])


def array_expression(rng, depth):
    if depth == 0:
        return rng.choice(["a", "a", "b", "b", "a[::-1]", "b.T", "a[1:]", "2", "0.5", "c"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "(-{})", "({} ** 2)", "abs({})"]
    form = rng.choice([*forms, "np.sqrt({})", "np.exp({})", "np.floor({})", "np.maximum({}, {})"])
    return form.format(*(array_expression(rng, depth - 1) for _ in range(form.count("{}"))))


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_generated_array_expressions(seed):
    rng = random.Random(seed)
    wrappers = ["{}", "{}", "np.sum({})", "np.mean({})", "np.max({})", "(a + {}).min()"]
    fast = one_of(
        [rng.choice(wrappers).format(array_expression(rng, 2)) for _ in range(8)], "a, b, c"
    )
    dtypes = rng.choices([np.float64, np.float64, np.float32, np.int64], k=2)
    ranks = rng.choice([1, 2]), rng.choice([1, 2])

    def array(dtype, rank):
        shape = rng.choices([3, 3, 3, 3, 3, 3, 1, 0], k=rank)
        pool = [0, 1, 2, 4, -8] + [math.inf, math.nan] * (
            dtype is not np.int64 and rng.random() < 0.2
        )
        return np.array(rng.choices(pool, k=math.prod(shape)), dtype).reshape(shape).copy()

    hold(
        fast,
        [(i % 8, *map(array, dtypes, ranks), rng.choice([0.0, 4.0])) for i in range(240)],
        False,
    )


def index_expression(rng, names, depth):
    if depth == 0:
        return rng.choice([*names, *names, "1", "2", "n", "len(a)"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "min({}, {})", "max({}, {})", "({} % {})"]
    return rng.choice(forms).format(
        *(index_expression(rng, names, rng.randrange(depth)) for _ in range(2))
    )


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_generated_loop_nests_whose_checks_are_made_up_front(seed):
    rng = random.Random(seed)

    def index(*names):
        return index_expression(rng, names, rng.choice([0, 1, 1, 2]))

    fast = define(f"""
def f(a, b, start, stop, step, n):
    total, k = 0, n
    for i in range(start, stop, step):
        row = b[{index("i")}]
        for j in range({rng.choice(["n", "i", "i + 1, n", "n - 1, -1, -1", "0, n, 2"])}):
            a[{index("i", "j", "k")}] += b[{index("i", "j")}, {index("i", "j")}] + row[j]
            if j == 1:
                {rng.choice(["k += 1", "i -= 1", "j = 9", "a = a[1:]", "continue", "break"])}
            total += a[{index("i", "j", "k")}]
    return total
""")

    def call():
        rows, columns = rng.choice([1, 4, 9, 9]), rng.choice([2, 9, 9])
        grid = np.arange(rows * columns * 2).reshape(rows, -1).copy()
        grid = rng.choice([grid[:, :columns], grid[:, :columns].copy()])
        bounds = rng.choice([(0, 3, 1), (1, 4, 2), (3, -1, -1), (-2, 2, 1), (2, 2, 1), (0, 10, 1)])
        return np.arange(rng.choice([3, 12, 40])), grid, *bounds, rng.choice([0, 1, 2, 3, 4])

    hold(fast, [call() for _ in range(200)])


@pytest.mark.parametrize("exponent", [2, 3, 0.5, 1.5, -0.5, -1.5])
def test_powers_match_to_the_last_bit(exponent):
    fast = define(f"def f(xs): return [x ** {exponent} for x in xs]")
    rng = random.Random(0)
    xs = [rng.random() * 2.0 ** rng.randint(-70, 70) for _ in range(100_000)]
    assert fast(xs) == fast.__wrapped__(xs) and exits(fast) == "none"
