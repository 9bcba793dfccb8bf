"""Python state that a trace froze: warm, change it, and get the interpreter's answer."""

import builtins
import sys
import types

import pytest
import torch
from torch_checks import accelerated, assert_follows, assert_same, hit, sample, warm
from uncompiled import without_inductor  # noqa: F401

import pyhook

RATE = 2
TABLE = [2]
OPTIONS = {"rate": 2}
WEIGHT = torch.full((8,), 2.0)
UNRELATED = 0
settings = types.ModuleType("settings")
settings.rate = 2
this_module = sys.modules[__name__]


class Config:
    rate = 2

    def scale(self, x):
        return x * 2


def helper(x):
    return x * RATE


def tripled(x):
    return x * 3


CHANGES = {
    "global": (lambda x: x * RATE, lambda m: m.setattr(this_module, "RATE", 3)),
    "dict item": (lambda x: x * OPTIONS["rate"], lambda m: m.setitem(OPTIONS, "rate", 3)),
    "module attribute": (lambda x: x * settings.rate, lambda m: m.setattr(settings, "rate", 3)),
    "class attribute": (lambda x: x * Config.rate, lambda m: m.setattr(Config, "rate", 3)),
    "helper's global": (lambda x: helper(x), lambda m: m.setattr(this_module, "RATE", 3)),
    "helper": (lambda x: helper(x), lambda m: m.setattr(this_module, "helper", tripled)),
    "helper's code": (
        lambda x: helper(x),
        lambda m: m.setattr(helper, "__code__", tripled.__code__),
    ),
    "method": (
        lambda x: Config().scale(x),
        lambda m: m.setattr(Config, "scale", lambda self, x: x * 3),
    ),
    "shadowed builtin": (
        lambda x: x * abs(-2),
        lambda m: m.setattr(this_module, "abs", lambda _: 3, raising=False),
    ),
    "torch function": (
        lambda x: torch.mul(x, 2),
        lambda m: m.setattr(torch, "mul", lambda x, _: x * 3),
    ),
    "tensor method": (
        lambda x: x.mul(2),
        lambda m: m.setattr(torch.Tensor, "mul", lambda x, _: x * 3),
    ),
    "global tensor": (
        lambda x: x * WEIGHT,
        lambda m: m.setattr(this_module, "WEIGHT", torch.full((8,), 3.0)),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_change_is_followed(name, monkeypatch):
    function, change = CHANGES[name]
    assert_follows(function, lambda: change(monkeypatch), sample())


def test_list_changed_in_place(monkeypatch):
    monkeypatch.setattr(this_module, "TABLE", [2])
    assert_follows(lambda x: x * TABLE[0], lambda: TABLE.insert(0, 3), sample())


def test_deleted_global_raises(monkeypatch):
    fast = accelerated(lambda x: x * RATE)
    warm(fast, sample())
    monkeypatch.delattr(this_module, "RATE")
    assert not hasattr(builtins, "RATE")
    with pytest.raises(NameError):
        fast(sample())


def test_closure_cell_and_sibling_closures():
    def make(rate):
        return lambda x: x * rate

    two, three, x = make(2), make(3), sample()
    assert_same(warm(accelerated(three), x), x * 3)
    assert_follows(two, lambda: setattr(two.__closure__[0], "cell_contents", 3), x)


def test_defaults():
    def positional(x, rate=2):
        return x * rate

    def keyword(x, *, rates=(2,)):
        return x * rates[0]

    x = sample()
    fast, fast_keyword = accelerated(positional), accelerated(keyword)
    warm(fast, x), warm(fast_keyword, x)
    assert_same(hit(fast, rate=2, x=x), x * 2)
    positional.__defaults__ = (3,)
    keyword.__kwdefaults__["rates"] = (3,)
    assert_same(fast(x), x * 3)
    assert_same(fast_keyword(x), x * 3)


def test_argument_object_mutated_or_patched():
    config = Config()
    change = lambda: setattr(config, "rate", 3)  # noqa: E731
    assert_follows(lambda x, c: x * c.rate, change, sample(), config)
    patch = lambda: setattr(config, "scale", tripled)  # noqa: E731
    assert_follows(lambda x, c: c.scale(x), patch, sample(), config)


def test_reused_addresses():
    fast, x = accelerated(lambda x, c: x * c.rate), sample()
    for rate in [2, 3] * 6:
        assert_same(fast(x, types.SimpleNamespace(rate=rate)), x * rate)
    assert pyhook.stats(fast).compiles == 2


def test_equal_values_that_behave_differently():
    def function(x, marker):
        return x * (2 if repr(marker) in ("1", "0.0", "(1,)") else 3)

    x = sample()
    for first, second in [(1, True), (1, 1.0), (0.0, -0.0), ((1,), (True,))]:
        fast = accelerated(function)
        assert_same(warm(fast, x, first), x * 2)
        assert_same(warm(fast, x, second), x * 3)


def test_nan_hits():
    fast = accelerated(lambda x, limit: x * (2 if limit != limit else 3))
    warm(fast, sample(), float("nan"))
    assert_same(hit(fast, sample(), float("nan")), sample() * 2)


def test_dict_order():
    fast, x = accelerated(lambda x, d: x * next(iter(d.values()))), sample()
    assert_same(warm(fast, x, {"a": 2, "b": 3}), x * 2)
    assert_same(warm(fast, x, {"b": 3, "a": 2}), x * 3)


def test_arguments_become_the_same_tensor():
    def function(a, b):
        return a * (2 if a is b else 3)

    x, y = sample(), sample()
    for calls in [[(x, x), (x, y)], [(x, y), (x, x)]]:
        fast = accelerated(function)
        for pair in calls:
            assert_same(warm(fast, *pair), function(*pair))


def test_a_tensor_as_a_key_or_with_an_attribute():
    x, y = sample(), sample()
    rates, x.rate, y.rate = {x: 2}, 2, 3
    for function in (lambda t: t * rates.get(t, 3), lambda t: t * t.rate):
        fast = pyhook.accelerate(function, backend="torch")
        for tensor in [x, y] * 20:
            assert_same(fast(tensor), function(tensor))


def test_a_function_that_torchs_own_python_code_calls(monkeypatch):
    def change():
        monkeypatch.setattr(torch, "relu", tripled)

    assert_follows(lambda x: torch.nn.functional.relu(x), change, sample())


def test_custom_operator_runs_on_each_hit(monkeypatch):
    @torch.library.custom_op("pyhook_tests::scale", mutates_args=())
    def scale(x: torch.Tensor) -> torch.Tensor:
        return x * RATE

    scale.register_fake(lambda x: torch.empty_like(x))
    fast, x = accelerated(lambda x: scale(x)), sample()
    warm(fast, x)
    monkeypatch.setattr(this_module, "RATE", 3)
    assert_same(warm(fast, x), x * 3)


def test_tensors_nested_in_arguments_are_read_on_each_hit():
    class Slotted:
        __slots__ = ("x",)

    def function(batch, holder, slotted):
        return batch["items"][0] * 2, holder.x * 2, slotted.x * 2

    def arguments(offset):
        holder, slotted = Config(), Slotted()
        holder.x, slotted.x = sample() + 2 * offset, sample() + 3 * offset
        return {"items": [sample() + offset]}, holder, slotted

    fast = accelerated(function)
    warm(fast, *arguments(1))
    assert_same(hit(fast, *arguments(5)), function(*arguments(5)))


def test_what_was_not_read_does_not_miss(monkeypatch):
    fast, x = accelerated(lambda x, unused: x * RATE), sample()
    warm(fast, x, 1)
    monkeypatch.setattr(this_module, "UNRELATED", 1)
    assert_same(hit(fast, x, "other"), x * 2)


def test_global_tensor_changed_in_place_or_rebound_often(monkeypatch):
    monkeypatch.setattr(this_module, "WEIGHT", torch.ones(8))
    fast, x = accelerated(lambda x: x * WEIGHT), sample()
    warm(fast, x)
    WEIGHT.data.mul_(5)
    assert_same(hit(fast, x), x * 5)
    for value in range(20):
        monkeypatch.setattr(this_module, "WEIGHT", torch.full((8,), float(value)))
        assert_same(fast(x), x * value)
    assert pyhook.stats(fast).compiles == 2


def test_a_method_that_is_set_on_one_tensor_is_seen():
    x = sample()
    fast = accelerated(lambda x: x.mul(2))
    assert_same(warm(fast, x), x * 2)
    misses = pyhook.stats(fast).misses
    x.mul = lambda _: x * 3
    assert_same(fast(x), x * 3)
    assert pyhook.stats(fast).misses == misses + 1


@pytest.mark.usefixtures("without_inductor")
@pytest.mark.parametrize(
    "change",
    [
        lambda weight: setattr(weight, "data", weight.data.t()),
        lambda weight: setattr(weight, "data", weight.data[:4]),
        lambda weight: setattr(weight, "data", weight.data.double()),
        lambda weight: setattr(weight, "data", torch._neg_view(weight.data)),
        lambda weight: setattr(weight, "data", weight.data[..., None]),
        lambda weight: weight.requires_grad_(),
    ],
    ids=["strides", "shape", "dtype", "negated", "rank", "gradient"],
)
def test_the_metadata_of_one_among_many_weights(change):
    weights = [torch.nn.Parameter(sample(8, 8) + n, requires_grad=False) for n in range(6)]

    def function(x):
        return [x * weight for weight in weights]

    fast, x = pyhook.accelerate(function, backend="torch"), sample(8)
    warm(fast, x)
    weights[3].data = weights[3].data + 1
    assert_same(hit(fast, x), function(x))
    change(weights[3])
    assert_same(fast(x), function(x))
    assert pyhook.stats(fast).misses == 2
