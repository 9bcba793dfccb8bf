"""`enable()` in a real Jupyter kernel, and in the workers of joblib and Dask."""

import os

import joblib
import pytest
from distributed import Client
from jupyter_client.manager import start_new_kernel

import pyhook

CELL = """
turns = total = 0
while turns % 500_000 or not any(spot.native_seconds for spot in pyhook.explain().spots):
    turns += 1
    total += turns
    assert turns < 10**9
assert total == turns * (turns + 1) // 2
"""


@pytest.fixture(autouse=True)
def eager(monkeypatch, tmp_path):
    monkeypatch.setenv("PYHOOK_HOT_MS", "0")
    monkeypatch.setenv("PYHOOK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    yield
    assert os.listdir(tmp_path / "cache")


def test_a_notebook_cell_moves_to_compiled_code():
    manager, client = start_new_kernel()
    shown = []
    try:
        for cell in ("%load_ext pyhook\nimport pyhook", CELL, "pyhook.explain()"):
            reply = client.execute_interactive(cell, output_hook=shown.append, timeout=120)
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    (result,) = (each["content"]["data"] for each in shown if each["msg_type"] == "execute_result")
    assert "compiled" in result["text/plain"] and "<pre" in result["text/html"]


def test_joblib():
    with joblib.parallel_config("loky", initializer=pyhook.enable):
        joblib.Parallel(2)([joblib.delayed(exec)(f"import pyhook{CELL}", {})])


def test_dask():
    options = {"n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with Client(**options) as client:
        client.run(pyhook.enable)
        client.submit(exec, f"import pyhook{CELL}", {}).result(timeout=120)
