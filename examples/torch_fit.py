"""Fits a curve with a small torch model. It needs only the `torch` extra."""

import torch
from torch import nn

import pyhook

PENALTY = 0.0

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1))


@pyhook.accelerate(fallback=False)  # raises where it cannot compile
def loss(x, y):
    error = ((model(x) - y) ** 2).mean()
    return error + PENALTY * model[0].weight.abs().mean() if PENALTY else error


x = torch.linspace(-3, 3, 64).unsqueeze(1)
y = x.sin()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(300):
    optimizer.zero_grad()
    loss(x, y).backward()
    optimizer.step()
torch.testing.assert_close(loss(x, y), loss.__wrapped__(x, y))
assert loss(x, y) < 0.01

PENALTY = 0.5  # the next call misses, and gives the new answer
torch.testing.assert_close(loss(x, y), loss.__wrapped__(x, y))

print(pyhook.stats(loss))
assert pyhook.stats(loss).hits >= 285
