"""Both ways in, with both kinds of target, on every kind of function."""

import asyncio
import contextlib
import itertools
import random
import sys

import pytest
from core_checks import copy_code, counts, echo, only, type_guards

import pyhook


@pytest.fixture(params=["accelerate", "enable"])
def serve(request):
    """Puts a function under a compiler, one way or the other."""

    @contextlib.contextmanager
    def serving(function, compiler):
        if request.param == "accelerate":
            yield pyhook.accelerate(function, backend=compiler)
        else:
            with pyhook.enable(only(function, compiler)):
                yield function

    return serving


def everything(a, b=2, /, c=3, *args, k, j=5, **kw):
    return a, b, c, args, k, j, kw


def test_a_target_gets_the_parameters_in_varnames_order(serve):
    with serve(everything, echo) as f:
        assert f(1, k=4) == ("compiled", 1, 2, 3, 4, 5, (), {})
        assert f(1, 6, 7, 8, a=9, k=4) == ("compiled", 1, 6, 7, 4, 5, (8,), {"a": 9})
    assert pyhook.stats(f) == (1, 1, 1, 0, 1)


def random_function(rng):
    names = iter(f"p{i}" for i in itertools.count())
    positional = [next(names) for _ in range(rng.choice([0, 1, 2, 3, 20]))]
    first_default = rng.randint(0, len(positional))
    parts = [n if i < first_default else f"{n}='{n}'" for i, n in enumerate(positional)]
    if parts and rng.random() < 0.4:
        parts.insert(rng.randint(1, len(parts)), "/")
    keywords = [next(names) for _ in range(rng.randint(0, 2))]
    parts += ["*args"] if rng.random() < 0.4 else ["*"] * bool(keywords)
    parts += [rng.choice([n, f"{n}='{n}'"]) for n in keywords]
    parts += ["**kw"] * (rng.random() < 0.4)
    namespace = {}
    exec(f"def f({', '.join(parts)}): return dict(locals())", namespace)
    return namespace["f"], len(positional), positional[-3:] + keywords


def outcome(function, args, kwargs):
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(4))
def test_arguments_bind_as_cpython_binds_them(serve, seed):
    rng = random.Random(seed)
    hits = 0
    for _ in range(40):
        function, count, names = random_function(rng)
        calls = []
        for _ in range(25):
            chosen = [name for name in [*names, "other"] if rng.random() < 0.4]
            # Joined at run time, so that some keywords are not interned.
            kwargs = {"".join(list(name)): rng.random() for name in chosen}
            calls.append((tuple(range(max(0, count + rng.randint(-3, 1)))), kwargs))
        expected = [outcome(function, *call) for call in calls]
        with serve(function, lambda frame: pyhook.Entry(frame.f_code.replace(), [])) as f:
            assert [outcome(f, *call) for call in calls] == expected
        bound = sum(isinstance(each, dict) for each in expected)
        assert counts(f) == (max(bound - 1, 0), min(bound, 1), 0)
        hits += counts(f)[0]
    assert hits > 100


def test_defaults_are_read_on_each_call(serve):
    def function(a=1, *, k=2):
        pass

    with serve(function, echo) as f:
        assert f() == ("compiled", 1, 2)
        f.__defaults__ = (5,)
        f.__kwdefaults__["k"] = 6
        assert f() == ("compiled", 5, 6)


def test_a_keyword_of_a_str_subclass_binds(serve):
    class Name(str):
        pass

    with serve(lambda a: a, copy_code) as f:
        assert [f(**{Name("a"): 1}) for _ in range(2)] == [1, 1]


def test_a_code_target_runs_with_the_functions_closure_and_globals(serve):
    scale = 2

    def function(x):
        return x * scale

    def replacement(x):
        return (lambda: x)() + scale, sys._getframe().f_globals is globals()

    with serve(function, lambda frame: pyhook.Entry(replacement.__code__, [])) as f:
        assert f(10) == (12, True)
        scale = 3
        assert f(10) == (13, True)
    assert counts(f) == (1, 1, 0)


def test_the_frame_shows_parameters_and_free_variables(serve):
    frames, free = [], 7

    def function(cell, *rest):
        local = free
        return lambda: cell + local

    with serve(function, frames.append) as f:
        assert f(1, 2)() == 8
    [frame] = frames
    assert frame.f_locals == {"cell": 1, "rest": (2,), "free": 7}
    assert (frame.function, frame.f_code) == (function, function.__code__)
    assert frame.f_globals is globals()
    assert frame.f_builtins["len"] is len
    with pytest.raises(RuntimeError, match="only while compiling"):
        frame.record()


