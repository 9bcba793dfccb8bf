"""What keeps long-running code in hand: Ctrl-C, and the limits on recursion."""

from __future__ import annotations

from . import sites
from .emitter import Emitter
from .words import BYTE, I32, WORD, Part

_STACK_LIMIT, _DEPTH_LIMIT, _ENTRIES = range(3)  # words of native::Call
_ENTRIES_BETWEEN_POLLS = 1024


def poll(e: Emitter, counter: Part, every: int) -> None:
    builder = e.builder
    builder.store(count := builder.add(builder.load(counter), WORD(1)), counter)
    with e.rarely(builder.icmp_unsigned("==", builder.urem(count, WORD(every)), WORD(0))):
        e.succeed(e.external("pyhook_check_signals", BYTE, traits=["inaccessiblememonly"]))


def limit_recursion(e: Emitter) -> None:
    builder = e.builder

    def field(index: int) -> Part:
        return builder.gep(e.call, [WORD(index)])

    with e.rarely(builder.icmp_signed(">", e.depth, builder.load(field(_DEPTH_LIMIT)))):
        sites.raise_error(e, "raise RecursionError('maximum recursion depth exceeded')")
    here = builder.ptrtoint(e.external("llvm.frameaddress.p0", BYTE.as_pointer(), I32(0)), WORD)
    with e.rarely(builder.icmp_unsigned("<", here, builder.load(field(_STACK_LIMIT)))):
        sites.give_up(e, "recursion fills the thread's stack", RecursionError)
    poll(e, field(_ENTRIES), _ENTRIES_BETWEEN_POLLS)
