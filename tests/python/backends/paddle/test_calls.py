"""Graph breaks, side effects, errors, and what should not cost a translation."""

import asyncio
import gc
import logging
import threading

import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle.jit.sot.opcode_translator.executor import variables
from paddle_checks import Pair, assert_same, compiled, tensor

import pyhook
from pyhook.backends.paddle import _guards, _strict_check

X = tensor(2, 3)
UP, DOWN = X.abs(), -X.abs()


def branchy(x):
    y = x * 2
    if y.sum() > 0:
        return y + 1
    return y - 1


def test_each_resume_function_is_counted_under_its_parent():
    pair = Pair(branchy, strict=True)
    pair.agrees(UP)
    pair.agrees(DOWN)
    assert (pair.stats.compiles, pair.stats.hits) == (3, 1)
    pair.hits(UP)
    assert pair.stats.hits == 3
    pyhook.reset(pair.fast)
    assert pair.stats.entries == 0
    pair.misses(UP)


def test_helper_that_breaks_is_compiled_too():
    pair = Pair(lambda x: paddle.add(x.exp(), branchy(branchy(x))))
    pair.misses(UP)
    pair.misses(DOWN)
    assert pair.stats.compiles >= 5


def test_callee_that_comes_as_an_argument_is_compiled_under_the_hook():
    pair = Pair(lambda f, x: f(x) * 2)
    pair.misses(branchy, UP)
    assert pyhook.stats(branchy).misses >= 1
    pair.agrees(lambda x: x + x.sum().item(), UP)


def test_side_effects_happen_once(capsys):
    def f(x, log, state):
        state["calls"] = x + 1
        print("between")
        log.append(x.shape[0])
        return x * 2

    fast = compiled(f)
    for _ in range(3):
        log, state = [], {}
        assert_same(fast(X, log, state), X * 2)
        assert_same((log, state), ([2], {"calls": X + 1}))
    assert capsys.readouterr().out == "between\n" * 3


def write_through_view(x, y):
    row = x[0]
    row[1] = 7.0
    return y + 1


def write_argument(x, y):
    x[0] = 7.0
    return y + 1


def write_own_tensor(x, y):
    made = x + y
    flat = made.reshape([-1])
    made[0] = 7.0
    return flat + 1


def add_in_place(x, y):
    x.reshape([-1]).add_(paddle.ones([6]))
    return y + 1


@pytest.mark.parametrize("f", [write_through_view, write_argument, write_own_tensor, add_in_place])
def test_writes_reach_every_view(f):
    fast = compiled(f, fallback=f is add_in_place)
    for shared in (False, True, False):
        ours, theirs = X.clone(), X.clone()
        result = fast(ours, ours[:] if shared else X)
        assert_same((result, ours), (f(theirs, theirs[:] if shared else X), theirs))


def test_returned_view_shares_memory_with_the_argument():
    x = X.clone()
    view, _ = compiled(lambda x: (x.reshape([-1]), x + 1))(x)
    view[0] = 9.0
    assert float(x[0, 0]) == 9.0


def test_stop_gradient_set_on_an_argument():
    def f(x):
        x.stop_gradient = False
        return x * 2

    x = X.clone()
    assert not compiled(f)(x).stop_gradient
    assert not x.stop_gradient


def test_gradient_of_a_tensor_passed_twice():
    fast = compiled(lambda a, b: (a * b).sum())
    fast(tensor(3, grad=True), tensor(3, grad=True))
    x = tensor(3, grad=True)
    fast(x, x).backward()
    np.testing.assert_allclose(x.grad, 2 * x.numpy(), rtol=1e-6)


def test_results_of_earlier_calls_are_not_overwritten():
    fast = compiled(lambda x: x * 2 + 1)
    with paddle.no_grad():
        results = [fast(X + step) for step in range(3)]
    assert_same(results, [(X + step) * 2 + 1 for step in range(3)])


def test_keywords_defaults_and_unread_values_hit(monkeypatch):
    pair = Pair(lambda x, unused=None, *, k=2: x * k)
    pair.misses(X)
    pair.hits(x=X, k=2)
    pair.hits(X, "anything")
    monkeypatch.setitem(globals(), "UNRELATED", 1)
    pair.hits(X)


