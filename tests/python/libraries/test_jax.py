"""The tensor guards on JAX's arrays, random keys and tracers."""

import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_checks import accelerated, assert_same, hit, sample

import pyhook
from pyhook import guards as g
from pyhook._libraries.jax.view import describe
from pyhook.guards._views import view_of

NO_DATA = g.IsNotDenseTensorHoldAllocationMatchGuard()


def zeros(shape, dtype="f4"):
    return jax.device_put(np.zeros(shape, dtype))


def deleted(array):
    array.delete()
    return array


def donated():
    array = sample() + 1
    jax.jit(lambda x: x + 1, donate_argnums=0)(array)
    return array


def test_dtype_and_shape():
    array = zeros((0, 3), "i4")
    for dtype in (jnp.int32, np.int32, array.dtype):
        assert g.DtypeMatchGuard(dtype).check(array)
    assert not g.DtypeMatchGuard(jnp.float32).check(array)
    assert g.DtypeMatchGuard(jnp.bfloat16).check(zeros(2, jnp.bfloat16))
    assert g.ShapeMatchGuard([0, 3]).check(array)
    assert g.ShapeMatchGuard([None, 3]).check(array)
    assert not g.ShapeMatchGuard([0, 3]).check(zeros((2, 3)))
    assert not g.ShapeMatchGuard([None]).check(array)


def test_numpy_guards_reject_jax_arrays():
    array = zeros(3)
    assert not g.NumPyDtypeMatchGuard(np.float32).check(array)
    assert not g.NumPyArrayShapeMatchGuard([3]).check(array)
    assert not g.NumPyArrayValueMatchGuard(np.zeros(3, "f4")).check(array)


def test_tensor_match():
    guard = g.TensorMatchGuard(zeros((4, 3)))
    assert guard.check(sample())
    assert guard.check(sample() * 2)
    for other in (zeros((3, 4)), zeros((4, 3), "i4"), np.zeros((4, 3), "f4"), deleted(sample())):
        assert not guard.check(other)
    assert g.TensorMatchGuard(sample(), dims=[None, 3]).check(zeros((9, 3)))


def test_weak_type_counts():
    guard = g.TensorMatchGuard(jnp.asarray(1.0))
    assert guard.check(jnp.asarray(2.0))
    assert not guard.check(zeros(()))


def test_random_keys():
    key = jax.random.key(0)
    guard = g.TensorMatchGuard(key)
    for _ in range(2):  # the second read is from the table
        assert guard.check(jax.random.key(1))
        assert not guard.check(jax.random.key(0, impl="rbg"))
        assert not guard.check(jax.random.key_data(key))
    assert not g.TensorMatchGuard(jax.random.key(0, impl="rbg")).check(
        jax.random.key(0, impl="unsafe_rbg")
    )
    assert g.ShapeMatchGuard([]).check(key)
    assert g.DtypeMatchGuard(key.dtype).check(key)
    assert not g.DtypeMatchGuard(key.dtype).check(sample())


@pytest.mark.parametrize(
    ("make", "holds_none"),
    [
        (sample, False),
        (lambda: zeros((0, 3)), False),
        (lambda: jax.random.key(0), False),
        (lambda: jax.ShapeDtypeStruct((3,), "f4"), False),
        (lambda: deleted(sample()), True),
        (lambda: deleted(zeros((0, 3))), True),
        (lambda: deleted(jax.random.key(0)), True),
        (donated, True),
    ],
)
def test_allocation_guard(make, holds_none):
    assert NO_DATA.check(make()) is holds_none


def test_deletion_through_another_array_is_seen():
    array = sample() + 1
    assert not NO_DATA.check(array)
    jax.device_put(array, array.device).delete()
    assert array.is_deleted()
    assert NO_DATA.check(array)


@pytest.mark.parametrize("transform", [jax.grad, jax.jit, lambda f: lambda x: jax.vmap(f)(x[None])])
def test_tracers(transform):
    concrete, seen = g.TensorMatchGuard(sample()), []

    def look(x):
        seen.extend(
            [
                g.ShapeMatchGuard([4, 3]).check(x),
                g.DtypeMatchGuard(jnp.float32).check(x),
                g.TensorMatchGuard(x).check(x),
                not g.TensorMatchGuard(x).check(x[0]),
                not concrete.check(x),
                not NO_DATA.check(x),
            ]
        )
        return x.sum()

    transform(look)(sample())
    assert seen == [True] * 6


def test_reader_agrees_with_jax_beyond_the_size_of_its_table():
    rng = np.random.default_rng(0)
    arrays = [
        zeros(rng.integers(0, 5, rng.integers(0, 7)), rng.choice(["f4", "i4", "u1", "?"]))
        for _ in range(1500)
    ]
    for array in arrays[::7]:
        array.delete()
    for array in [*arrays, *arrays[::-1]]:
        view = view_of(array)
        assert view == describe(array)
        assert (view.allocated, view.dtype, view.shape) == (
            not array.is_deleted(),
            array.dtype,
            array.shape,
        )


def test_guard_keeps_no_array_alive():
    array = sample()
    guard, alive = g.TensorMatchGuard(array), weakref.ref(array)
    del array
    gc.collect()
    assert alive() is None
    assert guard.check(sample())


def test_entry_for_a_deleted_array_hits_only_while_there_is_no_data():
    def scale(template, x):
        return x * template.shape[0]

    fast, x = accelerated(scale), sample()
    fast(deleted(sample()), x)
    assert_same(hit(fast, donated(), x), x * 4)
    assert_same(fast(sample(), x), x * 4)
    assert pyhook.stats(fast).misses == 2
    assert "template holds data" in pyhook.explain(fast).details


@pytest.mark.parametrize("make", [lambda: deleted(sample()), donated])
def test_use_of_a_deleted_array_raises_as_jax_does(make):
    fast = accelerated(lambda x: x * 2)
    fast(sample())
    hit(fast, sample())
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        fast(make())
    assert "x holds no data" in pyhook.explain(fast).details
    assert_same(hit(fast, sample()), sample() * 2)


def test_deleted_global_raises():
    weight = sample() + 1
    fast = accelerated(lambda x: x * weight)
    fast(sample())
    hit(fast, sample())
    weight.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        fast(sample())
