"""The tensor guards on every state of a torch tensor."""

import contextlib
import random
import threading
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from pyhook import guards as g
from pyhook._libraries.torch import offsets as torch_layout
from pyhook._libraries.torch import settings as torch_modes
from pyhook._libraries.torch.view import describe
from pyhook.guards._views import view_of


class Tagged(torch.Tensor):
    pass


def dense():
    return torch.ones(2, 3)


def freed():
    tensor = dense()
    tensor.untyped_storage().resize_(0)
    return tensor


def made(make):
    with warnings.catch_warnings():  # of layouts that are in beta
        warnings.simplefilter("ignore")
        return make()


HOLDS_AN_ALLOCATION = {
    "dense": dense,
    "parameter": lambda: torch.nn.Parameter(dense()),
    "subclass": lambda: dense().as_subclass(Tagged),
    "zero elements": lambda: torch.empty(0, 3),
    "no dimensions": lambda: torch.tensor(1.0),
    "many dimensions": lambda: torch.ones(1, 2, 1, 2, 1, 2, 3),
    "needs a gradient": lambda: dense().requires_grad_(),
    "transposed": lambda: torch.ones(3, 2).t(),
    "stepped": lambda: torch.ones(2, 6)[:, ::2],
    "expanded": lambda: torch.ones(3).expand(2, 3),
    "double": lambda: dense().double(),
    "complex": lambda: dense().cfloat(),
    "conjugate": lambda: dense().cfloat().conj(),
    "negative": lambda: torch._neg_view(dense()),
    "inference": torch.inference_mode()(dense),
}
HOLDS_NONE = {
    "meta": lambda: dense().to("meta"),
    "meta with zero elements": lambda: torch.empty(0, 3, device="meta"),
    "lazy parameter": torch.nn.UninitializedParameter,
    "lazy buffer": torch.nn.UninitializedBuffer,
    "fake": lambda: FakeTensorMode().from_tensor(dense()),
    "freed": freed,
    "sparse COO": lambda: dense().to_sparse(),
    "sparse CSR": lambda: dense().to_sparse_csr(),
    "sparse CSC": lambda: dense().to_sparse_csc(),
    "mkldnn": lambda: dense().to_mkldnn(),
    "jagged": lambda: torch.nested.nested_tensor([dense(), dense()], layout=torch.jagged),
}
STATES = HOLDS_AN_ALLOCATION | HOLDS_NONE


@pytest.mark.parametrize("state", STATES)
def test_allocation_guard(state):
    guard = g.IsNotDenseTensorHoldAllocationMatchGuard()
    assert guard.check(made(STATES[state])) is (state in HOLDS_NONE)


@pytest.mark.parametrize("state", STATES)
def test_match_guard_admits_its_own_state_alone(state):
    guard = g.TensorMatchGuard(made(STATES[state]))
    assert [name for name, make in STATES.items() if guard.check(made(make))] == [state]
    assert not any(map(guard.check, [None, 1.0, [1.0], np.ones((2, 3), np.float32)]))


def test_dtype_and_shape_guards():
    for state in ("dense", "meta", "fake", "freed", "sparse COO", "subclass"):
        tensor = STATES[state]()
        assert g.DtypeMatchGuard(torch.float32).check(tensor)
        assert not g.DtypeMatchGuard(torch.float64).check(tensor)
        assert not g.DtypeMatchGuard(np.dtype("float32")).check(tensor)
        assert g.ShapeMatchGuard([None, 3]).check(tensor)
        assert not g.ShapeMatchGuard([0, 3]).check(tensor)
    assert g.ShapeMatchGuard([0, 3]).check(torch.empty(0, 3))
    assert not g.ShapeMatchGuard([None]).check(torch.nn.UninitializedParameter())


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.t_(),
        lambda x: x.resize_(7),
        lambda x: x.requires_grad_(),
        lambda x: x.add_(torch.ones(1, requires_grad=True)),
        lambda x: setattr(x, "data", x.double()),
        lambda x: x.untyped_storage().resize_(0),
        lambda x: torch.utils.swap_tensors(x, torch.ones(5)),
        lambda x: setattr(x, "__class__", Tagged),
    ],
)
def test_a_change_in_place_is_seen(change):
    tensor = dense()
    guard = g.TensorMatchGuard(tensor)
    assert guard.check(tensor)
    change(tensor)
    assert not guard.check(tensor)


def test_a_transforms_wrapper_is_not_the_tensor():
    guard, verdicts = g.TensorMatchGuard(dense()), []
    torch.vmap(lambda x: (verdicts.append(guard.check(x)), x)[1])(torch.ones(4, 2, 3))
    torch.func.functionalize(lambda x: verdicts.append(guard.check(x)))(dense())
    assert verdicts == [False, False]


