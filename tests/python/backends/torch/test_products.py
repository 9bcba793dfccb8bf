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
