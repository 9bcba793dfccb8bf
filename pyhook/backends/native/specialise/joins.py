"""Merges states, where branches meet and at the headers of loops."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable

from ..ir.graph import EVERYTHING, Block, Op
from . import frames, merging
from .builder import Builder, are_numbers
from .shapes import snapshot
from .state import CURRENT, EMPTY, UNSURE, State, join_held
from .values import NULL, Boxed, Scalar, Value, options_of

Edge = tuple[Block, State]
Slot = tuple[int, int]  # the level of its frame, and its index


def _prepare(b: Builder, changing: Iterable[Slot], unbox: Iterable[Slot]) -> None:
    """Gives the values that get phis the forms in which they can be merged."""
    state = b.state
    for level, index in unbox:
        value = state.frames[level].slots[index]
        if are_numbers(value) and not b.has_failed("type"):
            unboxed = b.attempt(lambda each: b.without_identity(b.unboxed(each)), value)
            state.frames[level].slots[index] = unboxed or value
        elif type(value) is Boxed and value.checked is None and len(value.guesses) == 1:
            # One that might be an atom would keep the loop's stores generic.
            cls = value.guesses[0].cls
            is_container = cls in (list, tuple) or (
                cls.__name__ == "ndarray" and value.guesses[0].detail
            )
            if is_container and (pointer := b.attempt(b.narrow, value, cls)):
                state.frames[level].slots[index] = Boxed(pointer, value.guesses, value.origins, cls)
    views = [
        view for level, i in changing for view in frames.views_in(state.frames[level].slots[i])
    ]
    if views:  # Two phis would make two views of one.
        counts = collections.Counter(v for _, _, value in state for v in frames.views_in(value))
        for view in dict.fromkeys(views):
            if counts[view] > 1:
                frames.materialise(b, view)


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


def merge(b: Builder, edges: list[Edge]) -> None:
    if len(edges) > 1:
        changing = _differing(edges)
        unbox = [
            (level, index)
            for level, index in changing
            if any(
                type(option) is Scalar
                for _, state in edges
                for option in options_of(state.frames[level].slots[index])
            )
        ]
        for place, (b.block, b.state) in enumerate(edges):
            b.before_effect(0)
            _prepare(b, changing, unbox)
            edges[place] = b.block, b.state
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
    for b.block, state in edges:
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
        self.allocates = False


class OpenLoop:
    def __init__(self, b: Builder, types: LoopTypes) -> None:
        """Enters the loop, at whose header the builder stands."""
        self.types, self.level, self.index = types, len(b.state.frames), b.frame.index
        self.end = b.step.loop_end
        if not types.templates:
            self._guess_changing(b)
        if types.syncs:
            syncing = set(b.task.syncing)
            frames.sync(b)
            b.task.syncing = syncing
            b.emit("barrier", "void", writes=EVERYTHING)
        _prepare(b, types.templates, types.templates)
        state, preheader, self.header = b.state, Block(), Block()
        b.jump(preheader)
        b.block = preheader
        preheader.entry = b.site, snapshot(state)
        for slot, template in types.templates.items():
            slots = state.frames[slot[0]].slots
            template = types.templates[slot] = merging.join(template, slots[slot[1]])
            words = merging.flatten(b, slots[slot[1]], template)
            phis = (self.header.add(Op("phi", each.type, [each])) for each in words)
            slots[slot[1]] = merging.rebuild(template, phis.__next__)
        for (level, index), held in types.held.items():
            frame = state.frames[level]
            joined = join_held(frame.holding(index), held)
            is_null = index < len(frame.slots) and frame.slots[index] is NULL
            frame.held[index] = EMPTY if is_null and joined == CURRENT else joined
        b.jump(self.header)
        b.block, state.anchor = self.header, None
        state.has_temporaries |= types.allocates
        state.loops = (*state.loops, self)
        self.state, self.templates = state.copy(), dict(types.templates)
        self.synced = types.syncs

    def _guess_changing(self, b: Builder) -> None:
        frame, level = b.frame, self.level - 1
        steps = frame.script.steps[self.index : self.end]
        indices = {step.argument for step in steps if step.name == "STORE_FAST"}
        for index in sorted(
            indices | ({len(frame.slots) - 1} if b.step.name == "FOR_ITER" else set())
        ):
            value = frame.slots[index]
            if type(value) is Boxed and are_numbers(value):
                _prepare(b, (), [(level, index)])
            self.types.templates[level, index] = frame.slots[index]

    def note(self, b: Builder, syncs: bool = False, allocates: bool = False) -> None:
        if syncs:
            b.task.syncing.add(self.types)
        if syncs > self.types.syncs or allocates > self.types.allocates:
            self.types.syncs |= syncs
            self.types.allocates |= allocates
            b.task.is_settled = False

    def _tell_outer_loops(self, b: Builder, slot: Slot, value: Value) -> None:
        """A variable that starts unbound would bring them this type too, one pass later each."""
        for loop in b.state.loops[:-1]:
            template = loop.types.templates.get(slot)
            if template is not None and NULL in options_of(template):
                loop.types.templates[slot] = merging.join(template, value)

    def close(self, b: Builder) -> None:
        """Takes a back edge, or notes why the header has to be built again."""
        _prepare(b, self.templates, self.templates)
        types, fits = self.types, self.synced == self.types.syncs
        for level, (frame, first) in enumerate(zip(b.state.frames, self.state.frames, strict=True)):
            for index, (value, old) in enumerate(zip(frame.slots, first.slots, strict=True)):
                template = self.templates.get((level, index))
                if template is None and value is old:
                    continue
                if template is None or (
                    merging.signature(merging.join(template, value)) != merging.signature(template)
                ):
                    earlier = types.templates.get((level, index), value)
                    types.templates[level, index], fits = merging.join(earlier, value), False
                    self._tell_outer_loops(b, (level, index), value)
            if self.synced == types.syncs and frame.held != first.held:
                for index in range(len(frame.held)):
                    held, assumed = frame.holding(index), first.holding(index)
                    if assumed != UNSURE and join_held(held, assumed) != assumed:
                        earlier_held = types.held.get((level, index), held)
                        types.held[level, index], fits = join_held(earlier_held, held), False
        if not fits:
            b.task.is_settled = False
            b.leave("leave")
            return
        words = [
            word
            for (level, index), template in self.templates.items()
            for word in merging.flatten(b, b.state.frames[level].slots[index], template)
        ]
        for phi, word in zip(self.header.phis, words, strict=True):
            phi.args.append(word)
        b.jump(self.header)
