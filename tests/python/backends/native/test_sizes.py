"""Functions whose graphs pass the bounds on inlining and on size."""

from native_checks import assert_stays_compiled, check, define_run, generic_lines, profiled

import pyhook
from pyhook.backends.native.specialise import sizes


def add(total, step):
    return total + step


def _dispatcher(cases):
    lines = ["def run(count):", "    total = 0", "    for code in range(count):"]
    for case in range(cases):
        lines.append(f"        if code == {case}:")
        lines.append(f"            total = add(total, len([x + {case} for x in (code, total)]))")
    return define_run(globals(), "\n".join([*lines, "    return total"]))


def test_helpers_that_are_always_inlined_do_not_keep_a_large_function_from_settling(monkeypatch):
    monkeypatch.setattr(sizes, "_LARGE", 100)
    fast = profiled(_dispatcher(30), 30)
    assert_stays_compiled(fast, 30)
    assert generic_lines(fast) == "none"


def _with_unseen_sums(count):
    lines = ["def run(xs):", "    total = 0", "    for x in xs:", "        total += x"]
    lines += ["        if x < 0:", *["            total += xs[0] * x"] * count]
    return define_run({}, "\n".join([*lines, "    return total"]))


def test_steps_that_have_not_run_make_way_in_a_function_that_is_too_large(monkeypatch):
    monkeypatch.setattr(sizes, "_LARGE", 100)
    monkeypatch.setattr(sizes, "MAX_OPERATIONS", 300)
    fast = profiled(_with_unseen_sums(100), [1, 2, 3])
    assert_stays_compiled(fast, [1, 2, 3])
    assert fast([2, -1]) == -199


def test_a_function_that_is_still_too_large_says_so(monkeypatch):
    monkeypatch.setattr(sizes, "_LARGE", 100)
    monkeypatch.setattr(sizes, "MAX_OPERATIONS", 300)
    fast = profiled(_with_unseen_sums(100), [2, -1])
    assert "it needs more than 300 operations" in str(pyhook.explain(fast))


def test_a_long_chain_of_operations_does_not_fill_llvms_stack():
    run = define_run({}, "def run(x):\n" + " x = x * 3 % 7\n" * 5000 + " while x: x -= 1")
    assert pyhook.stats(check(run, [1], [2])).hits == 1
