"""The README's example: a compiled loop that notices when a global changes."""

import numpy as np

import pyhook

ALPHA = 0.1


@pyhook.accelerate
def step(grid):
    new = grid.copy()
    for i in range(1, len(grid) - 1):
        new[i] += ALPHA * (grid[i - 1] - 2 * grid[i] + grid[i + 1])
    return new


grid = np.random.default_rng(0).random(10_000)
for alpha in (0.1, 0.2):
    ALPHA = alpha
    for _ in range(100):
        result = step(grid)
    np.testing.assert_allclose(result, step.__wrapped__(grid))

print(pyhook.explain(step))
assert pyhook.stats(step).hits > 150
