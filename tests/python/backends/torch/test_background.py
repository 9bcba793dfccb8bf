"""With `background=True`, Inductor runs in another process while calls are interpreted."""

import os
import sys

import pytest
import torch
from torch_checks import accelerated, assert_same, hit, sample
from uncompiled import without_inductor  # noqa: F401

import pyhook


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(sample(8))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return x * self.weight if x.isfinite().all() else x

    def twice(self, x):
        return self(self(x))


def children():
    tasks = os.listdir("/proc/self/task")
    return {pid for task in tasks for pid in open(f"/proc/self/task/{task}/children")}


@torch.no_grad()
def test_calls_are_interpreted_until_the_code_is_ready():
    model, before = Counting(), children()
    fast = pyhook.accelerate(model, background=True)
    for rows in (4, 5, *[6] * 8):
        assert_same(fast.twice(sample(rows, 8)), sample(rows, 8) * model.weight**2)
    assert pyhook.stats(fast).hits == 0
    assert "being compiled in the background [18 times]" in pyhook.explain(fast).details
    model.weight.mul_(2)
    pyhook.wait()
    assert children() == before
    for rows in (4, 7):
        x = sample(rows, 8)
        assert_same(hit(fast, x, through=lambda fast: fast.twice), x * model.weight**2)
    assert model.calls == 24
    assert pyhook.stats(fast).compiles == 2
    assert "caller's thread" not in pyhook.explain(fast).details


@pytest.mark.usefixtures("without_inductor")
def test_the_callers_thread_takes_over_from_a_process_that_fails(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    fast = accelerated(lambda x: x * 2 + 7, background=True)
    fast(sample())
    pyhook.wait()
    assert pyhook.stats(fast).entries == 0
    fast(sample())
    assert_same(hit(fast, sample()), sample() * 2 + 7)
    assert "the process that compiles has failed" in pyhook.explain(fast).details