def test_guards_run_no_modes_code():
    class Loud(TorchFunctionMode):
        def __torch_function__(self, *args, **kwargs):
            raise SystemExit

    tensors = [dense(), dense().to("meta"), dense().as_subclass(Tagged)]
    with Loud():
        assert all(g.TensorMatchGuard(tensor).check(tensor) for tensor in tensors)


def test_native_reads_agree_with_torchs_own_answers():
    assert torch_layout.find() is not None
    rng = random.Random(0)
    dtypes = [torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.bool, torch.cdouble]
    for _ in range(500):
        shape = [rng.randrange(4) if rng.random() < 0.1 else 2 for _ in range(rng.randrange(9))]
        with torch.inference_mode(rng.random() < 0.2):
            tensor = torch.zeros(shape, dtype=rng.choice(dtypes))
            tensor.requires_grad = tensor.is_floating_point() and rng.random() < 0.5
            tensor = tensor.permute(rng.sample(range(len(shape)), len(shape)))
        tensor = tensor.conj() if rng.random() < 0.5 else tensor
        assert view_of(tensor) == describe(tensor)


def test_native_reads_see_each_way_of_needing_a_gradient():
    base, frozen = dense(), dense().requires_grad_().requires_grad_(False)
    view = base[0]
    base.add_(dense().requires_grad_())
    for tensor in (base, view, frozen, base.detach(), base * 2):
        assert view_of(tensor) == describe(tensor)


def test_native_mode_agrees_with_torchs_own_answers():
    class Passing(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return func(*args, **kwargs or {})

    assert torch_modes.addresses() is not None
    seen = []

    def note(x=None):
        seen.append((torch_modes.current(), torch_modes.describe()))
        return x

    note()
    half = torch.autocast("cpu", dtype=torch.float16)
    for mode in [torch.no_grad(), torch.inference_mode(), torch.autocast("cpu"), half, Passing()]:
        with mode:
            note()
    with torch.device("meta"):
        note()
    torch.vmap(note)(dense())
    made(lambda: torch.jit.trace(note, dense(), check_trace=False))
    assert all(native == own for native, own in seen)
    assert len(set(seen)) == len(seen)

    with torch.no_grad():  # which holds for this thread alone
        thread = threading.Thread(target=note)
        thread.start()
        thread.join()
    assert seen[-1] == seen[0]


@contextlib.contextmanager
def _setting(getter, setter, value):
    before = getter()
    setter(value)
    try:
        yield
    finally:
        setter(before)


def _flag(owner, name, value):
    return _setting(partial(getattr, owner, name), partial(setattr, owner, name), value)


def _changed_settings():
    """Context managers that each change one setting, with a part of its name."""
    backends, matmul = torch.backends, torch.backends.cuda.matmul
    for device in torch._C._autocast_supported_devices():
        for getter, setter, value in [
            (torch.is_autocast_enabled, torch.set_autocast_enabled, True),
            (torch.get_autocast_dtype, torch.set_autocast_dtype, torch.float64),
        ]:
            change = _setting(partial(getter, device), partial(setter, device), value)
            yield f"{getter.__name__}('{device}')", change
    for name in ["flash", "mem_efficient", "math", "cudnn"]:
        getter = getattr(backends.cuda, f"{name}_sdp_enabled")
        yield getter.__name__, _setting(getter, getattr(backends.cuda, f"enable_{name}_sdp"), False)
    for owner in [matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.rnn]:
        yield "fp32_precision", _flag(owner, "fp32_precision", "ieee")
    yield "mkldnn.conv.fp32_precision", _flag(backends, "fp32_precision", "tf32")
    for owner, name in [
        (backends.cudnn, "enabled"),
        (backends.cudnn, "benchmark"),
        (backends.cudnn, "deterministic"),
        (backends.mkldnn, "enabled"),
        (backends.mkldnn, "deterministic"),
        (matmul, "allow_fp16_reduced_precision_reduction"),
        (matmul, "allow_bf16_reduced_precision_reduction"),
        (matmul, "allow_fp16_accumulation"),
        (torch.utils.deterministic, "fill_uninitialized_memory"),
    ]:
        yield name, _flag(owner, name, not getattr(owner, name))
    order = torch._C._get_sdp_priority_order
    yield "priority", _setting(order, torch._C._set_sdp_priority_order, order()[::-1])
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled
    setter = torch._C._set_deterministic_algorithms
    yield "warn_only", _setting(warn_only, lambda on: setter(False, warn_only=on), True)
    cache = torch.is_autocast_cache_enabled
    yield "autocast_cache", _setting(cache, torch.set_autocast_cache_enabled, False)
    yield "torch_function", torch._C.DisableTorchFunctionSubclass()
    yield "anomaly", torch.autograd.set_detect_anomaly(True)


def test_native_mode_follows_each_setting():
    usual, before = torch_modes.current(), torch_modes.settings()
    for name, change in _changed_settings():
        with change:
            assert usual != torch_modes.current() == torch_modes.describe(), name
            assert name in str(torch_modes.settings().items() - before.items())
        assert torch_modes.current() == usual, name
