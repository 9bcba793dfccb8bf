"""Places in the state outside a call, and the expressions that reach them."""

from __future__ import annotations

from typing import Any, NamedTuple

from .objects import is_scalar, short_name

Where = tuple[str, int]
Step = tuple[str, Any]


class Source:
    """One place. It is made once, so its flags say what is guarded there already.

    It does not point to its parent: a cycle would keep the program's objects until a collection.
    """

    __slots__ = (
        "children", "depth", "done", "expr", "is_input", "is_read", "is_state", "label",
        "on_entry", "path", "pinned", "value", "where",
    )  # fmt: skip

    def __init__(self, expr: Any, label: str, step: Step, parent: Source | None = None) -> None:
        self.expr = expr
        self.label = label
        self.path: tuple[Step, ...] = (*parent.path, step) if parent else (step,)
        self.children: dict[Step, Source] = {}
        self.value: Any = None
        self.where: Where = ("", 0)
        self.is_read = False
        self.pinned = False  # guarded by identity
        self.on_entry: Any = None  # a copy of its container from before the call wrote to it
        self.done: set[str] = set()  # the aspects of its object that are guarded
        is_argument = step[0] == "argument"
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_state: bool = parent.is_state if parent else not is_argument
        # An argument, or an item of one: what a target is given rather than what it may freeze.
        self.is_input: bool = parent.is_input and step[0] == "item" if parent else is_argument

    def child(self, step: Step, expr: Any, label: str) -> Source:
        child = self.children[step] = Source(expr, label, step, self)
        return child

    def first_time(self, aspect: str) -> bool:
        if aspect in self.done:
            return False
        self.done.add(aspect)
        return True


class Outside(NamedTuple):
    """An outside value that was read, for a back end to guard or to fetch."""

    value: Any
    expr: Any
    label: str
    where: Where
    argument: str | None
    state: bool
    path: tuple[Step, ...]

    @classmethod
    def at(cls, source: Source) -> Outside:
        kind, name = source.path[0]
        argument = name if kind == "argument" else None
        return cls(
            source.value, source.expr, source.label, source.where, argument, source.is_state,
            source.path,
        )  # fmt: skip


def key_text(key: object) -> str:
    if type(key) is tuple:
        return f"({', '.join(map(key_text, key))})"
    if type(key) is int and key.bit_length() > 256:
        return "<int>"
    return repr(key)[:80] if is_scalar(key) else short_name(key)
