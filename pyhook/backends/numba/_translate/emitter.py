"""Emits one function: control flow within an operation, conversions, and who owns what.

Operations borrow their operands, and their results are borrowed too. Whatever an operation makes
is put in a slot by `own`, so that a failure at any point can release everything.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from llvmlite import ir

from .. import _kinds as k
from .._abi import ABI
from .._blueprint import Location
from . import words
from .intervals import Precheck
from .program import Program
from .words import BIT, I32, WORD, WORDS, Part, Value

_SHARED_SCRATCH_WORDS = 48
WORKSPACE_WORDS = 512

Arm = tuple[Part | None, Callable[[], Value]]


class Unreachable(Exception):
    """Control does not get past the code that was just emitted."""


class Slot:
    """A place on the stack for a value of one kind. It starts out zeroed."""

    def __init__(self, emitter: Emitter, kind: k.Kind) -> None:
        self._emitter = emitter
        self._kind = kind
        self._cells = [emitter.variable(part) for part in words.zeroed(kind).parts]
        if words.holds_references(kind):
            emitter.owners.append(self)

    def load(self, builder: Any = None) -> Value:
        return Value(self._kind, tuple(map((builder or self._emitter.builder).load, self._cells)))

    def store(self, value: Value) -> None:
        for part, cell in zip(value.parts, self._cells, strict=True):
            self._emitter.builder.store(part, cell)

    def release(self) -> None:
        if words.holds_references(self._kind):
            self._emitter.release(self.load())
            self.store(words.zeroed(self._kind))


class Emitter:
    def __init__(self, program: Program, function: Any, location: Location) -> None:
        self.program = program
        self.location = location
        self.statement: Hashable = None  # tells the places that make lists apart
        self.precheck: Precheck | None = None  # set in the fast copy of a nest of loops
        self.owners: list[Slot] = []
        self.call, self.inputs = function.args[:2]
        self.depth: Part = WORD(0)
        self.prologue = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.effects = self.variable(WORD(0))
        self._start = self.builder.block
        self._failure = self.new_block()
        self._temporaries: list[Slot] = []
        self._scratch = self.prologue.alloca(WORD, _SHARED_SCRATCH_WORDS)
        self._workspace: Part = None

    def finish(self) -> None:
        self.prologue.branch(self._start)
        self.builder.position_at_end(self._failure)
        for slot in self.owners:
            self.release(slot.load())
        self.builder.ret(WORD(-1))

    def new_block(self) -> Any:
        return self.builder.append_basic_block()

    def variable(self, initial: Part) -> Part:
        cell = self.prologue.alloca(initial.type)
        self.prologue.store(initial, cell)
        return cell

    def scratch(self, count: int) -> Part:
        """Words that hold their contents only until the next operation."""
        shared = count <= _SHARED_SCRATCH_WORDS
        return self._scratch if shared else self.prologue.alloca(WORD, count)

    def workspace(self) -> Part:
        """Room for the items of a small array, within one operation."""
        self._workspace = self._workspace or self.prologue.alloca(WORD, WORKSPACE_WORDS)
        return self._workspace

    def external(
        self, name: str, result: Any, *arguments: Part, traits: Sequence[str] = ()
    ) -> Part:
        """Calls a function of the runtime, of the C library or of LLVM."""
        module = self.program.module
        function = module.globals.get(name)
        if function is None:
            signature = ir.FunctionType(result, [argument.type for argument in arguments])
            function = ir.Function(module, signature, name)
            for trait in ("nounwind", *traits):
                function.attributes.add(trait)
        return self.builder.call(function, arguments)

    def note_effects(self, bits: Part) -> None:
        self.builder.store(self.builder.or_(self.builder.load(self.effects), bits), self.effects)

    def note_irreversible(self, exposure: int = ABI.exposure_python) -> None:
        self.program.irreversible_at = max(self.program.irreversible_at, exposure)
        self.note_effects(WORD(ABI.effect_irreversible))

    def leave_if(self, condition: Part, target: Any) -> None:
        """A branch that is hardly ever taken."""
        onward = self.new_block()
        self.builder.cbranch(condition, target, onward).set_weights([1, 1 << 20])
        self.builder.position_at_end(onward)

    def fail_if(self, condition: Part) -> None:
        """For where the runtime has set an exception."""
        self.leave_if(condition, self._failure)

    def fail(self) -> None:
        self.builder.branch(self._failure)

    def succeed(self, status: Part) -> None:
        """`status` is a C++ bool."""
        self.fail_if(self.builder.not_(self.builder.trunc(status, BIT)))

    @contextlib.contextmanager
    def aside(self, block: Any) -> Iterator[None]:
        """Emits into `block`, and comes back."""
        current = self.builder.block
        self.builder.position_at_end(block)
        with contextlib.suppress(Unreachable):
            yield
        self.builder.position_at_end(current)

    @contextlib.contextmanager
    def rarely(self, condition: Part) -> Iterator[None]:
        block = self.new_block()
        self.leave_if(condition, block)
        onward = self.builder.block
        with self.aside(block):
            yield
            self.builder.branch(onward)

    def choose(self, *arms: Arm) -> Value:
        """The value of the first arm whose condition holds. The last has None for a condition."""
        ends = []
        for condition, emit in arms:
            if isinstance(condition, ir.Constant) and not condition.constant:
                continue
            taken = self.new_block()
            with self.aside(taken):
                ends.append((emit(), self.builder.block))
            if condition is None or isinstance(condition, ir.Constant):
                self.builder.branch(taken)
                break
            otherwise = self.new_block()
            self.builder.cbranch(condition, taken, otherwise)
            self.builder.position_at_end(otherwise)
        return self.merge(ends)

    def merge(self, ends: Sequence[tuple[Value, Any]]) -> Value:
        """Joins blocks, each of which has a value."""
        if not ends:
            raise Unreachable
        if len(ends) == 1:
            self.builder.position_at_end(ends[0][1])
            return ends[0][0]
        kind: k.Kind = k.NEVER
        for value, _ in ends:
            kind = self.program.join(kind, value.kind)
        joined = self.new_block()
        self.builder.position_at_end(joined)
        phis = tuple(map(self.builder.phi, words.part_types(kind)))
        for value, block in ends:
            with self.aside(block):
                for phi, part in zip(phis, self.convert(value, kind).parts, strict=True):
                    phi.add_incoming(part, self.builder.block)
                self.builder.branch(joined)
        return Value(kind, phis)

    def split(
        self, values: Sequence[Value], emit: Callable[..., Value], deep: bool = False
    ) -> Value:
        """`emit(*values)` for each option of each union; if `deep`, also of those in an index."""
        for index, value in enumerate(values):

            def replaced(new: Value, index: int = index) -> Value:
                return self.split([*values[:index], new, *values[index + 1 :]], emit, deep)

            if isinstance(value.kind, k.Union):
                return self._each_option(value, replaced)
            if deep and value.is_group("tuple", "slice") and _has_union(value.kind):
                tag = value.kind.tag
                return self.split(
                    value.items, lambda *items, tag=tag: replaced(words.group(tag, items)), deep
                )
        return emit(*values)

    def _each_option(self, union: Value, emit: Callable[[Value], Value]) -> Value:
        def arm(tag: int, kind: k.Kind) -> Arm:
            is_last = tag == len(union.kind.options) - 1
            condition = None if is_last else self.builder.icmp_signed("==", union.part, WORD(tag))
            return condition, lambda: emit(words.option_of(self.builder, union, kind))

        return self.choose(*(arm(*each) for each in enumerate(union.kind.options)))

    def convert(self, value: Value, kind: k.Kind) -> Value:
        """The same value as one of a wider kind."""
        if value.kind == kind:
            return value
        if isinstance(value.kind, k.Union):
            return self._each_option(value, lambda option: self.convert(option, kind))
        if isinstance(kind, k.Union):
            option = next(each for each in kind.options if k.family(each) == k.family(value.kind))
            return words.into_union(self.builder, self.convert(value, option), kind)
        if isinstance(kind, k.Group):
            items = map(self.convert, value.items, kind.items)
            return Value(kind, tuple(part for item in items for part in item.parts))
        return Value(kind, value.parts)

    def own(self, value: Value) -> Value:
        """Takes over new references, until the statement ends."""
        if words.holds_references(value.kind):
            self._temporaries.append(Slot(self, value.kind))
            self._temporaries[-1].store(value)
        return value

    def release_temporaries(self) -> None:
        for slot in self._temporaries:
            slot.release()

    def begin_statement(self, statement: Hashable, line: int) -> None:
        self._temporaries = []
        self.statement = statement
        self.location = self.program.scope.location = self.location._replace(line=line)

    def retain(self, value: Value) -> None:
        self._count(value, 1)

    def release(self, value: Value) -> None:
        self._count(value, -1)

    def _count(self, value: Value, change: int) -> Value:
        builder = self.builder
        if not words.holds_references(value.kind):
            pass
        elif isinstance(value.kind, k.Union):
            self._each_option(value, lambda option: self._count(option, change))
        elif isinstance(value.kind, k.Group):
            for item in value.items:
                self._count(item, change)
        elif isinstance(value.kind, k.Boxed):  # may be immortal, which only CPython can tell
            name = "pyhook_hold_object" if change > 0 else "pyhook_drop_object"
            self.external(name, ir.VoidType(), value.part)
        else:
            builder.call(_counter(self.program.module, type(value.kind), change), [value.part])
        return words.NONE


def _has_union(kind: k.Kind) -> bool:
    is_index = isinstance(kind, k.Group) and kind.tag in ("tuple", "slice")
    return isinstance(kind, k.Union) or (is_index and any(map(_has_union, k.children(kind))))


def _counter(module: Any, holder: type, change: int) -> Any:
    """The function that changes the count at the start of an array's owner, or of a list."""
    name = f"count.{holder.__name__}.{change}"
    if name in module.globals:
        return module.globals[name]
    signature = ir.FunctionType(ir.VoidType(), [WORD])
    function = ir.Function(module, signature, name)
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    builder = ir.IRBuilder(function.append_basic_block())
    (address,) = function.args
    with builder.if_then(builder.icmp_signed("!=", address, WORD(0)), likely=True):
        # CPython 3.14 keeps flags in the upper half of the count's word.
        pointer = builder.inttoptr(address, I32.as_pointer() if holder is k.Array else WORDS)
        count = words.mark(builder.load(pointer), "count")
        count.set_metadata("range", module.add_metadata([count.type(1), count.type(2**31 - 1)]))
        if change < 0:
            with builder.if_then(builder.icmp_signed("==", count, count.type(1)), likely=False):
                drop = "pyhook_drop_object" if holder is k.Array else "pyhook_drop_list"
                builder.call(
                    module.globals.get(drop) or ir.Function(module, signature, drop), [address]
                )
                builder.ret_void()
        words.mark(builder.store(builder.add(count, count.type(change)), pointer), "count")
    builder.ret_void()
    return function
