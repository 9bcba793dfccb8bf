"""Warm a function, change what it read, and call it again. jax.jit gives the old answer."""

import contextlib
import dataclasses
import functools
import random
import sys
import types

import jax
import jax.numpy as jnp
import pytest
from jax_checks import accelerated, assert_compiles, assert_follows, assert_same, hit, sample

import pyhook

PROGRAM = """
import types, functools, jax, jax.numpy as jnp, numpy as np
RATE = 2
WEIGHT = jnp.asarray(np.full(3, 2, "f4"))
TABLE = np.array([2.0, 3.0, 4.0], "f4")
ITEMS = [2, 3]
ORDER = {"a": 2, "b": 3}
settings = types.ModuleType("settings")
settings.scale = 2
class Config:
    scale = 2
    def factor(self): return 2
    def apply(self, x): return x * self.scale
config = Config()
def helper(x): return x * RATE
def other(x): return x * 5
def with_defaults(x, a=2, *, k=1): return x * (a * k)
def scaled(x, config): return x * config.scale
mapped_method = jax.vmap(config.apply)
mapped_partial = jax.vmap(functools.partial(scaled, config=config))
@jax.custom_jvp
def custom(x): return x * RATE
custom.defjvp(lambda primals, tangents: (primals[0], tangents[0] * RATE))
"""

CHANGES = [
    ("x * RATE", "RATE = 3"),
    ("x * abs(-2)", "abs = lambda _: 3"),
    ("x * WEIGHT", "WEIGHT = WEIGHT * 2"),
    ("x * TABLE", "TABLE[0] = 9"),
    ("x * jnp.asarray(TABLE)", "TABLE[0] = 9"),
    ("x * float(WEIGHT_SUM)", "WEIGHT_SUM = WEIGHT_SUM * 2"),
    ("x * ITEMS[0]", "ITEMS[0] = 9"),
    ("x * sum(ITEMS)", "ITEMS.append(1)"),
    ("x * jnp.array(ITEMS)[0]", "ITEMS[0] = 9"),
    ("x * next(iter(ORDER.values()))", "ORDER['a'] = ORDER.pop('a')"),
    ("x * settings.scale", "settings.scale = 3"),
    ("x * config.scale", "Config.scale = 3"),
    ("x * config.scale", "config.scale = 3"),
    ("x * config.factor()", "Config.factor = lambda self: 3"),
    ("x * config.factor()", "config.factor = lambda: 3"),
    ("helper(x)", "RATE = 3"),
    ("helper(x)", "helper = other"),
    ("helper(x)", "helper.__code__ = other.__code__"),
    ("with_defaults(x)", "with_defaults.__defaults__ = (5,)"),
    ("with_defaults(x)", "with_defaults.__kwdefaults__['k'] = 5"),
    ("jax.vmap(helper)(x)", "RATE = 3"),
    ("jax.tree.map(helper, [x])[0]", "RATE = 3"),
    ("jax.grad(lambda y: helper(y).sum())(x)", "RATE = 3"),
    ("jax.grad(lambda y: custom(y).sum())(x)", "RATE = 3"),
    ("custom(x)", "custom.fun = other"),
    ("jax.lax.scan(lambda c, row: (c, helper(row)), 0, x)[1]", "RATE = 3"),
    ("mapped_method(x)", "config.scale = 3"),
    ("mapped_partial(x)", "config.scale = 3"),
    ("jax.tree.map(mapped_partial, [x])[0]", "config.scale = 3"),
    ("ACTIVATION(x)", "ACTIVATION = jnp.negative"),
]


def program(expression):
    namespace = {"__name__": "program"}
    exec(PROGRAM, namespace)
    exec("WEIGHT_SUM, ACTIVATION = WEIGHT.sum(), jnp.abs", namespace)
    exec(f"def function(x): return {expression}", namespace)
    return namespace


