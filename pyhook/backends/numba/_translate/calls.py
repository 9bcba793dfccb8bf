"""Calls: of helpers, of methods, and of library functions, natively or in the interpreter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pyhook.compiler import Refusal

from .. import _kinds as k
from .. import _library
from .._abi import ABI
from . import (
    arrays,
    builtins,
    copies,
    draws,
    grids,
    helpers,
    lists,
    maths,
    objects,
    operators,
    sites,
    vectors,
)
from .emitter import Emitter
from .words import Value, group

_ALLOCATORS = ("numpy.empty", "numpy.empty_like", "numpy.zeros", "numpy.zeros_like")


class Arguments(NamedTuple):
    positional: Sequence[Value]
    keywords: Mapping[str, Value]

    @property
    def values(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()]

    def text(self, callee: str) -> str:
        """The call as a site has it, where operand 0 is the function or the method's owner."""
        if not all(map(str.isidentifier, self.keywords)):
            raise Refusal("a keyword is not a name")
        prefixes = [""] * len(self.positional) + [f"{name}=" for name in self.keywords]
        listed = ", ".join(f"{prefix}{{{index}}}" for index, prefix in enumerate(prefixes, 1))
        return f"{callee}({listed})"


def call(e: Emitter, function: Value, arguments: Arguments) -> Value:
    kind = function.kind
    if isinstance(kind, k.Union):
        return e.split([function], lambda each: call(e, each, arguments))
    role = kind.role if isinstance(kind, k.Outside) else None
    if function.is_group("bound method"):
        inner, owner = function.items
        return helpers.call(e, inner, [owner, *arguments.positional], arguments.keywords)
    if role == "function" or function.is_group("closure"):
        return helpers.call(e, function, *arguments)
    if role == "object":
        inner = objects.special_method(e, function, "__call__")
        return helpers.call(e, inner, [function, *arguments.positional], arguments.keywords)
    if role == "exception" or kind == k.Constant(AssertionError):
        if role and not kind.name.startswith("builtins."):
            e.note_irreversible()  # its __init__ may do anything
        operands = [function, *arguments.values]
        return sites.expect(e, arguments.text("{0}"), operands, k.Boxed(BaseException))
    if kind == k.Constant(str):  # how Numba spells a field of an f-string
        return sites.expect(e, "format({0})", arguments.positional, k.Boxed(str))
    if role == "library" and kind.name == "builtins.print":
        e.note_irreversible(ABI.exposure_output)
        return sites.expect(e, arguments.text("{0}"), [function, *arguments.values], k.NONE)

    def with_options(callee: Value, *values: Value) -> Value:
        count = len(arguments.positional)
        plain = Arguments(
            values[:count], dict(zip(arguments.keywords, values[count:], strict=True))
        )
        if function.is_group("method"):
            return _method(e, callee, kind.detail, plain)
        return _library_function(e, callee, plain)

    if function.is_group("method"):
        return e.split([*function.items, *arguments.values], with_options)
    if role == "library" or (isinstance(kind, k.Constant) and callable(kind.value)):
        return e.split([function, *arguments.values], with_options)
    raise objects.refuse(e, function, "calling")


def _library_function(e: Emitter, function: Value, arguments: Arguments) -> Value:
    kind = function.kind
    name = kind.name if isinstance(kind, k.Outside) else f"builtins.{kind.value.__name__}"
    module, _, short = name.rpartition(".")
    text, operands = arguments.text("{0}"), [function, *arguments.values]
    if module == "builtins":
        if (found := builtins.call(e, short, *arguments)) is not None:
            return found
        if short in builtins.NATIVE_ONLY or isinstance(kind, k.Constant):
            raise Refusal(f"this call of {short} cannot be compiled")
    # Trying the call on samples shows neither what a callback does, nor a write behind a flag.
    if any(_is_callback(e, each) for each in arguments.values) or (
        short == "nan_to_num" and len(operands) > 2
    ):
        raise Refusal(f"this call of {short} cannot be compiled")
    if module.startswith("random"):
        return draws.draw(e, short, text, operands)
    if name == "numpy.ndindex" and not arguments.keywords:
        return grids.over_shape(e, text, function, arguments.positional)
    if name == "numpy.ndenumerate" and len(operands) == 2 and not arguments.keywords:
        return grids.over_array(e, short, *arguments.positional)
    if not arguments.keywords:
        if all(each.is_number() for each in arguments.positional):
            found = maths.call(e, function, text, arguments.positional)
        else:
            found = vectors.call(e, function, arguments.positional)
        if found is not None:
            return vectors.force(e, found)
    if name in _ALLOCATORS and (
        found := arrays.create(e, name, text, operands, arguments.keywords)
    ):
        return found
    is_ufunc = isinstance(e.program.scope.object_at(kind.path), np.ufunc)
    is_dense = _is_plain(arguments) and (is_ufunc or short in _library.MAKE_DENSE)
    return sites.interpret(e, text, *operands, dense=is_dense)


def _is_callback(e: Emitter, value: Value) -> bool:
    outside = (each for each in k.walk(e.program.closed(value.kind)) if isinstance(each, k.Outside))
    return any(not isinstance(e.program.scope.object_at(each.path), type) for each in outside)


def _is_plain(arguments: Arguments) -> bool:
    """Whether nothing asks for another memory order, or for no copy."""
    return arguments.keywords.keys() <= {"dtype", "axis"} and not any(
        each.kind in (k.Constant("F"), k.Constant("f"), k.Boxed(str)) or each.is_number("b")
        for each in arguments.values
    )


def _method(e: Emitter, owner: Value, name: str, arguments: Arguments) -> Value:
    kind, text = owner.kind, arguments.text(f"{{0}}.{name}")
    operands = [owner, *arguments.values]
    if isinstance(kind, k.OpenList) and not arguments.keywords:
        if name == "extend" and len(arguments.positional) == 1:
            return operators.extend(e, owner, *arguments.positional)
        if name == "sort" and not arguments.positional:
            return lists.replace_all(e, owner, builtins.sort(e, owner))
        if (found := lists.call_method(e, owner, name, arguments.positional)) is not None:
            return found
    elif isinstance(kind, k.Array) and name in _library.ARRAY_METHODS:
        if not arguments.keywords:
            if found := vectors.call(e, group("method", [owner], name), arguments.positional):
                return vectors.force(e, found)
            is_row = kind.rank == 1 and kind.writable and kind.dtype != "complex128"
            if name == "sort" and is_row and not arguments.positional:
                return copies.sort_in_place(e, owner)
        is_dense = _is_plain(arguments) and name in _library.MAKE_DENSE
        return sites.interpret(e, text, *operands, dense=is_dense)
    elif isinstance(kind, k.Number) and name in _library.NUMBER_METHODS:
        return sites.interpret(e, text, *operands)
    elif isinstance(kind, k.Boxed) and _library.is_generator(kind.cls):
        return draws.draw(e, name, text, operands)
    elif operators.class_of(kind) is str and name in _library.STRING_METHODS:
        return sites.interpret(e, text, *operands)
    raise objects.refuse(e, owner, f"the method .{name} of")
