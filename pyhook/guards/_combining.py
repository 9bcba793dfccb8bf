"""Guards made of other guards, or of a Python function."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pyhook.guards._arguments import MAX_CHAIN_LENGTH, MAX_NESTING, Argument, within_limit
from pyhook.guards._base import CompositeGuard, GuardBase
from pyhook.guards._differences import Difference, changed
from pyhook.guards._show import show


class GuardGroup(CompositeGuard):
    """All of `guards` pass. They are checked in order."""

    def __init__(self, guards: Sequence[GuardBase]) -> None:
        self._parts, self._depth = [], 1
        for guard in Argument(self, 1, "guards").list_of(guards, GuardBase, "guards"):
            if isinstance(guard, CompositeGuard):
                self._parts += guard._parts
                self._depth = max(self._depth, guard._depth + 1)
            else:
                self._parts.append((guard, None))
            within_limit(self, "the number of guards", len(self._parts), MAX_CHAIN_LENGTH)
        within_limit(self, "the nesting", self._depth, MAX_NESTING)


def merge_guard(guards: Sequence[GuardBase]) -> GuardGroup:
    """One guard that passes when all of `guards` do."""
    return GuardGroup(Argument("merge_guard", 1, "guards").list_of(guards, GuardBase, "guards"))


class LambdaGuard(GuardBase):
    """`guard_check_fn(value)` is true. It is called on every lookup that reaches it."""

    _RUNS_USER_CODE = True

    def __init__(self, guard_check_fn: Callable[[Any], object]) -> None:
        if not callable(guard_check_fn):
            raise Argument(self, 1, "guard_check_fn").wrong("a callable", guard_check_fn)
        self._function = guard_check_fn
        self._make("predicate", guard_check_fn)

    def _arguments_text(self) -> str:
        return show(self._function)


class DummyGuard(GuardBase):
    """Every value passes."""

    def __init__(self) -> None:
        self._make("constant", True)


class TruthGuard(GuardBase):
    """`bool(value)`."""

    _RUNS_USER_CODE = True

    def __init__(self) -> None:
        self._make("truth")

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        yield changed("condition", name, show(value), "True" if value is False else "true")