@pytest.mark.parametrize(("expression", "change"), CHANGES)
def test_change_is_followed(expression, change):
    namespace = program(expression)
    function = namespace["function"]
    fast = pyhook.accelerate(function, backend="jax", fallback="WEIGHT_SUM" in change)
    if "WEIGHT_SUM" not in change:
        assert_follows(function, lambda: exec(change, namespace), sample(), fast=fast)
        return
    for _ in range(3):  # once the array varies, its value cannot be compiled in
        assert_same(fast(sample()), function(sample()))
        assert_same(fast(sample()), function(sample()))
        exec(change, namespace)
    assert pyhook.stats(fast).hits > 0


def test_jit_itself_is_stale():
    namespace = program("x * RATE")
    jitted, x = jax.jit(namespace["function"]), sample()
    jitted(x)
    fast = assert_follows(namespace["function"], lambda: namespace.update(RATE=3), x)
    assert_same(jitted(x), x * 2)
    assert "RATE is 3, was 2" in pyhook.explain(fast).details


def test_deleted_global_raises():
    namespace = program("x * RATE")
    fast = assert_compiles(namespace["function"], sample())
    del namespace["RATE"]
    with pytest.raises(NameError):
        fast(sample())


def test_what_is_not_read_may_change():
    namespace = program("x * RATE")
    fast = assert_compiles(namespace["function"], sample())
    namespace["ITEMS"] = None
    hit(fast, sample())
    fast = assert_compiles(lambda x, unused: x * 2, sample(), 1)
    assert_same(hit(fast, sample(), "other"), sample() * 2)


def test_closures_of_one_code_object():
    def make(factor):
        return lambda x: x * factor

    two, three = assert_compiles(make(2), sample()), assert_compiles(make(3), sample())
    cell = two.__wrapped__.__closure__[0]
    assert_follows(two.__wrapped__, lambda: setattr(cell, "cell_contents", 5), sample(), fast=two)
    assert_same(hit(three, sample()), sample() * 3)


def test_argument_is_mutated():
    config = types.SimpleNamespace(depth=1)
    change = functools.partial(setattr, config, "depth", 2)
    assert_follows(lambda x, config: x * config.depth, change, sample(), config)


def test_equal_values_that_behave_differently():
    def function(x, value):
        value = value[0] if type(value) is tuple else value
        return jnp.asarray(value), 1 / (x * value)

    fast, x = pyhook.accelerate(function, backend="jax"), sample()
    for value in (1, True, 1.0, 0.0, -0.0, (1,), (True,)) * 2:
        assert_same(fast(x, value), function(x, value))
    fast = assert_compiles(function, x, float("nan"))
    hit(fast, x, float("nan"))


def test_order_of_a_dict_argument():
    def function(parts):
        first, second = parts.values()
        return first - second

    a, b = sample(), sample(seed=1)
    fast = assert_compiles(function, {"a": a, "b": b})
    assert_same(fast({"b": b, "a": a}), b - a)


@pytest.mark.parametrize("same_first", [True, False])
def test_arguments_become_or_stop_being_one_array(same_first):
    def function(a, b):
        return a * 2 if a is b else a - b

    x, y = sample(), sample(seed=1)
    calls = [(x, x), (x, y)] if same_first else [(x, y), (x, x)]
    fast = accelerated(function)
    for arguments in calls:
        assert_same(fast(*arguments), function(*arguments))
    for arguments in [(y, y), (y, x)]:
        assert_same(hit(fast, *arguments), function(*arguments))


def test_second_path_to_an_argument_does_not_freeze_its_data():
    holder = types.SimpleNamespace()

    def function(x):
        return x * float(holder.last)

    fast = pyhook.accelerate(function, backend="jax")
    for value in (2.0, 3.0, 4.0):
        holder.last = jnp.asarray(value)
        assert fast(holder.last) == value * value


def test_reused_addresses():
    class Config:
        def __init__(self, scale):
            self.scale = scale

    fast, x = accelerated(lambda x, config: x * config.scale), sample()
    for scale in range(20):
        assert_same(fast(x, Config(float(scale))), x * float(scale))
    assert pyhook.stats(fast).compiles == 2


