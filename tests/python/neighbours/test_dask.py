"""A script's decorated function on the workers of a local Dask cluster."""

import subprocess
import sys

SCRIPT = """\
import pyhook
from distributed import Client, LocalCluster

SCALE = 3

@pyhook.accelerate(fallback=False)
def total(count):
    result = 0.0
    for value in range(count):
        result += SCALE * value
    return result

def twice(count):
    return total(count), total(count), pyhook.stats(total).hits > 0

if __name__ == "__main__":
    options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        print(client.gather(client.map(total, [2, 3])))
        SCALE = 5
        print(client.submit(twice, 3).result())
"""


def test_workers_compile_and_see_the_scripts_globals(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.stdout.splitlines() == [
        "[3.0, 9.0]",
        "(15.0, 15.0, True)",
    ], done.stderr
