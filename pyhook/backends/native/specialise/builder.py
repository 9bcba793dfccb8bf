"""What rules build with: checks, constants, and the ways from an object to an unboxed value."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from pyhook.compiler import MISSING

from .._runtime import OFFSETS
from ..frontend.steps import Step
from ..ir.emitter import Emitter, Operand
from ..ir.graph import ATOMS, STRUCTURE, Block, Check, FrameState, Function, Op
from ..ir.types import BOOL, FLOAT, INT, LONG, LONG_BITS, Number, number_type
from . import merging
from .guesses import (
    HEAP_TYPE,
    MAX_GUESSES,
    WIDE,
    Guess,
    distinct,
    guess_of,
    may_be_swapped,
    refined,
)
from .registry import Inline
from .shapes import owning, snapshot
from .state import Frame, State
from .task import Task
from .values import (
    Boxed,
    Deferred,
    Scalar,
    Union,
    Value,
    Virtual,
    number_guess,
    options_of,
    sole_guess,
)

CHANGED = "class", "namespace"  # The next compile assumes what is true by then.
NEVER_MARKED = ("raise", "poll", "after", "leave", "recursion", "unseen", "refill", *CHANGED)

# Keys of the state's memo: the array expressions that wait, and whether a store has met an error.
WAITING, LATE_WARNING = object(), object()

Change = Callable[[Value], Value]


class Unsupported(Exception):
    """The instruction gets its generic form."""


def _changed(result: Any, change: Change) -> Any:
    if type(result) is Inline:
        inner, arguments = (_changed(each, change) for each in (result.inner, result.arguments))
        return result._replace(inner=inner, arguments=arguments)
    if type(result) is list:
        return [_changed(each, change) for each in result]
    return change(result) if type(result) is Virtual else result


def _is_fixed(value: Value) -> bool:
    """Whether it is a constant from the table. A None may also come from a phi or a call."""
    is_constant = type(value) is Boxed and value.constant is not MISSING
    return is_constant and value.pointer.name == "object"  # type: ignore[attr-defined]


class Builder(Emitter):
    state: State

    def __init__(self, task: Task, function: Function) -> None:
        super().__init__(function.start)
        self.task, self.function = task, function
        self.run = self.leaf("run", "ptr")
        self.site: Any = None
        self.callee: Any = None
        self.expected: Sequence[Guess] = ()  # A rule's guess at the generic form's result.
        self.profiled: Sequence[Guess] = ()  # what the result that is being made was seen to be
        self.atoms: list[Value] = []  # the operands that have been found to be numbers
        self.calls: dict[Any, int] = {}  # the helpers that it calls natively, and their versions
        self.links: dict[Any, None] = {}  # the same, of those that earlier compiles have made
        self.scripts: set[Any] = set()  # that it has walked
        self.walks: list[Any] = []  # one for each frame, and then some that have ended
        self.inlined = 0  # steps
        self.insists = False  # It is too late for the generic form.
        self.reason = ""  # for the rest of a rule's checks, in place of their own
        self.extents: dict[Op, Any] = {}  # what the sizes of arrays are expected to be
        self.after_states: dict[Hashable, FrameState] = {}
        self.loops: list[Any] = []  # all that it has entered
        self.changes: list[Change] = []  # that the rule at hand has made to virtual objects

    def dismantle(self) -> None:
        self.function.dismantle()
        for each in (*self.loops, self):
            vars(each).clear()

    @property
    def frame(self) -> Frame:
        return self.state.frames[-1]

    @property
    def walk(self) -> Any:
        return self.walks[len(self.state.frames) - 1]

    @property
    def step(self) -> Step:
        frame = self.state.frames[-1]
        return frame.script.steps[frame.index]

    @property
    def operands(self) -> list[Value]:
        return self.frame.slots[len(self.frame.slots) - self.step.reads :]

    def profile(self, place: int = 0) -> tuple[Guess, ...]:
        """What one of this step's results has been seen to be."""
        return self.frame.script.profile.get((self.frame.index, place), ())

    @property
    def context(self) -> Hashable:
        """The site, and the calls that lead to it."""
        return self.site, *(frame.index for frame in self.state.frames[:-1])

    # Checks

    @property
    def is_unseen(self) -> bool:
        """Whether the profile says that this step does not run."""
        runs = self.task.runs(self.frame.script)
        return runs[0] > 0 and runs[self.frame.index] == 0

    def has_failed(self, reason: str) -> bool:
        return (self.site, reason) in self.task.feedback.failed

    def has_ever_failed(self, reason: str) -> bool:
        """Anywhere in this function. Otherwise each of several like steps could cost a compile."""
        return (self.site[0], reason) in self.task.feedback.failed

    def anchor(self) -> FrameState:
        state = self.state
        if state.anchor is None:
            state.anchor = snapshot(state)
        elif state.anchor.owned != state.owned:
            state.anchor = owning(state.anchor, state.owned)
        return state.anchor

    def exiting(self, op: Op, reason: str, origins: tuple[Hashable, ...] = ()) -> Op:
        reason = self.reason if self.reason and reason in ("key", "element") else reason
        if self.has_failed(reason) and not self.insists:
            raise Unsupported
        op.check, op.state = Check(self.site, reason, origins), self.anchor()
        return op

    def check(self, holds: Op, reason: str, about: Boxed | None = None) -> Op | None:
        if holds.known == 1:
            return None
        if holds.known == 0 and not self.insists and reason not in NEVER_MARKED:
            raise Unsupported
        witness = [about.pointer] if about else []
        op = self.emit("check", "void", holds, *witness)
        return self.exiting(op, reason, about.origins if about else ())

    def checked(self, name: str, left: Op, right: Operand, is_signed: bool = True) -> Op:
        """Integer "add", "sub" or "mul", which exits on overflow."""
        right = self.const(right, left.type)
        if left.known is not None and right.known is not None and left.type == "i64" and is_signed:
            exact = {"add": int.__add__, "sub": int.__sub__, "mul": int.__mul__}[name]
            if (folded := self.binary(name, left, right)).known == exact(left.known, right.known):
                return folded
        op = self.emit("checked", left.type, left, right, detail="us"[is_signed] + name)
        return self.exiting(op, "overflow")

    def present(self, pointer: Op, reason: str = "lookup") -> Op:
        return self.after(self.check(self.binary("icmp ne", pointer, 0), reason), pointer)

    def succeeded(self, status: Op, reason: str) -> None:
        """For a routine with an effect, which does nothing if it fails."""
        self.check(self.binary("icmp ne", status, 0), reason)
        self.state.anchor = None

    def position(self, index: Op, size: Op) -> Op:
        """A negative index counts from the end."""
        if index.known is not None and index.known < 0:
            index = self.binary("add", size, index)
            return self.after(self.check(self.binary("icmp sge", index, 0), "index"), index)
        return self.exiting(self.emit("position", "i64", index, size), "index")

    def leave(self, reason: str) -> None:
        end = Op("exit", "void", [])
        end.check, end.state = Check(self.site, reason), self.anchor()
        self.block.close(end)

    def before_effect(self, operands: int | None = None) -> None:
        """Works out the array expressions that wait under the operands."""
        operands = self.step.reads if operands is None else operands
        if (waiting := self.state.memo.get(WAITING)) is not None:
            waiting.finish(self, operands)
        slots = self.frame.slots
        for index in range(len(slots) - operands):
            if isinstance(value := slots[index], Deferred):
                slots[index] = value.force(self)

    def may_wait(self) -> bool:
        """Whether there are array expressions, and all of them can outlast their statement."""
        return WAITING in self.state.memo and not any(
            isinstance(each, Deferred) and not each.lasts for each in self.frame.slots
        )

    def attempt(self, rule: Callable[..., Any], /, *operands: Any, **named: Any) -> Any:
        """What the rule gives. If that is None, it has left no trace.

        A virtual object in the result may be from before the rule has allocated or changed it.
        """
        block, state, profiled = self.block, self.state, self.profiled
        outer_changes, self.changes = self.changes, []
        size, slots = len(block.ops), [each.slots for each in state.frames]
        slots[-1], facts = slots[-1][:], (state.anchor, state.memo, state.owned, state.has_freed)
        try:
            result = rule(*operands, **named)
        except Unsupported:
            result = None
        if result is None:
            del block.ops[size:]
            self.block, block.end, block.successors, self.atoms = block, None, [], []
            state.anchor, state.memo, state.owned, state.has_freed = facts
            self.profiled = profiled
            for frame, earlier in zip(state.frames, slots, strict=True):
                frame.slots = earlier
            self.changes = []
        for change in self.changes:
            result = _changed(result, change)
        self.changes = outer_changes + self.changes
        return result

    def as_changed(self, value: Value) -> Value:
        """An operand of the rule at hand, after that has allocated or changed virtual objects."""
        for change in self.changes:
            value = change(value)
        return value

    def first_of(self, rules: Iterable[Callable[..., Any]], *operands: Any) -> Any:
        """What the first rule that takes the operands gives, or None."""
        for rule in rules:
            if (result := self.attempt(rule, self, *operands)) is not None:
                return result
        return None

    def choose(self, condition: Op, then: Callable[[], Value], other: Callable[[], Value]) -> Value:
        """Neither branch may have an effect."""
        if condition.known is not None:
            return then() if condition.known else other()
        self.anchor()
        ends, memo = [], self.state.memo
        blocks = self.branch(condition)
        for self.block, make in zip(blocks, (then, other), strict=True):
            value = make()
            ends.append((self.block, value))
            self.state.memo = memo
        joined = Block()
        result = self.merge_values(ends, joined)
        for self.block, _ in ends:
            self.jump(joined)
        self.block = joined
        return result

    def merge_values(self, ends: Sequence[tuple[Block, Value]], joined: Block) -> Value:
        template = ends[0][1]
        for _, value in ends:
            template = merging.join(template, value)
        if all(value is template for _, value in ends):
            return template
        objects = {x.pointer.detail if _is_fixed(x) else None for _, x in ends}  # type: ignore[attr-defined]
        if len(objects) == 1 and None not in objects:
            return ends[0][1]
        rows = [merging.flatten(self, value, template) for self.block, value in ends]
        words = (
            column[0]
            if all(each is column[0] for each in column)
            else joined.add(Op("phi", column[0].type, list(column)))
            for column in zip(*rows, strict=True)
        )
        return merging.rebuild(template, words.__next__)

    # Constants

    def object(self, value: Any) -> Op:
        return self.leaf("object", "ptr", self.task.table.object(value))

    def name_cache(self, name: str, user: Hashable = None) -> Op:
        return self.leaf("table", "ptr", self.task.table.name_cache(sys.intern(name), user))

    def step_address(self, frame: Frame) -> Op:
        place = self.task.table.steps(frame.script), frame.index * OFFSETS["step.end"]
        return self.leaf("step", "ptr", place)

    def constant(self, value: Any) -> Value:
        number = number_type(type(value))
        is_wide = number is INT and abs(value) >= 2**63
        if is_wide and value.bit_length() <= LONG_BITS:
            return Scalar(LONG, *(self.const(value >> 64 * i) for i in range(3)), original=value)
        if number is not None and not is_wide and value == value:  # A NaN keeps its box.
            parts = (value.real, value.imag) if number.family == "c" else (value,)
            return Scalar(number, *(self.const(x, number.machine) for x in parts), original=value)
        if type(value) is slice:
            return Virtual("slice", *map(self.constant, (value.start, value.stop, value.step)))
        guesses = () if is_wide else (guess_of(value),)
        cls = type(value)
        checked = None if cls.__flags__ & HEAP_TYPE or may_be_swapped(cls) else cls
        boxed = Boxed(self.object(value), guesses, checked=checked, is_safe=True)
        boxed.constant = value
        return boxed

    def integer(self, part: Operand) -> Scalar:
        return Scalar(INT, self.const(part))

    def boolean(self, part: Op | bool) -> Scalar:
        return Scalar(BOOL, self.const(part, "i1"))

    # Objects

    def boxed(
        self, pointer: Op, guesses: Sequence[Guess], key: Hashable = None, is_safe: bool = False
    ) -> Boxed:
        origin = self.context, key
        learnt = self.task.feedback.seen.get(origin, ())
        if self.profiled:
            guesses = distinct(refined(guesses, self.profiled) + learnt)
        elif learnt:
            # With no guess at all, the profile of its uses says more than one exit does.
            is_profiled = self.task.runs(self.site[0])[0]
            guesses = guesses and distinct([*guesses, *learnt]) if is_profiled else learnt
        value = Boxed(pointer, tuple(guesses), (origin,), is_safe=is_safe)
        if len(guesses) > MAX_GUESSES:
            value.guesses, value.samples = (), value.guesses
        return value

    def rely_on(self, guess: Guess, by_value: bool = False) -> None:
        where = self.frame.script.code.co_filename, self.step.line
        self.task.outside.rely_on(guess, where, by_value)

    def type_of(self, pointer: Op, may_change: bool = False) -> Op:
        return self.load("ptr", pointer, "object.type", STRUCTURE * may_change)

    def has_class(self, pointer: Op, cls: type) -> Op:
        actual = self.type_of(pointer, may_be_swapped(cls))
        return self.binary("icmp eq", actual, self.object(cls))

    def narrow(self, value: Boxed, cls: type) -> Op:
        """The pointer, once the object is known to have exactly this class."""
        for guess in value.guesses:
            if guess.cls is cls:
                self.rely_on(guess)
        if value.checked is cls:
            return value.pointer
        return self.narrow_to_any(value, (cls,))

    def narrow_to_any(self, value: Boxed, classes: Sequence[type]) -> Op:
        known, pointer = self.state.memo.get(value.pointer.root, (None, None))
        if known is not None and set(map(id, known)) <= set(map(id, classes)):
            return pointer  # type: ignore[no-any-return]
        holds = self.any(*(self.has_class(value.pointer, each) for each in classes))
        pointer = self.after(self.check(holds, "type", value), value.pointer)
        if not any(map(number_type, classes)):
            self.remember(value.pointer.root, (tuple(classes), pointer))
        return pointer

    def remember(self, key: Hashable, fact: Any) -> Any:
        """It holds on this path, until Python code runs."""
        self.state.memo = {**self.state.memo, key: fact}
        return fact

    def identify(self, value: Boxed) -> Any:
        """The very object that was guessed."""
        if value.constant is not MISSING:
            return value.constant
        guess = sole_guess(value)
        if guess is None or guess.example is MISSING:
            raise Unsupported
        self.rely_on(guess)
        self.check(self.binary("icmp eq", value.pointer, self.object(guess.example)), "type", value)
        return guess.example

    def number(self, value: Value, reason: str = "overflow") -> Scalar:
        if type(value) is Scalar and value.type is LONG:
            sign = self.binary("ashr", value.part, 63)
            fits = self.all(*(self.binary("icmp eq", each, sign) for each in value.parts[1:]))
            self.check(fits, reason)
            return self.integer(value.part)
        return self.unboxed(value, number_guess(value), reason)

    def needs_long(self) -> bool:
        """Whether an int here has outgrown 64 bits, in code where none has outgrown a LONG."""
        return self.has_failed("overflow") and not self.task.has_huge_ints

    def unboxed(
        self, value: Value, number: Number | None = None, reason: str = "overflow"
    ) -> Scalar:
        """As `number`, but an int may be a LONG."""
        if type(value) is Scalar:
            return value
        if number is None and (number := number_guess(value)) is INT:
            example = getattr(sole_guess(value), "example", None)
            is_long = type(example) is int and 63 < example.bit_length() <= LONG_BITS
            number = LONG if is_long or self.needs_long() else INT
        if number is None or type(value) is not Boxed:
            raise Unsupported
        scalar = self._unbox(self.narrow(value, number.cls), number, reason)
        self.atoms.append(value)
        return scalar

    def _unbox(self, pointer: Op, number: Number, reason: str) -> Scalar:
        if number.family == "b":
            return Scalar(number, self.binary("icmp eq", pointer, self.object(number.cls(True))))
        is_short = self.task.runs(self.site[0])[0] and not self.has_ever_failed("digits")
        if number is INT and is_short and not self.has_failed("digits"):
            return self.integer(
                self.exiting(self.emit("unbox_int", "i64", pointer, detail="short"), "digits")
            )
        if number is INT:
            return Scalar(INT, self.exiting(self.emit("unbox_int", "i64", pointer), reason))
        if number is LONG:
            whole = self.call("unbox_long", "i128", pointer)
            self.check(self.binary("icmp ne", whole, -(2**127)), "long")
            parts = whole, self.binary("ashr", whole, 64), self.binary("ashr", whole, 127)
            return Scalar(LONG, *(self.cast("trunc", each, "i64") for each in parts))
        offsets = range(
            OFFSETS["object.end"], OFFSETS["object.end"] + number.size, number.bits // 8
        )
        return Scalar(number, *(self.load(number.machine, pointer, each) for each in offsets))

    def any_number(self, value: Boxed) -> Value:
        """A union, where it has been seen with several types."""

        def one_of(guesses: tuple[Guess, ...], pointer: Op) -> Value:
            def first() -> Value:
                checked = guesses[0].cls if guesses[1:] else None
                narrowed = self.here(pointer) if guesses[1:] else pointer
                return self.unboxed(Boxed(narrowed, guesses[:1], value.origins, checked))

            if not guesses[1:]:
                return first()
            test = self.has_class(pointer, guesses[0].cls)
            return self.choose(test, first, lambda: one_of(guesses[1:], self.here(pointer)))

        result = one_of(value.guesses, value.pointer)
        self.atoms.append(value)
        return result

    def without_identity(self, number: Value) -> Value:
        """Containers find a NaN by its identity, so only other numbers may change their boxes."""
        for tag, each in enumerate(options_of(number)):
            if type(each) is Scalar and each.type.family in "fc" and each.part.known is None:
                holds = self.binary("fcmp ord", each.part, each.parts[-1])
                if type(number) is Union:
                    holds = self.any(holds, self.binary("icmp ne", number.tag, tag))
                self.check(holds, "NaN")
        return number

    def plain_number(self, value: Boxed) -> Value | None:
        """It without its box, unless the function has met a NaN, which may come here too."""
        if self.has_ever_failed("NaN"):
            return None
        return self.attempt(lambda: self.without_identity(self.any_number(value)))  # type: ignore[no-any-return]

    def index(self, value: Value, reason: str = "overflow") -> Op:
        """An integer of any type but bool, as a machine word."""
        if type(value) is Union:
            *others, result = (self._index_in(value, each, reason) for each in value.options)
            for tag, word in enumerate(others):
                result = self.select(self.binary("icmp eq", value.tag, tag), word, result)
            return result
        number = number_guess(value)
        if number is None or number.family not in "iu":
            raise Unsupported
        part = self.number(value, reason).part
        word = self.cast("sext" if number.family == "i" else "zext", part, "i64")
        if (number.family, number.bits) == ("u", 64):
            self.check(self.binary("icmp sge", word, 0), "overflow")
        return word

    def _index_in(self, union: Union, option: Value, reason: str) -> Op:
        """An object's pointer is null under another tag, so only its own may lead to it."""
        if type(option) is not Boxed:
            return self.index(option, reason)

        def read() -> Value:
            fenced = Boxed(self.here(option.pointer), option.guesses, option.origins)
            return self.integer(self.index(fenced, reason))

        is_this = self.binary("icmp eq", union.tag, union.options.index(option))
        return self.index(self.choose(is_this, read, lambda: self.integer(0)))

    def small_int(self, value: Value) -> Op:
        """An exact `int` as a machine word, unless one here has been too large."""
        if number_guess(value) is not INT or self.has_failed("overflow"):
            raise Unsupported
        return self.index(value)

    def stored(
        self, read: Callable[[int], Op], guesses: Sequence[Guess], key: Hashable = None
    ) -> Value:
        """A value in a container, an attribute or a cell. `read` takes ATOMS if it may be one.

        A number is unboxed at once unless it is opaque, so stores of atoms seldom count references.
        """
        unknown = self.const(0, "ptr")
        # The profile of its uses will say more than one example of the container does.
        is_late = self.step.name == "CALL_FUNCTION_EX" and self.task.runs(self.site[0])[0]
        value = self.boxed(unknown, () if is_late else guesses, key)
        is_huge = self.has_failed("long") or (self.has_failed("overflow") and not self.needs_long())
        if self.has_failed("type") or is_huge or self.has_failed("NaN"):
            value.guesses = (WIDE,) * (is_huge and (WIDE in value.guesses or are_numbers(value)))
        if are_numbers(value):
            value.pointer = read(ATOMS)
            if self.frame.index in self.frame.script.opaque.steps:
                return value
            return self.without_identity(self.any_number(value))
        is_known = len(value.guesses) == 1 and WIDE not in value.guesses
        cls = value.guesses[0].cls if is_known else type(None)
        if cls is type(None):
            value.pointer = read(ATOMS)
        elif may_be_swapped(cls):
            value.pointer, value.is_safe = read(0), True
            value.pointer = self.narrow(value, cls)
        else:
            value.pointer = read(0)
            value.pointer, value.checked = self.narrow(value, cls), cls
        return value

    def real(self, part: Op) -> Scalar:
        return Scalar(FLOAT, part)


def are_numbers(value: Value) -> bool:
    guesses = value.guesses if type(value) is Boxed else ()
    return bool(guesses) and all(number_type(each.cls) for each in guesses)


def class_guess(value: Value) -> Any:
    guess = sole_guess(value)
    return guess and guess.cls
