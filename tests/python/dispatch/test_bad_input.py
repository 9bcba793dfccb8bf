"""Each error names the argument and what it got, and leaves the cache as it was."""

import re

import numpy as np
import pytest
from core_checks import frame_of

import pyhook
from pyhook import Entry
from pyhook import guards as g

ANY = g.DummyGuard()
X = g.LocalVarExprNode("x")


def function(x):
    local = x
    return local


def generator(x):
    yield x


def closure():
    free = 1
    return (lambda x: free).__code__


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (lambda: 42, TypeError, "compiler: .* got int"),
        (lambda: abs, TypeError, "compiler: .* got builtin_function_or_method"),
        (lambda: Entry(42), TypeError, "target: .* got int"),
        (lambda: Entry(abs, "x"), TypeError, "guards: .* got str"),
        (lambda: Entry(abs, [ANY]), TypeError, r"guards\[0\]: .* got DummyGuard"),
        (lambda: Entry(abs, {"x": 1}), TypeError, r"guards\['x'\]: .* got int"),
        (lambda: Entry(abs, {1: ANY}), TypeError, "guards: .* got int"),
        (lambda: Entry(abs, {"x +": ANY}), ValueError, r"guards: .*'x \+' does not parse"),
        (lambda: Entry(abs, {"x\0": ANY}), ValueError, "does not parse"),
        (lambda: Entry(abs, {"nobody.a": ANY}), ValueError, "guards: .*'nobody' is no param"),
        (lambda: Entry(abs, {"x or nobody": ANY}), ValueError, "'nobody' is no param"),
        (lambda: Entry(abs, {"local": ANY}), ValueError, "'local' is a local"),
        (lambda: Entry(abs, {"x" + ".a" * 300: ANY}), ValueError, "limit"),
        (lambda: Entry(abs, {"x" + ".a" * 40_000: ANY}), ValueError, "limit"),
        (lambda: Entry(abs, [g.ExprGuardNode(g.LocalVarExprNode("y"))]), ValueError, "guards: 'y'"),
        (lambda: Entry((lambda y: y).__code__, []), ValueError, r"target: .*\(x\).*\(y\)"),
        (lambda: Entry((lambda *x: x).__code__, []), ValueError, r"target: .*\(x\).*\(\*x\)"),
        (lambda: Entry(generator.__code__, []), ValueError, "target: .* generator flags"),
        (lambda: Entry(closure(), []), ValueError, "target: .* free variables"),
    ],
)
def test_a_bad_answer(answer, error, message):
    answers = [lambda: Entry(lambda x: "int", {"x": g.TypeMatchGuard(int)}), answer, lambda: None]
    fast = pyhook.accelerate(function, backend=lambda frame: answers.pop(0)())
    assert fast(1) == "int"
    with pytest.raises(error, match=message):
        fast("a")
    assert (fast(1), fast("a"), answers) == ("int", "a", [])
    assert (pyhook.stats(fast).compiles, pyhook.stats(fast).entries) == (1, 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pyhook.accelerate(3), TypeError, "fn: .* got int"),
        (lambda: pyhook.accelerate("numba"), TypeError, "fn: .* got str"),
        (lambda: pyhook.accelerate(backend="nmba"), ValueError, "backend: .*'numba'.* got 'nmba'"),
        (lambda: pyhook.accelerate(backend=3), TypeError, "backend: .* got int"),
        (lambda: pyhook.accelerate(max_entries=0), ValueError, "max_entries: .* got 0"),
        (lambda: pyhook.accelerate(max_entries="9"), TypeError, "max_entries: .* got str"),
        (lambda: pyhook.accelerate(fallback="no"), TypeError, "fallback: .* got str"),
        (lambda: pyhook.enable(3), TypeError, "compiler: .* got int"),
        (lambda: pyhook.stats(3), TypeError, "f: .* got int"),
        (lambda: pyhook.reset(3), TypeError, "f: .* got int"),
        (lambda: pyhook.infer(frame_of()), TypeError, "frame: .* got SimpleNamespace"),
        (lambda: g.GuardTree().lookup(3), TypeError, "frame: .* got int"),
        (lambda: g.BinaryExprNode(X, X, "=>"), ValueError, "argument 3 .* not '=>'"),
        (lambda: g.LengthMatchGuard(-1), ValueError, "argument 1 .* not -1"),
        (lambda: g.ShapeMatchGuard([-2]), ValueError, "argument 1 .* not -2"),
        (lambda: g.GuardNode(ANY, []), ValueError, "argument 2"),
        (lambda: g.TensorMatchGuard(np.zeros(2), dims=[1, 2]), ValueError, "dims: .* 1 .* got 2"),
    ],
)
def test_a_bad_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("constructor", "arguments", "position", "wanted"),
    [
        (g.TypeMatchGuard, [1.5], 1, "a type"),
        (g.InstanceCheckGuard, [(int, 1.5)], 1, "a type"),
        (g.LengthMatchGuard, [1.5], 1, "an int"),
        (g.AttributeMatchGuard, [1, 1.5], 2, "a str"),
        (g.LayerMatchGuard, [1.5], 1, "a layer"),
        (g.DtypeMatchGuard, [1.5], 1, "a dtype"),
        (g.NumPyDtypeMatchGuard, [1.5], 1, "a dtype"),
        (g.ShapeMatchGuard, [1.5], 1, "a list"),
        (g.ShapeMatchGuard, [[1.5]], 1, "an int"),
        (g.NumPyArrayShapeMatchGuard, [[1], 1.5], 2, "an int"),
        (g.NumPyArrayValueMatchGuard, [1.5], 1, "a NumPy array"),
        (g.TensorMatchGuard, [1.5], 1, "a tensor"),
        (g.GuardGroup, [[ANY, 1.5]], 1, "a list of guards"),
        (g.merge_guard, [1.5], 1, "a list of guards"),
        (g.LambdaGuard, [1.5], 1, "a callable"),
        (g.LocalVarExprNode, [1.5], 1, "a str"),
        (g.ExternVarExprNode, [1.5, 0], 1, "a str"),
        (g.AttributeExprNode, [1.5, "a"], 1, "an expression node"),
        (g.ItemExprNode, [X, 1.5], 2, "an expression node"),
        (g.GuardNode, [1.5, [X]], 1, "a guard"),
        (g.GuardNode, [ANY, 1.5], 2, "a list of expression nodes"),
        (g.GuardNode, [ANY, [X], 1.5], 3, "a list of nodes"),
        (g.ExprGuardNode, [1.5], 1, "an expression node"),
        (g.GuardTree, [[1.5]], 1, "a list of guard nodes"),
    ],
)
def test_a_constructor_gives_position_wanted_and_given(constructor, arguments, position, wanted):
    with pytest.raises(TypeError) as caught:
        constructor(*arguments)
    pattern = rf"{constructor.__name__}\(\): argument {position} .* must be {wanted}.*, not float"
    assert re.fullmatch(pattern, str(caught.value))


