"""The two kinds of compiler: a plain callable, and a back end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType

from pyhook._diagnostics.status import Compiling
from pyhook._dispatch.frame import Frame
from pyhook._process import forks, signals

Compiler = Callable[[Frame], object]

_SCAN_BUDGET = 4000  # reads
_CHEAPEST_SCAN = 100  # reads


class Backend:
    """A compiler that keeps what it learns about one function, and brings its own guards.

    Given a subclass, `accelerate` makes an instance for each function, and holds each entry
    against the interpreter in a speed trial. No fork copies a back end in mid-compile, and Ctrl-C
    does not cut its imports short.
    """

    __module__ = "pyhook.compiler"

    passes_on: tuple[type[Exception], ...] = ()
    """The errors that go to the function's caller. Any other is a failed compile."""

    compiles_in_background: bool = False
    """Whether it honours `background=True`. Either way it is called on the caller's thread."""

    def __call__(self, frame: Frame) -> object:
        """Answers a miss as any compiler does, or raises `Refusal`."""
        raise NotImplementedError


class ScanBudget:
    """State is scanned before a compiler runs, in case it leaves the guards to pyhook.

    That stops once the scans that went unused since the last used one have cost this much.
    """

    def __init__(self) -> None:
        self._left = _SCAN_BUDGET

    def is_spent(self) -> bool:
        return self._left <= 0

    def charge(self, reads: int) -> None:
        self._left -= max(reads, _CHEAPEST_SCAN)

    def refill(self) -> None:
        self._left = _SCAN_BUDGET


class Protection(ExitStack):
    """The time in which a back end works: forks wait for it, and its imports run to their end."""

    def begin(self, holds_signals: bool = False) -> None:
        self.enter_context(signals.imports_completed(holds_handlers=holds_signals))
        self.enter_context(forks.postponed())

    @contextmanager
    def lifted(self, holds_signals: bool) -> Iterator[None]:
        """For the program's own call, which may wait for other threads or set signal handlers."""
        self.close()
        try:
            yield
        finally:
            self.begin(holds_signals)


@contextmanager
def protected(code: CodeType | None = None) -> Iterator[None]:
    """For a back end that compiles at another time than a miss.

    If that keeps the program waiting, a terminal says so, and names the `code`.
    """
    function = code and (code.co_qualname, code.co_filename, code.co_firstlineno)
    with Compiling(function), Protection() as protection:
        protection.begin()
        yield
