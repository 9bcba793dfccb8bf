"""Finds the loops whose turns may be independent, and copies each into a function for a range.

Before the loop, src/native/parallel.cpp compares the footprints and runs as many turns as it can
on several threads. The loop itself then does the rest, so it alone ever exits.
"""

from __future__ import annotations

from ..ir.analysis import Flow, Loop
from ..ir.emitter import Emitter
from ..ir.graph import DATA, FRAMES, Block, Check, FrameState, Function, Op
from . import dead_code
from .footprints import Footprints
from .polls import is_short

# With any other name, an operation has to have no pointer among its operands, and no effect.
_WITH_POINTERS = {
    "phi", "select", "offset", "here", "after", "check", "ptrtoint", "load", "poll", "unbox_int",
    "icmp eq", "icmp ne",
}  # fmt: skip
_COSTS = {"call": 40, "or_pow": 10, "fdiv": 8, "sqrt": 8, "sdiv": 8, "srem": 8}
_TURNS = 16  # that an inner loop is taken to have
_WORTH_SHARING = 40  # the cost for each element stored, below which memory sets the pace
_MOST_OPERATIONS, _MOST_FOOTPRINTS = 1000, 64
_FAILURE = FrameState(((),), [])  # Nothing goes on from an exit of the copy.


def _is_safe(op: Op) -> bool:
    """Whether another thread may do it, while the one that has the GIL runs no Python."""
    if op.name == "store":
        return op.writes == DATA
    if op.detail == "reassoc":  # The copy might round otherwise than the loop.
        return False
    if op.name in _WITH_POINTERS:
        return op.name == "poll" or not op.writes
    has_pointer = any(each.type == "ptr" for each in (op, *op.args))
    return not (op.reads or op.writes) and (not has_pointer or op.detail == "call_numpy_loop")


def _is_heavy(flow: Flow, loop: Loop, ops: list[Op]) -> bool:
    def depth(op: Op) -> int:
        inner, count = flow.loop_of[op.block], 0
        while inner is not loop and inner.parent is not None:
            inner, count = inner.parent, count + 1
        return count

    def axes(address: Op) -> int:
        is_moved = not loop.is_invariant(address) and address.args
        return (address.name == "offset") + axes(address.args[0]) if is_moved else 0

    work = (op for op in ops if op.type != "ptr" and op.name not in ("phi", "here", "after"))
    cost = sum(
        _COSTS.get(op.detail if op.name == "intrinsic" else op.name, 1) * _TURNS ** depth(op)
        for op in work
    )
    stores = (op for op in ops if op.name == "store")
    elements = sum(_TURNS ** min(depth(op), max(axes(op.args[1]) - 1, 0)) for op in stores)
    return cost >= _WORTH_SHARING * elements > 0


def _passed_on(ops: list[Op], variables: list[Op]) -> list[Op] | None:
    """The phis that may still have a variable's value from an earlier turn. None if it is used."""
    found, has_grown = dict.fromkeys(variables), True
    while has_grown:
        users = [op for op in ops if op not in found and any(each in found for each in op.args)]
        if any(op.name != "phi" for op in users):
            return None
        found.update(dict.fromkeys(users))
        has_grown = bool(users)
    return list(found)


