"""A guard from a separate C++ extension, built against the installed headers."""

import importlib
import pathlib
import subprocess
import sysconfig

import pytest
from core_checks import counts

import pyhook

SOURCE = pathlib.Path(__file__).parents[3] / "examples/sorted_guard/sorted_guard.cpp"
HEADERS = sorted(pathlib.Path(pyhook.get_include()).glob("pyhook/*.h"))
READINGS = [1.0, 2.0]


def _compile(*arguments, source=None):
    includes = ["-I", pyhook.get_include(), "-I", sysconfig.get_path("include")]
    subprocess.run(
        ["c++", "-std=c++20", *includes, *arguments], input=source, text=True, check=True
    )


@pytest.fixture(scope="module")
def guard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    _compile("-shared", "-fPIC", SOURCE, "-o", folder / "sorted_guard.so")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("sorted_guard").SortedGuard()


def test_each_installed_header_compiles_on_its_own():
    assert {"guard.h", "witness.h"} <= {header.name for header in HEADERS}
    for header in HEADERS:
        source = f"#include <pyhook/{header.name}>"
        _compile("-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-x", "c++", "-", source=source)


def test_a_guard_that_overrides_the_released_names_still_compiles():
    source = """
        #include <pyhook/extension.h>
        using namespace pyhook;
        struct Old : Guard {
          Verdict check(PyObject*) const noexcept override { return settle(Verdict::pass); }
          std::optional<bool> prove(PyObject*, Witness&) const noexcept override { return {}; }
          void list_mortals(std::vector<PyObject*>&) const override {}
        } old;
    """
    _compile("-fsyntax-only", "-x", "c++", "-", source=source)


def test_its_witness_sees_a_global_change(guard):
    def compiler(frame):
        if guard.check(READINGS):
            return pyhook.Entry(lambda: READINGS[-1], {"READINGS": guard})
        return None

    largest = pyhook.accelerate(lambda: max(READINGS), backend=compiler)
    assert [largest(), largest()] == [2, 2]
    assert counts(largest) == (1, 1, 0)
    READINGS[0] = 9.0
    assert largest() == 9
    assert counts(largest) == (1, 2, 1)


def test_its_guard_hits_and_misses(guard):
    def compiler(frame):
        if guard.check(frame.f_locals["values"]):
            return pyhook.Entry(lambda values: values[-1], {"values": guard})
        return None

    largest = pyhook.accelerate(lambda values: max(values), backend=compiler, strict=True)
    assert [largest([1.0, 2.0]), largest([3.0, 4.0]), largest([6.0, 5.0])] == [2, 4, 6]
    assert counts(largest) == (1, 2, 1)
    assert "SortedGuard()" in pyhook.explain(largest).details


def test_types_are_shipped():
    package = pathlib.Path(pyhook.__file__).parent
    assert {"py.typed", "_core.pyi"} <= {path.name for path in package.iterdir()}
