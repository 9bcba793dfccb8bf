"""A guard from a separate C++ extension, built against the installed headers."""

import importlib
import pathlib
import subprocess
import sysconfig

from core_checks import counts

import pyhook

SOURCE = pathlib.Path(__file__).parents[3] / "examples/sorted_guard/sorted_guard.cpp"


def test_its_guard_hits_and_misses(tmp_path, monkeypatch):
    includes = ["-I", pyhook.get_include(), "-I", sysconfig.get_path("include")]
    output = tmp_path / "sorted_guard.so"
    subprocess.run(
        ["c++", "-std=c++20", "-shared", "-fPIC", *includes, SOURCE, "-o", output], check=True
    )
    monkeypatch.syspath_prepend(tmp_path)
    guard = importlib.import_module("sorted_guard").SortedGuard()

    def compiler(frame):
        if guard.check(frame.f_locals["values"]):
            return pyhook.Entry(lambda values: values[-1], {"values": guard})
        return None

    largest = pyhook.accelerate(lambda values: max(values), backend=compiler, strict=True)
    assert [largest([1.0, 2.0]), largest([3.0, 4.0]), largest([6.0, 5.0])] == [2, 4, 6]
    assert counts(largest) == (1, 2, 1)
    assert "SortedGuard()" in str(pyhook.explain(largest))


def test_types_are_shipped():
    package = pathlib.Path(pyhook.__file__).parent
    assert {"py.typed", "_core.pyi"} <= {path.name for path in package.iterdir()}
