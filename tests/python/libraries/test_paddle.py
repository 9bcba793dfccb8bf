import itertools
from types import SimpleNamespace

import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle.framework import core
from paddle.jit.sot.infer_meta import DistInfo
from paddle_checks import lazy_linear, tensor

import pyhook
from pyhook import guards as g
from pyhook._libraries.paddle import offsets as paddle_layout
from pyhook._libraries.paddle.view import describe
from pyhook.guards._views import view_of


def cleared(method):
    value = tensor(2, 3)
    getattr(value, method)()
    return value


def sparse_gradient():
    table = paddle.nn.Embedding(5, 3, sparse=True)
    table(paddle.to_tensor([1, 2])).sum().backward()
    assert table.weight.grad.is_selected_rows()
    return table.weight.grad


def spread(value, placement, ranks=(0,), name="x"):
    return dist.shard_tensor(value, dist.ProcessMesh(list(ranks), dim_names=[name]), [placement])


HOLDS_DATA = {
    "dense": lambda: tensor(2, 3),
    "no dimensions": lambda: paddle.ones([]),
    "transposed": lambda: tensor(3, 2).T,
    "parameter": lambda: paddle.nn.Linear(2, 3).weight,
    "zero elements": lambda: paddle.ones([0, 3]),
    "bare": paddle.Tensor,
    "sharded": lambda: spread(tensor(2, 3), dist.Shard(0)),
    "replicated": lambda: spread(tensor(2, 3), dist.Replicate()),
    "partial": lambda: spread(tensor(2, 3), dist.Partial()),
    "on a mesh of another name": lambda: spread(tensor(2, 3), dist.Replicate(), name="y"),
}
HOLDS_NONE = {
    "undefined": lambda: cleared("_clear"),
    "cleared data": lambda: cleared("_clear_data"),
    "lazy parameter": lambda: lazy_linear(2, 3).weight,
    "sparse COO": lambda: paddle.eye(3).to_sparse_coo(2),
    "sparse CSR": lambda: paddle.eye(3).to_sparse_csr(),
    "selected rows": sparse_gradient,
    "bare selected rows": lambda: core.SelectedRows([0, 2], 5),
    "strings": lambda: core.eager.StringTensor(np.array(["a", "b"])),
    "tensor array": core.DenseTensorArray,
    "on another rank": lambda: spread(tensor(2, 3), dist.Replicate(), ranks=[1]),
    "distributed and lazy": lambda: spread_lazily(),
}
# These reach a state above by another way.
ALSO_HOLDS_NONE = {
    "cleared pointer": lambda: cleared("_clear_dataptr"),
    "zero allocation": lambda: cleared("_clear_to_zero_allocation"),
}
STATES = HOLDS_DATA | HOLDS_NONE


def spread_lazily():
    with paddle.LazyGuard():
        return spread(paddle.nn.Linear(2, 3).weight, dist.Replicate())


@pytest.mark.parametrize("state", STATES | ALSO_HOLDS_NONE)
def test_allocation_guard(state, capfd):
    value = (STATES | ALSO_HOLDS_NONE)[state]()
    capfd.readouterr()
    assert g.IsNotDenseTensorHoldAllocationMatchGuard().check(value) is (state not in HOLDS_DATA)
    assert capfd.readouterr() == ("", "")
    if isinstance(value, paddle.Tensor):
        assert value._is_dense_tensor_hold_allocation() is (state in HOLDS_DATA)


@pytest.mark.parametrize(
    "value", [None, 1.5, [], paddle.Tensor, paddle.tensor.create_array("int64")]
)
def test_allocation_guard_rejects_what_is_no_tensor(value):
    assert g.IsNotDenseTensorHoldAllocationMatchGuard().check(value) is False


def test_tensor_guard_tells_all_states_apart():
    for (name, make), (other, make_other) in itertools.product(STATES.items(), repeat=2):
        assert g.TensorMatchGuard(make()).check(make_other()) is (name == other), (name, other)


def test_tensor_guard_sees_a_tensor_change():
    value = tensor(2, 3)
    guard = g.TensorMatchGuard(value)
    value.stop_gradient = False
    assert not guard.check(value)
    value.stop_gradient = True
    assert guard.check(value)
    value._clear_data()
    assert not guard.check(value)


DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(*[st.lists(st.integers(0, 3), max_size=3), st.sampled_from(DTYPES.split())] * 2)
def test_guards_agree_with_paddles_own_attributes(shape, dtype, other_shape, other_dtype):
    example, other = paddle.empty(shape, dtype), paddle.empty(other_shape, other_dtype)
    assert g.TensorMatchGuard(example).check(paddle.empty(shape, dtype))
    assert g.ShapeMatchGuard(shape).check(other) is (shape == other_shape)
    assert g.DtypeMatchGuard(example.dtype).check(other) is (dtype == other_dtype)
    same = (shape, dtype) == (other_shape, other_dtype)
    assert g.TensorMatchGuard(example).check(other) is same


def test_layout_is_recognised_and_a_wrong_one_is_not(monkeypatch):
    layout = paddle_layout.find()
    assert layout is not None
    for field in layout._fields[1:]:
        wrong = layout._replace(**{field: getattr(layout, field) - 8})  # never past the end
        monkeypatch.setattr(paddle_layout, "Offsets", wrong_layout(wrong))
        assert paddle_layout.find() is None, field


def wrong_layout(layout):
    return lambda vtable: layout._replace(dense_vtable=vtable)


@pytest.mark.parametrize("state", [*HOLDS_DATA, "selected rows"])
def test_reading_from_memory_agrees_with_python(state):
    value = STATES[state]()
    for _ in range(2):  # the first read of a dtype goes through Python
        assert view_of(value) == describe(value)


def test_a_size_of_zero_is_no_wildcard():
    assert not g.ShapeMatchGuard([0, 3]).check(tensor(2, 3))
    assert g.ShapeMatchGuard([None, 3]).check(paddle.ones([0, 3]))
    assert not g.ShapeMatchGuard([None, 3], 1).check(paddle.ones([0, 3]))


def test_an_undefined_tensor_has_neither_shape_nor_dtype():
    undefined = cleared("_clear")
    assert not g.ShapeMatchGuard([]).check(undefined)
    assert not g.DtypeMatchGuard(paddle.float32).check(undefined)


@pytest.mark.parametrize("state", ["lazy parameter", "cleared data", "sharded", "selected rows"])
def test_shape_and_dtype_are_read_without_dense_data(state):
    assert g.ShapeMatchGuard([2, 3]).check(STATES[state]())
    assert g.DtypeMatchGuard(paddle.float32).check(STATES[state]())


def test_layer_guard_is_identity_and_mode():
    layer = paddle.nn.Linear(2, 2)
    guard = g.LayerMatchGuard(layer)
    assert guard.check(layer)
    assert not guard.check(paddle.nn.Linear(2, 2))
    layer.eval()
    assert not guard.check(layer)


def dist_node(dist_info):
    reader = g.ExternVarExprNode("from_tensor", DistInfo.from_tensor)
    return g.TensorDistMetaMatchGuardNode(dist_info, [g.LocalVarExprNode("x"), reader])


def test_distributed_guard_picks_the_chain_with_that_mesh_and_placement():
    values = [
        spread(tensor(2, 2), dist.Shard(0), ranks=[0, 1]),
        spread(tensor(2, 2), dist.Shard(1), ranks=[0, 1]),
        spread(tensor(2, 3), dist.Replicate()),
        spread(tensor(4, 3), dist.Replicate()),
        spread(tensor(2, 3), dist.Replicate(), ranks=[0, 1]),
    ]
    tree = g.GuardTree([[dist_node(DistInfo.from_tensor(x))] for x in values] + [[dist_node(None)]])

    def lookup(x):
        return tree.lookup(SimpleNamespace(f_locals={"x": x}, f_globals={}, f_builtins={}))

    assert [lookup(x) for x in (*values, tensor(2, 3), 1.5)] == [0, 1, 2, 3, 4, 5, None]


def test_distributed_guard_names_a_wrong_argument():
    with pytest.raises(TypeError, match=r"argument 1.*DistInfo.*int"):
        dist_node(3)
    with pytest.raises(TypeError, match=r"argument 2.*two expression nodes.*str"):
        g.TensorDistMetaMatchGuardNode(None, "x")


def test_inferred_entry_for_a_lazy_parameter_ends_when_the_data_arrives():
    def total(weight):
        return float(weight.abs().sum()) if weight._is_initialized() else None

    def compiler(frame):
        empty = not frame.f_locals["weight"]._is_initialized()
        return pyhook.Entry((lambda _: None) if empty else total)

    fast, weight = pyhook.accelerate(total, backend=compiler), lazy_linear().weight
    assert [fast(weight), fast(weight)] == [None, None]
    assert pyhook.stats(fast).hits == 1
    assert "IsNotDenseTensorHoldAllocationMatchGuard" in pyhook.explain(fast).details
    weight.initialize()
    assert fast(weight) == total(weight) > 0
    assert pyhook.stats(fast).misses == 2
    assert "weight holds data" in pyhook.explain(fast).details
