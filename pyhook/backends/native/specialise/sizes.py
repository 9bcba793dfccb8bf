"""Keeps a function's graph within bounds. Past one, the walk starts again and compiles less."""

from __future__ import annotations

from pyhook.compiler import Refusal

from .builder import Builder

MAX_OPERATIONS = 100_000
MAX_LOOP_DEPTH = 24
_WORTH_A_PROFILE, _WORTH_OMITTING, _LARGE = 1000, 6000, 12_000  # operations
_PER_OWN_STEP = 3  # operations that inlining is not to blame for
_LEAST_INLINED = 100  # steps


class Restart(Exception):
    """The task now allows less, so no limit can lead here for ever."""


class NeedsProfile(Exception):
    """Guesses from the arguments alone have not gone far."""


def limit(b: Builder) -> None:
    task = b.task
    if task.may_wait and b.size > _WORTH_A_PROFILE and task.generic_steps > task.array_steps:
        raise NeedsProfile
    if len(b.state.loops) > MAX_LOOP_DEPTH:
        raise Refusal(f"its loops nest more than {MAX_LOOP_DEPTH} deep", guards=[])
    task.omits_unseen |= b.size > _WORTH_OMITTING and task.may_omit
    if b.size <= _LARGE:
        return
    allowed = min(_LARGE + _PER_OWN_STEP * task.size_of(b.state.frames[0].script), MAX_OPERATIONS)
    if b.size > allowed and b.inlined and task.inlining_budget:
        # The smallest helpers are inlined past any budget but zero.
        is_in_vain = not _LEAST_INLINED < b.inlined < 2 * task.inlining_budget
        task.inlining_budget = 0 if is_in_vain else b.inlined // 3
        raise Restart
    if b.size <= MAX_OPERATIONS:
        return
    if not task.runs(b.state.frames[0].script)[0] and task.may_wait:
        raise NeedsProfile
    if task.omits_unseen:
        raise Refusal(f"it needs more than {MAX_OPERATIONS:,} operations", guards=[])
    task.omits_unseen = True
    raise Restart
