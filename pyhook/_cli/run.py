"""`pyhook run`. The program runs in its own process, so even a crash leaves a report."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
from types import FrameType

from pyhook._cli import CommandError
from pyhook._cli.reading import Reader
from pyhook._cli.summary import Summary
from pyhook._cli.table import table
from pyhook._diagnostics.events import INHERITED_VARIABLE
from pyhook._diagnostics.trace_file import TraceFile

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pyhook run [--auto] [--trace FILE] (script.py | -m module) [args ...]"
    parser.description = (
        "Runs a program as python would, then prints a table by function to standard error."
    )
    parser.add_argument("--auto", action="store_true", help="find what is hot, and compile it")
    parser.add_argument("--trace", metavar="FILE", help="keep the trace, replacing an older one")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    parser.set_defaults(command=run)


def run(options: argparse.Namespace) -> int:
    program = options.program
    if not program or (options.auto and program[0].startswith("-")):
        raise CommandError("run: expected a script, or -m and a module")
    launcher = ["-m", "pyhook", "run", "--auto"] * options.auto
    with tempfile.TemporaryDirectory(prefix="pyhook-", ignore_cleanup_errors=True) as folder:
        path = os.path.abspath(options.trace or os.path.join(folder, "trace.jsonl"))
        _start_afresh(path)
        status = _run_traced(launcher + ["-m"] * options.is_module + program, path)
        try:
            reader = Reader(path)
            print("", table(Summary(reader)), *reader.warnings(), sep="\n", file=sys.stderr)
        except CommandError as error:  # The program's exit code is still the one to return.
            print(f"pyhook: {error}", file=sys.stderr)
    return status if status >= 0 else _exit_by_signal(-status)


def _start_afresh(path: str) -> None:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise OSError("it is not a regular file")
        TraceFile(path).begin()  # This raises if the file is not a trace.
        os.truncate(path, 0)
        TraceFile(path).begin()
    except OSError as error:
        raise CommandError(f"cannot write the trace {path!r}: {error.strerror or error}") from None


def _run_traced(arguments: list[str], path: str) -> int:
    traces = "\n".join(filter(None, [os.environ.get(INHERITED_VARIABLE), path]))
    process = subprocess.Popen(
        [sys.executable, *_interpreter_options(), *arguments],
        env=os.environ | {INHERITED_VARIABLE: traces},
        close_fds=False,
    )

    def pass_on(number: int, _: FrameType | None) -> None:
        # The terminal sends a keyboard signal to the program too, if we are in the foreground.
        if number not in _FROM_KEYBOARD or not _is_in_foreground():
            process.send_signal(number)

    handlers = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    try:
        return process.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _interpreter_options() -> list[str]:
    """The options given to Python itself, such as the `-u` in `python -u -m pyhook run`."""
    before = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    return before[:-2] if before[-2:] == ["-m", "pyhook"] else []


def _is_in_foreground() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _exit_by_signal(number: int) -> int:
    """Ends this process by the signal that ended the program, with no second core dump."""
    sys.stderr.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    return 128 + number
