"""The thread that compiles in the background, at exit, at a fork and under Ctrl-C."""

import logging
import signal
import subprocess
import sys
import textwrap
import threading

import pyhook
from pyhook.compiler import in_background


def output_of(source):
    start = "import os, sys, time, signal, threading, pyhook\n"
    start += "from pyhook.compiler import in_background\n"
    command = [sys.executable, "-W", "error", "-c", start + textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_jobs_run_in_order_on_another_thread_and_a_failure_is_logged(caplog):
    seen, threads = [], threading.enumerate()
    for n in range(3):
        in_background(lambda n=n: seen.append((n, threading.get_ident())))
        in_background(lambda: 1 / 0)
        in_background(pyhook.wait)
    pyhook.wait()
    assert [n for n, _ in seen] == [0, 1, 2]
    assert threading.get_ident() not in [ident for _, ident in seen]
    assert [record.levelno for record in caplog.records] == [logging.WARNING] * 3
    assert threading.enumerate() == threads


def test_a_job_gets_no_signals_and_is_not_offered_to_a_compiler():
    masks, offered = [], []
    with pyhook.enable(offered.append):
        in_background(lambda: masks.append(signal.pthread_sigmask(signal.SIG_BLOCK, [])))
        pyhook.wait()
    assert signal.SIGINT in masks[0]
    assert offered == []


def test_ctrl_c_ends_a_wait_and_exit_unwinds_the_job():
    assert output_of("""
        def job():
            try:
                os.kill(os.getpid(), signal.SIGINT)
                while True:
                    time.sleep(0.001)
            finally:
                os.write(1, b"unwound")
        try:
            in_background(job)
            pyhook.wait()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        in_background(lambda: print("started"))
    """) == ["interrupted", "unwound"]


def test_exit_stops_a_job_that_is_inside_a_library():
    """An exit handler of the C library finds both threads asleep."""
    assert (
        output_of("""
        import ctypes, hashlib
        libc = ctypes.CDLL(None)
        libc.strdup.restype = ctypes.c_void_p
        command = libc.strdup(b"sleep 0.05; grep -h ^State /proc/$PPID/task/*/status")
        libc.__cxa_atexit(libc.system, ctypes.c_void_p(command), None)
        began = threading.Event()
        in_background(lambda: (began.set(), hashlib.pbkdf2_hmac("sha256", b"a", b"b", 2**30)))
        began.wait()
        time.sleep(0.05)
    """).count("(sleeping)")
        == 2
    )


def test_a_fork_waits_for_the_jobs_and_both_sides_go_on():
    assert (
        output_of("""
        done = []
        for n in range(2):
            in_background(lambda: (time.sleep(0.15), done.append(1)))
        child = os.fork()
        threads = len(os.listdir("/proc/self/task"))
        in_background(lambda: done.append(1))
        pyhook.wait()
        if child:
            os.waitpid(child, 0)
        print(len(done), threads)
    """)
        == ["3", "1"] * 2
    )
