"""What the tests of logs, traces and reports share."""

import json
import os
import subprocess
import sys
import textwrap
from collections import Counter

import pyhook
from pyhook import guards as g

# The start of a script with one function, which is compiled for each value of its argument.
PROGRAM = """\
import os, sys, pyhook
from pyhook import guards as g

def by_value(frame):
    return pyhook.Entry(frame.function, {"x": g.ValueMatchGuard(frame.f_locals["x"])})

@pyhook.accelerate(backend=by_value)
def double(x):
    return x * 2

"""


def guarding(make_guard, **options):
    """An identity function whose entries guard `x` with `make_guard(x)`."""

    def compiler(frame):
        return pyhook.Entry(frame.function, {"x": make_guard(frame.f_locals["x"])})

    @pyhook.accelerate(backend=compiler, **options)
    def f(x):
        return x

    return f


def by_value(**options):
    return guarding(g.ValueMatchGuard, **options)


def last_miss(f):
    return [event for event in pyhook.explain(f).recent if event.event == "miss"][-1]


def events_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def totals(path):
    counts = Counter()
    for event in events_in(path):
        counts[event["event"]] += event.get("count", 0)
    return {name: counts[name] for name in ("hit", "miss", "compile", "fallback")}


def write_script(folder, body, name="program.py"):
    (folder / name).write_text(PROGRAM + textwrap.dedent(body))
    return name


def environment(**variables):
    return {k: v for k, v in os.environ.items() if "PYHOOK_" not in k} | variables


def python(folder, *arguments, stdin=None, **variables):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment(**variables),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=120,
    )
