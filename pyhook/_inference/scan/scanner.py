"""Guards from a scan of the bytecode. None of the program's code runs, and none of it is kept."""

import abc
import collections
import types
from typing import Any

from pyhook import _core
from pyhook import guards as g
from pyhook._call import Call
from pyhook._errors import CannotGuard
from pyhook._inference import protocols
from pyhook._inference.analysis import Analysis
from pyhook._inference.rule import UNKNOWN, RuleBook, RuleKind
from pyhook._inference.scan import summaries
from pyhook._inference.scan.escaped import EscapedObjects
from pyhook._inference.scan.inferred import ArgumentGuards, Inferred
from pyhook._inference.scan.summaries import AccessChain, Link, Summary, Use
from pyhook._state import attributes, contents, functions, objects
from pyhook._state.effects import Effect, EffectKind
from pyhook._state.objects import is_a
from pyhook._state.paths import Place
from pyhook._state.traits import parts_of
from pyhook.guards._lookups import MISSING

MAX_READS = 20_000
_READS_PER_FUNCTION = 20
_BY_NAME = frozenset(map(id, (getattr, hasattr, setattr, delattr)))
_ABSTRACT_CHECKS = {id(abc.ABCMeta.__instancecheck__), id(abc.ABCMeta.__subclasscheck__)}


def scan(call: Call, rules: RuleBook) -> Inferred:
    """Takes the state as it is now. A failure is kept for `Inferred.nodes` to raise."""
    scanner = None
    try:
        scanner = Scanner(call, rules)
        return scanner.scan()
    except CannotGuard as error:
        failure, holds_while = str(error), error.guards or ()
    except Exception as error:  # A guard has a limit of its own, or too little stack is left.
        failure, holds_while = f"cannot be scanned: {type(error).__name__}: {error}", ()
    return Inferred(scanner.reads if scanner else 0, failure=failure, fails_while=holds_while)


