"""Kinds of tensor, and torch's modes."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch_checks import accelerated, assert_same, hit, sample, warm

import pyhook


def doubled(x):
    return x * 2


def product(a, b):
    return a @ b


class Tagged(torch.Tensor):
    pass


def test_layouts_get_entries_of_their_own():
    fast = accelerated(doubled)
    layouts = [sample(), sample(8, 4).t(), sample(4, 16)[:, ::2], sample(8).expand(4, 8)]
    for x in [*layouts, sample().double(), torch.empty(0, 3)]:
        result = warm(fast, x)
        assert_same(result, x * 2)
        assert result.stride() == (x * 2).stride()
    assert pyhook.stats(fast).compiles == 6


def test_unaligned_offset_hits():
    fast, shifted = accelerated(doubled), sample(33)[1:].view(4, 8)
    warm(fast, sample())
    assert_same(hit(fast, shifted), shifted * 2)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: sample().as_subclass(Tagged), "x is a Tagged"),
        (lambda: sample().to_sparse(), "x is not a plain dense tensor"),
        (lambda: sample().to("meta"), "x has no data"),
        (lambda: torch._neg_view(sample()), "negated view"),
    ],
)
def test_odd_tensor_never_reaches_a_warm_entry(make, reason):
    fast = pyhook.accelerate(doubled, backend="torch")
    fast(sample())
    assert pyhook.stats(fast).compiles == 1
    for _ in range(3):
        assert_same(fast(make()), make() * 2)
    assert pyhook.stats(fast).hits == 0
    assert reason in pyhook.explain(fast).details


def test_freed_storage_misses():
    fast, x = accelerated(lambda x: torch.full(x.shape, 2.0)), sample()
    warm(fast, x)
    x.untyped_storage().resize_(0)
    with pytest.raises(pyhook.CompileError, match="x has no data"):
        fast(x)


def test_lazy_module_compiles_once_it_is_filled():
    model, x = torch.nn.LazyLinear(8, bias=False), sample()
    fast = accelerated(model)
    with torch.no_grad():
        first = fast(x)
        assert pyhook.stats(fast).compiles == 0
        assert_same(warm(fast, x), first)


def test_grad_modes():
    fast, a, b = accelerated(product), sample().requires_grad_(), sample(8, 4)
    for mode in [torch.no_grad, torch.inference_mode, torch.enable_grad] * 2:
        with mode():
            result, expected = warm(fast, a, b), a @ b
        assert_same(result, expected)
        assert result.requires_grad == expected.requires_grad
        assert result.is_inference() == expected.is_inference()
    assert pyhook.stats(fast).compiles == 3


def test_no_grad_inside_the_function():
    fast = accelerated(torch.no_grad()(product))
    a, b = sample().requires_grad_(), sample(8, 4)
    assert_same(warm(fast, a, b), a @ b)
    assert not hit(fast, a, b).requires_grad
    assert torch.is_grad_enabled()


def test_autocast_outside_and_inside():
    def inside(a, b):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return a @ b

    fast, a, b = accelerated(product), sample(), sample(8, 4)
    assert warm(fast, a, b).dtype == torch.float32
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype=dtype):
            assert_same(warm(fast, a, b), a @ b)
            assert hit(fast, a, b).dtype == dtype
    assert_same(warm(accelerated(inside), a, b), inside(a, b))


def test_default_dtype():
    fast = accelerated(lambda x: torch.full(x.shape, 2.0))
    x = sample()
    assert warm(fast, x).dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert_same(warm(fast, x), torch.full((4, 8), 2.0))
    finally:
        torch.set_default_dtype(torch.float32)


def test_choice_of_attention_kernel():
    def attend(q):
        return torch.nn.functional.scaled_dot_product_attention(q, q, q)

    def second_derivative(out):  # which flash attention lacks
        (slope,) = torch.autograd.grad(out.sum(), q, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), q)

    fast, q = accelerated(attend), sample(1, 1, 4, 8).requires_grad_()
    warm(fast, q)
    with sdpa_kernel(SDPBackend.MATH):
        assert_same(second_derivative(warm(fast, q)), second_derivative(attend(q)))
    assert "cuda.flash_sdp_enabled() is False, was True" in pyhook.explain(fast).details
    hit(fast, q)


def test_anomaly_detection_sees_each_operation():
    fast, x = pyhook.accelerate(doubled, backend="torch"), sample()
    fast(x)
    with torch.autograd.set_detect_anomaly(True):
        assert_same(fast(x), x * 2)
    assert pyhook.stats(fast).hits == 0
    assert "anomaly detection is on" in pyhook.explain(fast).details


def test_modes_that_intercept_operations_see_them_all():
    class Counting(TorchDispatchMode):
        calls = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            self.calls += 1
            return func(*args, **kwargs or {})

    fast, x = pyhook.accelerate(doubled, backend="torch"), sample()
    fast(x)
    with Counting() as mode:
        for _ in range(5):
            fast(x)
    assert mode.calls == 5
    assert "dispatch mode" in pyhook.explain(fast).details

    create = pyhook.accelerate(lambda x: torch.full(x.shape, 2.0), backend="torch")
    assert not create(x).is_meta
    with torch.device("meta"):
        assert all(create(x).is_meta for _ in range(5))


def test_transforms_stay_right():
    fast, x = pyhook.accelerate(doubled, backend="torch"), sample()
    fast(x)
    for _ in range(3):
        assert_same(torch.vmap(fast)(torch.stack([x, -x])), torch.stack([x, -x]) * 2)
        assert_same(torch.func.grad(lambda x: fast(x).sum())(x), torch.full((4, 8), 2.0))
        with forward_ad.dual_level():
            dual = fast(forward_ad.make_dual(x, torch.ones(4, 8)))
            assert_same(forward_ad.unpack_dual(dual).tangent, torch.full((4, 8), 2.0))
