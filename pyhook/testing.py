"""For your own tests: fail when a block compiles or falls back more than it should."""

from contextlib import AbstractContextManager

from pyhook import _core
from pyhook._diagnostics.events import Event
from pyhook._diagnostics.explanation import recent_line
from pyhook._diagnostics.journal import Journal, flush_all, listeners
from pyhook._diagnostics.tally import Tally
from pyhook._dispatch.stats import reports_of
from pyhook._errors import type_name
from pyhook._text import counted

__all__ = ["at_most"]

_PLURALS = {"compile": "compiles", "fallback": "fallbacks", "miss": "misses"}


def at_most(
    *,
    compiles: int | None = 0,
    fallbacks: int | None = 0,
    misses: int | None = None,
    of: object = None,
) -> AbstractContextManager[None]:
    """Raises AssertionError, with the reasons, if the `with` block goes past a limit.

    None is no limit. It counts the calls of all threads, to the function `of` or to any.
    Calls that are interpreted to time a new entry do not count as fallbacks.
    """
    limits = {"compile": compiles, "fallback": fallbacks, "miss": misses}
    for event, limit in limits.items():
        name = _PLURALS[event]
        if limit is not None and (not isinstance(limit, int) or isinstance(limit, bool)):
            raise TypeError(f"{name}: expected an int or None, got {type_name(limit)}")
        if limit is not None and limit < 0:
            raise ValueError(f"{name}: expected 0 or more, got {limit}")
    if of is not None and not callable(of):
        raise TypeError(f"of: expected a function or a callable object, got {type_name(of)}")
    return _Block({event: limit for event, limit in limits.items() if limit is not None}, of)


class _Block:
    def __init__(self, limits: dict[str, int], function: object) -> None:
        self._limits = limits
        self._function = function
        self._tally = Tally()

    def __enter__(self) -> None:
        _core.call_under(None, flush_all)
        self._tally = Tally()
        listeners.append(self._note)

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        __tracebackhide__ = True  # This makes pytest point at the user's block.
        try:
            _core.call_under(None, flush_all)
        finally:
            listeners.remove(self._note)
        if error is None and (text := _core.call_under(None, self._failure_text)):
            raise AssertionError(text)

    def _note(self, journal: Journal, event: Event) -> None:
        if event.event not in _PLURALS or event.kind == "trial":
            return
        if self._function is None or any(
            report.journal is journal for report in reports_of(self._function)
        ):
            self._tally.add(event)

    def _failure_text(self) -> str:
        excesses = [
            f"{counted(count, event, _PLURALS[event])} (at most {limit:,} allowed)"
            for event, limit in self._limits.items()
            if (count := self._tally.kinds(event).total()) > limit
        ]
        if not excesses:
            return ""
        reasons = [f"  {recent_line(event)}" for event in self._tally.recent()]
        return "\n".join([f"the block made {' and '.join(excesses)}:", *reasons])
