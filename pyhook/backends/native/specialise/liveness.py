"""Which variables may still be read. An array expression in any other need not be worked out."""

from __future__ import annotations

from pyhook.compiler import MISSING

from ..frontend.flow import successors
from ..frontend.script import Script
from .builder import Builder
from .state import Frame
from .values import NULL, sole_guess

_READS = ("LOAD_FAST", "LOAD_FAST_AND_CLEAR", "DELETE_FAST", "MAKE_CELL")
_CALLS = ("CALL", "CALL_FUNCTION_EX")
_LOOKS = frozenset(["locals", "vars", "dir", "eval", "exec", "_getframe", "currentframe"])
_ALL = -1


def _solve(b: Builder, script: Script) -> list[int]:
    """For each step, the variables that are live before it, as a set of bits."""
    steps, runs = script.steps, b.task.runs(script)
    if _LOOKS.intersection(script.code.co_names):
        return [_ALL] * len(steps)
    live, has_changed = [0] * len(steps), True
    while has_changed:
        has_changed = False
        for index, step in reversed(list(enumerate(steps))):
            bits = 0
            for after in successors(step, index) if step.depth >= 0 else ():
                bits |= live[after]
            if step.name == "STORE_FAST":
                bits &= ~(1 << step.argument)
            bits |= 1 << step.argument if step.name in _READS else 0
            bits |= live[step.handler] if step.handler >= 0 else 0
            # A callee that is not compiled in may look at its caller's frame.
            is_unseen = step.name in _CALLS and runs[0] and not runs[index] and not step.is_cold
            if is_unseen or (script, index) in b.task.open_calls:
                bits = _ALL
            has_changed |= bits != live[index]
            live[index] = bits
    return live


def is_live(b: Builder, frame: Frame, index: int) -> bool:
    if index >= frame.script.variables:
        return True
    if frame.script not in b.task.liveness:
        b.task.liveness[frame.script] = _solve(b, frame.script)
    return bool(b.task.liveness[frame.script][frame.index] >> index & 1)


def _is_numpys(callee: object) -> bool:
    owner = getattr(callee, "__objclass__", type(callee))
    module = getattr(callee, "__module__", None) if owner.__module__ == "builtins" else None
    return str(module or owner.__module__).partition(".")[0] == "numpy"


def note_generic_step(b: Builder) -> None:
    """If it is a call that may look at the frames, a pass that took it for another is stale."""
    if b.step.name not in _CALLS:
        return
    guess = sole_guess(b.operands[b.operands[0] is NULL])
    is_builtin = guess is not None and guess.cls.__module__ in ("builtins", "numpy")
    if guess and is_builtin and guess.example is not MISSING and _is_numpys(guess.example):
        return
    for frame in b.state.frames:
        if (site := (frame.script, frame.index)) not in b.task.open_calls:
            b.task.open_calls.add(site)
            if b.task.liveness.pop(frame.script, None) is not None:
                b.task.is_settled = False
