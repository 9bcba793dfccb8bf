import subprocess
import sys
import threading

import paddle
from paddle_checks import assert_same, compiled, tensor

X = tensor(2, 3)

FORK_AND_EXIT = """
import os, paddle, pyhook
from pyhook.backends.paddle import install

install()
model, x = paddle.nn.Sequential(paddle.nn.Linear(3, 3), paddle.nn.Tanh()), paddle.ones([2, 3])
fast, static = pyhook.accelerate(model, fallback=False), paddle.jit.to_static(lambda x: x + 1)
fast(x), static(x)
child = os.fork()
right = all(paddle.allclose(fast(y), model(y)) for y in (x, x[0], x[0]))
if not child:
    os._exit(not right)
print(right, os.waitpid(child, 0)[1], pyhook.stats(fast).hits)
"""


def test_fork_and_exit_with_live_entries():
    done = subprocess.run(
        [sys.executable, "-c", FORK_AND_EXIT], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, "True 0 2\n"), done.stderr


def test_thread_that_starts_during_a_translation_is_in_eager_mode():
    modes = []

    @paddle.jit.marker.unified
    def traced(x):
        thread = threading.Thread(target=lambda: modes.append(paddle.in_dynamic_mode()))
        thread.start()
        thread.join()
        return x + 1

    assert_same(compiled(lambda x, f: f(x))(X, traced), X + 1)
    assert modes
    assert all(modes)
