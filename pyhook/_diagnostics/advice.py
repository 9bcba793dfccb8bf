"""What to do about each kind of miss and fallback."""

from pyhook.guards._differences import Difference

COMPILES_BEFORE_ADVICE = 8
_MOST_CAUSES = 256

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


class RecompileCauses:
    """How many compiles of one function each expression has caused."""

    def __init__(self) -> None:
        self._compiles: dict[str, int] = {}

    def compiled(
        self, cause: tuple[Difference, ...], *, is_per_object: bool
    ) -> tuple[str, Difference] | None:
        """Counts a compile. Gives a warning when an expression first has caused too many."""
        # Each object of a class is meant to get entries of its own.
        if is_per_object and any(each.expression in ("self", "cls") for each in cause):
            return None
        frequent = []
        for each in {each.expression: each for each in cause}.values():
            if each.expression in self._compiles or len(self._compiles) < _MOST_CAUSES:
                self._compiles[each.expression] = self._count(each) + 1
                if self._count(each) == COMPILES_BEFORE_ADVICE:
                    frequent.append(each)
        if not frequent:
            return None
        text = f"was recompiled {COMPILES_BEFORE_ADVICE} times for one guard"
        return f"{text}: {_with_remedy(frequent[0])}", frequent[0]

    def at_limit(self, limit: int, miss: tuple[Difference, ...]) -> tuple[str, Difference | None]:
        text = f"reached max_entries={limit}, so calls that miss now run in the interpreter"
        worst = max(miss, key=self._count, default=None)
        if worst is not None:
            text += f". The guard that keeps failing: {_with_remedy(worst)}"
        return text, worst

    def _count(self, difference: Difference) -> int:
        return self._compiles.get(difference.expression, 0)


def _with_remedy(difference: Difference) -> str:
    remedy = for_miss(difference.kind, difference.expression)
    return f"{difference}. To stop this, {remedy}" if remedy else str(difference)
