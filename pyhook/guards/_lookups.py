"""For inference and back ends: reads that run no user code, and give MISSING for an absence."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyhook import _core
from pyhook._core import MISSING, class_lookup, own_attribute
from pyhook.guards._base import ExpectingGuard
from pyhook.guards._expressions import ConstantExprNode, ExprNodeBase, Kind
from pyhook.guards._state import projection_for

__all__ = [
    "MISSING",
    "CallExpr",
    "CellExpr",
    "ClassLookupExpr",
    "DictLookupExpr",
    "FunctionExpr",
    "GlobalOfExpr",
    "KeysGuard",
    "ObjectExpr",
    "OwnAttributeExpr",
    "TypeExpr",
    "class_lookup",
    "own_attribute",
]


class ObjectExpr(ExprNodeBase):
    """One object, held weakly if it can be. An entry is dropped when it dies."""

    __slots__ = ()

    def __init__(self, obj: object, label: str) -> None:
        super().__init__(Kind.OBJECT, obj)
        self.label = label


class FunctionExpr(ExprNodeBase):
    """The function that is being called."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(Kind.FUNCTION, None)
        self.label = "<function>"


class TypeExpr(ExprNodeBase):
    __slots__ = ()

    def __init__(self, expr: ExprNodeBase) -> None:
        super().__init__(Kind.TYPE_OF, None, expr)

    def _text(self) -> str:
        return f"type({self._operands[0].stringify()})"


class _NamedLookup(ExprNodeBase):
    __slots__ = ()

    _KIND: Kind

    def __init__(self, owner: ExprNodeBase, name: str) -> None:
        super().__init__(self._KIND, name, owner)

    def _text(self) -> str:
        return f"{self._operand_text(0)}.{self._payload}"


class ClassLookupExpr(_NamedLookup):
    """What a class's MRO holds, with no descriptor called."""

    __slots__ = ()

    _KIND = Kind.CLASS_LOOKUP


class OwnAttributeExpr(_NamedLookup):
    """What an object's own dict holds."""

    __slots__ = ()

    _KIND = Kind.OWN_ATTRIBUTE


class GlobalOfExpr(_NamedLookup):
    """A global or builtin, as a function sees it."""

    __slots__ = ()

    _KIND = Kind.GLOBAL_OF

    def _text(self) -> str:
        return str(self._payload)


class DictLookupExpr(ExprNodeBase):
    """An item of a dict, with no `__missing__` or overridden `__getitem__`."""

    __slots__ = ()

    def __init__(self, mapping: ExprNodeBase, key: object) -> None:
        key_expr = key if isinstance(key, ExprNodeBase) else ConstantExprNode(key)
        super().__init__(Kind.DICT_LOOKUP, None, mapping, key_expr)

    def _text(self) -> str:
        return f"{self._operand_text(0)}[{self._operands[1].stringify()}]"


class CellExpr(ExprNodeBase):
    __slots__ = ()

    def __init__(self, function: ExprNodeBase, index: int, name: str | None = None) -> None:
        super().__init__(Kind.CELL, index, function)
        self.label = name

    def _text(self) -> str:
        return f"{self._operand_text(0)}.__closure__[{self._payload}].cell_contents"


class CallExpr(ExprNodeBase):
    """`function(*arguments)`, called on every lookup that reaches it."""

    __slots__ = ()

    def __init__(
        self, function: Callable[..., Any], *arguments: ExprNodeBase, label: str | None = None
    ) -> None:
        super().__init__(Kind.CALL, function, *arguments)
        self.label = label

    def _text(self) -> str:
        name = getattr(self._payload, "__name__", type(self._payload).__name__)
        return f"{name}({', '.join(each.stringify() for each in self._operands[:16])})"


class KeysGuard(ExpectingGuard):
    """A dict with these keys, in this order."""

    __slots__ = ()

    def __init__(self, mapping: dict[Any, Any]) -> None:
        self._native = _core.keys_guard(mapping, projection_for)
