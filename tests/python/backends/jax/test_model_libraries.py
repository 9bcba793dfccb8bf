"""Equinox, Flax Linen and NNX compile, and their models are guarded like any other object."""

import equinox
import jax
import optax
from flax import linen, nnx
from jax_checks import accelerated, assert_compiles, assert_same, hit, sample

import pyhook

KEY = jax.random.key(0)


def test_equinox():
    def gradient(model, x):
        return equinox.filter_grad(lambda model: jax.vmap(model)(x).sum())(model).layers[0].weight

    fast, model = accelerated(gradient), equinox.nn.MLP(8, 8, 8, 1, key=KEY)
    fast(model, sample(4, 8))
    doubled = jax.tree.map(lambda x: x * 2 if equinox.is_array(x) else x, model)
    for each in (model, doubled, doubled):
        assert_same(fast(each, sample(4, 8)), gradient(each, sample(4, 8)))
    hit(fast, doubled, sample(4, 8))
    changed = equinox.tree_at(lambda model: model.activation, doubled, jax.numpy.negative)
    assert_same(fast(changed, sample(4, 8)), gradient(changed, sample(4, 8)))


class Scaled(linen.Module):
    layer: linen.Module
    scale: int

    @linen.compact
    def __call__(self, x):
        return self.layer(x) * self.scale


def test_linen():
    def apply(model, weights, x):
        return model.apply(weights, x)

    fast, x = accelerated(apply), sample(4, 8)
    weights = Scaled(linen.Dense(8), 2).init(KEY, x)
    for scale in (2, 3):
        model = Scaled(linen.Dense(8), scale)
        for _ in range(2):
            assert_same(fast(model, weights, x), apply(model, weights, x))
        assert_same(hit(fast, model, weights, x), apply(model, weights, x))


def test_nnx_is_trained_in_place():
    def trainer():
        model = nnx.Sequential(
            nnx.Linear(8, 8, rngs=nnx.Rngs(0)), nnx.Dropout(0.5, rngs=nnx.Rngs(1))
        )
        optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

        def step(x):
            loss, gradient = nnx.value_and_grad(lambda model: model(x).sum())(model)
            optimizer.update(model, gradient)
            return loss

        return step, model

    (ours, our_model), (theirs, their_model) = trainer(), trainer()
    fast = accelerated(ours)
    for index in range(5):
        if index == 4:
            assert pyhook.stats(fast).hits == 2, pyhook.explain(fast)
            our_model.eval()
            their_model.eval()
        assert_same(fast(sample(4, 8)), theirs(sample(4, 8)))
        assert_same(our_model.layers[0].kernel[...], their_model.layers[0].kernel[...])


def test_vmap_of_a_layer_whose_annotations_name_the_array_class():
    layer = equinox.nn.Linear(8, 8, key=KEY)
    assert_compiles(lambda layer, x: jax.vmap(layer)(x), layer, sample(4, 8))
