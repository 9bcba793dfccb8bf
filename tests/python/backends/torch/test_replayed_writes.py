"""A call's writes to outside objects are made again on each hit, once and in order."""

import collections
import contextlib
import signal
import threading
import types

import pytest
import torch
from torch_checks import accelerated, assert_same, hit, sample
from uncompiled import without_inductor  # noqa: F401

import pyhook
from pyhook.backends.torch import _kernels

pytestmark = pytest.mark.usefixtures("without_inductor")

CALLS = 0
LOCK = threading.Lock()


class Slotted:
    __slots__ = ("last",)


def make_state():
    return types.SimpleNamespace(
        count=0,
        total=0.0,
        rows=torch.zeros(2, 8),
        log=[],
        window=[sample(), sample() + 1],
        table={"b": 0, "a": 1},
        tally=collections.defaultdict(int),
        slotted=Slotted(),
    )


def plain(value):
    """All that a program could see of a state, order included."""
    if isinstance(value, types.SimpleNamespace):
        return plain(vars(value))
    if isinstance(value, Slotted):
        return plain(getattr(value, "last", None))
    if isinstance(value, dict):
        return [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), list(map(plain, value))
    return type(value), value.tolist() if isinstance(value, torch.Tensor) else value


def counts(state, x):
    state.count += 1
    return x * state.count


def branches_on_its_count(state, x):
    state.count += 1
    return x * 2 if state.count % 3 else x * 3


def sums_items(state, x):
    state.total += x.max().item() / 2


def grows(state, x):
    state.rows = torch.cat([state.rows, x])
    return state.rows


def appends(state, x):
    state.log.append({"x": x * 2})
    state.log.extend([x, 1])


def slides(state, x):
    state.window.append(x + state.window.pop(0))


def stores_by_key(state, x):
    state.table["b"] += 1
    state.table["new"] = x * state.table["a"]


def tallies(state, x):
    state.tally["calls"] += 1
    return x * 2


def fills_a_slot(state, x):
    state.slotted.last = x * 2


def refills_its_attributes(state, x):
    attributes = dict(vars(state))
    vars(state).clear()
    vars(state).update(attributes, rows=attributes["rows"] + x[0])
    state.rows = state.rows * 2
    return state.rows + 1


def swaps(state, x):
    state.window[0], state.window[1] = state.window[1] + x, state.window[0]


@pytest.mark.parametrize(
    "function",
    [
        counts,
        branches_on_its_count,
        sums_items,
        grows,
        appends,
        slides,
        stores_by_key,
        tallies,
        fills_a_slot,
        refills_its_attributes,
        swaps,
    ],
)
def test_the_state_follows_eager_modes(function):
    fast = accelerated(function)
    for _ in range(2):  # The second state is served by the entries of the first.
        ours, theirs = make_state(), make_state()
        for step in range(8):
            x = sample() + step
            assert plain(fast(ours, x)) == plain(function(theirs, x))
            assert plain(ours) == plain(theirs)
    assert pyhook.stats(fast).hits >= 10, pyhook.explain(fast)
    assert pyhook.stats(fast).compiles <= 3


def test_globals_and_cells():
    last = None

    def function(x):
        global CALLS
        nonlocal last
        CALLS += 1
        last = x * 2

    fast, before = accelerated(function), CALLS
    for step in range(5):
        fast(sample() + step)
    hit(fast, sample())
    assert before + 6 == CALLS
    assert_same(last, sample() * 2)


def test_a_stored_result_is_the_returned_one():
    fast, state = accelerated(grows), make_state()
    for _ in range(3):
        fast(state, sample())
    assert hit(fast, state, sample()) is state.rows


def test_clearing_an_empty_list_is_not_taken_for_nothing():
    def function(log, x):
        log.clear()
        log.append(x * 2)

    fast = accelerated(function)
    for _ in range(3):
        fast([], sample())
    hit(fast, [], sample())
    fast(log := [1, 2], sample())
    assert len(log) == 1


def test_storing_the_same_value_is_not_taken_for_nothing():
    def function(table, x):
        table["done"], table["x"] = True, x * 2

    fast = accelerated(function)
    for _ in range(3):
        fast({"done": True}, sample())
    hit(fast, table := {"done": False}, sample())
    assert table["done"] is True


