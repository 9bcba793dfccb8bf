"""Takes the poll for signals out of inner counted loops, by running them in strips."""

from __future__ import annotations

from ..ir.analysis import Flow, Loop
from ..ir.emitter import Emitter
from ..ir.graph import EVERYTHING, Block, Check, FrameState, Op
from . import float_checks, power_sums

_STRIP = 1 << 16  # turns
_SHORT = 64
# The routines that are given objects, and still take a short time.
_QUICK = {
    "box_float", "box_int", "box_number", "box_scalar", "box_either", "box_tuple", "box_character",
    "store_atom", "store_int", "list_append", "bytearray_append", "text_character", "unbox_long",
    "find_attribute", "find_global", "note_stores", "value_for_int", "value_for_character",
    "value_for_name", "set_has_character", "vector_norm",
    "call_math", "call_loop", "call_numpy_loop", "float_errors", "has_lenient_errors",
    "twister_draw", "twister_bits", "legacy_standard_normal", "legacy_normal", "legacy_lognormal",
    "legacy_standard_exponential", "legacy_exponential",
}  # fmt: skip


def _may_take_long(op: Op) -> bool:
    if op.name == "call":
        return op.detail not in _QUICK and any(each.type == "ptr" for each in op.args)
    return op.name in ("invoke", "same_text") or (op.name, op.detail) == ("call_at", "unbounded")


def _is_bounded(loop: Loop) -> bool:
    """Whether a turn takes a time that does not depend on the data."""
    return not any(_may_take_long(op) for block in loop.blocks for op in block.ops)


def is_short(loop: Loop) -> bool:
    return loop.is_innermost and (loop.turns() or _STRIP) <= _SHORT


def run(flow: Flow, unrolled: set[Loop]) -> None:
    for loop in flow.loops:
        poll = next((op for op in loop.header.ops if op.check and op.check.reason == "poll"), None)
        counter = loop.counter()
        is_inner = loop.is_innermost or loop in unrolled
        if poll is None or counter is None or not is_inner or not _is_bounded(loop):
            continue
        assert poll.state is not None
        if any(each.block in loop.blocks and each.name != "phi" for each in poll.state.args):
            continue
        if any(op.writes and op.name != "poll" for op in loop.header.ops):
            continue
        loop.header.ops = [op for op in loop.header.ops if op not in (poll, poll.args[0])]
        sums = power_sums.PowerSums.of(loop)
        if sums is not None or (loop.turns() or _STRIP) > _SHORT:
            _run_in_strips(loop, poll, *counter, sums)


def _run_in_strips(
    loop: Loop, poll: Op, counter: Op, bound: Op, sums: power_sums.PowerSums | None
) -> None:
    header, preheader, state = loop.header, loop.preheader, poll.state
    assert header.end is not None and state is not None
    deferred = float_checks.defer(loop)
    outer, between, again = Block(), Block(), Block()
    preheader.successors, outer.predecessors = [outer], [preheader]
    for phi in header.phis:
        phi.args[0] = outer.add(Op("phi", phi.type, [phi.args[0], phi]))
    e = Emitter(outer)
    # The difference is taken as unsigned, since it may not fit otherwise.
    first, strip = counter.args[0], e.const(_STRIP) if sums is None else sums.strip(e)
    is_long = e.all(
        e.binary("icmp slt", first, bound),
        e.binary("icmp ugt", e.binary("sub", bound, first), strip),
    )
    limit = e.select(is_long, e.binary("add", first, strip), bound)
    if deferred is not None and deferred.check is not None:
        may_wait = e.call("clear_float_errors", "i64", e.leaf("run", "ptr"), writes=EVERYTHING)
        check = e.emit("check", "void", e.binary("icmp ne", may_wait, 0))
        at_start = [each.args[0] if each.block is header else each for each in state.args]
        check.check = Check(deferred.check.site, "errstate")
        check.state = FrameState(state.frames, at_start)
    if sums is not None:
        sums.skip_ahead(e, counter, limit)
    e.jump(header)
    header.predecessors[:] = [e.block, *header.predecessors[1:-1]]
    e.block = header
    header.end.args = [e.binary("icmp slt", counter, limit)]
    done, header.successors[1], between.predecessors = header.successors[1], between, [header]
    e.block = between
    if deferred is not None and deferred.check is not None:
        errors = e.call("float_errors", "i64", e.leaf("run", "ptr"), writes=EVERYTHING)
        check = e.emit("check", "void", e.binary("icmp eq", errors, 0))
        check.check = Check(deferred.check.site, "late float")
        check.state = FrameState(state.frames, state.args[:])
    between.close(Op("branch", "void", [is_long], False), again, done)
    done.predecessors.remove(header)  # A branch's blocks have no other way in.
    again.add(poll.args[0])
    again.add(poll)
    again.close(Op("jump", "void", []), outer)
