"""The products that take the place of MKL's on an AMD processor."""

import pytest
import torch
from torch_checks import accelerated, assert_same, hit, sample, warm

from pyhook.backends.torch import _products

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
CLOSE = {"rtol": 1e-4, "atol": 1e-3}


@pytest.fixture(autouse=True)
def _on_amd_with_two_threads(monkeypatch):
    monkeypatch.setattr(_products, "_is_mkl_on_amd", lambda: True)
    monkeypatch.setattr(_products, "_is_mkl_on_amd_with_avx512", lambda: True)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


def products(x, by_inputs, by_outputs, bias):
    """No size is a multiple of a vector's, and one weight starts within its storage."""
    rows = x[:, ::2]
    return (
        torch.addmm(bias, rows, by_inputs),
        torch.nn.functional.linear(rows, by_outputs),
        torch.nn.functional.linear(rows, by_outputs[1:4]),
    )


def operations(function, *arguments):
    with torch.profiler.profile() as profile:
        function(*arguments)
    return [event.name for event in profile.events()]


@pytest.mark.parametrize(("rows", "by_onednn"), [(3, 0), (9, 2)])
def test_products_follow_their_weights(rows, by_onednn):
    inputs = sample(rows, 2 * 331), sample(331, 403), sample(405, 331), sample(403)
    fast = accelerated(products)
    assert_same(warm(fast, *inputs), products(*inputs), **CLOSE)
    names = operations(hit, fast, *inputs)
    assert names.count("pyhook::onednn_linear") == by_onednn
    assert by_onednn or not {"aten::mm", "aten::addmm"} & set(names)
    for weight in inputs[1:3]:
        weight.neg_()
        weight[2, 0], weight[-1, -1] = torch.nan, torch.inf
    assert_same(hit(fast, *inputs), products(*inputs), **CLOSE)


def small_products(left, right, bias):
    """The sizes leave a rest of rows, of columns and of depth, and each operand has each layout."""
    return (
        torch.addmm(bias, left[0], right[0]),
        right[1].t() @ left[1].t(),
        left[0, :, ::2] @ right[0, ::2, 1::3],
        (left[0, :, :1] + 1).expand(-1, 9) @ right[0, :9],
        left @ right,
        left[:, :2, :3] @ right[:, :3, :1],
    )


def test_small_products_take_operands_of_any_layout():
    inputs = sample(2, 19, 135), sample(2, 135, 85), sample(85)
    fast = accelerated(small_products)
    assert_same(warm(fast, *inputs), small_products(*inputs), **CLOSE)
    assert not {"aten::mm", "aten::addmm", "aten::bmm"} & set(operations(hit, fast, *inputs))
    inputs[0][0, 2, 0], inputs[1][1, -1, -1] = torch.nan, torch.inf
    assert_same(hit(fast, *inputs), small_products(*inputs), **CLOSE)
