"""What a hit returns, and what it changes."""

import collections
import dataclasses
import enum

import pytest
import torch
from torch_checks import accelerated, assert_same, hit, sample, warm

import pyhook

Pair = collections.namedtuple("Pair", "first second")
SHARED = ["outside"]


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    value: object


class Cache:
    def __init__(self, value):
        self.layers = [value]


def test_nested_results_are_made_anew():
    def function(x):
        y = x * 2
        cache = Cache(y)
        ordered = collections.OrderedDict(b=cache, a=cache)
        return {
            "pair": Pair(y, [None, "text'\n", Colour.RED, x.shape, x.dtype]),
            "ordered": ordered,
            "slotted": Slotted(y),
            "shared": SHARED,
            "input": x,
        }

    fast = accelerated(function)
    first = warm(fast, sample())
    first["ordered"]["a"].layers.append("changed")
    first["pair"].second.clear()
    x = sample() + 1
    result = hit(fast, x)
    assert list(result) == ["pair", "ordered", "slotted", "shared", "input"]
    assert_same(result["pair"].first, x * 2)
    assert result["pair"].second == [None, "text'\n", Colour.RED, (4, 8), torch.float32]
    assert type(result["pair"].second[3]) is torch.Size
    assert list(result["ordered"]) == ["b", "a"]
    assert result["ordered"]["a"] is result["ordered"]["b"]
    (layer,) = result["ordered"]["a"].layers
    assert layer is result["pair"].first is result["slotted"].value
    assert result["shared"] is SHARED
    assert result["input"] is x
    assert_same(first["slotted"].value, sample() * 2)


def test_torch_named_result():
    fast = accelerated(lambda x: x.max(1))
    assert_same(warm(fast, sample()), sample().max(1))


@pytest.mark.parametrize(
    ("function", "reason"),
    [(lambda x: lambda: x, "holds a function"), (lambda x: iter([x]), "cannot be made anew")],
)
def test_result_that_cannot_be_rebuilt(function, reason):
    with pytest.raises(pyhook.CompileError, match=reason):
        accelerated(function)(sample())


def test_views_of_inputs_stay_views_and_copies_stay_copies():
    fast = accelerated(lambda x: (x[1], x.clone()))
    warm(fast, sample())
    x = sample(5, 8)[1:]
    view, copy = hit(fast, x)
    assert_same(view, x[1])
    x.zero_()
    assert not view.any()
    assert copy.all()


