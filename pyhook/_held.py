"""An entry as a site holds it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from pyhook import _core
from pyhook.guards._nodes import Check, pack

if TYPE_CHECKING:
    from pyhook._entry import Target


class EntryState(NamedTuple):
    mode: Literal["run", "interpret", "trial"]
    hits: int
    fallbacks: int
    polled: int  # state checks that are run on every call
    is_dead: bool


class Held:
    """With no target, calls that match are interpreted, for `reason`."""

    def __init__(
        self,
        checks: list[Check],
        target: Target | None,
        *,
        on_trial: bool = False,
        kind: Literal["compiled", "refused", "skipped"] = "compiled",
        reason: str = "",
    ) -> None:
        self.native = _core.make_entry(pack(checks), target, on_trial)
        self.checks = checks
        self.kind = kind
        self.is_compiled = target is not None
        self.reason = reason
        self.maker: int | None = None  # the id of the instance or closure whose call made it
        self.owner: int | None = None  # the same, if it is guarded by identity
        self.seconds = 0.0  # that the compiler took
        self.trial_ns: tuple[int, int] | None = None  # the best times: compiled, interpreted

    @property
    def state(self) -> EntryState:
        mode, *rest = _core.entry_state(self.native)
        return EntryState(("run", "interpret", "trial")[mode], *rest)  # type: ignore[arg-type]
