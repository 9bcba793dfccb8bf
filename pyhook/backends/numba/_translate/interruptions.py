"""What keeps long-running code in hand: Ctrl-C, and the limits on recursion."""

from __future__ import annotations

from .._abi import ABI
from . import sites
from .emitter import Emitter
from .words import BYTE, I32, WORD, Part

_ENTRIES_BETWEEN_POLLS = 1024


def poll(e: Emitter, counter: Part, every: int) -> None:
    builder = e.builder
    builder.store(count := builder.add(builder.load(counter), WORD(1)), counter)
    with e.rarely(builder.icmp_unsigned("==", builder.urem(count, WORD(every)), WORD(0))):
        e.succeed(e.external("pyhook_check_signals", BYTE, e.call, traits=["inaccessiblememonly"]))


def limit_recursion(e: Emitter) -> None:
    builder = e.builder

    def field(index: int) -> Part:
        return builder.gep(e.call, [WORD(index)])

    with e.rarely(builder.icmp_signed(">", e.depth, builder.load(field(ABI.call_depth_limit)))):
        sites.raise_error(e, "raise RecursionError('maximum recursion depth exceeded')")
    here = builder.ptrtoint(e.external("llvm.frameaddress.p0", BYTE.as_pointer(), I32(0)), WORD)
    with e.rarely(builder.icmp_unsigned("<", here, builder.load(field(ABI.call_stack_limit)))):
        sites.give_up(e, "recursion fills the thread's stack", RecursionError)
    poll(e, field(ABI.call_entries), _ENTRIES_BETWEEN_POLLS)
