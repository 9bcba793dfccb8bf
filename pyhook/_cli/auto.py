"""`pyhook run --auto`. The program runs in this process, which starts it sooner."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from pyhook import _core
from pyhook._cli import CommandError
from pyhook._diagnostics.events import INHERITED_VARIABLE
from pyhook._dispatch.hook import enable
from pyhook._dispatch.stats import explain


def run_here(program: Sequence[str], *, is_module: bool) -> int:
    """Runs a script or a module as Python itself would."""
    name = program[0]
    if not is_module and not os.path.exists(name):
        raise CommandError(f"run: cannot open {name!r}: there is no such file")
    try:
        enable()
    except ValueError as error:
        raise CommandError(str(error)) from None
    if not os.environ.get(INHERITED_VARIABLE):  # Otherwise the command prints it from the trace.
        atexit.register(_summarise, os.getpid())
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv[:] = program
    path = os.path.abspath(name)
    is_script = not is_module and not _is_importable(path)
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(path))
    try:
        if is_script:
            loader = SourceFileLoader("__main__", path)
            vars(main).update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))
        else:
            runpy: Any = __import__("runpy")
            if not is_module:
                sys.path[: not sys.flags.safe_path] = [path]
            # Python's own `-m` calls this.
            runpy._run_module_as_main(name if is_module else "__main__", is_module)
    except SystemExit:
        raise
    except BaseException as error:
        traceback = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _is_importable(path: str) -> bool:
    """A folder or a zip file, which may have a `__main__.py`."""
    return not path.endswith(".py") and __import__("pkgutil").get_importer(path) is not None


def _summarise(process: int) -> None:
    """Only if something was hot, so that a short program's output is its own."""
    if os.getpid() == process and any(is_hot for *_, is_hot in _core.sampled_times()[2]):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # It may be closed.
            sys.stdout.flush()
        print(f"\npyhook: {explain()}", file=sys.stderr)
