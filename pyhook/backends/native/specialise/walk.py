"""Walks a script in order, with the states that reach each step."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Sequence
from typing import Any

from .._runtime import ENDED, SKIPPED
from ..frontend.steps import CALLABLE_FIRST
from ..ir.graph import EVERYTHING, FRAMES, Op
from . import (
    boxing,
    catching,
    frames,
    generators,
    helpers,
    iteration,
    joins,
    lazy_frames,
    liveness,
    references,
    sizes,
    splitting,
)
from .builder import Builder
from .moves import MOVES
from .profiles import as_seen, is_better_as_exit, would_raise
from .registry import INSTRUCTIONS, LEAVE, TAKE_DEFERRED, Inline, Raised
from .state import CURRENT, EMPTY, Frame, State
from .values import (
    NULL,
    Boxed,
    Deferred,
    Union,
    Value,
    errors_in,
    has_iterator,
)

Key = tuple[float, int]  # a step's turn in the walk, and minus its index
_MOST_GENERIC_STEPS = 12  # in a helper that is inlined again
_OBSERVED = splitting.ON_OBJECTS | {
    "CALL", "CALL_FUNCTION_EX", "FOR_ITER", "STORE_ATTR", "CONTAINS_OP", "JUMP_IF",
}  # fmt: skip
# An array expression may wait on the stack during these.
_PATIENT = splitting.ARITHMETIC | {
    "NOP", "LOAD_FAST", "LOAD_CONST", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD",
    "PUSH_NULL", "BINARY_SUBSCR", "STORE_SUBSCR", "BUILD_SLICE", "BUILD_TUPLE", "CALL",
}  # fmt: skip
# And during these, if it lasts.
_BETWEEN_STATEMENTS = {"STORE_FAST", "POP_TOP", "COPY", "SWAP", "UNPACK_SEQUENCE", "RETURN_VALUE"}
_LOADS = {"LOAD_ATTR", "LOAD_DEREF", "LOAD_GLOBAL", "BINARY_SUBSCR", "BINARY_OP", "CALL"}
# These are run again, on the truth or the list that a call in their place has given.
_REPEATED = "JUMP_IF", "UNPACK_SEQUENCE"
_NOT_PATIENT_OPERANDS = {"BUILD_SLICE", "BUILD_TUPLE"}


def _marks(b: Builder) -> Hashable:
    """A stand-in's caller knows these only as constants, so they must not be merged with items."""
    slots = () if b.frame.script.is_counted else b.frame.slots
    held = (getattr(each, "constant", None) for each in slots)
    return tuple((i, x) for i, x in enumerate(held) if x is ENDED or x is SKIPPED)


