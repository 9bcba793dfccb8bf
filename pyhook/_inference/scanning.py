"""Guards from a scan of the bytecode. None of the program's code runs, and none of it is kept."""

from __future__ import annotations

import abc
import collections
import os
import types
from typing import TYPE_CHECKING, Any

from pyhook import _core
from pyhook import guards as g
from pyhook._entry import parameter_names
from pyhook.guards._lookups import MISSING

from . import attributes, contents, functions, objects, protocols, summaries
from .inferred import Inferred, Loose
from .ledger import Ledger
from .objects import is_a
from .pool import Pool
from .rules import UNKNOWN, Kind, Stop
from .sorts import parts_of
from .sources import Source, Step
from .summaries import Path, Summary, Use

if TYPE_CHECKING:
    from pyhook._frame import Frame

MAX_READS = 20_000
_READS_PER_FUNCTION = 20
_BY_NAME = frozenset(map(id, (getattr, hasattr, setattr, delattr)))
_ABSTRACT_CHECKS = frozenset(
    map(id, (abc.ABCMeta.__instancecheck__, abc.ABCMeta.__subclasscheck__))
)


def scan(frame: Frame) -> Inferred:
    """Takes the state as it is now. A failure is kept for `Inferred.nodes` to raise."""
    try:
        return Scanner(frame.function, frame.f_code, frame._arguments).scan()
    except Stop as stop:
        return Inferred(failure=stop.args[0], fails_while=stop.args[1:])
    except Exception as error:  # a guard's own limit, or too little stack left
        return Inferred(failure=f"cannot be scanned: {type(error).__name__}: {error}")


