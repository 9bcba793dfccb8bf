"""Small compilers and checks for the tests of the core."""

import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pyhook
from pyhook import guards as g


def counts(function):
    stats = pyhook.stats(function)
    return stats.hits, stats.misses, stats.fallbacks


def while_resizing(resize, call):
    """Calls `resize` before each instruction of the call, as another thread might."""

    def tracer(frame, event, _):
        frame.f_trace_opcodes = True
        resize()
        return tracer

    sys.settrace(tracer)
    try:
        return call()
    finally:
        sys.settrace(None)


def type_guards(frame):
    return {name: g.TypeMatchGuard(type(value)) for name, value in frame.f_locals.items()}


def echo(frame):
    """Its target gives back the parameters that it got."""
    return pyhook.Entry(lambda *parameters: ("compiled", *parameters), [])


def copy_code(frame):
    return pyhook.Entry(frame.f_code.replace(), type_guards(frame))


def by_value(frame):
    """Freezes the result of a function of scalars."""
    result = frame.function(*frame.arguments)
    guards = {name: g.ValueMatchGuard(value) for name, value in frame.f_locals.items()}
    return pyhook.Entry(lambda *_: result, guards)


def guarded_by(guards):
    """A compiler with these guards, or those that `guards(frame)` gives. It freezes the result."""

    def compiler(frame):
        chain = guards(frame) if callable(guards) else guards
        result = frame.function(*frame.arguments)
        return pyhook.Entry(lambda *_: result, chain)

    return compiler


def only(function, compiler):
    """For `enable`: skips all other code."""
    return lambda frame: compiler(frame) if frame.f_code is function.__code__ else pyhook.SKIP


def frame_of(f_globals=None, **f_locals):
    return SimpleNamespace(f_locals=f_locals, f_globals={} if f_globals is None else f_globals)


def run_program(source, *, env=None, timeout=240):
    """Runs a program in a process of its own, which must succeed, and gives what it printed."""
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(source)],
        capture_output=True,
        text=True,
        env=env,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
