"""What a recording has found so far, and how instructions and calls add to it."""

import abc
import types
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from pyhook import _core
from pyhook import guards as g
from pyhook._call import Arguments, Call, Keywords, variadic_names
from pyhook._inference import patterns
from pyhook._inference.analysis import Analysis
from pyhook._inference.patterns import AccessPattern
from pyhook._inference.record.stores import Store
from pyhook._inference.rule import RuleBook, Stop
from pyhook._state import attributes, contents, functions
from pyhook._state.effects import Effect, EffectKind, Write
from pyhook._state.objects import is_a
from pyhook._state.paths import Place, Where
from pyhook._state.traits import LibraryTraits, parts_of
from pyhook.guards._lookups import MISSING, class_lookup

MAX_READS = 200_000
_MAX_EFFECTS = 100

Substitute = Callable[[Any, Arguments], Callable[..., Any] | None]


class Activation(NamedTuple):
    code: types.CodeType
    scope: functions.Scope  # for its globals
    plan: list[Any]  # It is a copy, since instructions are removed from it.


class PendingWrite(NamedTuple):
    label: str
    where: Where
    current: Callable[[], Sequence[object]]
    on_entry: Sequence[object]
    guard: Callable[[], object]  # It guards the place, once that is as it was on entry.
    owner: Place | None
    # Given what is there now, the stores that lead to it; None if there are none.
    stores: Callable[[Sequence[object]], list[Store] | None] | None


class Exemptions(NamedTuple):
    """What a back end answers for itself, so that it gets no guards and makes no effects."""

    tensors_of: str = ""  # a library
    numbers: Collection[str] = ()  # by their labels
    operands: bool = False  # the data of arguments that are another library's arrays
    code_of: str = ""  # a package
    writes: bool = False  # those that plain stores can make again


class Recorder(Analysis, abc.ABC):
    activation: Activation  # of the frame that is running

    def __init__(self, call: Call, rules: RuleBook, exempt: Exemptions) -> None:
        super().__init__(call, rules, MAX_READS, exempt.tensors_of, exempt.code_of)
        self.effects: list[Effect] = []
        self.tensors: list[Place] = []
        self.numbers: dict[str, Place] = {}
        self.operands: dict[str, Place] = {}
        self.writes: dict[tuple[int, str], PendingWrite] = {}
        self.settled: list[Write] = []  # the last run's writes that are exempt
        self.written_owners: dict[int, Place] = {}  # of those that last
        # For each container that has only been appended to or stored into by key: those keys.
        self.blind_stores: dict[int, dict[object, None]] = {}
        self.takes_lock = False
        self.on_tensor: Callable[[Place], object] | None = None
        self.substitute: Substitute | None = None
        self.compared: dict[int, Place] = {}  # objects that the call tells apart by identity
        self.consumed: dict[int, set[AccessPattern]] = {}  # by the id of code; see `consume`
        self.cells: dict[int, list[tuple[functions.Scope, int]]] = {}
        self.seen: set[object] = set()  # what rules have guarded, and must not again
        self.awaited: types.FunctionType | None = None  # called, and not yet started
        self._call = call
        self.exempt = exempt
        self._unread_arguments = call.parameters()
        self._snapshots: list[tuple[str, Where, Callable[[], bool]]] = []
        self._instruction = 0

    def report(self, effect: Effect) -> None:
        if len(self.effects) < _MAX_EFFECTS and effect not in self.effects:
            self.effects.append(effect)

    def stop(self, action: str) -> None:
        raise Stop(action)

    def skip_this_instruction(self) -> None:
        """It can read nothing new when it runs again."""
        self.activation.plan[self._instruction] = None

    def read_cell(self, cell: types.CellType) -> None:
        for scope, index in self.cells.get(id(cell), ()):
            scope.read_cell(self, index)

    def read_argument(self, name: str) -> None:
        if name in self._unread_arguments:
            value = self._unread_arguments.pop(name)
            self.track(value, functions.parameter_place(name))
            if name in variadic_names(self._call.code):
                contents.read_items(self, value)  # The run has a tuple or dict of its own.
                self.tracked.pop(id(value), None)

    def guard_value(self, value: object, place: Place) -> None:
        if (type(value) is int or type(value) is float) and place.label not in self.numbers:
            self.numbers[place.label] = place
            if place.label in self.exempt.numbers:
                self.require(g.TypeMatchGuard(type(value)), place.expr)
                return
        super().guard_value(value, place)

    def guard_tensor(self, tensor: object, place: Place) -> None:
        if self.is_opaque(self.traits(type(tensor)).library):
            self.charge()
            self.tensors.append(place)
            if self.on_tensor is not None:
                self.on_tensor(place)
        else:
            super().guard_tensor(tensor, place)

    def read_data(self, tensor: object, library: LibraryTraits) -> None:
        if not self.is_opaque(library):
            self.guard_modes(library)
            place = self.tracked.get(id(tensor))
            if place and place.is_input and self.exempt.operands:
                self.operands.setdefault(place.label, place)
            elif place and (is_unchanged := contents.snapshot_tensor(self, place)):
                self._snapshots.append((place.label, self.where, is_unchanged))

    def read_attribute(self, owner: object, name: str) -> None:
        library = self.traits(type(owner)).library
        if library is not None and not self.is_opaque(library) and name not in library.metadata:
            if name in library.unguardable:
                self.add_effect(EffectKind.READ, f"an array's {name}", "no snapshot covers")
            elif type(class_lookup(type(owner), name)) is types.GetSetDescriptorType:
                self.read_data(owner, library)
        self.follow(owner, attributes.read(self, owner, name))

    def follow(self, owner: object, lookup: attributes.Lookup) -> None:
        """A getter written in C, such as `property(attrgetter(...))`, starts no frame."""
        for getter in lookup.runs if lookup.is_called else ():
            cls = type(getter)
            has_get = _core.is_python_class(cls) and class_lookup(cls, "__get__") is not MISSING
            if cls is not types.FunctionType and not has_get:
                self.read_all_opaque((getter, owner), patterns.CALLBACKS)

    def write_attribute(self, owner: object, name: str, value: object) -> None:
        """A value of MISSING deletes the attribute."""
        deletes = value is MISSING
        setter = self.class_attribute(type(owner), "__delattr__" if deletes else "__setattr__")
        self.call(setter, (owner, name) if deletes else (owner, name, value), {})

    @abc.abstractmethod
    def call(self, function: object, args: Arguments, kwargs: Keywords) -> None:
        """The recorded code is about to call this."""

    @abc.abstractmethod
    def read_all_opaque(self, values: Iterable[object], access: AccessPattern) -> None:
        """Code that is not followed looks into these values in this way."""

    def read_opaque(self, value: object, access: AccessPattern) -> None:
        self.read_all_opaque((value,), access)

    def consume(self, function: object, access: AccessPattern) -> None:
        """Code that is not followed looks into what this function, or code, returns or yields."""
        code = function.__code__ if type(function) is types.FunctionType else function
        if type(code) is types.CodeType:
            self.consumed.setdefault(id(code), set()).add(access)
        elif not is_a(function, types.BuiltinFunctionType) and function is not MISSING:
            for part in parts_of(function, self.traits(type(function))):
                self.consume(part, access)
