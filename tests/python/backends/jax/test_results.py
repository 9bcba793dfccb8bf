"""What a hit takes and gives: pytrees, objects, random keys and NumPy arrays."""

import collections
import contextlib
import dataclasses
import threading
import typing

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_checks import accelerated, assert_compiles, assert_falls_back, assert_same, hit, sample

import pyhook


class Pair(typing.NamedTuple):
    left: object
    right: object


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    left: object
    right: object
    name: str = dataclasses.field(default="state", metadata={"static": True})


@jax.tree_util.register_pytree_node_class
class Node:
    def __init__(self, left, right):
        self.left, self.right = left, right

    def tree_flatten(self):
        return (self.left, self.right), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


TREES = {
    "tuple": lambda a, b: (a, b),
    "list": lambda a, b: [a, None, b],
    "dict": lambda a, b: {"z": a, "a": b},
    "ordered": lambda a, b: collections.OrderedDict(z=a, a=b),
    "named tuple": Pair,
    "dataclass": State,
    "custom": Node,
    "nested": lambda a, b: {"layers": [(Pair(State(a, None), ()),), (b,)]},
}


@contextlib.contextmanager
def another_thread():
    stop = threading.Event()
    thread = threading.Thread(target=stop.wait)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("company", [contextlib.nullcontext, another_thread])
@pytest.mark.parametrize("make", TREES.values(), ids=TREES)
def test_pytrees(make, company):
    def function(tree):
        return jax.tree.map(lambda leaf: leaf * 2, tree)

    a, b = sample(), sample(seed=1)
    tree = make(a, b)
    with company():
        fast = assert_compiles(function, tree)
    assert {id(leaf) for leaf in jax.tree.leaves(tree)} == {id(a), id(b)}
    other = make(sample(seed=2), sample(seed=3))
    assert_same(hit(fast, other), function(other))


class Giver:
    def __init__(self, tree):
        self.tree = tree

    def __call__(self):
        return self.tree


@pytest.mark.parametrize("giver", [Giver, lambda tree: lambda: tree])
@pytest.mark.parametrize("make", [State, Node])
def test_pytree_that_reaches_jax_only_from_a_callback(make, giver):
    def function(tree):
        return jax.lax.cond(True, giver(tree), giver(tree))

    fast = assert_compiles(function, make(sample(), None))
    other = make(sample(seed=1), None)
    assert_same(hit(fast, other), other)


def test_structure_and_static_fields_are_guarded():
    def function(tree):
        leaves, structure = jax.tree.flatten(tree)
        return structure.unflatten([leaf * 2 for leaf in leaves])

    a, b = sample(), sample(seed=1)
    fast = accelerated(function)
    trees = [[a], [a, b], (a, b), {"a": a}, {"b": a}, State(a, b), State(a, b, "other")]
    for tree in trees:
        assert_same(fast(tree), function(tree))
    for tree in trees:
        assert_same(hit(fast, tree), function(tree))


def test_every_kind_of_parameter():
    def function(a, /, b=2, *rest, c, **more):
        return a * b - rest[0] - c - more["d"][0] if rest else a * b - c

    arrays = [sample(seed=seed) for seed in range(5)]
    fast = assert_compiles(function, arrays[0], 3, arrays[1], c=arrays[2], d=(arrays[3],))
    other = {"c": arrays[0], "d": (arrays[1],)}
    assert_same(
        hit(fast, arrays[4], 3, arrays[3], **other), function(arrays[4], 3, arrays[3], **other)
    )
    assert_same(fast(arrays[0], c=arrays[1]), function(arrays[0], c=arrays[1]))


def test_result_is_made_anew_around_the_same_outside_objects():
    weight = sample(seed=1)

    def function(x, tree):
        doubled = x * 2
        return {"z": [doubled, doubled], "x": x, "tree": tree, "weight": weight, "n": len(tree[0])}

    fast = assert_compiles(function, sample(), ([sample(seed=2)],))
    x, tree = sample(seed=3), ([sample(seed=4)],)
    result = hit(fast, x, tree)
    assert list(result) == ["z", "x", "tree", "weight", "n"]
    assert result["x"] is x
    assert result["weight"] is weight
    assert result["tree"][0] is tree[0]
    assert result["z"][0] is result["z"][1]
    result["z"].clear()
    assert_same(hit(fast, x, tree), function(x, tree))


def test_shapes_dtypes_and_weak_types():
    def function(x):
        return x * 2, x.shape, x.dtype

    fast = accelerated(function)
    arrays = [jnp.asarray(1.0), jnp.float32(1), jnp.int32(1), sample(0, 3)]
    for x in arrays:
        fast(x)
    for x in arrays:
        assert_same(hit(fast, x), function(x))


def test_random_keys():
    def function(key, x):
        key, used = jax.random.split(key)
        return key, x * jax.random.bits(used, x.shape)

    fast = assert_compiles(function, jax.random.key(0), sample())
    assert_same(hit(fast, jax.random.key(1), sample()), function(jax.random.key(1), sample()))


def test_indexed_updates_and_control_flow():
    def function(x):
        y = x.at[0].set(1.0)
        y += x.T.T
        return jax.lax.cond(y[1, 1] > 0, lambda: y, lambda: -y)

    fast = assert_compiles(function, sample())
    assert_same(hit(fast, -sample()), function(-sample()))


