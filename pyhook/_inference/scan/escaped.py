"""The outside objects that a scan has lost track of, and all that the code may do to them.

Any of them may be the value under any attribute read or operator that is not on a known path. So
each is guarded for every such name and special method, until nothing new turns up.
"""

import types
from collections.abc import Callable
from typing import Any

from pyhook import _core
from pyhook._inference import patterns, protocols
from pyhook._inference.analysis import Analysis
from pyhook._inference.patterns import AccessPattern
from pyhook._state import attributes, contents, objects
from pyhook._state.effects import EffectKind
from pyhook._state.objects import is_a
from pyhook._state.paths import Where
from pyhook._state.traits import ClassTraits, LibraryTraits, parts_of
from pyhook.guards._lookups import MISSING, class_lookup
from pyhook.guards._views import view_of

_MADE_BY_SYNTAX = (str, bytes, list, tuple, dict, set)
_METHODS = frozenset(
    name for cls in _MADE_BY_SYNTAX for name in vars(cls) if not name.startswith("__")
)


class EscapedObjects:
    def __init__(self, scanner: Analysis, call: Callable[[Any], None]) -> None:
        self._call = call  # It is told of each callable that the code may call.
        self._scanner = scanner
        self._seen: dict[int, object] = {}
        self._unopened: list[tuple[object, Where]] = []
        self._objects: list[list[Any]] = []  # each with how many of the names it is guarded for
        self._settled = 0, 0  # so many names have been read of so many of those
        self._classes: dict[int, list[Any]] = {}  # likewise for the special methods
        self._instances: list[object] = []  # those whose attributes are not all guarded
        self._unconstructed: list[tuple[type, Where]] = []
        self._names: dict[str, Where] = {}
        self._spelled: set[str] = set()  # names that the code itself uses
        self._protocols: dict[str, Where] = {}
        self._reads_whole = False
        self._has_template: Where | None = None
        self.reaches_classes = False  # The code can get from an instance to its class.
        self.has_mutable_container = False

    def add(self, value: object) -> None:
        if value is not MISSING and not objects.is_scalar(value) and id(value) not in self._seen:
            self._seen[id(value)] = value
            self._unopened.append((value, self._scanner.where))

    def add_class(self, cls: type) -> None:
        """The code may hold an instance of it."""
        if id(cls) not in self._classes and self._scanner.traits(cls).mutable:
            self._classes[id(cls)] = [cls, 0]
            self._scanner.guard_bases(cls)

    def add_name(self, name: str) -> None:
        if name in self._spelled:
            return
        scanner = self._scanner
        self._spelled.add(name)
        self._names.setdefault(name, scanner.where)
        self.add_protocols(protocols.ATTRIBUTES)
        self.reaches_classes |= name == "__class__"
        if name in attributes.BACK_DOORS:
            scanner.add_effect(EffectKind.READ, name, "leads to state that cannot be guarded")
        for cls in _MADE_BY_SYNTAX if name in _METHODS or name.startswith("__") else ():
            if is_a(method := class_lookup(cls, name), objects.C_METHODS):
                self._call(method)

    def add_protocols(self, wanted: protocols.Protocols | set[str]) -> None:
        self._scanner.makes_text |= "__repr__" in wanted
        for name in sorted(wanted - self._protocols.keys()):
            self._protocols[name] = self._scanner.where

    def add_access(self, access: AccessPattern) -> None:
        self.add_protocols(access.protocols)
        for name in sorted(access.names):
            self._names.setdefault(name, self._scanner.where)
        self._reads_whole |= access.attributes
        if access is patterns.TEMPLATE:
            self._has_template = self._scanner.where

    def check_tensor_attribute(self, owner: object, name: str) -> None:
        library = self._scanner.traits(type(owner)).library
        if library is not None and name in library.unguardable:
            place = self._scanner.track_constant(owner)
            if not place.is_input:
                subject = f"{place.label}.{name}"
                self._scanner.add_effect(EffectKind.READ, subject, "no snapshot covers")

    def run_bound(self, found: object) -> None:
        """Follows a method or a descriptor that a lookup found."""
        if is_a(found, (types.FunctionType, *objects.C_METHODS)):
            self._call(found)
        else:
            self.add(found)

    def advance(self) -> bool:
        """Does the work that is waiting. False if there was none."""
        scanner, progress = self._scanner, bool(self._unopened)
        while self._unopened:
            value, scanner.where = self._unopened.pop()
            self._open(value, scanner.traits(type(value)))
        while self._reads_whole and self._instances:
            self._read_whole(self._instances.pop())
        while self._unconstructed and "__call__" in self._protocols:
            cls, scanner.where = self._unconstructed.pop()
            self._call(cls)
            progress = True
        if self._has_template and self._classes:
            scanner.where = self._has_template
            scanner.unguardable("uses a format string that is computed, and may name any attribute")
        names, wanted = list(self._names.items()), list(self._protocols.items())
        # Along a linked list, each round finds one more object and no new name.
        done = self._settled[1] if self._settled[0] == len(names) else 0
        self._settled = len(names), len(self._objects)
        for entry in self._objects[done:]:
            for name, scanner.where in names[entry[1] :]:
                progress = True
                self._read(entry[0], name)
            entry[1] = len(names)
        for entry in list(self._classes.values()):
            for name, scanner.where in wanted[entry[1] :]:
                progress = True
                self._read_special(entry[0], name)
            entry[1] = len(wanted)
            if self.reaches_classes and not scanner.traits(entry[0]).library:
                for cls in filter(_core.is_python_class, objects.mro(entry[0])):
                    self.add(cls)
        return progress or bool(self._unopened)

    def _open(self, value: Any, traits: ClassTraits) -> None:
        scanner = self._scanner
        self.add_class(traits.cls)
        if traits.cls is not tuple and traits.cls is not list and traits.cls is not dict:
            self._objects.append([value, 0])
        if traits.library is not None:
            self._open_tensor(value, traits.library)
            return
        if traits.is_container and not traits.is_value:
            self.has_mutable_container |= not is_a(value, (tuple, frozenset))
            if not _core.all_plain(held := contents.read_items(scanner, value)):
                for item in held:
                    self.add(item)
        if traits.is_hidden:
            scanner.uses_hidden_state(scanner.track_constant(value))
        self.reaches_classes |= traits.base is classmethod
        for part in parts_of(value, traits):
            if not (traits.base is types.BuiltinFunctionType and is_a(part, types.ModuleType)):
                self.add(part)
        if traits.is_read_whole:
            self._read_whole(value)
        elif _core.is_python_class(traits.cls) and not is_a(value, type):
            self._instances.append(value)
        if is_a(value, type):
            self._open_class(value)
        elif traits.base is not object and callable(value) and not traits.is_container:
            self._call(value)

    def _open_class(self, cls: type) -> None:
        self.add_class(cls)
        self._read_special(cls, "__class_getitem__")
        if not issubclass(cls, type) or cls is type:  # A metaclass is only ever passed through.
            self._unconstructed.append((cls, self._scanner.where))

    def _open_tensor(self, tensor: object, library: LibraryTraits) -> None:
        scanner = self._scanner
        self.add_access(patterns.ARRAYS)
        scanner.guard_modes(library)
        place = scanner.track_constant(tensor)
        view = view_of(tensor)
        if view is not None and getattr(view.dtype, "hasobject", False):
            scanner.unguardable(f"uses {place.label}, an array of objects")
        if not place.is_input:
            contents.snapshot_tensor(scanner, place)

    def _read_whole(self, instance: object) -> None:
        for held in attributes.read_all(self._scanner, instance):
            self.add(held)

    def _read(self, owner: object, name: str) -> None:
        if name in self._spelled:
            self.check_tensor_attribute(owner, name)
        elif self._scanner.traits(type(owner)).library:
            return
        if name == "__class__" and not _core.is_python_class(type(owner)):
            return
        lookup = attributes.read(self._scanner, owner, name)
        self.add(lookup.value)
        for function in lookup.runs:
            self.run_bound(function)

    def _read_special(self, cls: type, name: str) -> None:
        found = self._scanner.class_attribute(cls, name)
        library = self._scanner.traits(cls).library
        if type(found) is types.FunctionType:
            if library is None or library.name not in objects.module_name(found):
                self._call(found)
        elif library is None and not is_a(found, objects.C_METHODS):
            self.add(found)