def test_sizes_that_vary():
    pair = Pair(lambda x: x.reshape([x.shape[0] * 3]).sum() / x.shape[0])
    for size in range(1, 101):
        pair.agrees(tensor(size, 3))
    assert pair.stats.compiles <= 4
    assert pair.stats.hits >= 96


def test_conditions_on_a_size_that_varies():
    pair = Pair(lambda x, n: x + 1 if x.shape[0] + n > 8 else x - 1, strict=True)
    for size, n in [(2, 1), (3, 2), (4, 3), (7, 4), (5, 2), (4, 9)]:
        pair.agrees(tensor(size, 3), n)
    assert pair.stats.compiles == 3


def test_learning_rate_that_varies():
    pair = Pair(lambda w, grad, rate: w - rate * grad)
    for step in range(1000):
        pair.agrees(X, UP, 1 / (step + 1))
    assert (pair.stats.compiles, pair.stats.hits) == (2, 998)
    pair.misses(X, UP, 2)


def test_float_that_cannot_be_an_input_stops_costing_translations():
    pair = Pair(lambda x, slope: paddle.nn.functional.leaky_relu(x, slope), fallback=True)
    for step in range(50):
        pair.agrees(X, step / 50)
    assert pair.stats.compiles == 3
    assert "the float slope keeps changing" in pair.explanation


def test_entry_limit_keeps_old_entries(caplog):
    pair = Pair(lambda x, name: x + len(name), max_entries=2)
    for name in ("a", "bb", "ccc", "dddd"):
        pair.agrees(X, name)
    pair.hits(X, "a")
    (warning,) = (r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)
    assert "name" in warning


def test_what_sot_cannot_translate_is_tried_once():
    def f(x):
        return x + len(locals())

    pair = Pair(f, fallback=True)
    for _ in range(5):
        pair.agrees(X)
    assert (pair.stats.compiles, pair.stats.fallbacks) == (0, 5)
    assert pair.explanation.count("builtin function `locals`") >= 1
    with pytest.raises(pyhook.CompileError, match="locals"):
        compiled(f)(X)


def test_mistake_raises_eager_modes_error_and_spoils_no_later_call():
    pair = Pair(lambda x, y: x @ y, fallback=True)
    with pytest.raises(ValueError, match="InvalidArgument"):
        pair.fast(X, X)
    pair.agrees(X, tensor(3, 2))
    assert pair.stats.compiles == 1


def test_error_in_the_graph_reaches_the_functions_handler():
    def f(x, index):
        try:
            return paddle.gather(x, index) * 2
        except (IndexError, ValueError, OSError):
            return None

    pair = Pair(f)
    pair.misses(X, paddle.to_tensor([1]))
    assert pair.fast(X, paddle.to_tensor([9])) is None
    pair.hits(X, paddle.to_tensor([0]))


def test_with_blocks_breaks_under_try_generators_and_coroutines():
    def within(x):
        with paddle.no_grad():
            return branchy(x)

    def guarded(x):
        try:
            return x + int(str(x.sum().item()))
        except ValueError:
            return x

    def rows(x):
        yield x + 1

    async def later(x):
        return x + 1

    for _ in range(2):
        Pair(within, fallback=True).agrees(tensor(2, 3, grad=True))
        Pair(guarded, fallback=True).agrees(X)
    assert_same(list(compiled(rows, fallback=True)(X)), [X + 1])
    assert_same(asyncio.run(compiled(later, fallback=True)(X)), X + 1)


def test_sparse_tensor_is_not_taken_for_a_missing_one():
    def f(x):
        return x.to_dense() * 2

    with pytest.raises(pyhook.CompileError):
        compiled(f)(paddle.eye(3).to_sparse_coo(2))
    assert_same(compiled(f, fallback=True)(paddle.eye(3).to_sparse_coo(2)), paddle.eye(3) * 2)


def test_distributed_tensors_miss_on_their_placement():
    mesh, pair = dist.ProcessMesh([0], dim_names=["x"]), Pair(lambda x: (x.ndim, x.shape[0]))
    pair.misses(X)
    for placement in (dist.Replicate(), dist.Shard(0)):
        pair.misses(dist.shard_tensor(X, mesh, [placement]))


def test_recursion():
    @compiled
    def halve(x, steps):
        return x if not steps else halve(x / 2, steps[1:])

    for _ in range(2):
        assert_same(halve(X, "abc"), X / 8)


