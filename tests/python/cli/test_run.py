"""`python -m pyhook run`."""

import signal
import subprocess
import sys

import pytest
from observe_checks import environment, python, totals, write_script

from pyhook.__main__ import main

RUN = "-m", "pyhook", "run"


def row(stderr):
    return next(line for line in stderr.splitlines() if line.startswith("double")).split()


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_a_program_cannot_tell(tmp_path, program):
    body = """
    print(__name__, sys.argv, sys.path[0], input(), [double(x) for x in (1, 1, 1, 2)])
    1 / 0
    """
    write_script(tmp_path, body)
    command = [*program, "--trace", "-m", "--", "a b", "-h"]
    plain = python(tmp_path, *command, stdin="typed\n")
    ran = python(tmp_path, *RUN, *command, stdin="typed\n")
    assert (ran.returncode, ran.stdout) == (1, plain.stdout)
    assert ran.stderr.startswith(plain.stderr)
    assert row(ran.stderr)[:6] == ["double", "(program.py:7)", "2", "2", "0", "2"]
    assert ran.stderr.endswith("x is 2, was 1\n")


def test_the_exit_code_and_a_kept_trace(tmp_path):
    name = write_script(tmp_path, "double(1)\nos._exit(7)\n")
    (tmp_path / "kept").write_text('{"format":"pyhook-trace","version":1}\nolder\n')
    ran = python(tmp_path, *RUN, "--trace", "kept", name)
    assert ran.returncode == 7
    assert row(ran.stderr)[3] == "1"
    assert totals(tmp_path / "kept")["miss"] == 1


def test_a_signal_reaches_the_program_and_ends_the_command(tmp_path):
    name = write_script(tmp_path, "double(1)\nprint(flush=True)\ninput()\n")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, *RUN, name], cwd=tmp_path, env=environment(), text=True, **pipes
    ) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
        assert row(process.stderr.read())[3] == "1"


def test_a_script_that_is_not_there(tmp_path, capfd):
    assert main(["run", str(tmp_path / "absent.py")]) == 2
    error = capfd.readouterr().err
    assert "can't open file" in error
    assert "No call reached pyhook" in error


def test_no_program(capsys):
    assert main(["run"]) == 2
    assert capsys.readouterr().err == "pyhook: run: expected a script, or -m and a module\n"


def test_a_script_is_never_taken_for_the_trace(tmp_path, capsys):
    script = tmp_path / "script.py"
    script.write_text("print(1)")
    assert main(["run", "--trace", str(script), "other.py"]) == 2
    assert "it exists and is not a trace" in capsys.readouterr().err
    assert script.read_text() == "print(1)"
