"""Generated expressions that pass objects which need not be allocated through all kinds of call.

The result is a graph of objects, which has to have the interpreter's shape.
"""

import collections
import contextlib
import dataclasses
import functools
import itertools
import operator
import os
import random
import re
import types

import pytest
from native_checks import QUICK, each_exit, with_settings

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "150"))
MODULES = {each.__name__: each for each in (functools, itertools, operator)}


class Plain:
    def __init__(self, a=0, b=None, *r, **k):
        self.a = a
        self.b = b

    def m(self, x=None):
        self.b = x
        return self

    def __call__(self, x=0):
        self.a = x
        return x

    def __add__(self, other):
        self.b = other
        return Plain(self, other)

    def __radd__(self, other):
        self.a = other
        return self

    def __iadd__(self, other):
        self.a = other
        return self

    def __lt__(self, other):
        self.b = other
        return NotImplemented

    def __gt__(self, other):
        self.a = other
        return True

    def __contains__(self, other):
        self.b = other
        return self

    def __getitem__(self, k):
        self.b = k
        return [self.a, self][k if type(k) is int else 0]

    def __setitem__(self, k, v):
        self.a = k
        self.b = v

    def __enter__(self):
        return self.a

    def __exit__(self, *e):
        self.b = 1

    @property
    def p(self):
        self.b = self.a
        return self.a

    @p.setter
    def p(self, v):
        self.a = v

    @classmethod
    def c(cls, x):
        return cls(x, x)


class Sized(Plain):
    def __init__(self, a=1, b=2):
        super().__init__(b, a)

    def __iter__(self):
        return iter((self.a, self.b))

    def __len__(self):
        self.a = self.b
        return 2


class Slotted:
    __slots__ = ("a", "b")

    def __new__(cls, a=0, b=0):
        self = object.__new__(cls)
        self.b = a
        return self

    def __init__(self, a=0, b=0):
        self.a = b

    def __iter__(self):
        yield self.a
        self.a = self
        yield self.b


@dataclasses.dataclass(eq=False, frozen=True)
class Frozen:
    a: object
    b: object = 0


Pair = collections.namedtuple("Pair", "a b")


def same(x):
    return x


def packed(*a):
    return a


def named(**k):
    return k


def second(a, b=0):
    return b


def recursive(x, n=2):
    return recursive(x, n - 1) if n else x


def each_of(*a):
    for x in a:  # noqa: UP028
        yield x


def both(a, b):
    yield a
    yield b


def enclosed(x):
    def get():
        return x

    return get


def put(log, x):
    log.append(x)
    return x


def store(other, v):
    other.a = v
    return other


def after_miss(x, y):
    try:
        return {0: x}[1]
    except KeyError:
        return y


def fail(x):
    raise ValueError(x)


def from_error(x):
    try:
        fail(x)
    except ValueError as e:
        return e.args[0]


def entered(other):
    with other as v:
        return v


def swapped(x):
    a, b = x
    return b, a


def last_of(xs):
    last = None
    for x in xs:
        last = x
    return last


@contextlib.contextmanager
def manager(x):
    yield x


def managed(x):
    with manager(x) as v:
        return v


