"""The call's writes to outside state. One is an effect only if it lasts."""

from __future__ import annotations

import _thread
import contextlib
import contextvars
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pyhook import guards as g
from pyhook.guards._lookups import MISSING, own_attribute

from . import attributes, contents, objects, readings
from .functions import Scope, cell_contents
from .objects import is_a
from .sources import Source, Where

if TYPE_CHECKING:
    from .recorder import Recorder


class _Write(NamedTuple):
    label: str
    where: Where
    current: Callable[[], Sequence[object]]
    on_entry: Sequence[object]
    guard: Callable[[], object]  # guards the place, once it is as it was on entry
    owner: Source | None


def _is_same(recorder: Recorder, old: object, new: object) -> bool:
    return old is new or (recorder.is_value(old) and g.ValueMatchGuard(old).check(new))


class Writes:
    def __init__(self) -> None:
        self._writes: dict[tuple[int, str], _Write] = {}

    def _note(
        self,
        recorder: Recorder,
        place: tuple[int, str],
        label: str,
        current: Callable[[], Sequence[object]],
        guard: Callable[[], object],
        owner: Source | None = None,
    ) -> None:
        if place not in self._writes:
            recorder.spend()
            recorder.written.add(place)
            self._writes[place] = _Write(label, recorder.where, current, current(), guard, owner)

    def global_name(self, recorder: Recorder, scope: Scope, name: str) -> None:
        namespace = scope.globals

        def guard() -> None:
            scope.read_namespace(recorder)  # a global, and not the builtin of the same name
            contents.read_key(recorder, namespace, name)

        place = id(namespace), name
        self._note(recorder, place, f"global {name}", lambda: [namespace.get(name, MISSING)], guard)

    def cell(self, recorder: Recorder, cell: types.CellType, name: str) -> None:
        self._note(
            recorder,
            (id(cell), ""),
            f"nonlocal {name}",
            lambda: [cell_contents(cell)],
            lambda: recorder.read_cell(cell),
        )

    def container(self, recorder: Recorder, container: Any) -> None:
        source = recorder.outside.get(id(container))
        if source is None or (id(container), "[]") in self._writes:
            return
        if not recorder.sort(type(container)).is_container:
            recorder.doubt(f"changes {source.label}")
            return
        if type(container) is list or type(container) is dict:
            source.on_entry = container.copy()  # guarded only if the call goes on to read it
        else:
            contents.read_items(recorder, container)
        self._note(
            recorder,
            (id(container), "[]"),
            source.label,
            lambda: contents.members(container),
            lambda: contents.read_items(recorder, container),
            source,
        )

    def context_variable(self, recorder: Recorder, variable: contextvars.ContextVar[Any]) -> None:
        if (source := recorder.outside.get(id(variable))) is not None:
            read_context_variable(recorder, variable)  # the token holds the earlier value
            place = id(variable), "value"
            self._note(recorder, place, source.label, lambda: [variable.get(MISSING)], lambda: None)

    def attribute(self, recorder: Recorder, owner: Any, name: str, value: object) -> None:
        """Follows `object.__setattr__`, or `__delattr__` if the value is MISSING."""
        source = recorder.source_of(owner)
        found = recorder.class_attribute(type(owner), name)
        is_descriptor = attributes.is_data_descriptor(recorder, found)
        if is_descriptor and not is_a(
            found, (types.MemberDescriptorType, types.GetSetDescriptorType)
        ):
            self._through_descriptor(recorder, found, owner, value)
        elif source is None:
            if name == "__dict__" and recorder.source_of(value) is not None:
                recorder.doubt("shares an outside dict as an object's attributes")
            elif type(found) is types.GetSetDescriptorType:
                recorder.expose(value, readings.MAPPING)
        elif type(found) is types.MemberDescriptorType:
            self._note(
                recorder,
                (id(owner), name),
                f"{source.label}.{name}",
                lambda: [attributes.field_value(found, owner)],
                lambda: attributes.read_field(recorder, found, owner, name),
                source,
            )
        elif is_descriptor or is_a(owner, type) or recorder.sort(type(owner)).is_hidden:
            recorder.written.add((id(owner), name))
            recorder.doubt(f"writes {source.label}.{name}")
        elif is_a(owner, _thread._local):
            self.container(recorder, attributes.thread_dict(recorder, source))
        else:
            self._note(
                recorder,
                (id(objects.storage_of(owner)), name),
                f"{source.label}.{name}",
                lambda: [own_attribute(owner, name)],
                lambda: attributes.read_own(recorder, owner, name),
                source,
            )

    def _through_descriptor(
        self, recorder: Recorder, descriptor: Any, owner: object, value: object
    ) -> None:
        deletes = value is MISSING
        setter = recorder.class_attribute(type(descriptor), "__delete__" if deletes else "__set__")
        if is_a(descriptor, property) and is_a(setter, objects.C_METHODS):
            setter = property.__dict__["fdel" if deletes else "fset"].__get__(descriptor)
            recorder.call(setter, (owner,) if deletes else (owner, value), {})
        elif type(setter) is not types.FunctionType and recorder.source_of(owner) is not None:
            recorder.doubt(f"writes through a {objects.class_name(type(descriptor))}")

    def settle(self, recorder: Recorder) -> None:
        """A write that was undone changed nothing, for as long as the place starts out so."""
        writes, self._writes = self._writes, {}
        undone = []
        for place, write in writes.items():
            recorder.where = write.where
            now = write.current()
            if len(now) == len(write.on_entry) and all(
                _is_same(recorder, old, new) for old, new in zip(write.on_entry, now, strict=True)
            ):
                recorder.written.discard(place)
                undone.append(write)
            else:
                recorder.doubt(f"writes {write.label}")
        for write in undone:
            recorder.where = write.where
            write.guard()
        # Through another name for the same object, the call would have seen what it wrote.
        written_types = {id(type(write.owner.value)) for write in undone if write.owner}
        for source in list(recorder.outside.values()) if written_types else ():
            if id(type(source.value)) in written_types:
                recorder.compared[id(source)] = source


def read_context_variable(recorder: Recorder, variable: contextvars.ContextVar[Any]) -> None:
    source = recorder.outside.get(id(variable))
    if source is None or (id(variable), "value") in recorder.written:
        return
    getter = contextvars.ContextVar.get
    if recorder.query(getter, variable, MISSING, label=f"{source.label}.get()") is MISSING:
        with contextlib.suppress(LookupError):
            if not recorder.is_value(default := variable.get()):
                recorder.trust(default, f"{source.label}.get()")
