"""Keywords that are passed on with `**`."""

import functools
import operator
import random

import pytest
from native_checks import assert_agrees, assert_typed, generic_lines, profiled


def scale(x, by=1, *, plus=0):
    return x * by + plus


def listed(*given, **named):
    return given, list(named.items())


def forwarding(function):
    def wrapper(*given, **named):
        return function(*given, **named)

    return wrapper


class Point:
    def __init__(self, by=0, plus=0):
        self.total = by - plus


WRAPPED = forwarding(scale)
BOUND = functools.partial(scale, by=3)
CALLS = {
    "spread": lambda options: scale(2, **options),
    "in order": lambda options: listed(1, **options),
    "merged": lambda options: listed(first=1, **options, **{"last": 2}),
    "forwarded": lambda options: WRAPPED(2, **options) + WRAPPED(3, plus=4) + WRAPPED(x=5),
    "constructor": lambda options: Point(**options).total,
    "partial": lambda options: BOUND(2) + BOUND(2, **options),
}


class Name(str):
    pass


@pytest.mark.costly
@pytest.mark.parametrize("name", CALLS)
def test_any_keywords_give_the_interpreters_call(name):
    fast, rng = assert_typed(CALLS[name], {"by": 5, "plus": 1}), random.Random(0)
    keys = ["by", "plus", "x", "first", "last", Name("by"), "".join(["pl", "us"]), 7]
    for _ in range(150):
        options = {key: rng.choice([2, 0.5, "a"]) for key in rng.sample(keys, rng.randrange(4))}
        assert_agrees(fast, options, is_exact=True)
    assert_agrees(fast, {"plus": 1, "by": 5}, is_exact=True)
    assert_agrees(fast, None)


def test_the_callee_gets_a_dict_of_its_own():
    def take(**named):
        return named.pop("by"), named

    fast = assert_typed(lambda options: (take(**options), options), {"by": 5, "plus": 1})
    assert fast({"by": 2, "plus": 3}) == ((2, {"plus": 3}), {"by": 2, "plus": 3})


def test_a_change_to_a_partials_keywords_is_seen():
    bound = functools.partial(scale, by=3)
    fast = assert_typed(lambda x: bound(x), 2)
    bound.keywords["by"] = 4
    assert fast(2) == 8
    bound.keywords["plus"] = 1
    assert fast(2) == 9


def test_a_wrapper_of_many_functions_passes_on_what_it_is_given():
    def forward(functions, given, named):
        return [each(*given, **named) for each in functions]

    class Owner:
        def method(self, first, second=5):
            return first - second

    functions = [eval(f"lambda first, second={n}, *rest: first * second") for n in range(9)]
    functions += [Owner().method, lambda *given, **_: given, max]
    fast = profiled(forward, [*functions[:-3], max], (3, 4), {})
    assert generic_lines(fast) != "none"
    for given, named in ((3, 4), {}), ([3, 4], {}), ((3,), {}), ((3,), {"second": 2}):
        assert fast(functions[:-1], given, named) == forward(functions[:-1], given, named)
    assert isinstance(assert_agrees(fast, functions[:9], (), {}), TypeError)


def _inner(item, scale=1, **options):
    options["seen"] = item * scale
    return options


def _pass_on(all_options):
    return [_inner(index, **options) for index, options in enumerate(all_options)]


def test_keys_that_vary_are_passed_on_as_a_copy():
    fast = assert_typed(_pass_on, [{}, {"a": 1}, {"b": 2, "c": 3}] * 3)
    for odd in {"scale": 5}, {"item": 1}, {1: 2}, [("a", 1)]:
        assert_agrees(fast, [{"z": 1}, odd], is_exact=True)


def _gathers(first, second, /, *rest, scale=1):
    return first, second, rest, scale


def spread_over_parameters(rows):
    return [(_gathers(*row), _gathers(0, *tuple(row), scale=2)) for row in rows]


def test_unpacked_arguments_fill_the_named_parameters_and_then_the_rest():
    fast = assert_typed(spread_over_parameters, [list(range(size)) for size in range(2, 12)])
    assert isinstance(assert_agrees(fast, [[1, 2, 3], [1]]), TypeError)


def applied(count):
    procedures, total = [operator.add, _gathers, operator.sub, lambda a, b: a * b], []
    for index in range(count):
        arguments = [index + step for step in range(2)]
        total.append(procedures[index % 4](*arguments))
    return total


def test_a_site_that_unpacks_may_see_several_callees():
    assert_typed(applied, 20)