class ParallelLoop:
    """Its function takes the first and the last turn in its inputs, and all else in its table.

    After them it stores, for each variable of the loop, whether it has set it, and to what.
    """

    def __init__(
        self, footprints: Footprints, accesses: list[Op], blocks: list[Block], stale: list[Op]
    ) -> None:
        self._footprints, self._loop = footprints, footprints.loop
        ends = self._loop.counter()
        assert ends is not None and self._loop.preheader.entry is not None
        site = self._loop.preheader.entry[0]
        self._accesses, (self._counter, self._bound) = accesses, ends
        self._variables = [x for x in self._loop.header.phis if x not in footprints.inductions]
        self.site, self.function = site, Function("entry")
        self._start = Emitter(self.function.start)
        self._shared: list[Op] = []
        self._copies: dict[Op, Op] = {}
        self._copy(blocks, stale)

    def _load(self, machine: str, address: Op) -> Op:
        word = self._start.load(
            "i64" if machine[0] == "i" and machine != "i128" else machine, address
        )
        return self._start.cast("trunc", word, machine)

    def _value(self, op: Op) -> Op:
        if op not in self._copies and op.name != "const":
            self._copies[op] = self._load(
                op.type, self._start.leaf("table", "ptr", len(self._shared))
            )
            self._shared.append(op)
        return self._copies.get(op, op)

    def _copy(self, blocks: list[Block], stale: list[Op]) -> None:
        e, header, copies = self._start, self._loop.header, self._copies
        inputs, twins = e.leaf("inputs", "ptr"), {each: Block() for each in blocks}
        first, last = (e.load("i64", inputs, offset) for offset in (0, 8))
        ops = [op for block in blocks for op in block]
        for op in ops:
            copy = copies[op] = Op(op.name, op.type, [], op.detail)
            copy.reads, copy.writes, copy.check = op.reads, op.writes, op.check
            copy.state = op.state and _FAILURE
        for op in ops:
            is_own = op.name == "phi" and op.block is header
            # An operand that is a check only holds its user in place.
            given = [x for x in op.args[is_own:] if x.type != "void" or x in copies]
            copies[op].args = [e.const(0, op.type)] * is_own + list(map(self._value, given))
        for phi, step in self._footprints.inductions.items():
            distance = e.binary("mul", first, step)
            copies[phi].args[0] = e.binary(
                "add", self._value(phi.args[0]), e.cast("trunc", distance, phi.type)
            )
        counter = self._counter
        bound = e.binary("add", self._value(counter.args[0]), last)
        is_set = {phi: Op("phi", "i1", []) for phi in stale}
        for phi, flag in is_set.items():
            flag.args = [is_set.get(each, e.const(1, "i1")) for each in phi.args]
            if phi.block is header:
                flag.args[0] = e.const(0, "i1")
        done = Block()
        for block, twin in twins.items():
            self._copy_block(block, twin, is_set)
            twin.predecessors = [
                twins.get(each, self.function.start) for each in block.predecessors
            ]
            for after in block.successors:
                twin.successors.append(
                    twins.get(after) or (done if block is header else _failure())
                )
                if after not in twins:
                    twin.successors[-1].predecessors.append(twin)
        jump = Op("jump", "void", [])
        e.block.end, e.block.successors, jump.block = jump, [twins[header]], e.block
        e.block = twins[header]
        assert e.block.end is not None
        e.block.end.args = [e.binary("icmp slt", copies[counter], bound)]
        e.block = done
        for place, phi in enumerate(self._variables, 1):
            for offset, value in (0, is_set[phi]), (8, copies[phi]):
                word = e.cast("zext", value, "i64") if value.type[0] == "i" else value
                e.store(word, inputs, 16 * place + offset, FRAMES)
        done.close(Op("return", "void", [inputs]))

    def _copy_block(self, block: Block, twin: Block, is_set: dict[Op, Op]) -> None:
        e = Emitter(twin)
        for op in (*block.phis, *block.ops):
            copy = self._copies[op]
            if op in is_set:
                twin.add(is_set[op])
            if op in self._footprints.moving:
                check = e.emit("check", "void", e.binary("icmp ult", *copy.args))
                check.check, check.state = copy.check, copy.state
                copy.name, copy.args, copy.check, copy.state = (
                    "after",
                    [copy.args[0], check],
                    None,
                    None,
                )
            twin.add(copy)
        assert block.end is not None
        twin.end = self._copies[block.end]
        twin.end.block = twin

    def run_ahead(self, index: int) -> None:
        """Has the loop start after the turns that the run-time has made."""
        e, accesses, first, bound = (
            self._footprints.e,
            self._accesses,
            self._counter.args[0],
            self._bound,
        )
        is_sure = e.all(
            e.binary("icmp slt", first, bound), self._footprints.is_exact(*self._footprints.used)
        )
        count = e.select(is_sure, e.binary("sub", bound, first), 0)
        variables = e.buffer(*(phi.args[0] for phi in self._variables))
        given = (
            e.buffer(*self._shared),
            e.buffer(*accesses),
            len(accesses),
            variables,
            len(self._variables),
        )
        where = e.leaf("run", "ptr"), e.leaf("object", "ptr", index)
        done = e.call(
            "run_in_parallel", "i64", *where, count, *given, reads=DATA, writes=DATA | FRAMES
        )
        for phi, step in self._footprints.inductions.items():
            phi.args[0] = e.binary(
                "add", phi.args[0], e.cast("trunc", e.binary("mul", done, step), phi.type)
            )
        for place, phi in enumerate(self._variables):
            machine = "i64" if phi.type[0] == "i" else phi.type
            word = e.emit("load", machine, e.offset(variables, 8 * place), writes=FRAMES)
            phi.args[0] = e.cast("trunc", word, phi.type)


def _failure() -> Block:
    block, end = Block(), Op("exit", "void", [])
    end.check, end.state = Check(None, "leave"), _FAILURE
    block.close(end)
    return block


def _candidate(flow: Flow, loop: Loop) -> ParallelLoop | None:
    blocks = [each for each in flow.blocks if each in loop.blocks]
    ops = [op for block in blocks for op in block]
    work = [op for op in ops if op.block and op is not op.block.end]
    if (
        len(ops) > _MOST_OPERATIONS
        or not all(map(_is_safe, work))
        or not _is_heavy(flow, loop, work)
    ):
        return None
    footprints = Footprints(flow, loop)
    stale = _passed_on(ops, [x for x in loop.header.phis if x not in footprints.inductions])
    outside = {each for op in ops for each in op.args if loop.is_invariant(each)}
    is_wide = any(
        each.type == "i128" for each in (*outside, *loop.header.phis) if each.known is None
    )
    if stale is None or is_wide or any(op.writes & DATA for op in loop.header.ops):
        return None
    accesses = {(op.args[-1], op.name, op.type): op for op in work if (op.reads | op.writes) & DATA}
    found = list(map(footprints.of, accesses.values()))
    if None in found or len(found) > _MOST_FOOTPRINTS:
        return None
    return ParallelLoop(footprints, [x for each in found if each for x in each], blocks, stale)


def find(function: Function, flow: Flow) -> list[ParallelLoop]:
    """The outermost of them. The function stays as it is until each one's `run_ahead`."""
    chosen: list[ParallelLoop] = []
    covered: set[Block] = set()
    loops = [x for x in flow.loops if x.writes == DATA | FRAMES and x.counter() and not is_short(x)]
    loops = [each for each in loops if each.preheader.entry is not None]
    if loops:
        dead_code.run(function)
    for loop in loops:
        if loop.header not in covered and (found := _candidate(flow, loop)):
            chosen.append(found)
            covered |= loop.blocks
    return chosen
