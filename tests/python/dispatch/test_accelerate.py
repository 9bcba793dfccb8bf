"""What the decorator gives back, and its options."""

import copy
import functools
import inspect
import os
import pickle

import cloudpickle
import numpy as np
import pytest
from core_checks import by_value, copy_code, counts, echo, run_program

import pyhook
from pyhook import guards as g


@pyhook.accelerate(backend=copy_code)
def decorated(x: int, y: int = 2) -> int:
    """Adds."""
    return x + y


def plain(x):
    return x + 1


class Model:
    """Scales."""

    def __init__(self, scale):
        self.scale = scale

    def __call__(self, x, offset=0):
        return x * self.scale + offset

    def __len__(self):
        return self.scale

    def train(self):
        return self


def test_it_looks_like_the_function():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Adds.")
    assert decorated.__module__ == __name__
    assert str(inspect.signature(decorated)) == "(x: int, y: int = 2) -> int"
    assert decorated.__annotations__ == decorated.__wrapped__.__annotations__
    assert inspect.isfunction(decorated.__wrapped__)
    assert not pyhook._core.hook_is_installed()


def test_a_coroutine_function_stays_one():
    async def coroutine():
        pass

    assert inspect.iscoroutinefunction(pyhook.accelerate(coroutine))


def test_it_binds_as_a_method():
    class Base:
        def method(self, x):
            return x

    class Derived(Base):
        @pyhook.accelerate(backend=copy_code)
        def method(self, x):
            return super().method(x) + 1

        @classmethod
        @pyhook.accelerate(backend=copy_code)
        def inner(cls):
            return cls

        @pyhook.accelerate(backend=copy_code)
        @classmethod
        def outer(cls):
            return cls

        @pyhook.accelerate(backend=copy_code)
        @staticmethod
        def static(x):
            return x

    instance = Derived()
    bound = instance.method
    assert [instance.method(1), bound(2), Derived.method(instance, 3)] == [2, 3, 4]
    assert counts(bound) == (2, 1, 0)
    assert (instance.inner(), instance.outer(), instance.static(1)) == (Derived, Derived, 1)
    assert counts(Derived.outer) == counts(Derived.static) == (0, 1, 0)


def test_a_bound_method_keeps_its_receiver():
    model = Model(3)
    fast = pyhook.accelerate(model.__call__, backend=echo)
    assert fast(2, offset=1) == ("compiled", model, 2, 1)
    assert list(inspect.signature(fast).parameters) == ["x", "offset"]


def test_a_model_keeps_its_attributes():
    model = Model(3)
    fast = pyhook.accelerate(model, backend=copy_code)
    assert isinstance(fast, Model)
    assert (fast.__wrapped__, fast.__doc__, len(fast)) == (model, "Scales.", 3)
    assert fast.train() is fast
    assert fast(2) == 6
    fast.scale = 4
    assert (model.scale, fast(2)) == (4, 8)
    assert counts(fast) == (1, 1, 0)


def test_a_model_follows_a_new_call_method(monkeypatch):
    fast = pyhook.accelerate(Model(3), backend=copy_code)
    assert fast(2) == 6
    monkeypatch.setattr(Model, "__call__", lambda self, x: "patched")
    assert fast(2) == "patched"


def test_callables_without_python_code():
    fast = pyhook.accelerate(functools.partial(pow, 2), backend=copy_code)
    assert [fast(3), fast(4)] == [8, 16]
    assert counts(fast) == (1, 1, 0)


def test_functions_pickle_and_copy_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert copy.copy(decorated) is copy.deepcopy(decorated) is decorated
    clone = pickle.loads(pickle.dumps(pyhook.accelerate(plain, backend=copy_code)))
    assert (clone(1), clone(2), counts(clone)) == (2, 3, (1, 1, 0))


def test_cloudpickle_takes_a_local_recursive_function():
    @pyhook.accelerate(backend=copy_code)
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    assert pickle.loads(cloudpickle.dumps(factorial))(5) == 120


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_models_copy_as_new_accelerated_models(clone):
    fast = pyhook.accelerate(Model(3), backend=copy_code)
    other = clone(fast)
    other.scale = 5
    assert (fast(1), other(1), other(2)) == (3, 5, 10)
    assert counts(other) == (1, 1, 0)


