"""What `infer` and `record` make of Paddle's tensors, modes and layers."""

import paddle
from paddle_checks import assert_same, tensor

import pyhook

X = tensor(2, 3)
WEIGHT = tensor(3)


def memoize(frame):
    run = frame.record()
    return None if run.effects else pyhook.Entry(lambda *_: run.result, run.guards)


def test_inferred_guards_cover_tensors_and_modes():
    def f(x):
        return paddle.tanh(x * WEIGHT)

    fast = pyhook.accelerate(f, backend=lambda _: pyhook.Entry(f), fallback=False)
    for x in (X, X + 1):
        assert_same(fast(x), f(x))
    assert pyhook.stats(fast).compiles == 1
    fast(X.astype("float64"))
    with paddle.no_grad():
        fast(X)
    assert pyhook.stats(fast).compiles == 3


def test_recorded_metadata_is_guarded():
    fast = pyhook.accelerate(lambda x: (x.ndim, x.stop_gradient), backend=memoize)
    results = [fast(x) for x in (X, X + 1, tensor(3), tensor(3, grad=True))]
    assert results == [(2, True), (2, True), (1, True), (1, False)]
    assert pyhook.stats(fast).hits == 1


def test_recorded_run_that_reads_data_is_never_stale():
    layer, x = paddle.nn.Linear(3, 1), X.clone()
    for f in (lambda x: float(layer(x).sum()), lambda x: x.tolist(), lambda x: x.sum().item()):
        fast = pyhook.accelerate(f, backend=memoize)
        for _ in range(2):
            assert fast(x) == f(x)
            x[0, 0] += 1
