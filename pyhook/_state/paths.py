"""Paths to the state outside a call, and the places that they lead to."""

import functools
import types
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from pyhook import guards as g
from pyhook._state.objects import is_scalar, short_name, storage_class
from pyhook.guards import _lookups
from pyhook.guards._lookups import MISSING, CallExpr, class_lookup, own_attribute

Where = tuple[str, int]
StepKind = Literal[
    "argument",  # A path starts at a parameter, by its name,
    "object",  # or at one object,
    "global",  # or at a variable of the function being called. These two also follow a helper.
    "cell",
    "attribute",  # an entry in the object's own dict
    "field",  # a slot, or what a getter gives
    "class attribute",  # an entry in the MRO, with no descriptor called
    "item",
    "computed",  # Only its expression knows the way.
]

_EXPRESSIONS: dict[str, Callable[[Any, Any], g.ExprNodeBase]] = {
    "attribute": _lookups.OwnAttributeExpr,
    "field": g.AttributeExprNode,
    "class attribute": _lookups.ClassLookupExpr,
    "item": lambda owner, key: g.ItemExprNode(owner, g.ConstantExprNode(key)),
}


class Step(NamedTuple):
    kind: StepKind
    key: Any

    def reader(self, owner: object) -> Callable[[Any, Any], Any] | None:
        """A function of owner and key that takes this step, if one runs no code of the program."""
        match self.kind:
            case "global":
                return lambda function, name: function.__globals__[name]
            case "cell":
                return lambda function, name: _cell(function, name).cell_contents
            case "attribute":
                return own_attribute
            case "field" if _slot(owner, self.key):
                return object.__getattribute__
            case "class attribute" if issubclass(type(owner), type):
                return class_lookup
            case "item":
                return getattr(storage_class(owner), "__getitem__", None)
        return None

    def read(self, owner: object) -> Any:
        """What the step leads to now. MISSING if there is nothing, or no `reader`."""
        reader = self.reader(owner)
        try:
            return MISSING if reader is None else reader(owner, self.key)
        except (LookupError, AttributeError, TypeError, ValueError):
            return MISSING

    def writer(self, owner: Any) -> Callable[[Any], None] | None:
        """A function that puts another value there, if one runs no code of the program."""
        match self.kind:
            case "global":
                return functools.partial(owner.__globals__.__setitem__, self.key)
            case "cell":
                return functools.partial(setattr, _cell(owner, self.key), "cell_contents")
            case "item" if (storage := storage_class(owner)) in (dict, list):
                return functools.partial(storage.__setitem__, owner, self.key)
            case "attribute" if not isinstance(owner, type) and self.read(owner) is not MISSING:
                attributes = object.__getattribute__(owner, "__dict__")
                return functools.partial(attributes.__setitem__, self.key)
            case "field" if slot := _slot(owner, self.key):
                is_python_slot = hasattr(slot.__objclass__, "__slots__")
                return functools.partial(slot.__set__, owner) if is_python_slot else None
        return None


Path = tuple[Step, ...]


class Place:
    """One path, and what was found at its end. It is made once, so it knows what is guarded there.

    It does not point to its parent: a cycle would keep the program's objects until a collection.
    """

    __module__ = "pyhook.compiler"
    __slots__ = (
        "children", "depth", "done", "expr", "is_input", "is_read", "is_state", "label",
        "on_entry", "path", "pinned", "value", "where",
    )  # fmt: skip

    def __init__(self, expr: Any, label: str, step: Step, parent: "Place | None" = None) -> None:
        self.expr = expr
        self.label = label
        self.path: Path = (*parent.path, step) if parent else (step,)
        is_key = step.kind == "item" and type(step.key) is str
        if parent and is_key and parent.path[-1] == ("field", "__dict__"):
            self.path = (*parent.path[:-1], Step("attribute", step.key))
        self.children: dict[tuple[str, Any], Place] = {}
        self.value: Any = None
        self.where: Where = ("", 0)
        self.is_read = False
        self.pinned = False  # It is guarded by identity.
        self.on_entry: Any = None  # a copy of its container from before the call wrote to it
        self.done: set[object] = set()  # the aspects of its object that are guarded
        is_argument = step.kind == "argument"
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_state: bool = parent.is_state if parent else not is_argument
        # An argument, or an item of one, is given to a target, which must not compile it in.
        self.is_input: bool = parent.is_input and step.kind == "item" if parent else is_argument

    def at(self, kind: StepKind, key: Any, expr: Any = None, label: str | None = None) -> "Place":
        """The place one step further on. Without `expr`, the step is taken in the usual way."""
        child = self.children.get((kind, key))
        if child is None:
            if label is None:
                label = self.label + (f"[{key_text(key)}]" if kind == "item" else f".{key}")
            if expr is None:
                expr = _EXPRESSIONS[kind](self.expr, key)
            elif isinstance(expr, CallExpr):
                expr.label = label
            child = self.children[kind, key] = Place(expr, label, Step(kind, key), self)
        return child

    def first_time(self, aspect: object) -> bool:
        is_new = aspect not in self.done
        self.done.add(aspect)
        return is_new


def key_text(key: object) -> str:
    if type(key) is tuple:
        return f"({', '.join(map(key_text, key))})"
    if type(key) is int and key.bit_length() > 256:
        return "<int>"
    return repr(key)[:80] if is_scalar(key) else short_name(key)


def _slot(owner: object, name: str) -> types.MemberDescriptorType | None:
    found = class_lookup(type(owner), name)
    return found if type(found) is types.MemberDescriptorType else None


def _cell(function: Any, name: str) -> Any:
    return function.__closure__[function.__code__.co_freevars.index(name)]
