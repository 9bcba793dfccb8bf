"""Guards on what a function brings with it: its code, defaults, globals, closure and imports."""

from __future__ import annotations

import sys
from types import CellType, FunctionType
from typing import Any

from pyhook import guards as g
from pyhook.guards._lookups import MISSING, CellExpr, FunctionExpr, GlobalOfExpr

from . import contents, objects
from .ledger import Ledger
from .sources import Source, Step


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _builtins_of(function: Any) -> Any:
    return function.__builtins__


def parameter_source(name: str) -> Source:
    return Source(g.LocalVarExprNode(name), name, ("argument", name))


def read_field(ledger: Ledger, function: FunctionType, name: str) -> Any:
    """Guards `__code__`, `__defaults__` or `__kwdefaults__`."""
    owner = ledger.trust(function)
    value = getattr(function, name)
    if (step := ("attribute", name)) not in owner.children:
        expr = g.AttributeExprNode(owner.expr, name)
        ledger.adopt(value, owner.child(step, expr, f"{owner.label}.{name}"))
    return value


def read_defaults(ledger: Ledger, function: FunctionType) -> list[object]:
    """Guards all of its defaults, and gives them."""
    fields = (read_field(ledger, function, name) for name in ("__defaults__", "__kwdefaults__"))
    held = [field for field in fields if field is not None]
    return [item for field in held for item in contents.read_items(ledger, field)]


def read_used_defaults(ledger: Ledger, function: FunctionType, bound: list[object]) -> None:
    """A parameter that is not its default object was passed, so that default does not matter."""
    code = function.__code__
    if function.__defaults__ is not None:
        positional = reversed(bound[: code.co_argcount])
        pairs = zip(reversed(function.__defaults__), positional, strict=False)
        for back, (default, value) in enumerate(pairs, 1):
            if default is value:
                contents.read_index(ledger, read_field(ledger, function, "__defaults__"), -back)
    if function.__kwdefaults__ is not None:
        for index in range(code.co_argcount, code.co_argcount + code.co_kwonlyargcount):
            name = code.co_varnames[index]
            if dict.get(function.__kwdefaults__, name, MISSING) is bound[index]:
                contents.read_key(ledger, read_field(ledger, function, "__kwdefaults__"), name)


def read_module(ledger: Ledger, name: str) -> Any:
    modules = ledger.trust(sys.modules, "sys.modules")
    module = contents.read_key(ledger, sys.modules, name)
    if module is MISSING and (place := modules.children.get(("item", name))):
        ledger.doubt_while_missing(f"imports {name}, which is not loaded", place)
    elif module is MISSING:
        ledger.doubt(f"imports {name}, which is not loaded")
    return module


class Scope:
    """The globals and the closure of one outside function.

    The function being called is reached through the frame and never by identity, because the
    closures of one code object may share entries.
    """

    def __init__(self, ledger: Ledger, function: FunctionType, *, is_root: bool) -> None:
        self.function = function
        self._owner = None if is_root else ledger.trust(function)
        self._expr = FunctionExpr() if self._owner is None else self._owner.expr
        self._sources: dict[Step, Source] = {}
        self.globals = function.__globals__
        self._builtins = _builtins_of(function)
        if type(self.globals) is not dict or type(self._builtins) is not dict:
            ledger.doubt(f"calls {function.__qualname__}, whose globals are not a plain dict")

    def read_global(self, ledger: Ledger, name: str) -> Any:
        value = dict.get(self.globals, name, MISSING)
        if value is MISSING and type(self._builtins) is dict:
            value = self._builtins.get(name, MISSING)
        step = ("global", name)
        if step not in self._sources and (id(self.globals), name) not in ledger.written:
            plain = self._owner is None and value is not MISSING
            expr = g.GlobalVarExprNode(name) if plain else GlobalOfExpr(self._expr, name)
            self._adopt(ledger, value, expr, step, objects.module_name(self.function))
        return value

    def read_cell(self, ledger: Ledger, index: int) -> Any:
        name = self.function.__code__.co_freevars[index]
        cell = (self.function.__closure__ or ())[index]
        value = cell_contents(cell)
        if (step := ("cell", name)) not in self._sources and (id(cell), "") not in ledger.written:
            plain = self._owner is None and value is not MISSING
            expr = g.LocalVarExprNode(name) if plain else CellExpr(self._expr, index, name)
            self._adopt(ledger, value, expr, step, self.function.__qualname__)
        return value

    def read_namespace(self, ledger: Ledger) -> None:
        """Guards the dict that `globals()` gives."""
        if (step := ("attribute", "__globals__")) not in self._sources:
            expr = g.AttributeExprNode(self._expr, "__globals__")
            source = self._sources[step] = Source(expr, "globals()", ("object", self.globals))
            ledger.adopt(self.globals, source)

    def read_import(self, ledger: Ledger, name: str, level: int, *, has_from_list: bool) -> Any:
        """Guards the module that an import statement gives."""
        if level:
            package = self.read_global(ledger, "__package__")
            base = package.rsplit(".", level - 1)[0] if type(package) is str else "?"
            name = f"{base}.{name}" if name else base
        module = read_module(ledger, name)
        return module if has_from_list else read_module(ledger, name.partition(".")[0])

    def _adopt(self, ledger: Ledger, value: object, expr: Any, step: Step, home: str) -> None:
        label = step[1] if self._owner is None else f"{home}.{step[1]}"
        source = self._sources[step] = Source(expr, label, step, self._owner)
        ledger.adopt(value, source)


class Scopes:
    """Makes each function's scope once. Helpers from one module share their globals' guards."""

    def __init__(self, ledger: Ledger, root: FunctionType) -> None:
        self.root = Scope(ledger, root, is_root=True)
        self._by_function: dict[int, Scope] = {}
        self._by_globals: dict[tuple[int, int], Scope] = {}

    def of(self, ledger: Ledger, function: FunctionType) -> Scope:
        scope = self._by_function.get(id(function))
        if scope is None:
            scope = self._by_function[id(function)] = Scope(ledger, function, is_root=False)
        return scope

    def globals_of(self, ledger: Ledger, function: FunctionType) -> Scope:
        key = id(function.__globals__), id(_builtins_of(function))
        if key not in self._by_globals:
            self._by_globals[key] = self.of(ledger, function)
        return self._by_globals[key]