def test_none_interprets_one_call_and_skip_interprets_all(serve):
    answers = [None, None, pyhook.SKIP]
    with serve(lambda x: x + 1, lambda frame: answers.pop(0)) as f:
        assert [f(n) for n in range(5)] == [1, 2, 3, 4, 5]
    assert pyhook.stats(f) == (0, 3, 0, 5, 0)


def test_fallback_interprets_that_call_and_keeps_the_entry(serve):
    def target(x):
        if x > 9:
            raise pyhook.Fallback("too large")
        return "compiled"

    with serve(lambda x: "interpreted", lambda frame: pyhook.Entry(target, [])) as f:
        assert [f(10), f(1), f(10), f(1)] == ["interpreted", "compiled"] * 2
    assert pyhook.stats(f) == (2, 1, 1, 2, 1)
    assert "too large" in str(pyhook.explain(f))


def test_a_targets_exception_is_raised_and_the_arguments_are_released(serve):
    def target(x, k):
        raise KeyError("from the target")

    argument = object()
    before = sys.getrefcount(argument)
    with serve(lambda x, *, k: None, lambda frame: pyhook.Entry(target, [])) as f:
        for _ in range(3):
            with pytest.raises(KeyError, match="from the target"):
                f(argument, k=argument)
    assert sys.getrefcount(argument) == before


@pytest.mark.parametrize("compiler", [copy_code, lambda frame: None])
def test_generators_and_coroutines(serve, compiler):
    def generator(n, *, step=1):
        try:
            yield from range(0, n, step)
        except KeyError:
            yield "caught"

    async def coroutine(x):
        await asyncio.sleep(0)
        return x + 1

    with serve(generator, compiler) as f:
        assert list(f(5, step=2)) == [0, 2, 4]
        running = f(5)
        assert (next(running), running.throw(KeyError())) == (0, "caught")
        assert running.__qualname__ == generator.__qualname__
    assert sum(counts(f)[:2]) == 2  # resuming is no call
    with serve(coroutine, compiler) as f:
        assert [asyncio.run(f(n)) for n in range(2)] == [1, 2]


def test_new_code_is_followed(serve):
    def function(x):
        return "old"

    with serve(function, copy_code) as f:
        assert [f(1), f(1)] == ["old", "old"]
        function.__code__ = (lambda y, z: "new").__code__
        assert [f(1, z=2), f(1, 2)] == ["new", "new"]
    assert counts(f) == (1, 1, 0)


def test_a_failed_compile_is_tried_once_for_each_kind_of_argument(serve, caplog):
    asked = []

    def compiler(frame):
        asked.append(frame.f_locals["x"])
        if type(asked[-1]) is str:
            raise ValueError("no strings")
        return pyhook.Entry(lambda x: "compiled", type_guards(frame))

    with serve(lambda x: x, compiler) as f:
        assert [f("a"), f("b"), f(1), f("c"), f(2)] == ["a", "b", "compiled", "c", "compiled"]
    assert asked == ["a", 1]
    assert pyhook.stats(f) == (1, 2, 1, 3, 1)
    assert [r.levelname for r in caplog.records if "no strings" in r.getMessage()] == ["WARNING"]


def test_the_entry_limit_keeps_old_entries_and_warns_once(serve, caplog):
    def compiler(frame):
        x = frame.f_locals["x"]
        return pyhook.Entry(lambda _: -x, {"x": pyhook.guards.ValueMatchGuard(x)})

    with serve(lambda x: x, compiler) as f:
        assert [f(n) for n in range(3000)] == [-n if n < 64 else n for n in range(3000)]
        assert f(63) == -63
    assert pyhook.stats(f) == (1, 3000, 64, 3000 - 64, 64)
    [warning] = [r.getMessage() for r in caplog.records if "max_entries" in r.getMessage()]
    assert "x is 64" in warning


def test_reset_drops_entries_and_counters(serve):
    with serve(lambda: 1, echo) as f:
        f(), f()
        pyhook.reset(f)
        assert pyhook.stats(f) == (0, 0, 0, 0, 0)
        f()
    assert pyhook.stats(f) == (0, 1, 1, 0, 1)
