"""What to do about each kind of miss and fallback."""

from __future__ import annotations

_FOR_MISSES = {
    "type": "convert it to one type before the call",
    "dtype": "convert it to one dtype before the call",
    "shape": "pad or batch it to a few shapes, or guard it with sizes that may vary",
    "strides": "make it contiguous before the call",
    "device": "keep it on one device",
    "layout": "convert it to one layout before the call",
    "flags": "set this the same way for every call",
    "allocation": "initialise it before the first call",
    "value": "keep it constant, pass it in an array, or guard only its type",
    "contents": "pass the array as an argument",
    "identity": "make the object once and reuse it",
    "freed": "make the object once and keep it alive",
    "length": "pass an array, or pad it to a few lengths",
    "keys": "keep the same keys in the same order, or pass only the items that are needed",
    "presence": "define it before the first call, and keep it defined",
    "condition": "keep it the same from call to call, or loosen the guard",
}
_FOR_FALLBACKS = {
    "refused": "move what cannot be compiled out of the function",
    "cannot_guard": "pass what cannot be guarded as an argument, or write the guards by hand",
    "entry_limit": "remove the cause of the misses, or raise max_entries",
    "slower": "accelerate a function that does more work per call, such as the loop around this",
    "state_changed": "do not change what the function reads while it is being compiled",
}


def for_miss(kind: str, expression: str) -> str:
    if kind == "value" and expression.startswith("global "):
        return "pass it as an argument, or keep it constant"
    return _FOR_MISSES.get(kind, "")


def for_fallback(kind: str) -> str:
    return _FOR_FALLBACKS.get(kind, "")
