"""Follows a running call from frame to frame, and guards what each instruction reads."""

from __future__ import annotations

import functools
import os
import site
import sysconfig
import types
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from pyhook import _core
from pyhook import guards as g
from pyhook._entry import parameter_names
from pyhook.guards._lookups import MISSING, class_lookup

from . import attributes, bytecode, calls, contents, exposure, functions, observing, plans, readings
from .ledger import Ledger
from .objects import is_a
from .rules import Kind, Library, Reading, Stop
from .sorts import parts_of
from .sources import Outside, Source, Where
from .writes import Writes

MAX_READS = 200_000
_MAX_EFFECTS = 100
_IS_FUNCTION = 0x01  # CO_OPTIMIZED, which a module or class body lacks


class Activation(NamedTuple):
    code: types.CodeType
    scope: functions.Scope  # for its globals
    plan: plans.Plan  # a copy of its own, from which instructions are struck off


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return ("<frozen ", *(folder + os.sep for folder in folders))


class Recorder(Ledger):
    def __init__(
        self, root: types.FunctionType, arguments: tuple[Any, ...], opaque: str | None,
        leave: Collection[str], leaves_operands: bool,
    ) -> None:  # fmt: skip
        code = root.__code__
        super().__init__(MAX_READS, (code.co_filename, code.co_firstlineno), opaque)
        self.effects: list[str] = []
        self.tensors: list[Outside] = []
        self.scalars: dict[str, Outside] = {}
        self.left: dict[str, Outside] = {}
        self.operands: dict[str, Outside] = {}
        self.writes = Writes()
        self.compared: dict[int, Source] = {}  # objects that the call tells apart by identity
        self.consumed: dict[int, set[Reading]] = {}  # code whose results go to unwatched code
        self.cells: dict[int, list[tuple[functions.Scope, int]]] = {}
        self.awaited: types.FunctionType | None = None  # called, and not yet started
        self._leave = leave
        self._leaves_operands = leaves_operands
        self._root = root
        self._unread_arguments = dict(zip(parameter_names(code), arguments, strict=True))
        self._scopes = functions.Scopes(self, root)
        self._snapshots: list[tuple[str, Where, Callable[[], bool]]] = []
        self._makers: dict[tuple[int, int], functions.Scope] = {}  # by nested code and globals
        self._activations: dict[object, Activation] = {}
        self._has_started = False
        self._instruction = 0
        self.activation = self._activate(code, self._scopes.root, plans.root_plan_of(code))
        self._root_activation = self.activation

    def run(self, function: Callable[[], Any]) -> Any:
        failures: list[object] = []
        self._has_started = False
        was_interpreting = _core.set_interpreting(True)
        try:
            with observing.events_on():
                return _core.observe(self._enter, self._step, MISSING, failures, function)
        finally:
            _core.set_interpreting(was_interpreting)
            self._finish(failures)

    def _finish(self, failures: list[object]) -> None:
        for failure in failures:
            if isinstance(failure, BaseException):
                failure.__traceback__ = None
            kind = "" if isinstance(failure, (str, Stop)) else f"{type(failure).__name__}: "
            self.doubt(
                f"{failure}"
                if isinstance(failure, Stop)
                else f"was not watched to its end: {kind}{failure}"
            )
        if not self._has_started and not failures:
            self.doubt("was not seen to run: it is a generator, or no monitoring tool id is free")
        self.attempt(lambda: self.writes.settle(self))
        for label, self.where, is_unchanged in self._snapshots:  # noqa: B020
            if not is_unchanged():
                self.doubt(f"writes {label}")

    def attempt(self, work: Callable[[], object]) -> None:
        """Does work that may go past the limit, which makes it an effect."""
        try:
            work()
        except Stop as stop:
            self.doubt(str(stop))

    def doubt(self, reason: str) -> None:
        effect = f"{reason} ({os.path.basename(self.where[0])}:{self.where[1]})"
        if len(self.effects) < _MAX_EFFECTS and effect not in self.effects:
            self.effects.append(effect)

    def overflow(self, reason: str) -> Exception:
        return Stop(reason)

    def _step(self, activation: Activation, payload: Any, operands: tuple[Any, ...]) -> None:
        handler, value, self.where, self._instruction = payload
        self.activation = activation
        handler(self, value, operands)

    def skip_this_instruction(self) -> None:
        """It can read nothing new when it runs again."""
        self.activation.plan[self._instruction] = None

    def _enter(
        self, function: types.FunctionType, code: types.CodeType, parameters: tuple[Any, ...],
        caller: Activation | bool | None, is_collecting: bool,
    ) -> object:  # fmt: skip
        """None skips this frame, and False its callees too. True is for those around the call."""
        activation: Activation | None
        self.awaited = None
        if caller is True:
            if function is not self._root:
                return True
            self._has_started = True
            activation = self._enter_root()
        elif id(function) not in self.outside and (
            maker := self._makers.get((id(code), id(function.__globals__)))
        ):
            activation = self._activations.get((id(code), maker)) or self._activate(code, maker)
            self._activations[id(code), maker] = activation
        elif not code.co_flags & _IS_FUNCTION or (
            is_collecting and id(function) not in self.outside
        ):
            return False  # an import or `exec`, which is an effect already; or a finaliser
        else:
            rule = self.rule(function)[0]
            if rule.kind is not Kind.WATCH and rule.kind is not Kind.SETTLED:
                if caller is not None:
                    calls.enter_unwatched(self, function, _unwrapped(code, parameters))
                return None if rule.kind is Kind.PURE or rule.kind is Kind.OPERATION else False
            is_library_code = code.co_filename.startswith(_installed_folders())
            if caller is None and is_library_code and id(code) not in self.consumed:
                return None  # a trusted library's own business
            activation = self._enter_outside(function, code, parameters)
        observing.show_instructions(code)
        return activation, activation.plan

    def _enter_root(self) -> Activation:
        code = self._root.__code__
        if not self.cells:
            self._note_cells(self._scopes.root)
        if "__class__" in code.co_freevars and code.co_argcount:
            self.read_argument(code.co_varnames[0])  # `super()` takes it from the frame
        return self._root_activation

    def _enter_outside(
        self, function: types.FunctionType, code: types.CodeType, parameters: tuple[Any, ...]
    ) -> Activation:
        if function.__code__ is not code:
            raise Stop(f"resumes {code.co_qualname}, whose code has been replaced")
        activation = self._activations.get(id(function))
        if activation is None or activation.code is not code:
            functions.read_field(self, function, "__code__")
            self._note_cells(self._scopes.of(self, function))
            activation = self._activate(code, self._scopes.globals_of(self, function))
            self._activations[id(function)] = activation
        if function.__defaults__ or function.__kwdefaults__:
            functions.read_used_defaults(self, function, _unwrapped(code, parameters))
        return activation

    def _activate(
        self, code: types.CodeType, scope: functions.Scope, plan: plans.Plan | None = None
    ) -> Activation:
        for nested in bytecode.nested_code(code):
            if nested.co_flags & _IS_FUNCTION:
                self._makers.setdefault((id(nested), id(scope.globals)), scope)
        return Activation(code, scope, list(plan or plans.plan_of(code)))

    def _note_cells(self, scope: functions.Scope) -> None:
        names = scope.function.__code__.co_freevars
        for index, cell in enumerate(scope.function.__closure__ or ()):
            self.cells.setdefault(id(cell), []).append((scope, index))
            if names[index] == "__class__":  # `super()` takes it from the frame
                scope.read_cell(self, index)

    def read_cell(self, cell: types.CellType) -> None:
        for scope, index in self.cells.get(id(cell), ()):
            scope.read_cell(self, index)

    def read_argument(self, name: str) -> None:
        if name in self._unread_arguments:
            value = self._unread_arguments.pop(name)
            self.adopt(value, functions.parameter_source(name))
            code = self._root.__code__
            if name not in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
                contents.read_items(self, value)  # the run has a tuple or dict of its own
                self.outside.pop(id(value), None)

    def guard_value(self, value: object, source: Source) -> None:
        if (type(value) is int or type(value) is float) and source.label not in self.scalars:
            self.scalars[source.label] = Outside.at(source)
            if source.label in self._leave:
                self.left[source.label] = self.scalars[source.label]
                self.require(g.TypeMatchGuard(type(value)), source.expr)
                return
        super().guard_value(value, source)

    def guard_tensor(self, tensor: object, source: Source) -> None:
        if self.is_opaque(self.sort(type(tensor)).library):
            self.spend()
            self.tensors.append(Outside.at(source))
        else:
            super().guard_tensor(tensor, source)

    def read_data(self, tensor: object, library: Library) -> None:
        if not self.is_opaque(library):
            self.guard_modes(library)
            source = self.outside.get(id(tensor))
            if source and source.is_input and self._leaves_operands:
                self.operands.setdefault(source.label, Outside.at(source))
            elif source and (is_unchanged := contents.snapshot_tensor(self, source)):
                self._snapshots.append((source.label, self.where, is_unchanged))

    def read_attribute(self, owner: object, name: str) -> None:
        library = self.sort(type(owner)).library
        if library is not None and not self.is_opaque(library) and name not in library.metadata:
            if name in library.unguardable:
                self.doubt(f"reads an array's {name}, which no snapshot covers")
            elif type(class_lookup(type(owner), name)) is types.GetSetDescriptorType:
                self.read_data(owner, library)
        self.follow(owner, attributes.read(self, owner, name))

    def follow(self, owner: object, lookup: attributes.Lookup) -> None:
        """A getter written in C, such as `property(attrgetter(...))`, starts no frame."""
        for getter in lookup.runs if lookup.is_called else ():
            cls = type(getter)
            is_descriptor = (
                _core.is_python_class(cls) and class_lookup(cls, "__get__") is not MISSING
            )
            if cls is not types.FunctionType and not is_descriptor:
                self.expose_all((getter, owner), readings.CALLBACKS)

    def write_attribute(self, owner: object, name: str, value: object) -> None:
        """A value of MISSING deletes the attribute."""
        deletes = value is MISSING
        setter = self.class_attribute(type(owner), "__delattr__" if deletes else "__setattr__")
        self.call(setter, (owner, name) if deletes else (owner, name, value), {})

    def call(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        calls.call(self, function, args, kwargs)

    def expose(self, value: object, reading: Reading) -> None:
        """Code that is not watched looks into `value` in this way."""
        exposure.expose(self, (value,), reading)

    def expose_all(self, values: Iterable[object], reading: Reading) -> None:
        exposure.expose(self, values, reading)

    def consume(self, function: object, reading: Reading) -> None:
        """Code that is not watched looks into what this function, or code, returns or yields."""
        code = function.__code__ if type(function) is types.FunctionType else function
        if type(code) is types.CodeType:
            self.consumed.setdefault(id(code), set()).add(reading)
        elif not is_a(function, types.BuiltinFunctionType) and function is not MISSING:
            for part in parts_of(function, self.sort(type(function))):
                self.consume(part, reading)


def _unwrapped(code: types.CodeType, parameters: tuple[Any, ...]) -> list[Any]:
    """By the time that a frame is shown, a parameter that closures use is in a cell."""
    if not code.co_cellvars:
        return list(parameters)
    return [
        functions.cell_contents(value)
        if name in code.co_cellvars and type(value) is types.CellType
        else value
        for name, value in zip(code.co_varnames, parameters, strict=False)
    ]
