"""Expressions for inference and back ends. A lookup runs no user code, and may give MISSING."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from pyhook._core import MISSING as MISSING
from pyhook._core import class_lookup as class_lookup
from pyhook._core import own_attribute as own_attribute
from pyhook.guards._base import ExpectingGuard
from pyhook.guards._differences import Difference, keys_differences, said
from pyhook.guards._expressions import ConstantExprNode, ExprNodeBase
from pyhook.guards._snapshots import projection_for


class ObjectExpr(ExprNodeBase):
    """One object, held weakly if it can be. An entry is dropped when it dies."""

    def __init__(self, obj: object, label: str) -> None:
        super().__init__("object", obj)
        self.label = label


class FunctionExpr(ExprNodeBase):
    """The function that is being called."""

    def __init__(self) -> None:
        super().__init__("function", None)
        self.label = "<function>"


class TypeExpr(ExprNodeBase):
    def __init__(self, expr: ExprNodeBase) -> None:
        super().__init__("type_of", None, expr)

    def _text(self) -> str:
        return f"type({self._operands[0].stringify()})"


class _NamedLookup(ExprNodeBase):
    _KIND: str

    def __init__(self, owner: ExprNodeBase, name: str) -> None:
        super().__init__(self._KIND, name, owner)

    def _text(self) -> str:
        return f"{self._operand_text(0)}.{self._payload}"


class ClassLookupExpr(_NamedLookup):
    """What a class's MRO holds, with no descriptor called."""

    _KIND = "class_lookup"


class OwnAttributeExpr(_NamedLookup):
    """What an object's own dict holds."""

    _KIND = "own_attribute"


class GlobalOfExpr(_NamedLookup):
    """A global or builtin, as a function sees it."""

    _KIND = "global_of"

    def _text(self) -> str:
        return str(self._payload)


class DictLookupExpr(ExprNodeBase):
    """An item of a dict, with no `__missing__` or overridden `__getitem__`."""

    def __init__(self, mapping: ExprNodeBase, key: object) -> None:
        key_expr = key if isinstance(key, ExprNodeBase) else ConstantExprNode(key)
        super().__init__("dict_lookup", None, mapping, key_expr)

    def _text(self) -> str:
        return f"{self._operand_text(0)}[{self._operands[1].stringify()}]"


class CellExpr(ExprNodeBase):
    def __init__(self, function: ExprNodeBase, index: int, name: str | None = None) -> None:
        super().__init__("cell", index, function)
        self.label = name

    def _text(self) -> str:
        return f"{self._operand_text(0)}.__closure__[{self._payload}].cell_contents"


class CallExpr(ExprNodeBase):
    """`function(*arguments)`, called on every lookup that reaches it."""

    def __init__(
        self, function: Callable[..., Any], *arguments: ExprNodeBase, label: str | None = None
    ) -> None:
        super().__init__("call", function, *arguments)
        self.label = label

    def _text(self) -> str:
        name = getattr(self._payload, "__name__", type(self._payload).__name__)
        return f"{name}({', '.join(each.stringify() for each in self._operands[:16])})"


class KeysGuard(ExpectingGuard):
    """A dict with these keys, in this order."""

    def __init__(self, mapping: dict[Any, Any]) -> None:
        self._make("keys", mapping, projection_for)

    def _differences(self, name: str, value: object) -> Iterator[Difference]:
        if issubclass(type(value), dict):
            found = list(keys_differences(name, value, self._expected()))
            yield from found
            # An OrderedDict keeps its order apart from its dict's, which is what was compared.
            if not found and type(value) is OrderedDict:
                yield said("keys", name, "has its keys in another order")