def test_a_function_of_views_alone_follows_the_size():
    fast = accelerated(lambda x: (x[len(x) // 2 :].t(), x.detach()))
    for size in (4, 6, 9):
        x = sample(size, 8).requires_grad_()
        half, detached = warm(fast, x)
        assert_same(half, x[size // 2 :].t())
        assert half._base is x
        assert (detached.data_ptr(), detached.requires_grad) == (x.data_ptr(), False)
    assert pyhook.stats(fast).compiles == 2


def test_equal_results_are_not_one_tensor():
    fast, x = accelerated(lambda x: (x * 2, x * 2, x * 1, x + 0)), sample()
    results = warm(fast, x)
    assert len({tensor.data_ptr() for tensor in (x, *results)}) == 5


def test_a_literal_is_not_shared_between_results():
    fast = accelerated(lambda x: torch.tensor([1.0, 2.0]))
    warm(fast, sample()).zero_()
    assert hit(fast, sample()).tolist() == [1.0, 2.0]


def test_input_changed_in_place_once_for_each_call():
    def function(x):
        x *= 2
        return x

    fast, x = accelerated(function), sample()
    assert warm(fast, x) is x
    assert_same(x, sample() * 4)
    # Autograd must notice that a tensor which it saved has changed.
    loss = (x * torch.ones(8, requires_grad=True)).sum()
    hit(fast, x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_changed_input_that_shares_memory():
    def function(a, b):
        a.add_(1)
        return b * 2

    fast = accelerated(function)
    warm(fast, sample(), sample())
    for second in (lambda x: x, lambda x: x.view(4, 8)):
        for _ in range(2):
            actual, expected = sample(), sample()
            assert_same(fast(actual, second(actual)), function(expected, second(expected)))
            assert_same(actual, expected)
    assert "shares memory" in pyhook.explain(fast).details
    halves = sample(8, 8)
    assert_same(hit(fast, halves[:4], halves[4:]), sample(8, 8)[4:] * 2)


def test_random_numbers_follow_the_seed():
    def function(x):
        torch.rand(3)  # unused, but it moves the generator on
        return torch.nn.functional.dropout(x, 0.5) + torch.randn_like(x)

    fast, x = accelerated(function), sample()
    warm(fast, x)
    torch.manual_seed(1)
    actual = [hit(fast, x), hit(fast, x), torch.rand(2)]
    torch.manual_seed(1)
    assert_same(actual, [function(x), function(x), torch.rand(2)])


@pytest.mark.parametrize("bad", [-1, 50, 10**9])
def test_bad_index_raises_and_does_not_abort_a_threaded_kernel(bad):
    def function(ids, table):
        return torch.nn.functional.embedding(ids, table) * 2

    threads, ids, table = torch.get_num_threads(), torch.arange(4000) % 50, sample(50, 64)
    torch.set_num_threads(2)
    try:
        fast = accelerated(function)
        assert_same(warm(fast, ids, table), function(ids, table))
        ids[-1] = bad
        with pytest.raises(IndexError, match="index out of range in self"):
            fast(ids, table)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (lambda x: torch.div(x, x, rounding_mode="trunc") + x.fmod(x), 2, 0, "ZeroDivision"),
        (lambda x: torch.nn.functional.binary_cross_entropy(x, x), 0.5, 2.0, "between 0 and 1"),
        (lambda x: torch.nn.functional.one_hot(x, 3), 2, 3, "smaller than num_classes"),
    ],
)
def test_a_value_that_eager_mode_rejects_is_rejected(function, good, bad, message):
    fast, x = accelerated(function), torch.full((40,), good)
    assert_same(warm(fast, x), function(x))
    x[-1] = bad
    with pytest.raises(RuntimeError, match=message):
        fast(x)


def test_error_in_compiled_code_is_the_interpreters():
    def function(matrix):
        try:
            return torch.linalg.cholesky(matrix)
        except torch.linalg.LinAlgError:
            return matrix

    fast = accelerated(function)
    assert_same(warm(fast, torch.eye(3) * 4), torch.eye(3) * 2)
    assert_same(fast(-torch.eye(3)), -torch.eye(3))


def test_a_result_that_inductor_would_lay_out_otherwise_can_be_viewed():
    def function(cache, x):
        grown = torch.cat([cache, x.t()])
        return grown, grown.view(-1) * 2

    grown, doubled = warm(accelerated(function), torch.tensor([]), sample())
    assert_same([grown.view(-1), doubled], [sample().t().flatten(), sample().t().flatten() * 2])


def test_a_small_decoding_step_is_fused():
    def function(layer, x, keys, values, mask):
        query = layer(x).view(1, 4, 1, 2)
        options = {"attn_mask": mask, "enable_gqa": True}
        return torch.nn.functional.scaled_dot_product_attention(query, keys, values, **options)

    fast, layer = accelerated(function), torch.nn.Linear(8, 8, bias=False).requires_grad_(False)
    mask = sample(1, 4, 1, 5) > 0
    mask[0, 1] = False  # This head sees nothing.
    inputs = layer, sample(1, 8), sample(1, 2, 5, 2), sample(1, 2, 5, 2).flip(2), mask
    with torch.profiler.profile() as eager:
        expected = function(*inputs)
    warm(fast, *inputs)
    with torch.profiler.profile() as compiled:
        assert_same(hit(fast, *inputs), expected)
    calls = [{event.name for event in each.events()} for each in (eager, compiled)]
    assert calls[0] - calls[1] >= {"aten::mm", "aten::_scaled_dot_product_flash_attention_for_cpu"}


def test_a_later_call_leaves_a_result_alone():
    """Small buffers are kept between calls, and none of them may be part of a result."""

    def function(x):
        centred = x - x.mean()
        return centred.softmax(1).t(), centred.amax(1)

    fast = accelerated(function)
    first = warm(fast, sample())
    assert_same(hit(fast, sample() * 3), function(sample() * 3))
    assert_same(first, function(sample()))