def test_objects_of_jax():
    device = jax.devices()[0]

    def function(x):
        (gradient,) = jax.vjp(jnp.negative, x)[1](x)
        count = jax.tree.structure([x, x]).num_leaves * len(device.platform)
        return jax.device_put(gradient * count * jnp.iinfo(jnp.int8).max, device)

    fast = assert_compiles(function, sample())
    assert_same(hit(fast, sample(seed=1)), function(sample(seed=1)))


def test_terms_that_cancel_are_compiled():
    fast = accelerated(lambda x, y: x * y - y * x + (x * y - jnp.multiply(x, y)))
    fast(sample(), sample(seed=1))
    np.testing.assert_allclose(hit(fast, sample(), sample(seed=1)), 0, atol=1e-6)


def test_auto_picks_jax():
    fast = pyhook.accelerate(lambda tree: tree["x"] * 2, fallback=False)
    fast({"x": sample()})
    assert_same(hit(fast, {"x": sample()}), sample() * 2)
    assert "jax" in pyhook.explain(fast).details


def test_model_whose_weights_and_layers_are_replaced():
    class Model:
        def __init__(self):
            self.weight, self.layers, self.training = sample(3), [jnp.abs], False

        def __call__(self, x):
            for layer in self.layers:
                x = layer(x * self.weight)
            return x * 2 if self.training else x

    model, x = Model(), sample()
    fast = assert_compiles(model, x)
    for seed in range(5):
        model.weight = sample(3, seed=seed)
        assert_same(fast(x), model(x))
    assert pyhook.stats(fast).compiles <= 2
    model.layers.append(jnp.negative)
    assert_same(fast(x), model(x))
    model.training = True
    assert_same(fast(x), model(x))
    assert_same(hit(fast, x), model(x))


def test_training_follows_the_interpreter():
    def loss(parameters, x):
        return (jax.nn.relu(x * parameters["w"]) - 1).mean() ** 2

    def step(parameters, x, rate):
        value, gradients = jax.value_and_grad(loss)(parameters, x)
        return value, jax.tree.map(lambda p, g: p - rate * g, parameters, gradients)

    fast = accelerated(step)
    ours = theirs = {"w": sample(3)}
    for index in range(20):
        x, rate = sample(seed=index), 0.5 / (1 + index)
        (our_loss, ours), (their_loss, theirs) = fast(ours, x, rate), step(theirs, x, rate)
        assert_same((our_loss, ours), (their_loss, theirs))
    assert pyhook.stats(fast).compiles == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda w, batch: w * batch["x"],
        lambda w, batch: batch["x"] * w / len(batch["x"]),
        lambda w, batch: jnp.asarray(batch["x"]) * jnp.abs(batch["x"]),
        lambda w, batch: jax.vmap(lambda row: row * w)(batch["x"]),
        lambda w, batch: w[jnp.asarray(batch["rows"])],
    ],
)
def test_numpy_batches_are_inputs(function):
    def batch(seed):
        rng = np.random.default_rng(seed)
        return {"x": rng.normal(size=(4, 3)), "rows": rng.integers(0, 3, 2)}

    fast = assert_compiles(function, sample(3), batch(0))
    assert_same(hit(fast, sample(3), batch(1)), function(sample(3), batch(1)))


def test_numpy_layouts_and_subclasses():
    def function(w, x):
        return w * x

    data = np.arange(24, dtype="f4")
    read_only = data[:12].reshape(4, 3)
    read_only.flags.writeable = False
    misaligned = np.frombuffer(b"." + data[:12].tobytes(), "f4", offset=1).reshape(4, 3)
    fast, w = pyhook.accelerate(function, backend="jax"), sample()
    for x in (read_only, misaligned, data[:12].reshape(3, 4).T, data[::2].reshape(4, 3)) * 3:
        assert_same(fast(w, x), function(w, x))
    assert pyhook.stats(fast).compiles == 4
    for x in (read_only.astype(">f4"), np.ma.masked_array(read_only)) * 3:
        try:
            expected = function(w, x)
        except (TypeError, ValueError) as error:
            with pytest.raises(type(error)):
                fast(w, x)
        else:
            assert_same(fast(w, x), expected)


def test_numpy_integers_past_32_bits():
    def function(x):
        return jnp.asarray(x, jnp.float32)

    fast = assert_compiles(function, np.array([1, 2]))
    assert_same(fast(np.array([1, 2**40])), function(np.array([1, 2**40])))


@pytest.mark.parametrize(
    "function",
    [
        lambda w, x: w * (x * 2),
        lambda w, x: w * np.sum(x),
        lambda w, x: w * x.sum(),
        lambda w, x: w * x[0],
        lambda w, x: w * jax.tree.map(lambda leaf: leaf + 1, x),
    ],
)
def test_numpy_work_on_an_argument_is_not_moved_to_jax(function):
    rng = np.random.default_rng(0)
    batches = iter([batch for batch in rng.normal(size=(4, 4, 3)) for _ in range(2)])
    assert_falls_back(function, "with NumPy", lambda: (sample(), next(batches)))
