"""DistributedDataParallel over two processes, with gloo on the loopback interface."""

import os
import subprocess
import sys

PROGRAM = """
import copy, gc, sys, torch, pyhook, uncompiled
from pyhook.backends.torch import _kernels
from torch import distributed, nn

_kernels._compiled = uncompiled._uncompiled
rank = int(sys.argv[1])
distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))

    def forward(self, x):
        return self.layers(x) * (2 if x.sum() > 0 else 3)

def step(model, optimizer, x):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()

def trained(wrap, step):
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(wrap(Model()))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(1 + rank)  # The ranks take different paths.
    for _ in range(10):
        step(model, optimizer, torch.randn(8, 4))
    return model.module

expected = trained(copy.copy, step).state_dict()
inner, whole = trained(pyhook.accelerate, step), pyhook.accelerate(step)
torch.testing.assert_close(inner.state_dict(), expected)
torch.testing.assert_close(trained(copy.copy, whole).state_dict(), expected)
assert pyhook.stats(inner).hits >= 5, pyhook.explain(inner)
# Gloo's workers last as long as the group, which cycles hold. A worker that asks for the GIL while
# Python exits aborts the process, with or without pyhook.
gc.collect()
distributed.destroy_process_group()
"""


def test_two_ranks_follow_eager_mode(tmp_path):
    environment = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": os.pathsep.join(sys.path)}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", PROGRAM, rank, tmp_path / "store"], env=os.environ | environment
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
