"""What a call does that no guard covers, and that compiled code would not do again."""

import enum
import os
from collections.abc import Callable
from typing import Any, NamedTuple


class EffectKind(enum.Enum):
    WRITE = "writes"  # It changes outside state.
    READ = "reads"  # It reads state that cannot be guarded.
    CALL = "calls"  # It calls what may do either.
    OTHER = ""


class Effect(NamedTuple):
    kind: EffectKind
    subject: str  # the place or the callable, in the user's words; for OTHER, all that it does
    reason: str = ""
    where: tuple[str, int] | None = None
    verb: str = ""  # a more exact one than its kind's, such as "fills"

    def __str__(self) -> str:
        text = f"{self.verb or self.kind.value} {self.subject}".lstrip()
        text += f", which {self.reason}" if self.reason else ""
        return f"{text} ({os.path.basename(self.where[0])}:{self.where[1]})" if self.where else text


class Write(NamedTuple):
    """A change to outside state that `store(owner, key, value)` makes again."""

    effect: Effect
    owner: Any
    key: Any
    value: Any
    store: Callable[[Any, Any, Any], object]
    undo: Callable[[], object]
    lasts: bool  # False if the place ended up as it was on entry.
