"""Deep recursion gives the result or RecursionError, never a crash."""

import pytest
from core_checks import run_program

PROGRAM = """
    import sys, threading, pyhook
    from pyhook import guards as g

    def copy_code(frame):
        return pyhook.Entry(frame.f_code.replace(), [])
    def original(frame):
        return pyhook.Entry(frame.function, [])
    def decline(frame):
        return None
    def skip(frame):
        return pyhook.SKIP
    def depth(n):
        return n and depth(n - 1) + 1

    def attempt(n):
        try:
            return depth(n) == n
        except RecursionError:
            return "RecursionError"

    def main():
        global depth
        plain = depth
        for compiler in (copy_code, original, decline, skip):
            if {decorated}:
                depth = pyhook.accelerate(plain, backend=compiler)
            else:
                pyhook.enable(compiler)
            sys.setrecursionlimit(1000)
            results = [attempt(50), attempt(900), attempt(2000)]
            sys.setrecursionlimit(1_000_000)
            results.append(attempt(100_000))
            pyhook.disable()
            print(*results)

    if {stack}:
        threading.stack_size({stack})
        threading.Thread(target=main).start()
    else:
        main()
"""


@pytest.mark.parametrize("stack", [0, 256 * 1024])
def test_under_enable_it_goes_as_deep_as_plain_python(stack):
    lines = run_program(PROGRAM.format(decorated=False, stack=stack)).splitlines()
    assert lines == ["True True RecursionError True"] * 4


@pytest.mark.parametrize("stack", [0, 256 * 1024])
def test_a_decorated_function_stops_before_the_c_stack_ends(stack):
    lines = run_program(PROGRAM.format(decorated=True, stack=stack)).splitlines()
    assert len(lines) == 4
    for shallow, middling, past_the_limit, deep in map(str.split, lines):
        assert (shallow, past_the_limit) == ("True", "RecursionError")
        assert {middling, deep} <= {"True", "RecursionError"}


def test_a_target_that_is_the_dispatcher_itself():
    program = """
        import pyhook
        fast = pyhook.accelerate(lambda: 1, backend=lambda frame: pyhook.Entry(fast, []))
        try:
            fast()
        except RecursionError:
            print("RecursionError")
    """
    assert run_program(program) == "RecursionError"
