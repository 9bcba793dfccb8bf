"""With `background=True`, an entry is made at once, and declines calls until its code is ready."""

import os
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from pyhook import Entry, Fallback
from pyhook import guards as g
from pyhook.backends._tracing.lifetime import Lifetime
from pyhook.compiler import in_background

_WAITING = "it is being compiled in the background"


class Background:
    """What one function's jobs have in common."""

    def __init__(self) -> None:
        self.waits = 0  # calls that would have been hits
        self.failure = ""
        """From then on, misses compile on the caller's thread, which knows how to go on."""


class Pending:
    """A job that runs on pyhook's own thread, unless its entry has gone by then."""

    def __init__(self, background: Background, job: Callable[[], Any]) -> None:
        self.lifetime = Lifetime()
        self.is_done = False
        self.result: Any = None
        self._background = background
        self._job: Callable[[], Any] | None = job
        self._process = os.getpid()

    def entry(self, target: Callable[..., Any], guards: list[g.GuardNodeBase]) -> Entry:
        """Also starts the job. If that fails, the entry is dropped."""
        alive = self.lifetime.guard("its compile in the background")
        in_background(_job_of(weakref.ref(self)), delays_forks=False)
        return Entry(_Gate(self, target), [*guards, alive])

    def decline(self, reason: str = _WAITING) -> NoReturn:
        if self._process != os.getpid():  # A fork leaves the job behind.
            self.lifetime.end()
        self._background.waits += 1
        raise Fallback(reason)

    def fail(self, reason: str) -> None:
        self._background.failure = reason
        self.lifetime.end()

    def _run(self) -> None:
        job, self._job = self._job, None
        assert job is not None
        try:
            self.result, self.is_done = job(), True
        except Exception as error:
            self.fail(str(error) or type(error).__name__)


class _Gate:
    is_warming_up = True  # The trial must time neither a wait nor a first call's check.
    learns = False

    def __init__(self, pending: Pending, target: Callable[..., Any]) -> None:
        self._pending, self._target = pending, target
        self._has_served = False
        self.needs_trial = getattr(target, "needs_trial", True)

    def __call__(self, *arguments: Any) -> Any:
        if self.is_warming_up:
            if not self._pending.is_done:
                self._pending.decline()
            self.is_warming_up, self._has_served = not self._has_served, True
        return self._target(*arguments)


def _job_of(reference: weakref.ref[Pending]) -> Callable[[], None]:
    return lambda: None if (pending := reference()) is None else pending._run()
