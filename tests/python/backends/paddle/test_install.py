"""Unchanged `to_static` programs on pyhook's dispatch."""

import logging

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.framework import core
from paddle.jit.sot import psdb, symbolic_translate
from paddle.jit.sot.opcode_translator.custom_code import CustomCode
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.utils import (
    ENV_SOT_ENABLE_STRICT_GUARD_CHECK,
    FallbackError,
    InnerError,
    min_graph_size_guard,
    strict_mode_guard,
)
from paddle.utils.environments import EnvironmentVariableGuard
from paddle_checks import assert_same, compiled, tensor

import pyhook
from pyhook.backends import paddle as backend
from pyhook.backends.paddle import _guards

X = tensor(2, 3)
PADDLES_OWN = core.set_eval_frame


@pytest.fixture
def cache():
    with min_graph_size_guard(0):
        assert backend.install()
        OpcodeExecutorCache().clear()
        yield OpcodeExecutorCache()
        backend.uninstall()


def branchy(x, step):
    y = x + step
    if x.sum() > 0:
        return y * 2
    return y - 1


def test_hits_come_from_pyhook_and_resume_functions_are_translated_once(cache):
    static = paddle.jit.to_static(branchy)
    for _ in range(3):
        assert_same(static(X.abs(), 0.5), branchy(X.abs(), 0.5))
    assert (cache.translate_count, cache.cache) == (2, {})
    assert pyhook.stats(branchy).hits == 2
    assert_same(static(X.abs(), 1.5), branchy(X.abs(), 1.5))
    assert cache.translate_count == 3
    assert "step is 1.5, was 0.5" in pyhook.explain(branchy).details


def test_clearing_sots_cache_drops_the_entries(cache):
    for _ in range(2):
        symbolic_translate(branchy)(X, 0.5)
        assert cache.translate_count == 2
        cache.clear()


def test_model_trains_and_sees_a_late_hook(cache):
    def make():
        paddle.seed(1)
        return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))

    eager, static = make(), paddle.jit.to_static(make())
    for step in range(3):
        for model in (eager, static):
            if step == 2:
                model[0].register_forward_post_hook(lambda _layer, _inputs, out: out * 3)
            model(X).sum().backward()
        np.testing.assert_allclose(static[0].weight.grad, eager[0].weight.grad, rtol=1e-4)
        assert (cache.translate_count == 1) is (step < 2)


def test_saving_still_works(cache, tmp_path):
    static = paddle.jit.to_static(nn.Linear(3, 2))
    expected = static(X).numpy()
    paddle.jit.save(static, str(tmp_path / "model"))
    np.testing.assert_allclose(paddle.jit.load(str(tmp_path / "model"))(X), expected, rtol=1e-5)


def test_entries_past_sots_limit_of_twenty_still_hit(cache):
    static = symbolic_translate(lambda word: len(word) + 1)
    for _ in range(2):
        assert [static("a" * size) for size in range(25)] == list(range(1, 26))
    assert cache.translate_count == 25


def test_same_code_with_other_globals(cache):
    source = "def f(x):\n    if x.sum() > 0:\n        return x * K\n    return x"
    code = compile(source, __file__, "exec")
    for k in (2, 3):
        namespace = {"K": k}
        exec(code, namespace)
        assert_same(symbolic_translate(namespace["f"])(X.abs()), X.abs() * k)


def test_sots_own_checks_still_raise(cache):
    @psdb.check_no_breakgraph
    def breaks(x):
        return x.numpy()

    with strict_mode_guard(True), pytest.raises(FallbackError):
        symbolic_translate(lambda: psdb.fallback())()
    with pytest.raises(InnerError, match="should not break graph"):
        symbolic_translate(breaks)(X)


def is_translated():
    return psdb.in_sot()


def falls_back_alone():
    psdb.fallback()
    return is_translated()


def falls_back_with_callees():
    psdb.fallback(recursive=True)
    return is_translated()


def test_only_a_recursive_fallback_keeps_callees_in_eager_mode(cache):
    for _ in range(2):
        assert symbolic_translate(falls_back_alone)() is True
        assert symbolic_translate(falls_back_with_callees)() is False