def nest(start, wrap, times):
    for _ in range(times):
        start = wrap(start)
    return start


def containing_itself():
    value = {}
    value["self"] = [value]
    return value


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nest(X, lambda e: g.AttributeExprNode(e, "a"), 10_000), "limit of 200"),
        (lambda: nest(X, lambda e: g.BinaryExprNode(e, e, "+"), 100), "limit of 100,000"),
        (lambda: nest(ANY, lambda e: g.GuardGroup([e]), 10_000), "limit of 200"),
        (lambda: nest(ANY, lambda e: g.GuardGroup([e, e]), 100), "limit of 1,000,000"),
        (lambda: nest(g.DummyGuardNode(), lambda n: g.DummyGuardNode(True, [n]), 999), "of 200"),
        (lambda: g.ValueMatchGuard(nest([], lambda v: [v], 1000)), "limit of 200"),
        (lambda: g.ValueMatchGuard(nest((), lambda v: (v, v), 100)), "limit of 2000000"),
        (lambda: g.ValueMatchGuard(containing_itself()), "contains itself"),
        (lambda: g.GuardTree([[g.GuardNode(ANY, [X] * 1001)] * 1000]), "limit of 1,000,000"),
    ],
)
def test_past_a_limit(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_just_within_the_limits():
    expr = nest(X, lambda e: g.AttributeExprNode(e, "real"), 199)
    value = nest([], lambda v: [v], 199)
    long_chain = [g.GuardNode(g.LambdaGuard(bool), [X]) for _ in range(10_000)]
    tree = g.GuardTree([[g.GuardNode(g.ValueMatchGuard(2), [expr])], long_chain])
    assert [tree.lookup(frame_of(x=x)) for x in (2, 1, 0)] == [0, 1, None]
    assert g.ValueMatchGuard(value).check(value)
    assert not g.ValueMatchGuard(value).check(containing_itself())
