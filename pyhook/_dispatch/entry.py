"""What a compiler answers."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any, Final

from pyhook._call import SUSPENDS, positional_copy, signature_text
from pyhook._dispatch.frame import Frame, infer
from pyhook._errors import AnswerTypeError, AnswerValueError, type_name
from pyhook.guards import GuardBase, GuardNode, GuardNodeBase

Target = Callable[..., Any] | CodeType

_FUNCTION_SCOPE = 0x1 | 0x2


class _Skip(enum.Enum):
    SKIP = enum.auto()

    def __repr__(self) -> str:
        return "pyhook.SKIP"


SKIP: Final = _Skip.SKIP


class Entry:
    """Compiled code, and the guards under which it may run in place of the function.

    `target` is a callable that gets the bound parameters positionally, or a code object with the
    function's parameters. `guards` is a list of guard nodes, a mapping from expressions to
    guards, or None for `pyhook.infer(frame)`.
    """

    __module__ = "pyhook"
    __slots__ = ("guards", "target")

    def __init__(
        self,
        target: Target,
        guards: Sequence[GuardNodeBase] | Mapping[str, GuardBase] | None = None,
    ) -> None:
        if not callable(target) and not isinstance(target, CodeType):
            raise AnswerTypeError(
                f"target: expected a callable or a code object, got {type_name(target)}"
            )
        self.target = target
        self.guards = _checked_guards(guards)


def guard_nodes(entry: Entry, frame: Frame) -> list[GuardNodeBase]:
    """The entry's guards as a chain, whichever way they were given."""
    if entry.guards is None:
        return infer(frame)
    if isinstance(entry.guards, list):
        return entry.guards
    from pyhook.guards._parser import resolve

    return [GuardNode(guard, [resolve(text, frame._call)]) for text, guard in entry.guards.items()]


def _checked_guards(guards: object) -> list[GuardNodeBase] | dict[str, GuardBase] | None:
    if guards is None:
        return None
    if isinstance(guards, Mapping):
        from pyhook.guards._parser import parse

        for text, guard in guards.items():
            parse(text)
            if not isinstance(guard, GuardBase):
                raise AnswerTypeError(f"guards[{text!r}]: expected a guard, got {type_name(guard)}")
        return dict(guards)
    if not isinstance(guards, list | tuple):
        raise AnswerTypeError(
            f"guards: expected a list of guard nodes, a mapping or None, got {type_name(guards)}"
        )
    for index, node in enumerate(guards):
        if not isinstance(node, GuardNodeBase):
            raise AnswerTypeError(f"guards[{index}]: expected a guard node, got {type_name(node)}")
    return list(guards)


def _interface(code: CodeType) -> dict[str, object]:
    return {
        "parameters": signature_text(code),
        "free variables": code.co_freevars,
        "generator flags": hex(code.co_flags & SUSPENDS),
        "scope flags": hex(code.co_flags & _FUNCTION_SCOPE),
    }


def positional_target(target: Target, original: CodeType) -> Target:
    """The target, able to take the bound parameters of `original` positionally."""
    if not isinstance(target, CodeType):
        return target
    wanted = _interface(original)
    for aspect, given in _interface(target).items():
        if given != wanted[aspect]:
            raise AnswerValueError(
                f"target: expected a code object with the {aspect} {wanted[aspect]}, "
                f"got {target.co_name!r} with {given}"
            )
    copy = positional_copy(target)
    return target if copy.co_argcount == target.co_argcount else copy
