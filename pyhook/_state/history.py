"""The rule for what is compiled in: a value is a constant until it is seen to change."""

import weakref
from collections.abc import Hashable, Sequence

_MOST_KEYS = 20_000  # A stream of new models must not grow the history for ever.
_MOST_CONSTANTS = 2  # The first value, which had not changed yet, is not counted.
_CHANGED = object()


class History:
    """What the compiles of one function have found. A key is any name for a place."""

    __module__ = "pyhook.compiler"

    def __init__(self) -> None:
        self._first: dict[Hashable, object] = {}
        self._constants: dict[Hashable, set[Hashable]] = {}

    def varies(self, key: Hashable, value: object) -> bool:
        """Notes a number, string or other value that its `repr` describes, as 0.0 and -0.0 are.

        True if the place holds, or has ever held, another than at first. It should be an input.
        """
        return self._differs(key, (type(value), hex(value) if type(value) is int else repr(value)))

    def is_rebound(self, key: Hashable, value: object) -> bool:
        """The same for an object, by identity. It is not kept alive."""
        first = self._first.get((key, id))
        is_same = isinstance(first, weakref.ref) and first() is value
        return not is_same and self._differs((key, id), _CHANGED if first else weakref.ref(value))

    def dims(self, key: Hashable, shape: Sequence[int]) -> list[int | None]:
        """`shape`, with None for each size that has varied at this place and rank."""
        axes = enumerate(shape)
        return [None if self._differs((key, len(shape), axis), n) else n for axis, n in axes]

    def allows_constant(self, key: Hashable, value: Hashable) -> bool:
        """For a value that varies but cannot be an input: only a few get an entry each."""
        seen = self._constants.setdefault(key, set())
        if len(seen) < _MOST_CONSTANTS:
            seen.add(value)
        return value in seen

    def _differs(self, key: Hashable, state: object) -> bool:
        if len(self._first) > _MOST_KEYS:
            self._first.clear()
        first = self._first.setdefault(key, state)
        if state is _CHANGED or (first is not state and first != state):
            self._first[key] = _CHANGED
            return True
        return False
