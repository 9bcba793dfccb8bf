"""The status line of a long compile."""

import os
import pty
import select
import sys
import threading
import time

import pytest

import pyhook
from pyhook._diagnostics import status
from pyhook.compiler import in_background, protected


def in_mid_call(compiler):
    with protected(in_mid_call.__code__):
        compiler(None)


def on_a_thread(job):
    thread = threading.Thread(target=job)
    thread.start()
    thread.join()


@pytest.fixture
def screen(monkeypatch):
    """Runs a compile with standard error on a terminal, and gives what was written there."""
    reader, writer = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(status, "_REFRESH", 0.01)

    def compile_for(seconds, run=None):
        def compiler(frame):
            select.select([reader], [], [], seconds)

        with open(writer, "w", closefd=False) as terminal, pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "stderr", terminal)
            if run is None:
                pyhook.accelerate(lambda: 1, backend=compiler)()
            else:
                run(lambda: in_mid_call(compiler))
        os.write(writer, b"|")
        seen = b""
        while not seen.endswith(b"|"):
            seen += os.read(reader, 4096)
        return seen[:-1].decode()

    yield compile_for
    os.close(reader), os.close(writer)


def test_a_long_compile_is_shown_and_then_erased(screen, monkeypatch):
    monkeypatch.setattr(status, "PATIENCE", 0.0)
    seen = screen(60)
    assert seen.startswith("\rpyhook: compiling screen.<locals>.compile_for.<locals>.<lambda>")
    assert seen.endswith("\r\x1b[K\r")


@pytest.mark.parametrize("run", [lambda job: job(), on_a_thread])
def test_a_compile_in_mid_call_is_shown(screen, monkeypatch, run):
    monkeypatch.setattr(status, "PATIENCE", 0.0)
    assert screen(60, run).startswith("\rpyhook: compiling in_mid_call (test_status.py:")


def test_a_compile_in_the_background_is_not(screen, monkeypatch):
    monkeypatch.setattr(status, "PATIENCE", 0.0)
    assert screen(0.05, lambda job: (in_background(job), pyhook.wait())) == ""


def test_a_short_compile_shows_nothing(screen):
    assert screen(0.05) == ""


def test_a_dumb_terminal_gets_nothing(screen, monkeypatch):
    monkeypatch.setattr(status, "PATIENCE", 0.0)
    monkeypatch.setenv("TERM", "dumb")
    assert screen(0.05) == ""


def test_a_file_gets_nothing(monkeypatch, capfd):
    monkeypatch.setattr(status, "PATIENCE", 0.0)
    monkeypatch.setattr(status, "_REFRESH", 0.01)
    pyhook.accelerate(lambda: 1, backend=lambda _: time.sleep(0.05))()
    assert capfd.readouterr() == ("", "")
