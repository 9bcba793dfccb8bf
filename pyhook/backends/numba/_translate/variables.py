"""The variables of one function. Each owns what it holds, in a slot for that name and kind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from pyhook.compiler import Refusal

from .. import _kinds as k
from . import elementwise, sites, vectors, words
from .emitter import Emitter, Slot
from .intervals import Interval, Intervals, Precheck
from .words import Value


def is_temporary(name: str) -> bool:
    return name.startswith("$")


def _holds(kind: k.Kind, *tags: str) -> bool:
    return any(isinstance(each, k.Group) and each.tag in tags for each in k.walk(kind))


def _references(value: Value) -> Iterator[Value]:
    if isinstance(value.kind, k.Group):
        for item in value.items:
            yield from _references(item)
    elif words.holds_references(value.kind):
        yield value


class Variables:
    def __init__(self, e: Emitter) -> None:
        self._e = e
        self._slots: dict[tuple[str, k.Kind], Slot] = {}
        self.kinds: dict[str, k.Kind] = {}
        self._values: dict[str, Value] = {}  # those that this block has at hand
        self._outliving: set[str] = set()
        self._intervals: Mapping[str, Intervals] = {}  # as the block starts

    def enter_block(
        self, kinds: Mapping[str, k.Kind], outliving: set[str], intervals: Mapping[str, Intervals]
    ) -> None:
        self.kinds, self._values, self._outliving = dict(kinds), {}, outliving
        self._intervals = intervals

    def intervals(self, name: str, precheck: Precheck) -> Intervals:
        if name in self._values:
            return precheck.of_value(self._values[name])
        return self._intervals.get(name, ())

    def exact_intervals(self, name: str, kind: k.Kind, precheck: Precheck) -> Intervals:
        """Those of a variable as a nest of loops starts."""
        parts = self._slot(name, kind).load(precheck.builder).parts
        return tuple(Interval(part, part) if part.type == words.WORD else None for part in parts)

    def _slot(self, name: str, kind: k.Kind) -> Slot:
        if (name, kind) not in self._slots:
            self._slots[name, kind] = Slot(self._e, kind)
        return self._slots[name, kind]

    def peek(self, name: str) -> Value:
        """As it is: perhaps unbound, perhaps a pending array expression."""
        if name not in self.kinds:
            return Value(k.UNBOUND)
        if name not in self._values:
            self._values[name] = self._slot(name, self.kinds[name]).load()
            if self._e.precheck:
                for pair in zip(
                    self._values[name].parts, self._intervals.get(name, ()), strict=False
                ):
                    self._e.precheck.note(*pair)
        return self._values[name]

    def read(self, name: str) -> Value:
        value = vectors.force(self._e, self.peek(name))
        if k.UNBOUND not in k.options(value.kind):
            return value

        def bound(option: Value) -> Value:
            if option.kind == k.UNBOUND:
                sites.give_up(self._e, f"the variable {name} has no value", UnboundLocalError)
            return option

        return self._e.split([value], bound)

    def assign(self, name: str, value: Value, dying: Iterable[str] = ()) -> None:
        """References that `value` shares with a dying variable just change hands."""
        # An iterator is copied like a value, so only the loop that it was made for may hold it.
        if _holds(value.kind, "iterator", "generator") and not (
            is_temporary(name) or name == "implicit0"
        ):
            raise Refusal("keeping an iterator in a variable cannot be compiled")
        gained = list(_references(value))
        lost: list[Value] = []
        for each in sorted(self.kinds.keys() & {name, *dying}):
            if words.holds_references(kind := self.kinds[each]):
                for reference in _references(self.peek(each)):
                    (gained.remove if reference in gained else lost.append)(reference)
                self._slot(each, kind).store(words.zeroed(kind))
            del self.kinds[each]
            self._values.pop(each, None)
        for reference in gained:
            self._e.retain(reference)
        for reference in lost:
            self._e.release(reference)
        self.replace(name, value)

    def replace(self, name: str, value: Value) -> None:
        """For a value that holds the same references as the old one."""
        self.kinds[name], self._values[name] = value.kind, value
        if name in self._outliving or words.holds_references(value.kind):
            self._slot(name, value.kind).store(value)

    def discard(self, names: Iterable[str]) -> None:
        for name in sorted(self.kinds.keys() & names):
            kind = self.kinds.pop(name)
            self._values.pop(name, None)
            if words.holds_references(kind):
                self._slot(name, kind).release()

    def force_pending(self, spare: str = "") -> None:
        """Works out the array expressions that wait in variables, before their operands change."""
        for name, kind in list(self.kinds.items()):
            if name != spare and _holds(kind, elementwise.TAG):
                self.assign(name, self.read(name))

    def hand_over(self, kinds: Mapping[str, k.Kind]) -> None:
        """Emits what leaves exactly these variables, in these kinds. This block's view stays."""
        saved = self.kinds, self._values, self._outliving
        self.kinds, self._values, self._outliving = dict(self.kinds), dict(self._values), set(kinds)
        self.discard(self.kinds.keys() - kinds.keys())
        for name, kind in kinds.items():
            if self.kinds.get(name) != kind:
                self.assign(name, self._e.convert(self.peek(name), kind))
        self.kinds, self._values, self._outliving = saved