_FORMS = {
    "ANY": [
        "Plain(ANY)", "Plain(ANY, ANY)", "Plain(b=ANY, z=ANY)", "Sized(ANY, ANY)",
        "Slotted(ANY, ANY)", "Frozen(ANY, ANY)", "Pair(ANY, ANY)", "(ANY, ANY)", "[ANY, ANY]",
        "{'k':ANY}", "same(ANY)", "packed(ANY, ANY)", "packed(*ITERATOR)", "named(a=ANY)",
        "second(ANY, b=ANY)", "second(*(ANY, ANY))", "Plain(**{'a':ANY})", "recursive(ANY)",
        "enclosed(ANY)()", "enclosed(ANY)", "put(log, ANY)", "store(OBJECT, ANY)",
        "after_miss(ANY, ANY)", "from_error(ANY)", "entered(OBJECT)", "managed(ANY)",
        "OBJECT.m(ANY)", "OBJECT.m", "OBJECT.a", "OBJECT.b", "OBJECT.p", "OBJECT(ANY)",
        "(OBJECT+ANY)", "(ANY+OBJECT)", "(OBJECT<OBJECT)", "(ANY in OBJECT)", "OBJECT[ANY]",
        "Plain.c(ANY)", "(NAME:=ANY)", "NAME", "NAME", "(lambda q, r=ANY:(q, r))(ANY)",
        "functools.partial(second, ANY)(ANY)", "(ANY if x else ANY)", "(ANY is ANY)",
        "(NAME is NAME)", "list(ITERATOR)", "tuple(ITERATOR)", "next(ITERATOR, None)",
        "last_of(ITERATOR)", "swapped(TWO)", "[(w, w) for w in ITERATOR]",
        "max(TWO, key=lambda w:1)", "sorted(ITERATOR, key=lambda w:0)",
        "functools.reduce(Plain, ITERATOR, 0)", "dict(zip('ab', ITERATOR))",
        "getattr(OBJECT, 'b', 0)", "setattr(OBJECT, 'a', ANY)", "ITERATOR", "ITERATOR", "OBJECT",
        "OBJECT", "x", "1.5", "None", "collections.deque(ITERATOR)", "operator.add(OBJECT, ANY)",
    ],
    "OBJECT": [
        "Plain(ANY)", "Sized(ANY, ANY)", "(u:=Plain(ANY))", "u", "u", "OBJECT.m(ANY)",
        "same(OBJECT)", "recursive(OBJECT)", "store(OBJECT, ANY)",
    ],
    "TWO": [
        "(ANY, ANY)", "[ANY, ANY]", "iter((ANY, ANY))", "both(ANY, ANY)", "each_of(ANY, ANY)",
        "Sized(ANY, ANY)", "Slotted(ANY, ANY)", "Pair(ANY, ANY)",
    ],
    "ITERATOR": [
        "iter(TWO)", "iter(TWO)", "both(ANY, ANY)", "map(Plain, TWO)",
        "map(lambda w:(w, NAME), TWO)", "zip(TWO, TWO)", "enumerate(TWO)",
        "(Plain(w, NAME) for w in TWO)", "filter(lambda w:1, TWO)", "reversed((ANY, ANY))",
        "map(second, TWO, TWO)", "itertools.chain(TWO, TWO)", "iter({'a':ANY}.items())",
        "same(ITERATOR)",
    ],
}  # fmt: skip
_LEAVES = {
    "ANY": ["x", "v0", "v1", "u", "Plain()", "(x, x)"],
    "OBJECT": ["u", "Plain(x)"],
    "TWO": ["(x, u)", "[v0, v1]"],
    "ITERATOR": ["iter((x, v0))"],
    "NAME": ["v0", "v1"],
}


def _expression(chance, kind, depth, is_nested=False):
    if depth <= 0 or kind == "NAME":
        return chance.choice(_LEAVES[kind])
    form = chance.choice([each for each in _FORMS[kind] if not (is_nested and ":=" in each)])
    is_nested = is_nested or " for " in form or "lambda" in form

    def fill(match):
        return _expression(chance, match[0], depth - chance.randint(1, 2), is_nested)

    return re.sub("|".join(_LEAVES), fill, form)


def _shape(value, seen):
    cls = type(value)
    if cls in (int, float, str, bool, type(None)):
        return value
    if cls is types.MethodType:
        return cls, _shape(value.__self__, seen)
    if id(value) in seen:
        return seen[id(value)][0]
    if not isinstance(value, tuple):  # Its identity may differ.
        seen[id(value)] = f"object {len(seen)}", value
    if cls is types.FunctionType:
        parts = [each.cell_contents for each in value.__closure__ or ()]
    elif cls in (Plain, Sized, Slotted, Frozen):
        parts = [getattr(value, name, "unset") for name in "ab"]
    else:
        parts = value.items() if cls is dict else value
    return cls, [_shape(each, seen) for each in parts]


def _outcome(function, x):
    try:
        return _shape(function(x), {})
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        return repr(error)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated(seed):
    chance, space = random.Random(seed), globals() | MODULES
    first, second = (_expression(chance, "ANY", 3) for _ in range(2))
    source = f"""def run(x):
    log, u, v0 = [], Plain(1), Plain(2)
    v1 = x, u
    return {first}, {second}, {chance.choice(["log", "log, u, v0, v1", "u"])}"""
    exec(source, space)
    run, forces_exits = space["run"], seed % 3 == 0
    settings = QUICK._replace(warm_up=200, profiles_first=True, forces_exits=forces_exits)
    fast, expected = with_settings(run, settings), _outcome(run, 1)
    assert all(_outcome(fast, 1) == expected for _ in range(25)), source
    if forces_exits:
        assert all(each == expected for each in each_exit(lambda: _outcome(fast, 1), 100)), source
    assert _outcome(fast, 0) == _outcome(run, 0), source
