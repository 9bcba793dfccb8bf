"""Follows a running call from frame to frame, and hands each instruction to its callback."""

import gc
import types
from collections.abc import Callable, Iterable
from typing import Any

from pyhook import _core
from pyhook._bytecode import decoding
from pyhook._call import Arguments, Call, Keywords
from pyhook._inference.patterns import AccessPattern
from pyhook._inference.record import calls, monitoring, opaque_reads, plans, writes
from pyhook._inference.record.recorder import Activation, Exemptions, Recorder
from pyhook._inference.rule import RuleBook, RuleKind, Stop
from pyhook._process.environment import is_installed
from pyhook._state import contents, functions, objects
from pyhook._state.effects import EffectKind
from pyhook._state.objects import is_a
from pyhook.guards._lookups import MISSING

_IS_FUNCTION = 0x01  # CO_OPTIMIZED, which a module or class body lacks
_UNFINISHED = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)
_NOT_LOOKED_INTO = (type, types.ModuleType, types.FrameType, types.CodeType)


class CallRecorder(Recorder):
    def __init__(self, call: Call, rules: RuleBook, exempt: Exemptions | None = None) -> None:
        super().__init__(call, rules, exempt or Exemptions())
        self._root = call.function
        self._scopes = functions.Scopes(self, call.function)
        self._makers: dict[tuple[int, int], functions.Scope] = {}  # by nested code and globals
        self._activations: dict[object, Activation] = {}
        self._has_started = False
        self._root_activation = self.activation = self._activate(
            call.code, self._scopes.root, plans.root_plan_of(call.code)
        )

    def call(self, function: object, args: Arguments, kwargs: Keywords) -> None:
        calls.call(self, function, args, kwargs)

    def read_all_opaque(self, values: Iterable[object], access: AccessPattern) -> None:
        opaque_reads.read(self, values, access)

    def guards(self) -> list[Any]:
        apart: list[Any] = []
        compared, written = self.compared.values(), self.written_owners.values()
        self._attempt(
            lambda: apart.extend(self.keep_apart(compared, may_be_replaced=bool(written)))
        )
        self._attempt(lambda: apart.extend(self.keep_unaliased(written)))
        return self.all_nodes() + apart

    def guard_result(self, result: object) -> None:
        """An outside object in a result that is kept is right only if it is that very object."""
        self._attempt(lambda: self._pin_outside_parts(result))

    def _pin_outside_parts(self, result: object) -> None:
        pending, seen = [result], {}
        while pending:
            value = pending.pop()
            if objects.is_scalar(value) or id(value) in seen or is_a(value, _NOT_LOOKED_INTO):
                continue
            seen[id(value)] = value
            if type(value) is tuple:
                pending += contents.read_items(self, value)
            elif id(value) in self.tracked:
                self.pin(self.tracked[id(value)])
            elif is_a(value, _UNFINISHED):
                self.unguardable("returns a generator or coroutine, which reads more as it runs")
            elif type(value) is types.FunctionType:
                pending += (value.__closure__, value.__defaults__, value.__kwdefaults__)
            else:
                pending += gc.get_referents(value)

    def run(self, function: Callable[[], Any]) -> Any:
        failures: list[object] = []
        self._has_started = False
        was_interpreting = _core.set_interpreting(True)
        try:
            with monitoring.events_on:
                return _core.observe(self._enter, self._step, MISSING, failures, function)
        finally:
            _core.set_interpreting(was_interpreting)
            self._finish(failures)

    def _finish(self, failures: list[object]) -> None:
        for failure in failures:
            if isinstance(failure, BaseException):
                failure.__traceback__ = None
            prefix = "" if isinstance(failure, Stop) else "was not recorded to its end: "
            name = "" if isinstance(failure, (str, Stop)) else f"{type(failure).__name__}: "
            self.unguardable(f"{prefix}{name}{failure}")
        if not self._has_started and not failures:
            causes = "it is a generator, or no monitoring tool id is free"
            self.unguardable(f"was not seen to run: {causes}")
        self._attempt(lambda: writes.settle(self))
        for label, self.where, is_unchanged in self._snapshots:  # noqa: B020
            if not is_unchanged():
                self.add_effect(EffectKind.WRITE, label)

    def _attempt(self, work: Callable[[], object]) -> None:
        """Does work that may go past the limit, which makes it an effect."""
        try:
            work()
        except Stop as stop:
            self.unguardable(str(stop))

    def _step(self, activation: Activation, payload: Any, operands: tuple[Any, ...]) -> Any:
        callback, value, self.where, self._instruction = payload
        self.activation = activation
        return callback(self, value, operands)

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
        elif id(function) not in self.tracked and (
            maker := self._makers.get((id(code), id(function.__globals__)))
        ):
            activation = self._activations.get((id(code), maker)) or self._activate(code, maker)
            self._activations[id(code), maker] = activation
        elif not code.co_flags & _IS_FUNCTION or (
            is_collecting and id(function) not in self.tracked
        ):
            return False  # An import or `exec` is an effect already; a finaliser is not the call's.
        else:
            rule = self.rule(function)[0]
            kind = rule.kind
            if kind is not RuleKind.FOLLOW and kind is not RuleKind.TRUSTED:
                if caller is not None:
                    calls.enter_unfollowed(self, function, _unwrapped(code, parameters))
                is_pure = kind is RuleKind.PURE or kind is RuleKind.OPERATION
                return None if is_pure or rule.calls_back else False
            is_library_code = is_installed(code.co_filename)
            if caller is None and is_library_code and id(code) not in self.consumed:
                return None  # The rule of the library function that called it covers it.
            if is_library_code and self._wraps_bookkeeping(function):
                return None
            activation = self._enter_outside(function, code, parameters)
        monitoring.show_instructions(code)
        return activation, activation.plan

    def _wraps_bookkeeping(self, function: types.FunctionType) -> bool:
        """A library may make such a hook for each call, so a guard on it would soon die."""
        wrapped = _core.own_attribute(function, "__wrapped__")
        if id(function) in self.tracked or type(wrapped) is not types.FunctionType:
            return False
        rule = self.rule(wrapped)[0]
        return rule.kind is RuleKind.IGNORE and rule.calls_back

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
        for nested in decoding.nested_code(code):
            if nested.co_flags & _IS_FUNCTION:
                self._makers.setdefault((id(nested), id(scope.globals)), scope)
        return Activation(code, scope, list(plan or plans.plan_of(code)))

    def _note_cells(self, scope: functions.Scope) -> None:
        names = scope.function.__code__.co_freevars
        for index, cell in enumerate(scope.function.__closure__ or ()):
            self.cells.setdefault(id(cell), []).append((scope, index))
            if names[index] == "__class__":  # `super()` takes it from the frame
                scope.read_cell(self, index)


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
