"""Expressions: how a guard reaches its value from a frame."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pyhook import _core
from pyhook.guards._arguments import MAX_EXPRESSION_SIZE, MAX_NESTING, Argument, within_limit
from pyhook.guards._show import show

_LONGEST_TEXT = 400


class ExprNodeBase:
    """A node of an expression. src/guards/expr.h says what each kind does with its payload."""

    def __init__(self, kind: str, payload: Any, *operands: ExprNodeBase) -> None:
        depth = size = 0
        for position, operand in enumerate(operands, 1):
            if not isinstance(operand, ExprNodeBase):
                raise Argument(self, position, "expr").wrong("an expression node", operand)
            depth = max(depth, operand._depth)
            size += operand._size
        self._depth: int = within_limit(self, "the nesting", depth + 1, MAX_NESTING)
        self._size: int = within_limit(self, "the size", size + 1, MAX_EXPRESSION_SIZE)
        self._native: _core.Box = _core.make_expr(
            _core.EXPR_KINDS[kind], payload, tuple([operand._native for operand in operands])
        )
        self._payload: Any = None if kind == "object" else payload
        self._kind, self._operands = kind, operands
        self.label: str | None = None  # shown in place of the expression's own text

    def eval(self, frame: Any) -> Any:
        """The value in `frame`: anything with `f_locals` and `f_globals`."""
        slots = {name: index for index, name in enumerate(local_names([self]))}
        return _core.evaluate(self._native, slots, describe_call(frame, slots))

    def stringify(self) -> str:
        """The expression as it would be written in the function."""
        text = self.label or self._text()
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.stringify()}>"

    def _text(self) -> str:
        return str(self._payload)

    def _operand_text(self, index: int) -> str:
        operand = self._operands[index]
        is_compound = isinstance(operand, UnaryExprNode | BinaryExprNode)
        return f"({operand.stringify()})" if is_compound else operand.stringify()

    def _is_local(self, name: str) -> bool:
        return isinstance(self, LocalVarExprNode) and self._payload == name


def walk(exprs: Iterable[ExprNodeBase]) -> list[ExprNodeBase]:
    """The expressions and all their operands, each once."""
    found = list(dict.fromkeys(exprs))
    seen = set(found)
    for expr in found:
        for operand in expr._operands:
            if operand not in seen:
                seen.add(operand)
                found.append(operand)
    return found


def local_names(exprs: Iterable[ExprNodeBase]) -> list[str]:
    return list(dict.fromkeys(each._payload for each in walk(exprs) if each._kind == "local"))


def describe_call(frame: Any, slots: Mapping[str, int]) -> tuple[object, ...]:
    """Turns a frame-like object into the extension's form of a call, with locals by slot."""
    try:
        f_locals, f_globals = frame.f_locals, frame.f_globals
    except AttributeError:
        raise TypeError(f"frame: expected a frame, got {type(frame).__name__}") from None
    arguments = tuple([f_locals.get(name, _core.MISSING) for name in list(slots)])
    f_builtins = getattr(frame, "f_builtins", __builtins__)
    return arguments, getattr(frame, "function", None), f_globals, f_builtins


class ConstantExprNode(ExprNodeBase):
    def __init__(self, value: object) -> None:
        super().__init__("constant", value)

    def _text(self) -> str:
        return show(self._payload)


class ExternVarExprNode(ExprNodeBase):
    """An object from outside the frame, under a name. It is kept alive."""

    def __init__(self, var_name: str, value: object) -> None:
        super().__init__("constant", value)
        self.label = Argument(self, 1, "var_name").text(var_name) or "<object>"


class LocalVarExprNode(ExprNodeBase):
    """A parameter or a free variable."""

    def __init__(self, var_name: str) -> None:
        super().__init__("local", Argument(self, 1, "var_name").text(var_name))


class GlobalVarExprNode(ExprNodeBase):
    """A global, or else a builtin."""

    def __init__(self, var_name: str) -> None:
        super().__init__("global", Argument(self, 1, "var_name").text(var_name))


class AttributeExprNode(ExprNodeBase):
    def __init__(self, var_expr: ExprNodeBase, attr_name: str) -> None:
        super().__init__("attribute", Argument(self, 2, "attr_name").text(attr_name), var_expr)

    def _text(self) -> str:
        return f"{self._operand_text(0)}.{self._payload}"


class ItemExprNode(ExprNodeBase):
    def __init__(self, var_expr: ExprNodeBase, key_expr: ExprNodeBase) -> None:
        super().__init__("item", None, var_expr, key_expr)

    def _text(self) -> str:
        return f"{self._operand_text(0)}[{self._operands[1].stringify()}]"


_UNARY: dict[str, Callable[[Any], object]] = {
    "+": operator.pos, "-": operator.neg, "~": operator.invert,
    "not": operator.not_, "!": operator.not_, "bool": operator.truth,
}  # fmt: skip
_BINARY: dict[str, Callable[[Any, Any], object]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge, "is": operator.is_, "is not": operator.is_not,
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "**": operator.pow, "@": operator.matmul,
    "<<": operator.lshift, ">>": operator.rshift,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "in": lambda item, container: item in container,
    "not in": lambda item, container: item not in container,
}  # fmt: skip


def _operation(table: Mapping[str, object], symbol: str, argument: Argument) -> object:
    if argument.text(symbol) not in table:
        raise argument.invalid(f"one of {', '.join(map(repr, table))}", symbol)
    return table[symbol]


class UnaryExprNode(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase, op_str: str) -> None:
        super().__init__("call", _operation(_UNARY, op_str, Argument(self, 2, "op_str")), expr)
        self._symbol = op_str

    def _text(self) -> str:
        if self._symbol == "bool":
            return f"bool({self._operands[0].stringify()})"
        return ("not " if self._symbol in ("not", "!") else self._symbol) + self._operand_text(0)


class BinaryExprNode(ExprNodeBase):
    def __init__(self, lhs: ExprNodeBase, rhs: ExprNodeBase, op_str: str) -> None:
        operation = _operation(_BINARY, op_str, Argument(self, 3, "op_str"))
        super().__init__("call", operation, lhs, rhs)
        self._symbol = op_str

    def _text(self) -> str:
        return f"{self._operand_text(0)} {self._symbol} {self._operand_text(1)}"
