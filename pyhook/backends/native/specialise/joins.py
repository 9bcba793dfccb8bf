"""Merges states, where branches meet and at the headers of loops."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable
from itertools import compress

from ..ir.graph import EVERYTHING, Block, Op
from . import boxing, frames, merging, references
from .builder import Builder, are_numbers
from .shapes import owning, snapshot
from .state import CURRENT, EMPTY, UNSURE, State, join_held
from .values import (
    ITERATORS,
    MUTABLE,
    NULL,
    Boxed,
    Scalar,
    Union,
    Value,
    errors_in,
    is_virtual,
    options_of,
    walk,
)

Edge = tuple[Block, State]
Slot = tuple[int, int]  # the level of its frame, and its index


def _prepare(
    b: Builder, changing: Iterable[Slot], unbox: Iterable[Slot], real: Iterable[Slot]
) -> None:
    """Gives the values that get phis the forms in which they can be merged."""
    state = b.state
    for level, index in unbox:
        value = state.frames[level].slots[index]
        if are_numbers(value) and index in state.frames[level].script.opaque.variables:
            continue
        if type(value) is Boxed and are_numbers(value) and not b.has_failed("type"):
            state.frames[level].slots[index] = b.plain_number(value) or value
        elif type(value) is Boxed and value.checked is None and len(value.guesses) == 1:
            # The loop's stores would have to count references to one that might be an atom.
            cls = value.guesses[0].cls
            is_container = cls in (list, tuple) or (
                cls.__name__ == "ndarray" and value.guesses[0].detail
            )
            if is_container and (pointer := b.attempt(b.narrow, value, cls)):
                state.frames[level].slots[index] = Boxed(pointer, value.guesses, value.origins, cls)
    # Two phis would make two objects of one.
    slots = list(changing)
    while parts := [x for i, j in slots for x in boxing.identities_in(state.frames[i].slots[j])]:
        if not (shared := boxing.aliased(state, parts)):
            break
        boxing.escape(b, shared[0])
    for level, index in real:
        boxing.escape(b, state.frames[level].slots[index], kinds=MUTABLE)
    frames.settle(b)


def _hides_object(template: Value) -> bool:
    """Whether a virtual object would be one of several options, and so could be copied."""
    if type(template) is Union and (len(template.options) > 2 or NULL not in template.options):
        return bool(boxing.identities_in(template, MUTABLE))
    return any(map(_hides_object, template.children()))


def _input(pointer: Op, block: Block, place: int) -> Op:
    return pointer.args[place] if pointer.block is block and pointer.name == "phi" else pointer


def _differing(edges: list[Edge]) -> list[Slot]:
    return [
        (level, index)
        for level, frame in enumerate(edges[0][1].frames)
        for index in sorted(
            {
                index
                for _, other in edges[1:]
                for index, value in enumerate(other.frames[level].slots)
                if value is not frame.slots[index]
            }
        )
    ]


def _reconcile(b: Builder, edges: list[Edge]) -> None:
    """Making an object real on one edge changes its aliases too, so this takes some rounds."""
    changing: list[Slot] | None = None
    while True:
        earlier, changing = changing, _differing(edges)
        columns = {(i, j): [state.frames[i].slots[j] for _, state in edges] for i, j in changing}
        real = [
            slot
            for slot, values in columns.items()
            if any(boxing.identities_in(each, MUTABLE) for each in values)
            and _hides_object(functools.reduce(merging.join, values))
        ]
        if changing == earlier and not real:
            return
        unbox = [
            slot
            for slot, values in columns.items()
            if any(type(option) is Scalar for each in values for option in options_of(each))
        ]
        for place, (b.block, b.state) in enumerate(edges):
            b.before_effect(0)
            _prepare(b, changing, unbox, real)
            edges[place] = b.block, b.state


def merge(b: Builder, edges: list[Edge]) -> None:
    if len(edges) > 1:
        _reconcile(b, edges)
    b.block, b.state = edges[0]
    if len(edges) == 1:
        return
    joined, result = Block(), b.state.copy()
    for level, index in _differing(edges):
        ends = [(block, state.frames[level].slots[index]) for block, state in edges]
        result.frames[level].slots[index] = b.merge_values(ends, joined)
    for level, frame in enumerate(result.frames):
        others = [state.frames[level] for _, state in edges]
        frame.pushed = functools.reduce(join_held, (each.pushed for each in others))
        if any(each.activation is not frame.activation for each in others):
            frame.activation = None
        if any(each.held != frame.held for each in others):
            for index in range(len(frame.held)):
                if any(each.held[index] != frame.held[index] for each in others):
                    frame.held[index] = functools.reduce(
                        join_held, (f.holding(index) for f in others)
                    )
    if any(state.owned for _, state in edges):
        result.owned = {
            pointer: may_be_null
            for pointer, may_be_null in result.pointers().items()
            if any(references.owns(x, _input(pointer, joined, i)) for i, (_, x) in enumerate(edges))
        }
    for place, (b.block, state) in enumerate(edges):
        b.state = state
        references.conform(b, [(_input(k, joined, place), v) for k, v in result.owned.items()])
        b.jump(joined)
        result.has_temporaries |= state.has_temporaries
        result.loops = tuple(loop for loop in result.loops if loop in state.loops)
        if state.anchor is not result.anchor:
            result.anchor = None
        if state.memo is not result.memo:
            result.memo = {k: v for k, v in result.memo.items() if state.memo.get(k) is v}
    b.block, b.state = joined, result


class LoopTypes:
    """What a loop's back edges have brought to its header, in the passes so far."""

    def __init__(self) -> None:
        self.templates: dict[Slot, Value] = {}
        self.held: dict[Slot, int] = {}
        self.syncs = False
        self.runs_python = False
        self.allocates = False
        self.owns = False  # At its header, nothing is borrowed.
        self.real: dict[Slot, None] = {}  # These hold no virtual object that has an identity.


