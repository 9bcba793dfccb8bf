"""Every compiled graph gets eager mode's backward pass."""

import pytest
import torch
from torch_checks import accelerated, assert_same, hit, sample

from pyhook.backends.torch import _inductor, _kernels
from pyhook.backends.torch._bundle import LiveCode


def plain(x, a, b):
    return a @ a @ x, b @ b


def with_views(x, a, b):
    y = a @ a @ x
    return y[1:], b @ b, y.t(), x.view(-1)


def with_a_tracked_write(x, a, b):
    x.copy_(a @ a @ x.clone())
    return x[1:], b @ b


def with_draws_and_a_counter(x, a, b, steps):
    steps += 1
    return torch.nn.functional.dropout(a @ a @ x) * steps, b @ b


def derivatives(function, extra):
    torch.manual_seed(0)
    a, b, x = (sample(8, 8).add(offset).requires_grad_() for offset in range(3))
    used = function(x.clone(), a, b, *(torch.ones(()) for _ in range(extra)))[0].sum()
    retained = [
        torch.autograd.grad(used, [a, b, x], retain_graph=True, allow_unused=True) for _ in range(2)
    ]
    (first,) = torch.autograd.grad(used, a, create_graph=True)
    return retained, first, torch.autograd.grad(first.square().sum(), a), torch.rand(2)


def assert_has_eagers_derivatives(function):
    fast, extra = accelerated(function), function.__code__.co_argcount - 3
    derivatives(fast, extra)
    actual = derivatives(lambda *args: hit(fast, *args), extra)
    assert actual[0][0][1] is None
    assert_same(actual, derivatives(function, extra), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("function", [with_views, with_a_tracked_write, with_draws_and_a_counter])
def test_retained_second_and_missing_gradients(function):
    assert_has_eagers_derivatives(function)


def test_code_that_cannot_be_stored_as_on_a_gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("PYHOOK_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(_inductor, "_code", LiveCode)
    _kernels._in_memory.clear()
    assert_has_eagers_derivatives(plain)
    assert not list(tmp_path.iterdir())


def test_an_unused_output_with_an_infinite_derivative():
    fast, x = accelerated(lambda x: (x * 2, x.sqrt())), torch.zeros(4, 8, requires_grad=True)
    fast(x)
    hit(fast, x)[0].sum().backward()
    assert_same(x.grad, torch.full((4, 8), 2.0))


def test_what_the_backward_pass_keeps_is_not_overwritten():
    def function(weight, state):
        result = (weight * state.clone()).exp().t().clone()
        state += 1
        return result

    def gradient(call):
        weight = sample().requires_grad_()
        call(weight, sample()).mul_(2).sum().backward()
        return weight.grad

    fast = accelerated(function)
    gradient(fast)
    assert_same(gradient(lambda *args: hit(fast, *args)), gradient(function))