def test_decorators_never_share_entries():
    def make(scale):
        return pyhook.accelerate(lambda x: x * scale, backend=by_value)

    assert [make(2)(5), make(3)(5)] == [10, 15]
    first, second = (pyhook.accelerate(plain, backend=compiler) for compiler in (echo, by_value))
    assert (first(1), second(1), plain(1)) == (("compiled", 1), 2, 2)


def test_an_outer_decorator_falls_back_on_the_inner():
    outer = pyhook.accelerate(pyhook.accelerate(plain, backend=echo), backend=lambda frame: None)
    assert outer(1) == ("compiled", 1)


def test_code_that_is_replaced_during_a_compile_does_not_get_the_old_codes_entry():
    def compiler(frame):
        entry = copy_code(frame)
        if fast.__code__ is not plain.__code__:
            fast.__code__ = plain.__code__
            assert fast(1) == 2
        return entry

    fast = pyhook.accelerate(lambda x: "old", backend=compiler)
    assert [fast(1), fast(1), fast(1)] == ["old", 2, 2]


def test_max_entries_counts_for_each_self():
    def compiler(frame):
        guards = {"self": g.IdMatchGuard(frame.f_locals["self"])}
        guards["x"] = g.ValueMatchGuard(frame.f_locals["x"])
        return pyhook.Entry(lambda self, x: "compiled", guards)

    class Many:
        @pyhook.accelerate(backend=compiler, max_entries=2)
        def method(self, x):
            return "interpreted"

    instances = [Many() for _ in range(200)]
    for instance in instances:
        assert [instance.method(x) for x in range(3)] == ["compiled", "compiled", "interpreted"]
    assert all(instance.method(1) == "compiled" for instance in instances)
    assert pyhook.stats(Many.method)[:3] == (200, 600, 400)


def test_without_fallback_a_failed_compile_raises():
    fast = pyhook.accelerate(plain, backend=lambda frame: 1 / 0, fallback=False)
    for _ in range(2):
        with pytest.raises(pyhook.CompileError, match="plain") as caught:
            fast(1)
        assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_refusals_tell_dtypes_and_ranks_apart():
    fast = pyhook.accelerate(plain, backend=lambda frame: 1 / 0)
    for array in (np.zeros(2), np.zeros(9)[::2], np.zeros(2, int), np.zeros((2, 2)), np.ones(3)):
        np.testing.assert_array_equal(fast(array), array + 1)
    assert counts(fast) == (0, 3, 5)


def test_strict_raises_when_the_evaluators_differ():
    answers = iter([True, False])
    guards = {"x": g.LambdaGuard(lambda x: next(answers))}
    fast = pyhook.accelerate(plain, backend=lambda frame: pyhook.Entry(abs, guards), strict=True)
    fast(1)
    with pytest.raises(pyhook.GuardMismatch):
        fast(1)


def test_the_disable_variable_leaves_plain_python():
    program = """
        import pyhook
        f = lambda: 1
        assert pyhook.accelerate(f, backend=print) is f
        with pyhook.enable(print):
            assert not pyhook._core.hook_is_installed()
            f()
        print(tuple(pyhook.stats(f)))
    """
    assert run_program(program, env={**os.environ, "PYHOOK_DISABLE": "1"}) == "(0, 0, 0, 0, 0)"


def test_a_missing_library_warns_once_and_interprets():
    program = """
        import logging, sys, pyhook
        logging.basicConfig(stream=sys.stdout)
        sys.modules["llvmlite"] = None
        f, h = pyhook.accelerate(lambda x: x * 2), pyhook.accelerate(lambda x: x, backend="numba")
        assert [f(1), f(2), f(1.5), h(7)] == [2, 4, 3, 7]
    """
    [line] = run_program(program).splitlines()
    assert "pip install llvmlite" in line


def test_importing_pyhook_imports_no_tensor_library():
    program = "import pyhook, sys; print({'numpy', 'torch', 'paddle', 'jax'} & set(sys.modules))"
    assert run_program(program) == "set()"


def test_a_plug_in_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "plug-1.dist-info").mkdir()
    (tmp_path / "plug-1.dist-info/METADATA").write_text("Name: plug\nVersion: 1\n")
    (tmp_path / "plug-1.dist-info/entry_points.txt").write_text(
        "[pyhook.backends]\nechoing = core_checks:echo\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert pyhook.accelerate(plain, backend="echoing")(1) == ("compiled", 1)
