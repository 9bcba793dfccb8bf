import random

import numpy as np
import pytest

from pyhook import guards as g


def read_only(array):
    array.flags.writeable = False
    return array


def layouts(shape):
    """Arrays of one shape and value, no two of which compiled code may take for each other."""
    size = int(np.prod(shape))
    return {
        "plain": np.zeros(shape),
        "float32": np.zeros(shape, "f4"),
        "int": np.zeros(shape, "i8"),
        "swapped": np.zeros(shape, ">f8"),
        "stepped": np.zeros((*shape[:-1], 2 * shape[-1]))[..., ::2],
        "reversed": np.zeros(shape)[::-1],
        "broadcast": np.lib.stride_tricks.as_strided(np.zeros(1), shape, [0] * len(shape)),
        "read-only": read_only(np.zeros(shape)),
        "misaligned": np.zeros(8 * size + 1, "u1")[1:].view("f8").reshape(shape),
        "masked": np.ma.zeros(shape),
        **({"transposed": np.zeros(shape[::-1]).T} if len(shape) > 1 else {}),
    }


@pytest.mark.parametrize("shape", [(3,), (3, 3), (2, 3, 4), (2, 2, 2, 2), (2, 2, 2, 2, 2)])
def test_a_tensor_guard_tells_layouts_apart(shape):
    others = layouts(shape)
    larger = layouts(tuple(size + 1 for size in shape))
    for name, example in layouts(shape).items():
        fixed = g.TensorMatchGuard(example)
        loose = g.TensorMatchGuard(example, dims=[None] * len(shape))
        assert [n for n, other in others.items() if fixed.check(other)] == [name]
        assert [n for n, other in others.items() if loose.check(other)] == [name]
        assert not any(map(fixed.check, [*larger.values(), None, example[0], example.tolist()]))
        assert {n for n, other in larger.items() if loose.check(other)} <= {name}
    assert g.TensorMatchGuard(others["plain"], dims=[-1] * len(shape)).check(larger["plain"])


def test_a_tensor_guard_sees_changes_in_place():
    array = np.zeros((2, 3))
    guard = g.TensorMatchGuard(array)
    assert guard.check(array.astype(np.dtype("f8", metadata={"an": "equal dtype"})))
    array.resize(3, 2)
    assert not guard.check(array)


@pytest.mark.parametrize("cls", [g.ShapeMatchGuard, g.NumPyArrayShapeMatchGuard])
def test_shapes(cls):
    rng = random.Random(0)
    for _ in range(500):
        dims = [rng.choice([None, -1, 0, 1, 2]) for _ in range(rng.randint(0, 2))]
        shape = [rng.randint(0, 2) for _ in range(rng.randint(0, 2))]
        pairs = zip(dims, shape, strict=False)
        expected = len(dims) == len(shape) and all(d in (None, -1, s) for d, s in pairs)
        assert cls(dims).check(np.zeros(shape)) == expected
    assert [cls([None], 2).check(np.zeros(n)) for n in (1, 2)] == [False, True]
    assert not cls([2]).check([1, 2])


@pytest.mark.parametrize("cls", [g.DtypeMatchGuard, g.NumPyDtypeMatchGuard])
@pytest.mark.parametrize("dtype", [np.float32, np.dtype("f4"), "float32"])
def test_dtypes(cls, dtype):
    guard = cls(dtype)
    assert all(map(guard.check, [np.zeros(2, "f4"), np.float32(1)]))
    assert not any(map(guard.check, [np.zeros(2), np.zeros(2, ">f4"), np.int32(1), 1.0, None]))


def test_array_values():
    array = np.array([[1.0, np.nan], [0.0, 3.0]])
    guard = g.NumPyArrayValueMatchGuard(array)
    assert all(map(guard.check, [array.copy(), array.astype("f4"), np.asfortranarray(array)]))
    assert not any(map(guard.check, [array.ravel(), array.T, array.tolist(), None]))
    array[1, 0] = -0.0
    assert not guard.check(array)
    assert not guard.check(array.astype("f4"))
    assert g.NumPyArrayValueMatchGuard(np.int8(2)).check(np.float64(2))
    assert not g.NumPyArrayValueMatchGuard(np.array([2**53 + 1])).check(np.array([2.0**53]))


def test_an_array_always_holds_an_allocation():
    guard = g.IsNotDenseTensorHoldAllocationMatchGuard()
    assert not any(map(guard.check, [np.zeros(2), np.zeros((0, 3)), None, 1, []]))
