"""What the profile says of the step at hand."""

from __future__ import annotations

from pyhook.compiler import MISSING, class_lookup

from .builder import Builder
from .guesses import MAX_GUESSES, WIDE, distinct, is_mutable
from .values import Boxed, Value, guesses_for, is_none

_SELDOM = 100  # calls or turns, for each run of a step
_RARE = 20  # runs of a step, for each that exits
_OWNERS = {
    "LOAD_ATTR": -1,
    "LOAD_METHOD": -1,
    "STORE_ATTR": -1,
    "BINARY_SUBSCR": -2,
    "STORE_SUBSCR": -2,
}


def as_seen(b: Builder, value: Value, place: int = 0) -> Value:
    """With only the guesses that fit what is known of it at this step."""
    if type(value) is not Boxed or value.constant is not MISSING:
        return value
    if value.checked and value.guesses:
        return value
    seen, (classes, _) = b.profile(place), b.state.memo.get(value.pointer.root, ((), None))
    guesses, kinds = value.guesses, {id(each.cls) for each in seen}
    if guesses and (b.frame.script, "mixed") in b.task.feedback.failed:
        # Otherwise each of its numbers or classes could cost another compile.
        wider = distinct([*guesses, *seen])
        are_numbers = all(each.cls is int or each.cls is float for each in wider)
        are_instances = not classes and any(is_mutable(each.cls) for each in guesses)
        if are_instances and len(wider) > MAX_GUESSES:
            value = value.expecting(())
            value.samples = wider
            return value
        guesses = wider if are_numbers or are_instances else guesses
    if WIDE in seen:
        guesses = seen
    elif any(each.cls is int and each.example is not MISSING for each in seen):
        # It has passed 64 bits. Otherwise each of its uses could cost another compile.
        guesses = (*seen, WIDE) if b.task.has_huge_ints else seen
    elif seen:
        possible = tuple(x for x in seen if not classes or any(x.cls is cls for cls in classes))
        others = possible if 0 < len(possible) <= MAX_GUESSES else guesses
        guesses = tuple(each for each in guesses if id(each.cls) in kinds) or others
    known = tuple(each for each in guesses if any(each.cls is cls for cls in classes))
    guesses = known or guesses
    if not guesses and seen:
        value.samples = seen
    if guesses == value.guesses:
        return value
    narrower = value.expecting(guesses)
    if not set(guesses).issuperset(value.guesses):  # A check of these must stay in this branch.
        narrower.pointer = b.here(value.pointer)
    return narrower


def is_better_as_exit(b: Builder) -> bool:
    """Whether a generic form runs so seldom that its helper or its loop had better do without."""
    script, index = b.site
    runs, loops = b.task.runs(script), b.state.loops
    # The step's count is that of all its callers, so its share here is no larger.
    level = loops[-1].level if loops else int(b.function.results is not None)
    counts = [b.task.runs(each.script) for each in b.state.frames[level - 1 :]] if level else []
    starts = [each[0] for each in counts[bool(loops) :]]
    around = max([*starts, counts[0][loops[-1].index] if loops else 0])
    is_catching = b.task.raises_at(b.site) or not script.is_counted
    return runs[index] * _SELDOM < around and not is_catching and not b.has_failed("seldom")


def _is_likely_none(value: Value) -> bool:
    return is_none(value) or [each.cls for each in guesses_for(value)] == [type(None)]


def _lacks_attribute(b: Builder) -> bool:
    """As after `x = x if isinstance(x, Vector) else Vector(x)`, where the options have merged."""
    if b.step.name not in ("LOAD_ATTR", "LOAD_METHOD") or not (seen := guesses_for(b.operands[-1])):
        return False
    is_plain = all(
        each.cls in (bool, int, float, complex, str, bytes, tuple, list) for each in seen
    )
    return is_plain and all(class_lookup(each.cls, b.step.value) is MISSING for each in seen)


def would_raise(b: Builder, is_split: bool) -> bool:
    """Whether the operands are likely to be ones that never come here."""
    place = _OWNERS.get(b.step.name)
    suspects = b.operands if is_split else [b.operands[place]] if place else []
    has_run = b.task.runs(b.site[0])[0] and not b.task.raises_at(b.site)
    if has_run and _lacks_attribute(b):
        return True
    return any(map(_is_likely_none, suspects)) and bool(is_split or has_run)


def is_often_computed(b: Builder) -> bool:
    """A rare case, such as a `cached_property`'s first use, is left to an exit."""
    script, index = b.frame.script, b.frame.index
    caught = script.raises(index) if script.steps[index].handler >= 0 else 0
    return (script.computes(index) - caught) * _RARE > b.task.runs(script)[index]
