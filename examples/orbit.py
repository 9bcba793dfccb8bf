"""A planet's orbit, by leapfrog steps. Nothing in it knows of pyhook.

usage: pyhook run --auto examples/orbit.py [STEPS]
"""

import math
import sys

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
dt = 1e-3
x, y, vx, vy = 1.0, 0.0, 0.0, 1.2
farthest = 0.0
for _ in range(steps):
    r = math.sqrt(x * x + y * y)
    pull = dt / (r * r * r)
    vx -= x * pull
    vy -= y * pull
    x += vx * dt
    y += vy * dt
    if r > farthest:
        farthest = r
print(f"after {steps:,} steps: at ({x!r}, {y!r}), and at most {farthest!r} away")
