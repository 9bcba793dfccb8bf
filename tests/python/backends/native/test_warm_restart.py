"""A second process reuses the first one's machine code, unless anything that it read differs."""

import json
import os
import subprocess
import sys
import types

import pytest
from native_checks import compiled

import pyhook

PROGRAM = """
import json, sys, numpy as np, pyhook
from helper import weigh

SCALE = 2.0

@pyhook.accelerate(fallback=False)
def total(a):
    result = 0
    for x in a:
        result += weigh(x) * SCALE
    return result

first = total(np.arange(4.0))
source, imported = pyhook.explain(total).notes["machine code"], "numba" in sys.modules
if sys.argv[1:]:
    SCALE = 3.0
print(json.dumps([first, source, imported, total(np.arange(4.0))]))
"""
FROM_DISK = "loaded from the disk cache"


def test_a_second_process_reuses_the_code_and_still_guards(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-B", str(tmp_path / "program.py"), *arguments]
        environment = {**os.environ, "PYHOOK_CACHE_DIR": str(tmp_path / "cache")}
        return json.loads(subprocess.check_output(command, env=environment, timeout=120))

    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "helper.py").write_text("def weigh(x): return x + 1")
    assert run() == [20, "compiled", False, 20]
    assert run("change") == [20, FROM_DISK, False, 30]
    (tmp_path / "helper.py").write_text("def weigh(x): return x + 2")
    assert run() == [28, "compiled", False, 28]


SOURCE = """
import math
K = 1
T = [1]
g = math.floor
h = lambda x, k=1: x + k
f = lambda x: h(g(x)) * K + T[0]
"""


def _first_call(source):
    program = types.ModuleType("program")
    exec(source, vars(program))
    fast = compiled(program.f)
    assert repr(fast(1.5)) == repr(program.f(1.5))
    return pyhook.explain(fast).notes["machine code"]


@pytest.mark.parametrize(
    ("old", "new", "reused"),
    [
        ("K = 1", "K = 2", False),
        ("K = 1", "K = 1.0", False),
        ("floor", "ceil", False),
        ("k=1", "k=3", True),
        ("x + k", "x - k", False),
        ("[1]", "[1.5]", False),
        ("[1]", "[7]", True),
    ],
)
def test_stored_code_is_keyed_by_all_that_was_compiled_in(old, new, reused):
    _first_call(SOURCE)
    assert (_first_call(SOURCE.replace(old, new)) == FROM_DISK) == reused
    assert _first_call(SOURCE) == FROM_DISK


def test_a_damaged_file_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PYHOOK_CACHE_DIR", str(tmp_path))
    _first_call(SOURCE)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert [_first_call(SOURCE), _first_call(SOURCE)] == ["compiled", FROM_DISK]
