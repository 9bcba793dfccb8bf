"""The two sentences that a difference can be, and the names in them."""

from __future__ import annotations

import re

from pyhook._diagnostics.events import Difference
from pyhook._text import one_line
from pyhook.guards import _expressions as public
from pyhook.guards import _lookups as raw

_STEPS = (
    public.AttributeExprNode,
    public.ItemExprNode,
    raw.ClassLookupExpr,
    raw.OwnAttributeExpr,
    raw.DictLookupExpr,
)
_OWN_ATTRIBUTE = re.compile(r"\.__dict__\['([^\W\d]\w*)'\]")
# Where torch and Paddle keep what a model shows as attributes.
_MEMBER = re.compile(r"\._(?:modules|parameters|buffers|sub_layers)\['(\w+)'\]")


def as_written(text: str) -> str:
    """`self.__dict__['_modules']['layers']._modules['0']` becomes `self.layers[0]`."""
    if "['" not in text:
        return text
    text = _OWN_ATTRIBUTE.sub(r".\1", text)
    return _MEMBER.sub(lambda m: f"[{m[1]}]" if m[1].isdigit() else f".{m[1]}", text)


def changed(kind: str, name: str, new: str, old: str) -> Difference:
    return Difference(kind, name, new, old, f"{name} is {new}, was {old}")


def said(kind: str, name: str, predicate: str, new: str = "", old: str = "") -> Difference:
    return Difference(kind, name, new, old, f"{name} {predicate}")


def name_of(expr: public.ExprNodeBase) -> str:
    """As the user would write it, and marked if it is a global or hangs from one."""
    text = one_line(as_written(expr.stringify()))
    root = expr
    while isinstance(root, _STEPS):
        root = root._operands[0]
    is_global = isinstance(root, public.GlobalVarExprNode | raw.GlobalOfExpr)
    return f"global {text}" if is_global and not text.startswith("global ") else text
