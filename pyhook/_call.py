"""One call of a Python function, and how a code object's parameters are laid out."""

from __future__ import annotations

from types import CodeType
from typing import Any, NamedTuple

_VARARGS, _VARKEYWORDS = 0x4, 0x8
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200
SUSPENDS = _GENERATOR | _COROUTINE | _ASYNC_GENERATOR

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class Call(NamedTuple):
    function: Any  # mypy would take a field of `FunctionType` for a method.
    code: CodeType  # The function may be given other code while it is being compiled.
    arguments: Arguments  # They are bound, in the order of `parameter_names`.

    @property
    def builtins(self) -> Any:
        return self.function.__builtins__

    def parameters(self) -> dict[str, Any]:
        return dict(zip(parameter_names(self.code), self.arguments, strict=True))

    def for_core(self) -> tuple[object, ...]:
        return self.arguments, self.function, self.function.__globals__, self.builtins


def parameter_names(code: CodeType) -> tuple[str, ...]:
    extras = bool(code.co_flags & _VARARGS) + bool(code.co_flags & _VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + extras]


def variadic_names(code: CodeType) -> tuple[str, ...]:
    """The names of `*args` and `**kwargs`, as far as the code has them."""
    return parameter_names(code)[code.co_argcount + code.co_kwonlyargcount :]


def signature_text(code: CodeType) -> str:
    names, positional = list(parameter_names(code)), code.co_argcount
    if code.co_flags & _VARKEYWORDS:
        names[-1] = f"**{names[-1]}"
    if code.co_flags & _VARARGS:
        names.insert(positional, f"*{names.pop(positional + code.co_kwonlyargcount)}")
    elif code.co_kwonlyargcount:
        names.insert(positional, "*")
    return f"({', '.join(names)})"


def local_slots(code: CodeType) -> dict[str, int]:
    """Where the core finds each name: a parameter at its index, a free variable at `~index`."""
    slots = {name: index for index, name in enumerate(parameter_names(code))}
    return slots | {name: ~index for index, name in enumerate(code.co_freevars)}


def split_arguments(code: CodeType, bound: Arguments) -> tuple[Arguments, Keywords]:
    """The arguments of a call that binds the parameters of `code` to these values."""
    positional, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    args = (*bound[:positional], *(bound[named] if code.co_flags & _VARARGS else ()))
    kwargs = dict(zip(code.co_varnames[positional:named], bound[positional:named], strict=True))
    return args, kwargs | (bound[-1] if code.co_flags & _VARKEYWORDS else {})


def positional_copy(code: CodeType) -> CodeType:
    """The code, made to take its bound parameters by position as a target does."""
    count, flags = len(parameter_names(code)), code.co_flags & ~(_VARARGS | _VARKEYWORDS)
    return code.replace(co_argcount=count, co_kwonlyargcount=0, co_flags=flags)