@pytest.mark.parametrize("others", [0, 100])
def test_two_paths_to_one_object_miss(others):
    settings = [types.SimpleNamespace(rows=2) for _ in range(others + 1)]

    def function(written, read, x):
        written.rows = x * 2
        return x * read.rows + sum(each.rows for each in settings)

    fast, read = accelerated(function), types.SimpleNamespace(rows=3)
    for _ in range(3):
        fast(make_state(), read, sample())
    hit(fast, make_state(), read, sample())
    x = sample()
    assert_same(fast(read, read, x), x * x * 2 + 2 * len(settings))
    read = types.SimpleNamespace(rows=3)
    assert_same(fast(settings[0], read, x), x * 3 + x * 2 + 2 * others)


def test_a_write_that_is_read_through_vars_is_not_replayed():
    def function(state, x):
        state.rows = x * 2
        return vars(state)["rows"] + 1

    fast, state = pyhook.accelerate(function, backend="torch"), make_state()
    for step in range(5):
        assert_same(fast(state, sample() + step), (sample() + step) * 2 + 1)
    assert "writes state.rows" in pyhook.explain(fast).details


def test_a_failed_trace_leaves_the_real_runs_writes():
    def function(state, x):
        state.count += 1
        state.log.append(x * 2)
        return x if int(x.sum()) > 0 else -x

    fast, state = pyhook.accelerate(function, backend="torch"), make_state()
    for _ in range(6):
        fast(state, sample())
    assert plain(state.count) == (int, 6)
    assert [type(each) for each in state.log] == [torch.Tensor] * 6
    assert "depends on tensor data" in pyhook.explain(fast).details


def test_an_error_comes_where_it_does_in_eager_mode():
    def function(state, index):
        state.count += 1
        state.log.append(state.rows[index])

    fast, state = accelerated(function), make_state()
    for _ in range(3):
        fast(state, torch.tensor([0]))
    hit(fast, state, torch.tensor([1]))
    with pytest.raises(IndexError):
        fast(state, torch.tensor([2]))
    assert (state.count, len(state.log)) == (5, 4)


def test_entries_that_never_hit_stop_being_made():
    def function(log, x):
        log.append(1)
        return x * 2 if len(log) else x

    fast, log = pyhook.accelerate(function, backend="torch"), []
    for _ in range(30):
        fast(log, sample())
    assert len(log) == 30
    assert pyhook.stats(fast).misses <= 12
    assert "keeps each call from being like the last" in pyhook.explain(fast).details


@contextlib.contextmanager
def another_thread():
    done = threading.Event()
    thread = threading.Thread(target=lambda: done.wait())
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_no_write_is_undone_in_sight_of_another_thread():
    fast, state = pyhook.accelerate(grows, backend="torch"), make_state()
    with another_thread():
        for _ in range(3):
            fast(state, sample())
    assert pyhook.stats(fast).compiles == 0
    assert "while another thread runs" in pyhook.explain(fast).details


def under_a_lock(state, x):
    with LOCK:
        state.rows = state.rows + x[0]


@pytest.mark.parametrize(
    ("function", "reason"), [(counts, "updates a number"), (under_a_lock, "writes under a lock")]
)
def test_an_update_that_could_be_lost_is_left_to_the_interpreter(function, reason):
    fast, state = accelerated(function), make_state()
    for _ in range(3):
        fast(state, sample())
    hit(fast, state, sample())
    with another_thread():
        fast(state, sample())
    assert f"{reason} while another thread" in pyhook.explain(fast).details


def test_an_outside_tuple_is_stored_as_it_is():
    def function(state, pair, x):
        state.log.append(pair)
        return x * 2

    fast, state = accelerated(function), make_state()
    for _ in range(3):
        fast(state, ([1], 2), sample())
    hit(fast, state, pair := ([3], 4), sample())
    assert state.log[-1] is pair


@pytest.mark.parametrize("error", [None, TimeoutError])
def test_a_signal_handler_waits_for_writes_that_are_undone(monkeypatch, error):
    state, seen = types.SimpleNamespace(last=None), []

    def function(x):
        state.last = x * 2

    def handler(*_):
        seen.append(state.last)
        state.last = "handled"
        if error:
            raise error

    def obtain(*arguments, obtain=_kernels.obtain):
        signal.raise_signal(signal.SIGUSR1)
        return obtain(*arguments)

    fast = pyhook.accelerate(function)
    fast(sample())
    monkeypatch.setattr(_kernels, "obtain", obtain)
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(error) if error else contextlib.nullcontext():
            fast(sample() + 1)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert_same(seen, [(sample() + 1) * 2])
    assert state.last == "handled"