class Scanner(Analysis):
    def __init__(self, call: Call, rules: RuleBook) -> None:
        super().__init__(call, rules, MAX_READS)
        self._code = call.code
        self._arguments = call.parameters()
        self._tracked_arguments: set[str] = set()
        self._scopes = functions.Scopes(self, call.function)
        self._loose: list[ArgumentGuards] = []
        self._called: dict[int, object] = {}
        self._functions: collections.deque[types.FunctionType] = collections.deque()
        self._followed: list[tuple[str, AccessChain]] = []
        self._rebinds = False
        self._values: list[object] = []  # the constants and outside values that the code can hold
        self._escaped = EscapedObjects(self, self.call)

    def scan(self) -> Inferred:
        try:
            self._scan_code(self._code, self._scopes.root, self._scopes.root)
            while self._advance():
                pass
            for library in self.libraries_used():
                check = library.hidden_input
                if check and (reason := check(contents.leaves(self._values), False)):
                    self.where = self._code.co_filename, self._code.co_firstlineno
                    self.unguardable(reason)
            self.nodes += self.keep_apart(
                place
                for place in list(self.tracked.values())
                if not is_a(place.value, (tuple, types.MethodType, type, types.FunctionType))
            )
            return Inferred(self.reads, self.all_nodes(), self._loose)
        finally:
            del self._escaped  # The two would otherwise form a reference cycle.

    def _advance(self) -> bool:
        if self._functions:
            self._scan_helper(self._functions.popleft())
            return True
        if self._is_loosening_due():
            # After an assignment, a path may lead to any object that the code has held.
            followed, self._followed = self._followed, []
            for filename, path in followed:
                self.where = filename, path.line
                self._loosen(path)
        return self._escaped.advance() or bool(self._functions) or self._is_loosening_due()

    def _is_loosening_due(self) -> bool:
        return bool(self._followed) and (self._rebinds or self._escaped.has_mutable_container)

    def unguardable_while_missing(self, action: str, place: Place) -> None:
        absence = g.GuardNode(g.IdMatchGuard(MISSING), [place.expr], where=self.where)
        effect = Effect(EffectKind.OTHER, action, where=self.where)
        raise CannotGuard(str(effect), guards=[absence])

    def track(self, value: Any, place: Place) -> None:
        earlier = self.tracked.get(id(value))
        if not self.traits(type(value)).is_container or type(value) is tuple:
            self._values.append(value)
        if earlier and earlier.is_input and not place.is_input and self.traits(type(value)).library:
            contents.snapshot_tensor(self, earlier)  # The argument is also state.
        super().track(value, place)

    def guard_value(self, value: object, place: Place) -> None:
        self._values.append(value)
        if place.is_input:
            self._loose.append(ArgumentGuards.of_value(value, place))
        else:
            super().guard_value(value, place)

    def guard_tensor(self, tensor: object, place: Place) -> None:
        if place.is_input:
            self._loose.append(ArgumentGuards.of_tensor(tensor, place))
        else:
            super().guard_tensor(tensor, place)

    def _scan_helper(self, function: types.FunctionType) -> None:
        code = function.__code__
        self.where = code.co_filename, code.co_firstlineno
        self.charge(_READS_PER_FUNCTION)
        functions.read_field(self, function, "__code__")
        for default in functions.read_defaults(self, function):
            self._escaped.add(default)
        scopes = self._scopes
        self._scan_code(code, scopes.globals_of(self, function), scopes.of(self, function))

    def _scan_code(self, code: types.CodeType, home: functions.Scope, own: functions.Scope) -> None:
        summary = summaries.summary_of(code)
        self._values += summary.constants
        if summary.unguardable is not None:
            self.where = code.co_filename, summary.unguardable[1]
            self.unguardable(summary.unguardable[0])
        self._rebinds |= summary.rebinds or not summary.stored.isdisjoint(code.co_freevars)
        self._absorb(summary, code.co_filename)
        for path in summary.paths:
            self.where = code.co_filename, path.line
            kind, key = path.root
            is_tested_for = path.use is Use.TESTED_FOR
            if is_tested_for and home.read_global(self, "isinstance") is not isinstance:
                path = path._replace(use=Use.ESCAPES)
            if kind == "global":
                self._follow(home.read_global(self, key), path)
            elif kind == "cell":
                self._follow(own.read_cell(self, code.co_freevars.index(key)), path)
            elif kind == "import":
                self._follow(home.read_import(self, key[0], key[1], has_from_list=key[2]), path)
            elif own is self._scopes.root:
                self._follow(self._read_argument(key), path)
            else:
                self._loosen(path)

    def _read_argument(self, name: str) -> object:
        if name not in self._tracked_arguments:
            self._tracked_arguments.add(name)
            self.track(self._arguments[name], functions.parameter_place(name))
        return self._arguments[name]

    def _absorb(self, summary: Summary, filename: str) -> None:
        self._escaped.add_protocols(summary.protocols)
        for name, line in summary.names.items():
            self.where = filename, line
            self._escaped.add_name(name)

    def _loosen(self, path: AccessChain, taken: int = 0) -> None:
        rest = Summary()
        summaries.loosen_path(rest, path._replace(steps=path.steps[taken:]))
        self._absorb(rest, self.where[0])

    def _follow(self, value: Any, path: AccessChain) -> None:
        self._followed.append((self.where[0], path))
        for index, step in enumerate(path.steps):
            if value is MISSING:
                return
            is_callee = path.use is Use.CALLED and index == len(path.steps) - 1
            value = self._take_step(value, step, is_callee=is_callee)
            if value is MISSING:
                self._loosen(path, index + 1)
        if value is MISSING or path.use is Use.IDENTIFIED:
            return
        if path.use is not Use.CALLED:
            if path.use is Use.ESCAPES or type(value) is not type:
                self._escaped.add(value)
        elif id(value) in _BY_NAME and (name := (*path.constants, None, None)[1]) is not None:
            self._escaped.add_name(name)
            if value is setattr or value is delattr:
                self._rebinds = True
                self._escaped.add_protocols(protocols.ASSIGNMENT)
        elif value is type and len(path.constants) > 1:
            self.unguardable("defines a class")
        elif not path.constants and self.rule(value)[0].kind is RuleKind.QUERY:
            self._escaped.add(self.query(value, label=f"{objects.short_name(value)}()"))
        else:
            self.call(value)

    def _take_step(self, owner: Any, step: Link, *, is_callee: bool) -> Any:
        """The value, or MISSING if there is none or if code computes it."""
        kind, key = step
        if kind == "item":
            if type(owner) is dict:
                return contents.read_key(self, owner, key)
            if type(key) is int and (type(owner) is list or type(owner) is tuple):
                return contents.read_index(self, owner, key)
            self._escaped.add(owner)
            self._escaped.add_protocols(protocols.SUBSCRIPT)
            return MISSING
        self._escaped.check_tensor_attribute(owner, key)
        lookup = attributes.read(self, owner, key)
        library = self.traits(type(owner)).library
        if lookup.value is not MISSING or (library is not None and key in library.metadata):
            return lookup.value
        if type(owner) is types.ModuleType and lookup.is_called:
            self._check_lazy_module(owner, key, lookup.runs[0])
        for function in lookup.runs:
            self._escaped.run_bound(function)
            if lookup.is_called and self.rule(function)[0].kind is RuleKind.TRUSTED:
                self._escaped.add_name(key)  # It may pass the name on to an object that it holds.
        if is_callee and len(lookup.runs) == 1 and not lookup.is_called:
            rule = self.rule(lookup.runs[0])[0]
            self._rebinds |= rule.kind is RuleKind.STORES
            ignores_owner = rule.kind in (RuleKind.STORES, RuleKind.OUTPUT, RuleKind.TRUSTED)
            if ignores_owner and not rule.access.names:
                return MISSING
        if lookup.runs or library is not None:
            self._escaped.add(owner)
        return MISSING

    def _check_lazy_module(self, module: types.ModuleType, name: str, getter: object) -> None:
        """What a library's `__getattr__` gives, such as `numpy.random`, is not known yet."""
        if self.rule(getter)[0].kind is not RuleKind.FOLLOW:
            place = self.track_constant(module).children["attribute", name]
            self.unguardable_while_missing(f"reads {place.label}, which is not loaded", place)

    def call(self, callee: Any) -> None:
        """The code may call this with any object that it holds."""
        if id(callee) in self._called or objects.is_scalar(callee):
            return
        self._called[id(callee)] = callee
        traits = self.traits(type(callee))
        if traits.cls is types.FunctionType or is_a(callee, objects.C_METHODS):
            self._apply_rule(callee)
        elif traits.base is types.BuiltinFunctionType or traits.base is types.MethodWrapperType:
            function, receiver = objects.unbind(callee)
            self._apply_rule(function)
            for each in receiver:
                self._escaped.add(each)
        elif is_a(callee, type):
            self._construct(callee)
        elif parts_of(callee, traits) or traits.base is object:
            self._escaped.add(callee)
            self._escaped.add_protocols(protocols.CALL)
        else:
            self._apply_rule(callee)

    def _construct(self, cls: type) -> None:
        self._escaped.reaches_classes |= cls is type or cls is super
        if _core.is_python_class(cls):
            self._escaped.add(cls)
            self._escaped.add_class(cls)
            if self.traits(type(cls)).mutable:
                self._escaped.add_protocols(protocols.CALL)
            for name in sorted(protocols.CONSTRUCTION):
                found = self.class_attribute(cls, name)
                if is_a(found, (types.FunctionType, staticmethod)):
                    self._escaped.run_bound(found)
            if self.rule(cls)[0] is UNKNOWN:
                cls = objects.native_base(cls)
        self._apply_rule(cls)

    def _apply_rule(self, function: Any) -> None:
        rule, library = self.rule(function)
        slot = function.__name__ if type(function) is types.WrapperDescriptorType else None
        if rule.kind is RuleKind.FOLLOW:
            self._functions.append(function)
        elif slot in ("__setattr__", "__delattr__"):
            self._rebinds = True
        elif id(function) in _ABSTRACT_CHECKS:
            self.query(abc.get_cache_token, label="the registry of abstract classes")
        elif slot == "__getattribute__":
            self.add_effect(EffectKind.CALL, "__getattribute__ with a name that may be computed")
        elif rule is UNKNOWN and slot not in (None, "__call__"):
            return  # It is an operator of an escaped object, which is guarded already.
        elif rule.kind is RuleKind.EFFECT or rule.kind is RuleKind.QUERY:
            reason = rule.reason or "reads hidden state"
            self.add_effect(EffectKind.CALL, objects.dotted_name(function), reason)
        else:
            self.guard_modes(library)
            self._escaped.add_access(rule.access_of(function))
