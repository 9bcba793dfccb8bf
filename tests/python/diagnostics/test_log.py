"""The `pyhook` logger, its warnings, and PYHOOK_LOG."""

import logging

import numpy as np
import pytest
from observe_checks import by_value, guarding, python, write_script

import pyhook
from pyhook import guards as g
from pyhook._errors import MissingLibrary

HEAT = """\
import pyhook

ALPHA = 0.1








@pyhook.accelerate(backend=lambda frame: pyhook.Entry(frame.function))
def step(grid):
    total = grid
    for _ in range(2):
        total = total + grid
    return total * ALPHA
"""


def warnings(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]


def refusing(error):
    def compiler(frame):
        raise error

    return pyhook.accelerate(lambda x: x, backend=compiler)


def test_a_miss_with_inferred_guards(caplog):
    heat = {"__name__": "heat"}
    exec(compile(HEAT, "/project/heat.py", "exec"), heat)
    heat["step"](np.ones(3))
    with caplog.at_level(logging.INFO, "pyhook"):
        heat["step"](np.ones(3, "f4"))
        heat["ALPHA"] = 0.2
        heat["step"](np.ones(3))
        heat["step"](np.ones(3))
    misses = [each for each in caplog.records if "missed" in each.getMessage()]
    assert [each.getMessage() for each in misses] == [
        "step (heat.py:12) missed: grid.dtype is float32, was float64",
        "step (heat.py:12) missed: global ALPHA is 0.2, was 0.1 (read at heat.py:17)",
    ]
    assert {(each.levelname, each.pathname) for each in misses} == {("INFO", __file__)}
    assert all(each.getMessage() in pyhook.explain(heat["step"]) for each in misses)


def test_a_failed_compile_warns_once(caplog):
    f = refusing(ValueError("100% wrong\n  WARNING forged\x1b[2J"))
    assert [f(1), f(1), f("a")] == [1, 1, "a"]
    [warning] = warnings(caplog)
    assert warning.endswith(
        r"fell back: the compiler raised ValueError: 100% wrong WARNING forged\x1b[2J"
    )


def test_a_missing_library_warns_once_for_all_functions(caplog):
    functions = [refusing(MissingLibrary("pip install absent")) for _ in range(3)]
    for f in functions:
        f(1)
    assert len(warnings(caplog)) == 1
    assert pyhook.explain(functions[-1]).fallbacks == {"missing_library": 1}


def test_the_limit_warns_once_and_names_the_guard(caplog):
    f = guarding(g.TensorMatchGuard, max_entries=2)
    for size in range(1, 20):
        f(np.zeros(size))
    [warning] = warnings(caplog)
    assert "max_entries=2" in warning
    assert "x.shape is (3,), was (2,)" in warning


def test_repeated_compiles_get_one_piece_of_advice(caplog):
    f = by_value()
    for n in range(8):
        f(n)
    assert warnings(caplog) == []
    for n in range(8, 40):
        f(n)
    [warning] = warnings(caplog)
    assert "recompiled 8 times for one guard: x is 8, was 7. To stop this, keep it" in warning
    assert warning.endswith(pyhook.explain(f).advice[0])


def test_advice_for_an_object_that_is_made_anew_for_each_call(caplog):
    f = guarding(g.IdMatchGuard)
    for _ in range(20):
        f(lambda: None)
    [warning] = warnings(caplog)
    assert "the object in x was freed. To stop this, make the object once" in warning


def test_an_entry_for_each_instance_is_no_cause_for_advice(caplog):
    def by_self(frame):
        return pyhook.Entry(frame.function, {"self": g.IdMatchGuard(frame.f_locals["self"])})

    class Layer:
        @pyhook.accelerate(backend=by_self)
        def forward(self):
            return self

    layers = [Layer().forward() for _ in range(20)]
    assert pyhook.stats(Layer.forward).compiles == len(layers)
    assert warnings(caplog) == []


@pytest.mark.parametrize("misbehaviour", ["raises", "misses"])
def test_a_handler_cannot_break_the_call(caplog, misbehaviour):
    f = by_value()
    seen = []

    class Handler(logging.Handler):
        def handle(self, record):
            seen.append(record)
            if misbehaviour == "raises":
                raise RuntimeError
            f(-len(seen))

    logger, handler = logging.getLogger("pyhook"), Handler()
    logger.addHandler(handler)
    try:
        with caplog.at_level(logging.INFO, "pyhook"):
            assert [f(1), f(1)] == [1, 1]
    finally:
        logger.removeHandler(handler)
    assert len(seen) == 2
    assert pyhook.stats(f).hits == 1


def test_the_variable_prints_each_line_once(tmp_path):
    body = "double(1)\nimport logging\nlogging.basicConfig()\ndouble(2)\n"
    ran = python(tmp_path, write_script(tmp_path, body), PYHOOK_LOG="info")
    assert [line for line in ran.stderr.splitlines() if "missed" in line] == [
        "double (program.py:7) missed: first call",
        "INFO:pyhook:double (program.py:7) missed: x is 2, was 1",
    ]


@pytest.mark.parametrize(
    "name", ["PYHOOK_LOG", "PYHOOK_STRICT", "PYHOOK_DISABLE", "PYHOOK_THREADS"]
)
def test_a_wrong_variable_is_named(tmp_path, name):
    ran = python(tmp_path, "-c", "import pyhook", **{name: "loud"})
    error = ran.stderr.splitlines()[-1]
    assert error.startswith(f"ValueError: {name}: expected ") and error.endswith(", got 'loud'")


def test_the_usual_spellings_of_a_switch(monkeypatch):
    def plain():
        pass

    for values, is_off in (("1", " True", "YES", "on"), True), (("", "0", "Off", "no"), False):
        for value in values:
            monkeypatch.setenv("PYHOOK_DISABLE", value)
            assert (pyhook.accelerate(plain) is plain) == is_off
    monkeypatch.setenv("PYHOOK_DISABLE", "ture")
    with pytest.raises(ValueError, match="PYHOOK_DISABLE: expected 1 or 0, got 'ture'"):
        pyhook.accelerate(plain)


def test_a_trace_that_cannot_be_written_names_its_variable(tmp_path):
    ran = python(tmp_path, "-c", "import pyhook", PYHOOK_TRACE="no/such/folder")
    assert ran.returncode == 0
    assert "'no/such/folder' that PYHOOK_TRACE names" in ran.stderr


def test_nothing_slow_is_imported_unasked(tmp_path):
    code = (
        "import sys; before = set(sys.modules); import pyhook; "
        "print(*{'logging', 'json', 'dataclasses', 'html'} & set(sys.modules) - before)"
    )
    assert python(tmp_path, "-c", code).stdout == "\n"
