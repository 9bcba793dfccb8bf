"""Long operations let go of the GIL, in code that has been seen to hold up another thread."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.graph import DATA, EVERYTHING, FRAMES, Op
from ...specialise import frames, references, shapes
from ...specialise.builder import Builder
from . import extents

_EXIT_IF_WANTED, _RELEASE = range(2)  # as in src/native/contention.h
_NEW = ("new_array", "arrange")  # The call's temporaries keep these alive.
_ABOUT_NUMBERS = ("size", "slice")  # keys of the memo
_MUST_MAKE_WAY = -1
_FEW = 2000  # elements, which take less time than handing over the GIL


def is_contended(b: Builder) -> bool:
    return any(reason == "threads" for _, reason in b.task.feedback.failed)


def _let_others_run(b: Builder) -> None:
    """Another thread may free all that is borrowed, and change all that has been checked."""
    frames.allocate(b)  # A helper that is called natively does not know what its callers borrow.
    borrowed = references.unkept(b.state, references.values_in(b.state))
    earlier = set(shapes.objects_in(b.anchor())) - b.state.pointers().keys()
    borrowed.update((x.root, True) for x in b.anchor().args if x in earlier and x.root.block)
    references.hold(b, {k: v for k, v in borrowed.items() if k.detail not in _NEW})
    b.state.memo = {
        key: fact
        for key, fact in b.state.memo.items()
        if (key[0] in _ABOUT_NUMBERS if type(key) is tuple else type(key) is not Op)
    }
    for loop in b.state.loops:
        loop.note(b, syncs=True)


def call(b: Builder, routine: str, *operands: Op | int, sizes: Sequence[Op]) -> Op:
    """Of one whose time grows with these sizes. Gives its status."""
    writes, use = DATA | FRAMES, _EXIT_IF_WANTED
    count = extents.expected_count(b, sizes)
    is_short = count.is_likely and count.size < _FEW and not b.has_failed("threads")
    if is_contended(b) and not is_short:
        _let_others_run(b)
        writes, use = EVERYTHING, _RELEASE
    status = b.call(routine, "i64", b.run, use, *operands, reads=DATA, writes=writes)
    if use == _EXIT_IF_WANTED:
        b.check(b.binary("icmp ne", status, _MUST_MAKE_WAY), "threads")
    return status
