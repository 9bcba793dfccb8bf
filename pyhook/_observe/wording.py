"""The two sentences that a difference can be, and the names in them."""

from __future__ import annotations

from pyhook._observe.events import Difference
from pyhook._observe.text import one_line
from pyhook.guards import _expressions as public
from pyhook.guards import _lookups as raw

_STEPS = (
    public.AttributeExprNode,
    public.ItemExprNode,
    raw.ClassLookupExpr,
    raw.OwnAttributeExpr,
    raw.DictLookupExpr,
)


def changed(kind: str, name: str, new: str, old: str) -> Difference:
    return Difference(kind, name, new, old, f"{name} is {new}, was {old}")


def said(kind: str, name: str, predicate: str, new: str = "", old: str = "") -> Difference:
    return Difference(kind, name, new, old, f"{name} {predicate}")


def name_of(expr: public.ExprNodeBase) -> str:
    """As the user would write it, and marked if it is a global or hangs from one."""
    text = one_line(expr.stringify())
    root = expr
    while isinstance(root, _STEPS):
        root = root._operands[0]
    is_global = isinstance(root, public.GlobalVarExprNode | raw.GlobalOfExpr)
    return f"global {text}" if is_global and not text.startswith("global ") else text
