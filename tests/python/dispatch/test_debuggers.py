"""pdb, coverage.py and cProfile in the same process."""

import cProfile
import pstats
import subprocess
import sys

import coverage
import pytest
from core_checks import counts, echo, only

import pyhook

SCRIPT = """\
import pyhook
def work(x):
    doubled = x * 2
    return doubled
compiler = lambda frame: pyhook.Entry(lambda x: "compiled", []) if frame.function is plain else None
plain = work
{way}
print("warm:", work(1), work(1))
breakpoint()
print("debugged:", work(21))
print("reason:", "debugger" in str(pyhook.explain(work)))
"""


@pytest.mark.parametrize(
    "way", ["work = pyhook.accelerate(work, backend=compiler)", "pyhook.enable(compiler)"]
)
def test_pdb_reaches_a_breakpoint_in_a_compiled_function(tmp_path, way):
    (tmp_path / "script.py").write_text(SCRIPT.format(way=way))
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"],
        input="break 4\ncontinue\np 'seen', doubled\ncontinue\n",
        capture_output=True,
        text=True,
        check=True,
    )
    for expected in ("warm: compiled compiled", "('seen', 42)", "debugged: 42", "reason: True"):
        assert expected in done.stdout


def test_hits_resume_when_the_debugger_leaves():
    fast = pyhook.accelerate(lambda: "interpreted", backend=echo)
    fast()
    sys.settrace(lambda *_: None)
    traced = fast()
    sys.settrace(None)
    assert (traced, fast(), counts(fast)) == ("interpreted", ("compiled",), (1, 1, 1))


def undecorated():
    return 1


def hooked():
    pass


def workload(fast):
    with pyhook.enable(only(hooked, echo)):
        return [fast(), fast(), hooked(), hooked(), undecorated()]


@pytest.mark.parametrize("core", ["ctrace", "pytrace", *["sysmon"] * hasattr(sys, "monitoring")])
def test_coverage_leaves_hits_on_and_sees_other_code(core, monkeypatch):
    monkeypatch.setenv("COVERAGE_CORE", core)
    fast = pyhook.accelerate(lambda: None, backend=echo)
    measured = coverage.Coverage(data_file=None, config_file=False, include=[__file__])
    with measured.collect():
        results = workload(fast)
    assert results == [("compiled",)] * 4 + [1]
    assert undecorated.__code__.co_firstlineno + 1 in measured.get_data().lines(__file__)


def test_cprofile_leaves_hits_on_and_sees_other_code():
    fast = pyhook.accelerate(lambda: None, backend=echo)
    with cProfile.Profile() as profile:
        results = workload(fast)
    assert results == [("compiled",)] * 4 + [1]
    assert pstats.Stats(profile).get_stats_profile().func_profiles["undecorated"].ncalls == "1"


@pytest.mark.parametrize("install", [sys.settrace, sys.setprofile])
def test_under_enable_a_tracer_sees_only_the_programs_calls(install):
    def fresh():
        pass

    calls = []
    with pyhook.enable(lambda frame: pyhook.SKIP):
        install(lambda frame, event, _: calls.append(frame.f_code) if event == "call" else None)
        fresh()
        install(None)
    assert calls == [fresh.__code__]
    assert counts(fresh)[2] == 1