def test_reset_between_two_graphs():
    def f(x):
        y = x + 1
        pyhook.reset()
        return y * 2

    fast = compiled(f, fallback=True)
    for _ in range(2):
        assert_same(fast(X), (X + 1) * 2)


def test_reset_between_the_lookup_and_the_graph():
    pair = Pair(branchy, strict=True)
    pair.misses(UP)

    def reset_and_collect(_strict_check):
        patch.undo()
        pyhook.reset()
        gc.collect()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_strict_check.StrictCheck, "__call__", reset_and_collect)
        pair.agrees(UP)
    assert pair.stats.entries == 1  # of the remainder, made after the reset


def test_threads_miss_and_hit_together():
    fast, barrier, wrong = compiled(lambda x: (x * 2).tanh() + 1), threading.Barrier(4), []
    inputs = [X + number for number in range(4)]
    expected = [((x * 2).tanh() + 1).numpy() for x in inputs]

    def work(number):
        barrier.wait()
        wrong.append(
            sum(not np.allclose(fast(inputs[number]).numpy(), expected[number]) for _ in range(200))
        )

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [0] * 4
    assert pyhook.stats(fast).entries == 1


def test_strict_mode_catches_a_guard_that_sot_has_and_we_lack(monkeypatch):
    monkeypatch.setattr(_guards, "require_same", lambda *_: None)
    fast = compiled(lambda x, name: x + len(name), strict=True)
    fast(X, "a")
    with pytest.raises(pyhook.GuardMismatch, match="SOT's own guard misses"):
        fast(X, "bb")


def test_strict_mode_counts_the_misses_that_sot_would_have_hit():
    pair = Pair(lambda d, x: x * next(iter(d.values())), strict=True)
    pair.misses({"a": 1, "b": 2}, X)
    pair.misses({"b": 2, "a": 1}, X)
    assert "misses that SOT's own guard would have hit: 1" in pair.explanation


def test_third_party_variable_keeps_its_lambda_guard_and_is_counted(monkeypatch):
    class Word(str):
        __slots__ = ()

    class WordVariable(variables.ConstantVariable):
        pass

    def from_value(value, graph, tracker):
        return WordVariable(value, graph, tracker) if type(value) is Word else None

    factory = variables.VariableFactory
    monkeypatch.setitem(factory.mapping_str_func, "WordVariable", from_value)
    monkeypatch.setitem(
        factory.registered_funcs, "default", ["WordVariable", *factory.registered_funcs["default"]]
    )
    pair = Pair(lambda x, word: x + 1 if word == "up" else x - 1)
    pair.misses(X, Word("up"))
    assert "Python-lambda guards: 1" in pair.explanation
    pair.misses(X, Word("down"))


STEPS = [
    "x = x * cfg.scale",
    "x = x + table[-1]",
    "x = act(x)",
    "x = x - len(table)",
    "x = x + 1 if cfg.flag else x - 1",
    "x = x * 2 if x.sum() > 0 else x / 2",
    "x = helper(x)",
    "x = x + named.get('k', 3)",
]
MUTATIONS = [
    "cfg.scale += 1",
    "cfg.flag = not cfg.flag",
    "table.append(table[-1] + 1)",
    "table[-1] += 2",
    "act = paddle.sin if act is paddle.tanh else paddle.tanh",
    "helper.__defaults__ = (helper.__defaults__[0] + 1,)",
    "named = {'k': 5} if 'j' in named else {'j': 5}",
    "x = -x",
]
SETUP = """
class cfg: scale, flag = 2, True
table, named, act = [1], {'j': 5}, paddle.tanh
def helper(x, k=1): return x + k
"""


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(STEPS), min_size=3, max_size=5, unique=True),
    st.lists(st.sampled_from(MUTATIONS), min_size=3, max_size=4),
)
def test_random_programs_are_never_stale(steps, mutations):
    namespace = {"paddle": paddle, "x": X}
    exec(SETUP + "\n    ".join(["def f(x):", *steps, "return x"]), namespace)
    pair = Pair(namespace["f"], strict=True)
    pair.misses(X)
    for mutation in mutations:
        exec(mutation, namespace)
        pair.agrees(namespace["x"])
        pair.hits(namespace["x"])
