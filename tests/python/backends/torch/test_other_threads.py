"""Other threads, beside a trace and beside the check of compiled code."""

import threading

import torch
from core_checks import run_program
from torch_checks import sample

import pyhook

PROGRAM = """
    import threading, time
    from concurrent.futures import ThreadPoolExecutor
    from pyhook.backends._tracing.threads import is_alone

    done, pool = threading.Event(), ThreadPoolExecutor(1)
    pool.submit(int).result()
    threading.Thread(target=done.wait, daemon=True).start()
    while not is_alone():  # until the worker is idle again
        time.sleep(0.01)

    started = threading.Event()
    work = lambda: (started.set(), done.wait())
    {start}
    started.wait()
    print(is_alone())
    done.set()
"""


def test_idle_workers_and_libraries_daemons_do_not_count_but_the_programs_threads_do():
    for start in ("pool.submit(work)", "threading.Thread(target=work, daemon=True).start()"):
        assert run_program(PROGRAM.format(start=start), timeout=60) == "False"


def test_random_draws_are_not_compiled_while_another_thread_could_draw_too():
    done = threading.Event()
    thread = threading.Thread(target=lambda: done.wait())
    thread.start()
    try:
        fast = pyhook.accelerate(lambda x: x * torch.rand(8), backend="torch")
        fast(sample())
    finally:
        done.set()
        thread.join()
    assert pyhook.stats(fast).compiles == 0
    assert "draws random numbers while another thread" in pyhook.explain(fast)
