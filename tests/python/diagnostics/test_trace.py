"""`trace` and PYHOOK_TRACE."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from observe_checks import by_value, environment, events_in, python, totals, write_script

import pyhook


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.jsonl"


def test_a_block_gets_its_own_events_only(path):
    f = by_value()
    f(1), f(1)
    before = dict(os.environ)
    with pyhook.trace(path):
        f(1), f(1), f(2)  # this line is quoted
    f(1), f(3)
    assert os.environ == before
    assert totals(path) == {"hit": 2, "miss": 1, "compile": 1, "fallback": 0}
    events = events_in(path)
    assert events[0]["format"] == "pyhook-trace"
    assert {(each["version"], each["pid"]) for each in events} == {(1, os.getpid())}
    [miss] = (each for each in events if each["event"] == "miss")
    assert miss["differences"] == [
        {
            "kind": "value",
            "expression": "x",
            "new": "2",
            "old": "1",
            "text": "x is 2, was 1",
            "where": None,
        }
    ]
    sources = {(e["file"], e["line"]): e["text"] for e in events if e["event"] == "source"}
    assert sources[tuple(miss["caller"])].endswith("# this line is quoted")
    assert "    def f(x):" in sources.values()


def test_hits_outlive_a_reset_and_the_function(path):
    def plain():
        return 1

    with pyhook.trace(path):
        f = by_value()
        f(1), f(1)
        pyhook.reset()
        f(1), f(1), f(1)
        del f
        gc.collect()
        plain.__code__ = plain.__code__.replace()
        with pyhook.enable(lambda _: pyhook.Entry(lambda: 1, [])):
            plain(), plain()
        del plain
    assert totals(path) == {"hit": 4, "miss": 3, "compile": 3, "fallback": 0}
    assert [each["kind"] for each in events_in(path) if each["event"] == "drop"] == ["reset"]


def test_traces_nest(path, tmp_path):
    f = by_value()
    with pyhook.trace(path):
        f(1)
        with pyhook.trace(tmp_path / "inner"), pyhook.trace(str(path)):
            f(2)
        f(3)
    assert (totals(path)["miss"], totals(tmp_path / "inner")["miss"]) == (3, 1)


def test_its_own_work_is_not_offered_to_enable(path, no_collector):
    f, offered = by_value(), []
    name = str(path)
    with pyhook.enable(offered.append), pyhook.trace(name):
        f(1), f(1)
    assert offered == []
    assert totals(path)["hit"] == 1


def test_threads(path):
    f = by_value(max_entries=20)
    threads = [threading.Thread(target=lambda: [f(n % 30) for n in range(200)]) for _ in range(8)]
    with pyhook.trace(path):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert tuple(totals(path).values()) == pyhook.stats(f)[:4]
    assert totals(path)["hit"] + totals(path)["miss"] == 1600


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers(tmp_path, path, method):
    body = f"""
    def work():
        for _ in range(100):
            double(5)

    if __name__ == "__main__":
        import multiprocessing
        context = multiprocessing.get_context({method!r})
        with pyhook.trace("trace.jsonl"):
            double(1), double(1)
            os.chdir("/")
            workers = [context.Process(target=work) for _ in range(2)]
            [each.start() for each in workers]
            [each.join() for each in workers]
    """
    ran = python(tmp_path, "-W", "always", write_script(tmp_path, body))
    assert (ran.returncode, ran.stderr) == (0, "")
    assert totals(path) == {"hit": 199, "miss": 3, "compile": 3, "fallback": 0}
    assert len({each["pid"] for each in events_in(path) if each["event"] == "hit"}) == 3


def test_the_variable_and_a_killed_process(tmp_path, path):
    name = write_script(tmp_path, "[double(1) for _ in range(50)]\nprint(flush=True)\ninput()\n")
    with subprocess.Popen(
        [sys.executable, name],
        cwd=tmp_path,
        env=environment(PYHOOK_TRACE="trace.jsonl"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        process.stdout.readline()
        deadline = time.monotonic() + 60
        while totals(path)["hit"] < 49 and time.monotonic() < deadline:
            time.sleep(0.01)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert totals(path) == {"hit": 49, "miss": 1, "compile": 1, "fallback": 0}


def test_appending_after_a_cut_line(path):
    with pyhook.trace(path):
        by_value()(1)
    path.write_bytes(path.read_bytes()[:-20])
    with pyhook.trace(path):
        pass
    assert path.read_text().splitlines()[-1].startswith('{"format"')


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("absent/trace", "No such file or directory"),
        (".", "Is a directory"),
        ("/dev/full", "No space left on device"),
        ("a\0b", "null"),
        ("notes.txt", "it exists and is not a trace"),
        ("pipe", "No such device or address"),
    ],
)
def test_a_bad_path_gives_one_message(tmp_path, caplog, name, problem):
    (tmp_path / "notes.txt").write_text("mine")
    os.mkfifo(tmp_path / "pipe")
    f = by_value()
    with pyhook.trace(tmp_path / name):
        assert [f(1), f(2), f(2)] == [1, 2, 2]
    [message] = (each.getMessage() for each in caplog.records if each.levelname == "WARNING")
    assert "cannot write the trace" in message
    assert problem in message
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_disk_that_fills_up(tmp_path, path):
    body = """
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
    print(sum(double(n % 7) for n in range(70)))
    """
    ran = python(tmp_path, "-B", write_script(tmp_path, body), PYHOOK_TRACE=str(path))
    assert (ran.returncode, ran.stdout) == (0, "420\n")
    assert ran.stderr == (
        f"pyhook cannot write the trace {str(path)!r}: File too large; "
        "the program goes on without it\n"
    )


def test_a_descriptor_that_the_program_reuses_is_left_alone(tmp_path, path):
    body = """
    os.closerange(3, 100)
    with open("mine", "w") as mine:
        double(1)
        mine.write("only this")
    """
    ran = python(tmp_path, write_script(tmp_path, body), PYHOOK_TRACE=str(path))
    assert (tmp_path / "mine").read_text() == "only this"
    assert "the program has closed it" in ran.stderr


def test_what_is_no_path():
    with pytest.raises(TypeError, match="path: expected a str or a path, got int"):
        pyhook.trace(3)
