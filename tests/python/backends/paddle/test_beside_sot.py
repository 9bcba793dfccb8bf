"""Paddle's own hook and pyhook's in one process, nested either way."""

import paddle
import pytest
from paddle.jit.sot import psdb
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.utils import min_graph_size_guard
from paddle_checks import assert_same, compiled, tensor

import pyhook
from pyhook import guards as g

X = tensor(2, 3).abs()


@pytest.fixture(autouse=True)
def stock_cache():
    OpcodeExecutorCache().clear()
    with min_graph_size_guard(0):
        yield OpcodeExecutorCache()


def scaled(x):
    return x * 2 + 1


def marked(x):
    return x * 2, psdb.in_sot()


def shifting(frame):
    """Its answer differs from the original's, to show which of the two ran."""
    if frame.f_code is not scaled.__code__:
        return pyhook.SKIP
    return pyhook.Entry(lambda x: x + 100, {"x": g.TensorMatchGuard(frame.f_locals["x"])})


def translated_files(cache):
    return {code.co_filename for code in cache.cache}


@pytest.mark.parametrize("backend", ["paddle", shifting])
def test_decorated_function_inside_to_static(backend, stock_cache):
    inner = pyhook.accelerate(scaled, backend=backend, fallback=False)
    outer = paddle.jit.to_static(lambda x, inner: (inner(x + 1) * 3, psdb.in_sot()))
    expected = (scaled(X + 1) if backend == "paddle" else X + 101) * 3
    for _ in range(3):
        assert_same(outer(X, inner), (expected, True))
    assert (pyhook.stats(inner).compiles, pyhook.stats(inner).hits) == (1, 2)
    assert translated_files(stock_cache) == {__file__}


def test_to_static_inside_a_decorated_function():
    static = paddle.jit.to_static(marked)

    def outer(x):
        return static(x + 1)

    same = pyhook.accelerate(outer, backend=lambda frame: pyhook.Entry(frame.function, []))
    for _ in range(3):
        assert_same(same(X), ((X + 1) * 2, True))
        assert_same(compiled(outer)(X)[0], (X + 1) * 2)
    assert pyhook.stats(same).hits == 2


def test_to_static_inside_enable():
    static = paddle.jit.to_static(marked)
    with pyhook.enable(shifting):
        for _ in range(3):
            assert_same(scaled(X), X + 100)
            assert_same(static(X), (X * 2, True))
            assert_same(scaled(X), X + 100)
    assert_same(scaled(X), X * 2 + 1)


def test_enable_inside_to_static():
    """Paddle takes the interpreter's hook back as it goes, so `enable` may not see each call."""

    def same(frame):
        return pyhook.Entry(frame.f_code, []) if frame.function is scaled else pyhook.SKIP

    def outer(x):
        with pyhook.enable(same):
            y = scaled(x)
        return y, marked(x)

    static = paddle.jit.to_static(outer)
    for _ in range(3):
        assert_same(static(X), (X * 2 + 1, (X * 2, True)))
    with pyhook.enable(shifting):
        assert_same(scaled(X), X + 100)
    assert_same(marked(X), (X * 2, False))


def test_both_compile_one_function():
    static, fast = paddle.jit.to_static(scaled), compiled(scaled)
    for _ in range(3):
        assert_same(static(X), scaled(X))
        assert_same(fast(X), scaled(X))
    assert pyhook.stats(fast).hits == 2
