"""Guards on what a function brings with it: its code, defaults, globals, closure and imports."""

import sys
from types import CellType, FunctionType
from typing import Any, cast

from pyhook import guards as g
from pyhook._state import contents, objects
from pyhook._state.builder import GuardBuilder
from pyhook._state.effects import EffectKind
from pyhook._state.paths import Place, Step
from pyhook.guards._lookups import MISSING, CellExpr, FunctionExpr, GlobalOfExpr


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def parameter_place(name: str) -> Place:
    return Place(g.LocalVarExprNode(name), name, Step("argument", name))


def read_field(builder: GuardBuilder, function: FunctionType, name: str) -> Any:
    """Guards `__code__`, `__defaults__` or `__kwdefaults__`."""
    value = getattr(function, name)
    builder.track(value, builder.track_constant(function).at("field", name))
    return value


def read_defaults(builder: GuardBuilder, function: FunctionType) -> list[object]:
    """Guards all of its defaults, and gives them."""
    fields = (read_field(builder, function, name) for name in ("__defaults__", "__kwdefaults__"))
    held = [field for field in fields if field is not None]
    return [item for field in held for item in contents.read_items(builder, field)]


def read_used_defaults(builder: GuardBuilder, function: FunctionType, bound: list[object]) -> None:
    """A parameter that is not its default object was passed, so that default does not matter."""
    code = function.__code__
    if function.__defaults__ is not None:
        positional = reversed(bound[: code.co_argcount])
        pairs = zip(reversed(function.__defaults__), positional, strict=False)
        for back, (default, value) in enumerate(pairs, 1):
            if default is value:
                contents.read_index(builder, read_field(builder, function, "__defaults__"), -back)
    if function.__kwdefaults__ is not None:
        for index in range(code.co_argcount, code.co_argcount + code.co_kwonlyargcount):
            name = code.co_varnames[index]
            if dict.get(function.__kwdefaults__, name, MISSING) is bound[index]:
                contents.read_key(builder, read_field(builder, function, "__kwdefaults__"), name)


def read_module(builder: GuardBuilder, name: str) -> Any:
    modules = builder.track_constant(sys.modules, "sys.modules")
    module = contents.read_key(builder, sys.modules, name)
    if module is MISSING and (place := modules.children.get(("item", name))):
        builder.unguardable_while_missing(f"imports {name}, which is not loaded", place)
    elif module is MISSING:
        builder.unguardable(f"imports {name}, which is not loaded", EffectKind.READ)
    return module


class Scope:
    """The globals and the closure of one outside function.

    The function being called is reached through the frame and never by identity, because the
    closures of one code object may share entries.
    """

    def __init__(self, builder: GuardBuilder, function: FunctionType, *, is_root: bool) -> None:
        self.function = function
        self._owner = None if is_root else builder.track_constant(function)
        self._expr = FunctionExpr() if self._owner is None else self._owner.expr
        self.places: dict[Step, Place] = {}
        self.globals = function.__globals__
        self._builtins = cast(Any, function).__builtins__
        if type(self.globals) is not dict or type(self._builtins) is not dict:
            subject = f"{function.__qualname__}, whose globals are not a plain dict"
            builder.add_effect(EffectKind.CALL, subject)

    def read_global(self, builder: GuardBuilder, name: str) -> Any:
        value = dict.get(self.globals, name, MISSING)
        if value is MISSING and type(self._builtins) is dict:
            value = self._builtins.get(name, MISSING)
        step = Step("global", name)
        if step not in self.places and (id(self.globals), name) not in builder.written:
            plain = self._owner is None and value is not MISSING
            expr = g.GlobalVarExprNode(name) if plain else GlobalOfExpr(self._expr, name)
            self._track(builder, value, expr, step, objects.module_name(self.function))
        return value

    def read_cell(self, builder: GuardBuilder, index: int) -> Any:
        name = self.function.__code__.co_freevars[index]
        cell = (self.function.__closure__ or ())[index]
        value = cell_contents(cell)
        step = Step("cell", name)
        if step not in self.places and (id(cell), "") not in builder.written:
            plain = self._owner is None and value is not MISSING
            expr = g.LocalVarExprNode(name) if plain else CellExpr(self._expr, index, name)
            self._track(builder, value, expr, step, self.function.__qualname__)
        return value

    def read_namespace(self, builder: GuardBuilder) -> None:
        """Guards the dict that `globals()` gives."""
        if (step := Step("field", "__globals__")) not in self.places:
            expr = g.AttributeExprNode(self._expr, "__globals__")
            place = self.places[step] = Place(expr, "globals()", Step("object", self.globals))
            builder.track(self.globals, place)

    def read_import(
        self, builder: GuardBuilder, name: str, level: int, *, has_from_list: bool
    ) -> Any:
        """Guards the module that an import statement gives."""
        if level:
            package = self.read_global(builder, "__package__")
            base = package.rsplit(".", level - 1)[0] if type(package) is str else "?"
            name = f"{base}.{name}" if name else base
        module = read_module(builder, name)
        return module if has_from_list else read_module(builder, name.partition(".")[0])

    def _track(
        self, builder: GuardBuilder, value: object, expr: Any, step: Step, home: str
    ) -> None:
        label = step.key if self._owner is None else f"{home}.{step.key}"
        place = self.places[step] = Place(expr, label, step, self._owner)
        builder.track(value, place)


class Scopes:
    """Makes each function's scope once. Helpers from one module share their globals' guards."""

    def __init__(self, builder: GuardBuilder, root: FunctionType) -> None:
        self.root = Scope(builder, root, is_root=True)
        self._by_function: dict[int, Scope] = {}
        self._by_globals: dict[tuple[int, int], Scope] = {}

    def of(self, builder: GuardBuilder, function: FunctionType) -> Scope:
        scope = self._by_function.get(id(function))
        if scope is None:
            scope = self._by_function[id(function)] = Scope(builder, function, is_root=False)
        return scope

    def globals_of(self, builder: GuardBuilder, function: FunctionType) -> Scope:
        key = id(function.__globals__), id(cast(Any, function).__builtins__)
        if key not in self._by_globals:
            self._by_globals[key] = self.of(builder, function)
        return self._by_globals[key]
