"""What a compiler answers."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, Final

from pyhook._errors import AnswerTypeError, AnswerValueError, type_name
from pyhook.guards import GuardBase, GuardNodeBase

if TYPE_CHECKING:
    from pyhook._frame import Frame

Target = Callable[..., Any] | CodeType
Compiler = Callable[["Frame"], object]

_VARARGS, _VARKEYWORDS = 0x4, 0x8
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200
SUSPENDS = _GENERATOR | _COROUTINE | _ASYNC_GENERATOR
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


def parameter_names(code: CodeType) -> tuple[str, ...]:
    extras = bool(code.co_flags & _VARARGS) + bool(code.co_flags & _VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + extras]


def split_arguments(
    code: CodeType, bound: tuple[Any, ...]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a call that binds the parameters of `code` to these values."""
    positional, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    args = (*bound[:positional], *(bound[named] if code.co_flags & _VARARGS else ()))
    kwargs = dict(zip(code.co_varnames[positional:named], bound[positional:named], strict=True))
    return args, kwargs | (bound[-1] if code.co_flags & _VARKEYWORDS else {})


def _interface(code: CodeType) -> dict[str, object]:
    names, positional = list(parameter_names(code)), code.co_argcount
    if code.co_flags & _VARKEYWORDS:
        names[-1] = f"**{names[-1]}"
    if code.co_flags & _VARARGS:
        names.insert(positional, f"*{names.pop(positional + code.co_kwonlyargcount)}")
    elif code.co_kwonlyargcount:
        names.insert(positional, "*")
    return {
        "parameters": f"({', '.join(names)})",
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
    is_positional = len(parameter_names(target)) == target.co_argcount
    return target if is_positional else positional_copy(target)


def positional_copy(code: CodeType) -> CodeType:
    count, flags = len(parameter_names(code)), code.co_flags & ~(_VARARGS | _VARKEYWORDS)
    return code.replace(co_argcount=count, co_kwonlyargcount=0, co_flags=flags)
