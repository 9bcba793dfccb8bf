"""`explain()` with no argument, and the same from a trace."""

import json
import random

import pytest
from observe_checks import by_value, events_in, python, write_script

import pyhook
from pyhook._cli.page import page
from pyhook._cli.reading import Reader
from pyhook._cli.summary import Summary
from pyhook._cli.table import table
from pyhook._diagnostics import program
from pyhook._diagnostics.program import HotSpot
from pyhook.compiler import LineNote

SAMPLER = """
from pyhook._diagnostics import program

spots = [program.HotSpot("work", "w.py", 3, 2.0, 1.0, "compiled")]
program.sources.append(lambda: (4.0, 0.25, spots))
"""


def hot():
    pass


@pytest.fixture
def spots(monkeypatch):
    """A stand-in for the sampler. Only functions that are called from now on have counts."""
    slow = LineNote("a.py", 4, "hot", "generic", 1, "calls <b>", "stop", "x = '<script>'")
    slight = LineNote("a.py", 9, "cold", "exit", 1e9, "raises", "")
    found = [
        HotSpot("cold", "a.py", 8, 1.0, 0.0, "it is a <i>coroutine", (slight,)),
        HotSpot("hot", __file__, hot.__code__.co_firstlineno, 6.0, 3.0, "compiled", (slow,)),
    ]
    monkeypatch.setattr(program, "sources", [lambda: (10.0, 0.5, found)])
    pyhook.reset()
    return found


def test_with_nothing_seen_it_says_what_to_do(monkeypatch):
    monkeypatch.setattr(program, "sources", [])
    pyhook.reset()
    assert "pyhook.enable()" in pyhook.explain()


def test_sampled_and_decorated_functions(spots):
    f, declined = by_value(), pyhook.accelerate(lambda: 0, backend=lambda _: None)
    f(1), f(1), declined(), declined()
    headline, _, *rows = (" ".join(line.split()) for line in str(pyhook.explain()).splitlines())
    assert headline.startswith("10 s sampled, 30% of it in compiled code; compiling took 5")
    assert rows[0].startswith("6 s 60% 50% hot (test_program.py")
    assert rows[1] == "1 s 10% 0% cold (a.py:8) it is a <i>coroutine"
    assert rows[2].endswith("compiled, 1 hit")
    assert rows[3].endswith("2 calls interpreted: the compiler answered None")
    assert rows[5:] == ["a.py:4 x = '<script>'", "calls <b>", "try: stop", "a.py:9", "raises"]
    assert "<script>" not in pyhook.explain()._repr_html_()


def test_many_functions_fit_on_a_screen(spots):
    spots += [HotSpot(f"f{n}", "b.py", n, 0.01, 0.0, "cold", spots[0].lines) for n in range(300)]
    assert len(str(pyhook.explain()).splitlines()) <= 25
    assert "and 292 more" in pyhook.explain()


def test_a_function_that_was_only_sampled(spots):
    headline, time, *rest = str(pyhook.explain(hot)).splitlines()
    assert headline.endswith(": compiled")
    assert time == "  6 s sampled, 50% of it in compiled code"
    assert "        calls <b>" in rest


def test_a_trace_gives_the_same(spots, tmp_path):
    with pyhook.trace(path := tmp_path / "trace"):
        pass
    summary = Summary(Reader(str(path)))
    assert summary.program() == pyhook.explain()
    assert table(summary) == str(pyhook.explain())
    shown = page(summary, "trace", [])
    assert "&lt;script&gt;" in shown and "&lt;i&gt;coroutine" in shown and "&lt;b&gt;" in shown
    assert "<script>" not in shown


def test_older_readers_see_only_quotes_of_no_file(spots, tmp_path):
    with pyhook.trace(path := tmp_path / "trace"):
        pass
    found = {(e["event"], e["file"], e["line"], e["text"]) for e in events_in(path)[1:]}
    assert found == {("source", "", 0, "")}


def test_no_field_of_a_profile_crashes_the_report(spots, tmp_path):
    with pyhook.trace(path := tmp_path / "trace"):
        pass
    chance, text = random.Random(0), path.read_text()
    odd = [None, True, -1, 0, 1e-320, 2**62, 10**400, float("nan"), "", "\x1b\ud800", [], [{}], {}]
    for _ in range(200):
        events = list(map(json.loads, text.splitlines()))
        part = chance.choice(events[1:])["profile"]
        part = chance.choice([part, *part.get("lines", ())])
        part[chance.choice(list(part))] = chance.choice(odd)
        path.write_text("".join(f"{json.dumps(each)}\n" for each in events))
        summary = Summary(Reader(str(path)))
        assert "\x1b" not in table(summary) and page(summary, "trace", []).encode()


def test_workers_are_summed_even_if_they_are_killed(tmp_path):
    body = """
import subprocess, time
if len(sys.argv) == 1:
    subprocess.run([sys.executable, __file__, "worker"])
else:
    while not any(f'"pid":{os.getpid()},' in line and "w.py" in line for line in open("t")):
        time.sleep(0.01)
    os._exit(0)
"""
    ran = python(tmp_path, write_script(tmp_path, SAMPLER + body), PYHOOK_TRACE="t")
    assert (ran.returncode, ran.stderr) == (0, "")
    found = Summary(Reader(str(tmp_path / "t"))).program()
    assert found == (8.0, 0.5, (HotSpot("work", "w.py", 3, 4.0, 2.0, "compiled"),))