class Walk:
    """Over one frame. An inlined helper gets a walk of its own."""

    def __init__(self, b: Builder, path: tuple[Hashable, ...] = ()) -> None:
        self.b, self._path = b, path
        self._script, self.level = b.frame.script, len(b.state.frames)
        b.scripts.add(self._script)
        b.walks[self.level - 1 :] = [self]
        # One that begins in a handler takes the steps as they lie, and catches nothing.
        self.catches = b.step.rank == b.frame.index
        self._edges: dict[Key, dict[Hashable, list[joins.Edge]]] = {}
        self._queue: list[Key] = []
        self.returns: list[tuple[Any, State, Value]] = []
        self.yields: list[tuple[Any, State, Value]] = []

    def run(self, inner: Inline | None = None) -> None:
        b = self.b
        if inner is None:
            self.run_from([(b.block, b.state)])
        else:
            self._index = b.frame.index
            b.site = self._script, self._index
            self.inline(inner)
            self._drain()

    def run_from(self, starts: list[joins.Edge]) -> None:
        """The ways from all these are merged where they meet, so no step is copied for each."""
        b, self._index = self.b, -1
        for b.block, b.state in starts:
            self.go_to(b.frame.index)
        self._drain()

    def _add_edges(self, key: Key, apart: Hashable, edges: list[joins.Edge]) -> None:
        if key not in self._edges:
            heapq.heappush(self._queue, key)
        self._edges.setdefault(key, {}).setdefault(apart, []).extend(edges)

    def _drain(self) -> None:
        b = self.b
        while self._queue:
            key = heapq.heappop(self._queue)
            waiting, end = self._edges.pop(key), self._script.steps[-key[1]].loop_end
            # A loop has one entry, so it waits for the ways that have started inside it.
            if end >= 0 and self._queue and key < self._queue[0] <= (later := (end + 0.5, key[1])):
                for apart, edges in waiting.items():
                    self._add_edges(later, apart, edges)
                continue
            for edges in waiting.values():
                self._index = -key[1]
                b.site = self._script, self._index
                joins.merge(b, edges)
                self._visit()

    def nested(self, *place: Hashable) -> Walk:
        """For the frame that this step has just pushed."""
        return Walk(self.b, (*self._path, self._index, *place))

    def _visit(self) -> None:
        b = self.b
        sizes.limit(b)
        if (b.step.loop_end >= 0 or b.task.omits_unseen) and b.is_unseen:
            self._leave("unseen")
            return
        if b.step.loop_end >= 0:
            self._enter_loop()
        self._execute()

    def _rank(self, index: int) -> float:
        return self._script.steps[index].rank if self.catches and index >= 0 else index

    def go_to(self, index: int) -> None:
        b, state, rank, here = self.b, self.b.state, self._rank(index), self._rank(self._index)
        b.frame.index = index
        frames.settle(b)
        state.loops = state.loops and tuple(
            loop
            for loop in state.loops
            if loop.level < self.level
            or (loop.level == self.level and loop.ranks[0] <= rank <= loop.ranks[1])
        )
        key: Key = rank, -index
        if rank <= here:
            if state.loops and (state.loops[-1].level, state.loops[-1].index) == (
                self.level,
                index,
            ):
                state.loops[-1].close(b)
                return
            if (rank, here) != (index, self._index):  # This loop goes through a handler alone.
                self._leave("leave")
                return
            # The walk began inside this loop. The whole loop follows the rest of that first turn.
            key = max(b.step.loop_end, self._index) + 0.5, -index
        self._add_edges(key, (catching.apart(b), _marks(b)), [(b.block, state)])

    def _leave(self, reason: str) -> None:
        self.b.before_effect(0)
        self.b.leave(reason)

    def go_on(self) -> None:
        self.go_to(self._index + 1)

    def _enter_loop(self) -> None:
        b = self.b
        b.before_effect(0)
        key = self._path, self._index, tuple(loop.index for loop in b.state.loops)
        types = b.task.loops.setdefault((b.function.name, key), joins.LoopTypes())
        apart, start, end = catching.apart(b), self._rank(self._index), b.step.loop_end
        if any(map(errors_in, b.frame.slots[: self._script.variables])):  # It may be assigned.
            frames.sync(b)
        joins.OpenLoop(b, types, (start, end if start == self._index else self._rank(end)), apart)
        if types.allocates:
            frames.sweep(b)
        is_quiet = b.emit("poll", "i1", writes=FRAMES)
        if not types.syncs:
            b.check(is_quiet, "poll")
            return
        quiet, asked = b.branch(is_quiet, likely=True)
        edges = [(quiet, b.state.copy())]
        b.block = asked
        syncing = set(b.task.syncing)
        frames.sync(b)
        b.task.syncing = syncing
        frames.perform(b, "POLL", 0)
        joins.merge(b, [*edges, (b.block, b.state)])

    def _execute(self, unsplit: Sequence[Value] = ()) -> None:
        """If operands have been split into their options, `unsplit` has them as they were."""
        b, step = self.b, self.b.step
        b.site, b.atoms, b.expected, b.changes = (self._script, self._index), [], (), []
        b.profiled = b.profile() if step.name in _LOADS else ()
        if b.task.is_cold(*b.site):
            b.leave("raise")
            return
        if b.task.virtual_errors:
            if catching.raise_again(b):
                return
            if catching.load_error(b):
                self.go_on()
                return
            catching.require_real_operands(b)
        if not self._is_patient():
            b.before_effect(0)
            if b.state.displaced and not unsplit:
                frames.settle(b)
        if step.name == "FOR_ITER" and iteration.resume_fused(self):
            return
        if (
            splitting.by_option(b, self._execute, unsplit)
            or getattr(self, step.name.lower(), bool)()
        ):
            return
        if step.name in MOVES:
            MOVES[step.name](b)
            if b.block.end is None:
                self.go_on()
            return
        result = self._typed()
        if type(result) is Raised:
            catching.raise_virtually(b, *result)
        elif result is LEAVE or (b.is_unseen and (result is None or type(result) is Inline)):
            self._leave("unseen" if b.is_unseen else "rare")
        elif type(result) is Inline:
            self.inline(result)
        elif result is not None:
            b.state.pop(step.pops, b.atoms)
            b.state.push(*(result if type(result) is list else [result][: step.pushes]))
            self.go_on()
        elif would_raise(b, bool(unsplit)) and not b.has_failed("None"):
            self._leave("None")
        elif is_better_as_exit(b):
            if not splitting.by_class(b, self._execute):
                self._leave("seldom")
        elif not splitting.by_class(b, self._execute):
            for index, value in enumerate(unsplit, len(b.frame.slots) - len(unsplit)):
                if type(value) is Union and not has_iterator(value):  # It may have a box already.
                    b.frame.slots[index] = value
            self._generic()
            if step.always_raises:
                b.leave("leave")
            else:
                self.go_on()

    def _is_patient(self) -> bool:
        b, name = self.b, self.b.step.name
        if name == "RETURN_VALUE" and (self.level == 1 or b.frame.pushed != EMPTY):
            return False
        if b.has_failed("patience"):
            return False
        if name in _BETWEEN_STATEMENTS:
            return b.may_wait() and b.frame.script.is_counted and not b.frame.script.stops
        return name in _PATIENT and not (name in _NOT_PATIENT_OPERANDS and self._has_deferred())

    def _has_deferred(self) -> bool:
        return self.b.step.reads > 0 and any(isinstance(x, Deferred) for x in self.b.operands)

    def _typed(self) -> Any:
        b, rules = self.b, INSTRUCTIONS.get(self.b.step.kind, ())
        if self._has_deferred():
            for rule in rules:
                result = b.attempt(rule, b, *self.b.operands) if rule in TAKE_DEFERRED else None
                if result is not None:
                    return result
            b.before_effect(0)
        operands = self.b.operands
        for rule in INSTRUCTIONS.get(f"failing {b.step.kind}", ()):
            if raising := b.attempt(catching.virtual_error, b, rule, operands):
                catching.split_typed(b, raising)
                return b.attempt(raising.result)
        return b.first_of(rules, *operands)

    def _generic(self) -> Op:
        b, step, frame = self.b, self.b.step, self.b.frame
        expected = b.expected
        liveness.note_generic_step(b)
        for place in range(step.pops):
            boxing.shared_number(b, frame.slots[~place])
        b.task.generic_sites[b.site] += 1
        b.task.generic_steps += 1
        b.task.array_steps += any(each.cls.__name__ == "ndarray" for each in expected)
        b.task.makes_calls = True
        if routine := lazy_frames.routine_for(b):
            b.task.lazy_sites.add(b.site)
            result, b.profiled = lazy_frames.call(b, routine), b.profile()
            b.state.push(*[b.boxed(result, expected, 0)][: step.pushes])
            return result
        frames.sync(b, step.pops if step.name.endswith(("_APPEND", "_ADD")) else step.reads)
        if step.name in _OBSERVED and not b.task.runs(self._script)[self._index]:
            self._observe()
        if (level := catching.handling_level(b)) and b.walks[level - 1].catches:
            outcome = frames.attempt(b, step.name, step.pops)
            catching.split(b, outcome, level)
        else:
            outcome = frames.perform(b, step.name, step.pops)
        for place in range(step.pushes if step.name != "FOR_ITER" else 0):
            self.push_result(expected if step.pushes == 1 else (), place)
        if step.name == "LOAD_METHOD":
            frame.slots[-2:] = [
                boxing.maybe_null(b, x) for x in frame.slots[-2:] if type(x) is Boxed
            ]
        return outcome

    def push_result(self, expected: Any, place: int = 0) -> None:
        b, frame = self.b, self.b.frame
        frame.held[len(frame.slots)] = CURRENT
        b.profiled = b.profile(place)
        b.state.push(b.boxed(frames.read_slot(b, frame, len(frame.slots)), expected, place))

    def _observe(self) -> None:
        """A generic form that runs often is compiled again, once there is a profile."""
        b = self.b
        if not b.has_failed("observed"):
            count = b.leaf("table", "ptr", b.task.table.add((b.site, "count"), None, 0))
            unknown = (x.pointer for x in b.operands if type(x) is Boxed and not x.guesses)
            is_hot = b.call(
                "observe", "i64", count, next(unknown, b.const(0, "ptr")), writes=FRAMES
            )
            b.check(b.binary("icmp eq", is_hot, 0), "observed")
            b.state.anchor = None

    def inline(self, call: Inline) -> None:
        b, step, index = self.b, self.b.step, self._index
        if call.is_native or call.inner or call.script.stops or not b.may_wait():
            b.before_effect()
        if call.is_native:
            if helpers.call_natively(b, call, Walk):
                return
            if self._script.is_counted:
                self._execute()
            else:  # A protocol's call has no generic form, so its caller has to be built again.
                b.task.is_settled = False
                b.leave("leave")
            return
        b.anchor()
        b.state.pop(step.pops)
        b.state.frames.append(Frame(call.script, call.function, call.arguments))
        b.frame.index = call.start
        b.state.push(*[NULL] * call.script.steps[call.start].depth)
        b.inlined += b.task.size_of(call.script)
        walk = self.nested(call.script)
        generic_steps, inlined = b.task.generic_steps, b.inlined
        walk.run(call.inner)
        if b.task.runs(call.script)[0]:
            size = b.inlined - inlined + b.task.size_of(call.script)
            b.task.feedback.inlined_sizes[call.script] = size
        is_generic = b.task.generic_steps - generic_steps > _MOST_GENERIC_STEPS
        if is_generic and not call.script.steps[0].reaches_loop:
            b.task.generic_helpers.add(call.script)
        for b.block, b.state, value in walk.returns:
            if step.name in _REPEATED:
                self.pop_frame(value)
                frames.settle(b)
                self._execute()
            elif step.name == "FOR_ITER" and getattr(value, "constant", None) is SKIPPED:
                self.pop_frame()
                self.go_to(index)
            elif step.name == "FOR_ITER" and getattr(value, "constant", None) is ENDED:
                self.pop_frame()
                b.state.pop(1)
                self.go_to(step.target)
            elif step.name == "SEND" and getattr(value, "constant", None) is ENDED:
                self.pop_frame(b.constant(None))
                self.go_to(step.target)
            elif step.name == "CALL" and getattr(value, "constant", None) is ENDED:
                self.pop_frame()
                catching.raise_virtually(b, StopIteration, catching.unmade(b, StopIteration))
            elif step.name == "LOAD_METHOD":
                self.pop_frame(*([value, NULL] if CALLABLE_FIRST else [NULL, value]))
                place = int(not CALLABLE_FIRST)
                b.frame.slots[place - 2] = as_seen(b, value, place)
                self.go_on()
            else:
                self.pop_frame(*[value][: step.pushes])
                if step.name in _LOADS and type(value) is Boxed and len(value.guesses) != 1:
                    b.frame.slots[-1] = as_seen(b, value)
                self.go_on()

    def pop_frame(self, *results: Value) -> None:
        b, state = self.b, self.b.state
        b.site, frame = (self._script, self._index), state.frames.pop()
        # The interpreter lets go of variables in their order.
        first = {k: state.owned[k] for x in frame.slots for k in x.pointers if k in state.owned}
        state.owned = first | state.owned if first else state.owned
        state.push(*results)
        if frame.pushed != EMPTY:
            references.secure(b)
            b.call("pop_from", "void", b.run, self.level, writes=EVERYTHING)
            frames.forget_world(b)

    def fork(self, jumps: Op, on_jump: Any = None, on_next: Any = None) -> bool:
        b, target = self.b, self.b.step.target
        ways = [(target, on_jump, jumps), (self._index + 1, on_next, b.negate(jumps))]
        warm = [
            way for way in ways if way[2].known != 0 and not b.task.is_cold(self._script, way[0])
        ]
        if len(warm) == 1:
            b.check(warm[0][2], "raise")
        pops, atoms, state = b.step.pops, b.atoms, b.state
        blocks: Any = [b.block]
        if len(warm) == 2:
            b.anchor()
            is_negated = jumps.name == "xor" and jumps.args[1].known == 1
            runs = b.task.runs(self._script)
            seen = bool(runs[target]), bool(runs[self._index + 1])
            likely = None if seen[0] == seen[1] or not runs[0] else seen[0] != is_negated
            blocks = (
                b.branch(jumps.args[0], likely)[::-1] if is_negated else b.branch(jumps, likely)
            )
        elif not warm:
            b.leave("raise")
        for b.block, (index, action, _) in zip(blocks, warm, strict=False):
            b.state, b.site = state.copy(), (self._script, self._index)
            b.state.pop(pops, atoms)
            if action is None or action() is not False:
                self.go_to(index)
        return True

    def fork_generically(self, on_jump: Any = None, on_next: Any = None) -> bool:
        b, target = self.b, self.b.step.target
        if b.is_unseen:
            self._leave("unseen")
            return True
        if splitting.by_class(b, self._execute):
            return True
        outcome = self._generic()
        state = b.state
        ways = (target, on_jump), (self._index + 1, on_next)
        blocks = b.branch(b.binary("icmp ne", outcome, 0))
        for b.block, (index, action) in zip(blocks, ways, strict=True):
            b.state = state.copy()
            if action is not None:
                action()
            self.go_to(index)
        return True

    # The steps that rules cannot express. Each gives True once it has gone on to the next step.

    def nop(self) -> bool:
        self.go_on()
        return True

    def jump(self) -> bool:
        self.go_to(self.b.step.target)
        return True

    def jump_if(self) -> bool:
        b = self.b
        for rule in INSTRUCTIONS["TO_BOOL" if b.step.name == "JUMP_IF" else "is None"]:
            if (truth := b.attempt(rule, b, b.frame.slots[-1])) is not None:
                if type(truth) is Inline:
                    if b.is_unseen:
                        break
                    self.inline(truth)
                    return True
                return self.fork(truth.part if b.step.argument else b.negate(truth.part))
        return self.fork_generically()

    jump_if_none = jump_if

    send = iteration.send
    for_iter = iteration.for_iter

    def return_value(self) -> bool:
        b = self.b
        # A frame that outlives its call has to be up to date.
        if b.frame.pushed != EMPTY and b.has_failed("held"):
            frames.sync(b, is_located=True)
        else:
            frames.check_not_held(b)
        value = b.frame.slots[-1]
        if self.level == 1 and b.function.results is None:
            result = boxing.own(b, *boxing.escape(b, value))
            references.release(b, b.state.owned)
            b.block.close(Op("return", "void", [result]))
        else:
            self.returns.append((b.block, b.state, value))
        return True

    def return_generator(self) -> bool:
        generator = generators.as_virtual(self.b)
        self.returns.append((self.b.block, self.b.state, generator))
        return True

    def yield_value(self) -> bool:
        b = self.b
        if self.level > 1:
            if type(b.state.frames[-2].slots[-1]) is not Boxed:  # It is fused.
                frames.check_not_held(b)
            self.yields.append((b.block, b.state, NULL))
        else:
            frames.sync(b, b.step.depth)
            item = b.call("suspend", "ptr", b.run, b.step_address(b.frame), writes=EVERYTHING)
            b.block.close(Op("return", "void", [item]))
        return True