def test_sots_strict_switch_mirrors_each_lookup(cache, monkeypatch):
    monkeypatch.setattr(_guards, "require_same", lambda *_: None)
    static = symbolic_translate(lambda x, name: x + len(name))
    with EnvironmentVariableGuard(ENV_SOT_ENABLE_STRICT_GUARD_CHECK, True):
        for _ in range(2):
            assert_same(static(X, "a"), X + 1)
        with pytest.raises(pyhook.GuardMismatch, match="SOT's own guard misses"):
            static(X, "bb")


def test_hook_is_off_after_a_call_that_raised(cache):
    def fails(x):
        raise KeyError(x.shape[0])

    with pytest.raises(KeyError):
        symbolic_translate(fails)(X)
    count = cache.translate_count
    branchy(X, 1)
    assert cache.translate_count == count


def test_callback_of_another_tool_gets_paddles_own_hook(cache):
    seen = []

    def callback(frame):
        seen.append(frame.f_code.co_name)
        return CustomCode(None, True)

    core.set_eval_frame(callback)
    try:
        branchy(X, 1)
    finally:
        assert core.set_eval_frame(None) is callback
    assert seen == ["branchy"]


def test_decorated_function_inside_and_outside(cache):
    inner = compiled(lambda x: x * 2)
    static = paddle.jit.to_static(lambda x: inner(x + 1) - 1)
    outer = compiled(lambda x: static(x) * 3)
    for _ in range(2):
        assert_same(static(X), (X + 1) * 2 - 1)
        assert_same(outer(X), ((X + 1) * 2 - 1) * 3)


def test_program_works_before_during_and_after():
    def f(x):
        return x * 2 + 1 if x.sum() > 0 else x

    static = paddle.jit.to_static(f)
    with min_graph_size_guard(0):
        for switch in (backend.uninstall, backend.install, backend.install, backend.uninstall):
            switch()
            assert_same(static(X.abs()), f(X.abs()))
    assert core.set_eval_frame is PADDLES_OWN


def test_unknown_release_changes_nothing(monkeypatch, caplog):
    monkeypatch.setattr(paddle, "__version__", "9.0.0")
    with caplog.at_level(logging.WARNING, "pyhook"):
        assert backend.install() is False
    assert "not those of 9.0.0" in caplog.text
    assert core.set_eval_frame is PADDLES_OWN
    assert_same(compiled(lambda x: x + 1, fallback=True)(X), X + 1)
    with pytest.raises(pyhook.CompileError, match=r"not those of 9\.0\.0"):
        compiled(lambda x: x + 1)(X)


class Scaled(nn.Layer):
    def forward(self, x, scale=2, *, shift=0):
        return nn.functional.dropout(x * scale, 1.0, training=self.training) + shift


def test_wrapper_notes_the_specs_that_paddles_own_does(cache):
    calls = [(X,), (X,), (tensor(4, 3),), (X,), (X.astype("float64"),), (tensor(2, 3, grad=True),)]
    calls += [(X, 1), (X, True), (X, 1.0), (X, X)]
    layer = paddle.jit.to_static(Scaled())
    static = layer.forward
    for args in calls:
        static(*args)
        spec = static._function_spec
        theirs, _ = spec.args_to_input_spec(*spec.unified_args_and_kwargs(args, {}))
        assert repr(static.last_call_input_spec) == repr(theirs)


def test_wrapper_follows_keywords_and_modes(cache):
    static = paddle.jit.to_static(Scaled())
    for _ in range(2):
        static.train()
        assert_same(static(X, shift=1), paddle.ones_like(X))
        static.eval()
        assert_same(static(scale=3, x=X), X * 3)
    assert pyhook.stats(Scaled.forward).hits == 2
    with pytest.raises(ValueError, match="requires `x`"):
        static()
    paddle.jit.enable_to_static(False)
    try:
        assert_same(static(X, 3), X * 3)
    finally:
        paddle.jit.enable_to_static(True)
    assert pyhook.stats(Scaled.forward).hits == 2


def test_enable_is_back_after_nested_calls(cache):
    inner = paddle.jit.to_static(falls_back_with_callees)

    def outer():
        psdb.fallback()
        return inner(), symbolic_translate(is_translated)()

    def afterwards():
        pass

    seen = []
    with pyhook.enable(lambda frame: seen.append(frame.f_code.co_name) or pyhook.SKIP):
        assert paddle.jit.to_static(outer)() == (False, True)
        afterwards()
    assert "afterwards" in seen