@pytest.mark.parametrize("frozen", [False, True])
def test_static_argument_of_a_jitted_helper(frozen):
    @dataclasses.dataclass(frozen=frozen, eq=frozen)
    class Config:
        scale: int

    helper = jax.jit(lambda x, config: x * config.scale, static_argnums=1)
    two, three, x = Config(2), Config(3), sample()
    helper(x, two)  # so that the recording sees nothing of it
    fast = assert_compiles(lambda x, config: helper(x, config), x, two)
    assert_same(fast(x, three), x * 3)


def test_jitted_helper_is_as_stale_as_without_pyhook_until_caches_are_cleared():
    namespace = program("jitted(x)")
    namespace["jitted"] = jax.jit(namespace["helper"])
    x = sample()
    namespace["jitted"](x)
    fast = assert_compiles(namespace["function"], x)
    namespace["RATE"] = 3
    assert_same(fast(x), namespace["function"](x))
    # All of jax.clear_caches() would have later tests compile every operation again.
    namespace["jitted"].clear_cache()
    ours = sys.modules["pyhook.backends.jax._modes"]._caches
    assert ours in jax._src.util._caches
    ours.cache_clear()
    assert pyhook.stats(fast).entries == 0
    assert_same(fast(x), x * 3)


def test_jitted_method_that_is_traced_at_a_new_size_reads_new_state():
    namespace = program("jitted(x)")
    namespace["jitted"] = jax.jit(namespace["config"].apply)
    fast = accelerated(namespace["function"])
    for rows in (4, 5):
        fast(sample(rows, 3))
    namespace["config"].scale = 3
    assert_same(fast(sample(6, 3)), sample(6, 3) * 3)


def test_trace_leaves_no_tracer_in_a_helper():
    namespace = program("jitted(x, RATE) + WEIGHT")
    exec("jitted = jax.jit(lambda x, rate: x * rate * WEIGHT)", namespace)
    function, x = namespace["function"], sample()
    fast = pyhook.accelerate(function, backend="jax")
    for rate in (1.0, 2.0, 3.0):
        namespace.update(RATE=rate, WEIGHT=namespace["WEIGHT"] * 2)
        assert_same(fast(x), function(x))


@pytest.mark.parametrize(
    ("setting", "function"),
    [
        (lambda: jax.enable_x64(True), lambda x: x * jnp.ones(3)),
        (lambda: jax.enable_x64(True), lambda x: str(jnp.ones(3).dtype)),
        (lambda: jax.default_prng_impl("rbg"), lambda x: jax.random.key_data(jax.random.key(0))),
    ],
)
def test_settings(setting, function):
    fast = assert_compiles(function, sample())
    for context in (setting, contextlib.nullcontext):
        with context():
            for _ in range(2):
                assert_same(fast(sample()), function(sample()))
            assert_same(hit(fast, sample()), function(sample()))
    with setting():
        assert_same(hit(fast, sample()), function(sample()))
    assert "JAX's configuration is" in pyhook.explain(fast).details


def test_setting_that_makes_an_error():
    fast = assert_compiles(lambda x: x * x[0], sample())
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
        fast(sample())


def test_setting_that_the_function_reads_or_makes():
    def function(x):
        with jax.numpy_rank_promotion("allow"):
            return x * x[0] * (2 if jax.config.jax_log_compiles else 3)

    fast = assert_compiles(function, sample())
    with jax.log_compiles(True):
        assert_same(fast(sample()), function(sample()))


def test_random_changes_never_give_a_stale_answer():
    namespace = program("helper(x) * WEIGHT * TABLE + mapped_method(x) * ITEMS[0]")
    function, rng = namespace["function"], random.Random(0)
    fast = accelerated(function)
    changes = [
        "RATE = {}.5",
        "WEIGHT = WEIGHT * 0 + {}",
        "TABLE[0] = {} % 2",
        "config.scale = {}.25",
        "ITEMS[0] = {} % 2",
        "unrelated = {}",
    ]
    for step in range(40):
        exec(rng.choice(changes).format(rng.randrange(9)), namespace)
        x = sample(seed=step)
        assert_same(fast(x), function(x))
        assert_same(hit(fast, x), function(x))
    assert pyhook.stats(fast).compiles < 16
