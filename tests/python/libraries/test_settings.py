"""A miss of inferred guards names the library's setting that changed."""

import jax
import jax.numpy as jnp
import paddle
import pytest
import torch
from core_checks import counts
from observe_checks import last_miss

import pyhook


def inferring(frame):
    return pyhook.Entry(frame.function, pyhook.infer(frame))


@pytest.mark.parametrize(
    ("function", "ones", "change", "text"),
    [
        (
            lambda x: torch.tanh(x),
            torch.ones,
            torch.no_grad,
            "torch.is_grad_enabled() is False, was True",
        ),
        (
            lambda x: jnp.tanh(x),
            jnp.ones,
            lambda: jax.numpy_rank_promotion("raise"),
            "jax_numpy_rank_promotion is 'raise', was 'allow'",
        ),
        (
            lambda x: paddle.tanh(x),
            paddle.ones,
            paddle.no_grad,
            "paddle's mode is_grad_enabled is False, was True",
        ),
    ],
)
def test_only_the_changed_setting_is_named(function, ones, change, text):
    fast, x = pyhook.accelerate(function, backend=inferring), ones([2])
    fast(x), fast(x)
    assert counts(fast)[:2] == (1, 1)
    with change():
        assert fast(x).tolist() == function(x).tolist()
    assert [each.text for each in last_miss(fast).differences] == [text]