class Scanner(Ledger):
    def __init__(
        self, root: types.FunctionType, code: types.CodeType, arguments: tuple[Any, ...]
    ) -> None:
        super().__init__(MAX_READS, (code.co_filename, code.co_firstlineno))
        self._code = code
        self._arguments = dict(zip(parameter_names(code), arguments, strict=True))
        self._adopted: set[str] = set()
        self._scopes = functions.Scopes(self, root)
        self._loose: list[Loose] = []
        self._called: dict[int, object] = {}
        self._functions: collections.deque[types.FunctionType] = collections.deque()
        self._followed: list[tuple[str, Path]] = []
        self._rebinds = False
        self._values: list[object] = []  # the constants and outside values that the code can hold
        self._pool = Pool(self)

    def scan(self) -> Inferred:
        try:
            self._scan_code(self._code, self._scopes.root, self._scopes.root)
            while self._advance():
                pass
            for library in filter(self.uses, self.rules.libraries):
                check = library.hidden_input
                if check and (reason := check(contents.leaves(self._values), False)):
                    self.where = self._code.co_filename, self._code.co_firstlineno
                    self.doubt(reason)
            self.nodes += self.keep_apart(
                source
                for source in list(self.outside.values())
                if not is_a(source.value, (tuple, types.MethodType, type, types.FunctionType))
            )
            return Inferred(self.all_nodes(), self._loose)
        finally:
            del self._pool  # the two refer to each other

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
        return self._pool.advance() or bool(self._functions) or self._is_loosening_due()

    def _is_loosening_due(self) -> bool:
        return bool(self._followed) and (self._rebinds or self._pool.has_mutable_container)

    def doubt(self, reason: str) -> None:
        raise self.overflow(reason)

    def doubt_while_missing(self, reason: str, place: Source) -> None:
        absence = g.GuardNode(g.IdMatchGuard(MISSING), [place.expr], where=self.where)
        raise Stop(*self.overflow(reason).args, absence)

    def overflow(self, reason: str) -> Exception:
        return Stop(f"{reason} ({os.path.basename(self.where[0])}:{self.where[1]})")

    def adopt(self, value: Any, source: Source) -> None:
        earlier = self.outside.get(id(value))
        if not self.sort(type(value)).is_container or type(value) is tuple:
            self._values.append(value)
        if earlier and earlier.is_input and not source.is_input and self.sort(type(value)).library:
            contents.snapshot_tensor(self, earlier)  # the argument is also state
        super().adopt(value, source)

    def guard_value(self, value: object, source: Source) -> None:
        self._values.append(value)
        if source.is_input:
            self._loose.append(Loose.of_value(value, source))
        else:
            super().guard_value(value, source)

    def guard_tensor(self, tensor: object, source: Source) -> None:
        if source.is_input:
            self._loose.append(Loose.of_tensor(tensor, source))
        else:
            super().guard_tensor(tensor, source)

    def _scan_helper(self, function: types.FunctionType) -> None:
        code = function.__code__
        self.where = code.co_filename, code.co_firstlineno
        self.spend(_READS_PER_FUNCTION)
        functions.read_field(self, function, "__code__")
        for default in functions.read_defaults(self, function):
            self._pool.add(default)
        scopes = self._scopes
        self._scan_code(code, scopes.globals_of(self, function), scopes.of(self, function))

    def _scan_code(self, code: types.CodeType, home: functions.Scope, own: functions.Scope) -> None:
        summary = summaries.summary_of(code)
        self._values += summary.constants
        if summary.doubt is not None:
            self.where = code.co_filename, summary.doubt[1]
            self.doubt(summary.doubt[0])
        self._rebinds |= summary.rebinds or not summary.stored.isdisjoint(code.co_freevars)
        self._absorb(summary, code.co_filename)
        for path in summary.paths:
            self.where = code.co_filename, path.line
            kind, key = path.root
            if (
                path.use is Use.TESTED_FOR
                and home.read_global(self, "isinstance") is not isinstance
            ):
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
        if name not in self._adopted:
            self._adopted.add(name)
            self.adopt(self._arguments[name], functions.parameter_source(name))
        return self._arguments[name]

    def _absorb(self, summary: Summary, filename: str) -> None:
        self._pool.add_protocols(summary.protocols)
        for name, line in summary.names.items():
            self.where = filename, line
            self._pool.add_name(name)

    def _loosen(self, path: Path, taken: int = 0) -> None:
        rest = Summary()
        summaries.loosen_path(rest, path._replace(steps=path.steps[taken:]))
        self._absorb(rest, self.where[0])

    def _follow(self, value: Any, path: Path) -> None:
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
                self._pool.add(value)
        elif id(value) in _BY_NAME and (name := (*path.constants, None, None)[1]) is not None:
            self._pool.add_name(name)
            if value is setattr or value is delattr:
                self._rebinds = True
                self._pool.add_protocols(protocols.ASSIGNMENT)
        elif value is type and len(path.constants) > 1:
            self.doubt("defines a class")
        elif not path.constants and self.rule(value)[0].kind is Kind.QUERY:
            self._pool.add(self.query(value, label=f"{objects.short_name(value)}()"))
        else:
            self.call(value)

    def _take_step(self, owner: Any, step: Step, *, is_callee: bool) -> Any:
        """The value, or MISSING if there is none or if code computes it."""
        kind, key = step
        if kind == "item":
            if type(owner) is dict:
                return contents.read_key(self, owner, key)
            if type(key) is int and (type(owner) is list or type(owner) is tuple):
                return contents.read_index(self, owner, key)
            self._pool.add(owner)
            self._pool.add_protocols(protocols.SUBSCRIPT)
            return MISSING
        self.check_tensor_attribute(owner, key)
        lookup = attributes.read(self, owner, key)
        library = self.sort(type(owner)).library
        if lookup.value is not MISSING or (library is not None and key in library.metadata):
            return lookup.value
        if type(owner) is types.ModuleType and lookup.is_called:
            self._check_lazy_module(owner, key, lookup.runs[0])
        for function in lookup.runs:
            self.run_bound(function)
            if lookup.is_called and self.rule(function)[0].kind is Kind.SETTLED:
                self._pool.add_name(key)  # it may pass the name on to an object that it holds
        if is_callee and len(lookup.runs) == 1 and not lookup.is_called:
            rule = self.rule(lookup.runs[0])[0]
            self._rebinds |= rule.kind is Kind.STORES
            if rule.kind in (Kind.STORES, Kind.OUTPUT, Kind.SETTLED) and not rule.reading.names:
                return MISSING  # it does not look into its owner
        if lookup.runs or library is not None:
            self._pool.add(owner)
        return MISSING

    def _check_lazy_module(self, module: types.ModuleType, name: str, getter: object) -> None:
        """What a library's `__getattr__` gives, such as `numpy.random`, is not known yet."""
        if self.rule(getter)[0].kind is not Kind.WATCH:
            place = self.trust(module).children["attribute", name]
            self.doubt_while_missing(f"reads {place.label}, which is not loaded", place)

    def check_tensor_attribute(self, owner: object, name: str) -> None:
        library = self.sort(type(owner)).library
        if library is not None and name in library.unguardable and not self.trust(owner).is_input:
            self.doubt(f"reads {self.trust(owner).label}.{name}, which no snapshot covers")

    def run_bound(self, found: object) -> None:
        """Follows a method or a descriptor that a lookup found."""
        if is_a(found, (types.FunctionType, *objects.C_METHODS)):
            self.call(found)
        else:
            self._pool.add(found)

    def call(self, callee: Any) -> None:
        """The code may call this with any object that it holds."""
        if id(callee) in self._called or objects.is_scalar(callee):
            return
        self._called[id(callee)] = callee
        sort = self.sort(type(callee))
        if sort.cls is types.FunctionType or is_a(callee, objects.C_METHODS):
            self._apply_rule(callee)
        elif sort.base is types.BuiltinFunctionType or sort.base is types.MethodWrapperType:
            function, receiver = objects.unbind(callee)
            self._apply_rule(function)
            for each in receiver:
                self._pool.add(each)
        elif is_a(callee, type):
            self._construct(callee)
        elif parts_of(callee, sort) or sort.base is object:
            self._pool.add(callee)
            self._pool.add_protocols(protocols.CALL)
        else:
            self._apply_rule(callee)

    def _construct(self, cls: type) -> None:
        self._pool.reaches_classes |= cls is type or cls is super
        if _core.is_python_class(cls):
            self._pool.add(cls)
            self._pool.add_class(cls)
            self._pool.add_protocols(
                protocols.CALL if self.sort(type(cls)).mutable else protocols.NONE
            )
            for name in sorted(protocols.CONSTRUCTION):
                found = self.class_attribute(cls, name)
                if is_a(found, (types.FunctionType, staticmethod)):
                    self.run_bound(found)
            if self.rule(cls)[0] is UNKNOWN:
                cls = objects.native_base(cls)
        self._apply_rule(cls)

    def _apply_rule(self, function: Any) -> None:
        rule, library = self.rule(function)
        slot = function.__name__ if type(function) is types.WrapperDescriptorType else None
        if rule.kind is Kind.WATCH:
            self._functions.append(function)
        elif slot in ("__setattr__", "__delattr__"):
            self._rebinds = True
        elif id(function) in _ABSTRACT_CHECKS:
            self.query(abc.get_cache_token, label="the registry of abstract classes")
        elif slot == "__getattribute__":
            self.doubt("calls __getattribute__ with a name that may be computed")
        elif rule is UNKNOWN and slot not in (None, "__call__"):
            return  # an operator of an object that the pool has accepted
        elif rule.kind is Kind.EFFECT or rule.kind is Kind.QUERY:
            reason = rule.reason or "reads hidden state"
            self.doubt(f"calls {objects.dotted_name(function)}, which {reason}")
        else:
            self.guard_modes(library)
            self._pool.add_reading(rule.reading_of(function))
