"""Exits and sites in the user's words."""

from __future__ import annotations

import os
import warnings

from .frontend.script import Script
from .frontend.stubs import STAND_IN_MODULES
from .ir.graph import Check
from .ir.types import numpy
from .specialise.builder import NEVER_MARKED

_REASONS = {
    "overflow": "an integer passes 64 bits, or its NumPy type",
    "long": "an integer is too large even for the typed forms that hashes need",
    "ints": "an operator on large integers raises, takes long, or gets no integer",
    "ways": "a factorial or its like raises, or passes 64 bits",
    "numeral": "a string is not just a few digits",
    "ascii": "a text is not all ASCII",
    "NaN": "a float is a NaN, which has to keep its identity",
    "digits": "an integer is larger than before",
    "keywords": "`**` passes on other keywords than before",
    "own keywords": "a dict has changed before `**` passes it on",
    "copy": "`copy` meets an object that has a say in it, or the module has been changed",
    "import": "an import would find another module, or use another `__import__`",
    "type": "a value has another type than before",
    "index": "an index is out of range",
    "range": "an index may leave its range, or an integer may overflow, in the loop",
    "float": "a NumPy float is not finite",
    "late float": "a NumPy float is not finite",
    "value": "a global changes during the call",
    "raise": "an exception is raised",
    "poll": "a signal handler, another thread or the collector runs",
    "threads": "another thread has waited for a long operation on arrays",
    "frames": "a callee raises, or needs its caller's frame",
    "referent": "a weak reference is followed while arrays wait to be freed",
    "shared": "a loop's iterator is in use elsewhere, or has stopped at another place",
    "kept error": "an exception outlives its handler",
    "held": "a traceback or a callee keeps a frame after its call or its yield",
    "no result": "a helper has no compiled way to its return",
    "recursion": "the recursion is deep",
    "finaliser": "an object that may have a finaliser is freed",
    "unset": "an instance does not have an attribute of its own",
    "lookup": "a name or an attribute is missing, or computed",
    "size": "an array is of a size that NumPy handles better",
    "array": "an array holds a NaN, an infinity or -0.0",
    "large": "an array is larger than before",
    "warning": "NumPy may warn, or an array holds a NaN or -0.0",
    "late warning": "NumPy would have warned",
    "shape": "shapes are broadcast otherwise than before",
    "broadcast": "shapes do not fit",
    "order": "the operands lie in different orders in memory",
    "masks": "a mask or its array is not dense, they overlap, or the values do not fit",
    "dtype": "a dtype is a copy of the usual one",
    "window": "an array overlaps itself, or there is no memory for a copy",
    "layout": "an array is read-only or not in C order",
    "storage": "an instance keeps its attributes otherwise than before, as after `vars`",
    "items": "a list's items have other types or shapes than before",
    "unsorted": "an array that is searched is not in order",
    "overlap": "arrays overlap",
    "zero": "a divisor or a step is zero",
    "errstate": "numpy.errstate or a filter asks for more than a warning",
    "key": "a key is missing, or Python code hashes or compares it",
    "element": "an element is missing, or Python code hashes or compares it",
    "method": "a key or an element is missing, or its special methods need the interpreter",
    "uncached": "a bounded `lru_cache` misses",
    "changed": "a dict or a set changes while it is iterated over",
    "iterator": "an iterator runs Python code, or raises",
    "generator": "a generator is another than before, has ended, or has been looked into",
    "format": "a format or its integers are not of the commonest kinds",
    "parameter": "`**` passes on a keyword that names a parameter",
    "empty": "an iterator has no more items",
    "observed": "types have become known",
    "unseen": "a line runs that had not run before",
    "seldom": "a line runs that seldom does, and that has no typed form",
    "locked": "a lock is held",
    "class": "a class has changed",
    "override": "a class or an instance overrides what the others inherit",
    "namespace": "a global has been deleted, or hides a builtin",
    "globals": "a function has other globals than before",
    "operands": "a builtin raises, or has operands for which it may run Python or take long",
    "count": "`sub` is given a function and a count",
    "regex": "a pattern is new, or `re` has to match it",
    "field": "an attribute of a builtin cannot be read",
    "group": "a match has no such group",
    "view": "a memory view is released or read-only, or is not a plain row of bytes",
    "refill": "a file's buffer is used up",
    "None": "a value is None, or lacks the attribute",
    "iteration": "a loop's item is of a kind that its typed form cannot give",
    "step": "a range has another step than before",
    "length": "a sequence has another length than before",
    "proxy": "`isinstance` needs Python code, or an abstract class meets a new class",
    "truth": "Python code decides whether a value is true",
    "identity": "`is` is asked of numbers, or of values that have no object yet",
    "store": "a store replaces more than a number, or cannot be made in place",
    "slot": "a module's globals are watched",
    "descriptor": "a method or a property is another than before, or an instance hides it",
    "attribute": "`getattr` or `hasattr` needs a descriptor or a hook, or raises",
    "memory": "an object cannot be allocated",
    "domain": "a number is outside the range that its typed form takes",
    "float error": "NumPy may warn of an overflow, an underflow or an invalid value",
    "word": "a builtin raises, or gives something else than a small integer",
    "power": "a modular power raises, or takes long",
    "bits": "a draw has more than 63 bits",
    "digit": "a character is no ASCII digit",
    "compact": "a string does not hold its characters itself",
    "byte": "a byte is out of range, or its bytearray cannot grow",
    "file": "a read is long, or its file is not just buffered",
    "audit": "an audit hook is set",
    "unit": "a date or a duration has another unit",
    "rare": "a special method declines, or gives an odd result",
}
_FLOAT_ERRORS = (("over", "overflow"), ("invalid", "invalid value"), ("divide", "divide by zero"))


def reason_for(check: Check) -> str | None:
    if check.reason not in _REASONS and check.reason in NEVER_MARKED:
        return None
    return _REASONS.get(check.reason, "a value needs the interpreter's care")


def describe(check: Check) -> str | None:
    if (reason := reason_for(check)) is None:
        return None
    return (
        f"{reason} at {position(check.site)}" if is_users(check.site) else f"{reason} in a builtin"
    )


def line_of(site: tuple[Script, int]) -> int:
    script, index = site
    return script.steps[index if index >= 0 else max(-index - 2, 0)].line


def is_users(site: tuple[Script, int]) -> bool:
    return line_of(site) > 0 and site[0].code.co_filename not in STAND_IN_MODULES


def position(site: tuple[Script, int]) -> str:
    return f"{os.path.basename(site[0].code.co_filename)}:{line_of(site)}"


def warn_late(check: Check, errors: int) -> None:
    """NumPy's warnings for a loop that ran with no checks of its own."""
    modes = numpy().geterr()
    for bit, (name, words) in enumerate(_FLOAT_ERRORS):
        if errors >> bit & 1 and modes[name] == "warn":
            where = check.site[0].code.co_filename, line_of(check.site)
            kind = "scalar" if check.reason == "late float" else "array"
            warnings.warn_explicit(
                f"{words} encountered in {kind} arithmetic", RuntimeWarning, *where
            )
