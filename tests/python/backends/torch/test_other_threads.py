"""Which other threads keep a tracer from putting a stand-in in a global."""

from core_checks import run_program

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
