"""Fits a curve with a small Paddle model. It needs only the `paddle` extra."""

import paddle
from paddle import nn

import pyhook

paddle.seed(0)
eager = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
model = pyhook.accelerate(eager, fallback=False)  # raises where it cannot compile

x = paddle.linspace(-3, 3, 64).unsqueeze(1)
y = x.sin()
optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
for _ in range(300):
    nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
    optimizer.clear_grad()
assert paddle.allclose(model(x), eager(x), atol=1e-5)
assert nn.functional.mse_loss(model(x), y) < 0.01

eager[1] = nn.ReLU()  # the next call misses, and gives the new answer
assert paddle.allclose(model(x), eager(x), atol=1e-5)

print(pyhook.stats(model))
assert pyhook.stats(model).hits >= 285
