"""When to try a call again, and when to give up on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyhook._errors import Refusal

if TYPE_CHECKING:
    from pyhook import Frame
    from pyhook.guards import GuardNode

_FIRST_USE_CALLS = 3
_EXACT_REFUSALS = 4


class Refusals:
    """One function's failures so far."""

    def __init__(self) -> None:
        self._effects: set[str] = set()
        self._retries = 0
        self._refusals = 0

    def _may_be_first_use(self, effects: Sequence[object]) -> bool:
        """Whether these effects could be a library's set-up, or a warning that it gives once."""
        seen = {str(effect) for effect in effects}
        if seen & self._effects or self._retries >= _FIRST_USE_CALLS:
            return False
        self._effects |= seen
        self._retries += 1
        return True

    def wait_for_second_use(self, frame: Frame, effects: Sequence[object]) -> str | None:
        """None if the next call may be free of these effects; else the reason to refuse it."""
        reason = f"has a side effect: {effects[0]}"
        if not self._may_be_first_use(effects):
            return reason
        if frame._site.options.fallback:  # or a refusal would be an error, and this is none yet
            raise Refusal(f"{reason}; will be tried again", retry=True)
        return None

    def compiled(self) -> None:
        self._retries = 0

    def refusal(self, reason: str, state: list[GuardNode]) -> Refusal:
        """A refusal that lasts while `state` holds, so that removing its cause ends it.

        State that differs on every call, such as a counter, would have each call recorded. So
        after a few, a refusal covers all calls with the same kinds of argument.
        """
        self._refusals += 1
        return Refusal(reason, guards=state if self._refusals <= _EXACT_REFUSALS else None)