class OpenLoop:
    def __init__(
        self, b: Builder, types: LoopTypes, ranks: tuple[float, float], apart: Hashable
    ) -> None:
        """Enters the loop, at whose header the builder stands."""
        self.types, self.level, self.index = types, len(b.state.frames), b.frame.index
        self.ranks = ranks  # of its first and last step
        self.apart = apart  # from the other copies of a handler that it is in
        b.loops.append(self)
        if not types.templates:
            self._guess_changing(b)
        if types.syncs:
            syncing = set(b.task.syncing)
            frames.sync(b)
            b.task.syncing = syncing
            b.emit("barrier", "void", writes=EVERYTHING)
        self._prepare_entry(b)
        if types.runs_python:
            b.state.memo = {}
        state, preheader, self.header = b.state, Block(), Block()
        b.jump(preheader)
        b.block, entry = preheader, snapshot(state)
        self._varying: list[bool] = []  # for each word of the templates
        for slot, template in types.templates.items():
            slots = state.frames[slot[0]].slots
            template = types.templates[slot] = merging.join(template, slots[slot[1]])
            words = merging.flatten(b, slots[slot[1]], template)
            # The loop's own iterator stays with its sequences.
            is_own = slot == (self.level - 1, len(slots) - 1) and b.step.name == "FOR_ITER"
            is_fixed = is_own and not any(
                type(x) is Union or is_virtual(x, "suspended") for x in walk(template)
            )
            is_fixed = is_fixed and is_virtual(template, *ITERATORS)
            varying = [not (is_fixed and word[1]) for word in merging.layout(template)]
            self._varying += varying
            phis = (
                self.header.add(Op("phi", each.type, [each])) if varies else each
                for each, varies in zip(words, varying, strict=True)
            )
            slots[slot[1]] = merging.rebuild(template, phis.__next__)
        for (level, index), held in types.held.items():
            frame = state.frames[level]
            joined = join_held(frame.holding(index), held)
            is_null = index < len(frame.slots) and frame.slots[index] is NULL
            frame.held[index] = EMPTY if is_null and joined == CURRENT else joined
        types.owns |= any(references.owns(state, each.args[0]) for each in self.header.phis)
        owned = {k: v for k, v in state.pointers().items() if k in state.owned}
        if types.owns:
            owned.update(references.unkept(state, references.values_in(state)))
        inputs = [(_input(k, self.header, 0), v) for k, v in owned.items()]
        references.conform(b, inputs)
        preheader.entry = b.site, owning(entry, [each for each, _ in inputs])
        b.jump(self.header)
        b.block, state.anchor, state.owned = self.header, None, owned
        state.has_temporaries |= types.allocates
        state.loops = (*state.loops, self)
        self.state, self.templates = state.copy(), dict(types.templates)
        self.synced, self.owned = types.syncs, types.owns

    def _prepare_entry(self, b: Builder) -> None:
        """An object that is made real here changes its aliases, which then need no phis."""
        types, state = self.types, b.state
        for level, index in () if types.syncs else types.templates:
            frame = state.frames[level]
            is_variable = index < frame.script.variables
            # Otherwise each turn would have to look whether the real frame still holds it.
            if is_variable and frame.held[index] >= UNSURE and frame.slots[index].pointers:
                frame.held[index] = UNSURE
                state.displaced.append((level, index))
        while True:
            _prepare(b, types.templates, types.templates, types.real)
            hiding = [
                (level, index)
                for (level, index), template in types.templates.items()
                if _hides_object(merging.join(template, state.frames[level].slots[index]))
            ]
            if not hiding:
                return
            for level, index in hiding:
                types.real[level, index] = None
                boxing.escape(b, state.frames[level].slots[index], kinds=MUTABLE)
                types.templates[level, index] = state.frames[level].slots[index]

    def _guess_changing(self, b: Builder) -> None:
        frame, level = b.frame, self.level - 1
        steps = frame.script.steps[self.index : b.step.loop_end]
        indices = {step.argument for step in steps if step.name == "STORE_FAST"}
        for index in sorted(
            indices | ({len(frame.slots) - 1} if b.step.name == "FOR_ITER" else set())
        ):
            value = frame.slots[index]
            if type(value) is Boxed and are_numbers(value):
                _prepare(b, (), [(level, index)], ())
            self.types.templates[level, index] = frame.slots[index]

    def note(
        self, b: Builder, syncs: bool = False, runs_python: bool = False, allocates: bool = False
    ) -> None:
        types = self.types
        if syncs:
            b.task.syncing.add(types)
        if syncs > types.syncs or runs_python > types.runs_python or allocates > types.allocates:
            types.syncs |= syncs
            types.runs_python |= runs_python
            types.allocates |= allocates
            b.task.is_settled = False

    def _tell_outer_loops(self, b: Builder, slot: Slot, value: Value) -> None:
        """A variable that starts unbound would bring them this type too, one pass later each."""
        for loop in b.state.loops[:-1]:
            template = loop.types.templates.get(slot)
            if template is not None and NULL in options_of(template):
                loop.types.templates[slot] = merging.join(template, value)

    def close(self, b: Builder) -> None:
        """Takes a back edge, or notes why the header has to be built again."""
        _prepare(b, self.templates, self.templates, self.types.real)
        types = self.types
        fits = self.synced == types.syncs and self.owned == types.owns
        for level, (frame, first) in enumerate(zip(b.state.frames, self.state.frames, strict=True)):
            for index, (value, old) in enumerate(zip(frame.slots, first.slots, strict=True)):
                template = self.templates.get((level, index))
                if template is None and (value is old or (types.syncs and errors_in(old))):
                    continue
                if template is None or (
                    merging.signature(merging.join(template, value)) != merging.signature(template)
                ):
                    earlier = types.templates.get((level, index), value)
                    types.templates[level, index], fits = merging.join(earlier, value), False
                    if not boxing.identities_in(value, MUTABLE):
                        self._tell_outer_loops(b, (level, index), value)
            if self.synced == types.syncs and frame.held != first.held:
                for index in range(len(frame.held)):
                    held, assumed = frame.holding(index), first.holding(index)
                    if assumed != UNSURE and join_held(held, assumed) != assumed:
                        earlier_held = types.held.get((level, index), held)
                        types.held[level, index], fits = join_held(earlier_held, held), False
        if fits:
            words = [
                word
                for (level, index), template in self.templates.items()
                for word in merging.flatten(b, b.state.frames[level].slots[index], template)
            ]
            inputs = dict(zip(self.header.phis, compress(words, self._varying), strict=True))
            wanted = [(inputs.get(k, k), v) for k, v in self.state.owned.items()]
            if not self.owned and references.surplus(b.state, (each for each, _ in wanted)):
                types.owns, fits = True, False
        elif b.state.owned.keys() - self.state.owned.keys():
            types.owns = True  # The next pass would only find this out.
        if not fits:
            b.task.is_settled = False
            b.leave("leave")
            return
        references.conform(b, wanted)
        for phi, word in inputs.items():
            phi.args.append(word)
        b.jump(self.header)
