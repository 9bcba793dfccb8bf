"""How a value differs from the one that a guard expects. Nothing here runs the program's code."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from pyhook._core import MISSING, own_attribute
from pyhook._text import Where, one_line, place
from pyhook.guards._show import is_saved_state, saved_attributes, show
from pyhook.guards._views import try_view_of

# A container whose text has more characters than this is searched for the item that changed.
_SHOWN_WHOLE = 40
_MOST_ITEMS_SEARCHED = 10_000
_MOST_ITEMS_NAMED = 8
_SCALARS = {id(cls) for cls in (int, float, complex, bool, str, bytes, type(None))}


class Difference(NamedTuple):
    """One way in which a call differs from an entry. It holds text, never the values."""

    kind: str
    expression: str
    new: str
    old: str
    text: str
    where: Where | None = None  # the line that read the value

    def __str__(self) -> str:
        return self.text + (f" (read at {place(self.where)})" if self.where else "")


def said(kind: str, name: str, predicate: str, new: str = "", old: str = "") -> Difference:
    return Difference(kind, name, new, old, f"{name} {predicate}")


def changed(kind: str, name: str, new: object, old: object) -> Difference:
    """`new` and `old` are texts, or built-in values that `str` shows well."""
    return said(kind, name, f"is {new}, was {old}", str(new), str(old))


def replaced(kind: str, name: str, new: object, old: object) -> Difference:
    new_text, old_text = show(new), show(old)
    if new_text != old_text:
        return changed(kind, name, new_text, old_text)
    predicate = "has changed, and is now" if kind == "value" else "is another object, though also"
    return said(kind, name, f"{predicate} {new_text}", new_text, old_text)


def length_differences(name: str, value: Any, old: int) -> Iterator[Difference]:
    for base in (list, tuple, dict, set, frozenset, str, bytes, bytearray):
        if issubclass(type(value), base):
            if (size := base.__len__(value)) != old:
                yield changed("length", f"len({name})", size, old)
                return
            break
    if (view := try_view_of(value)) is not None and view.shape:
        yield changed("length", f"len({name})", view.shape[0], old)
    else:  # Its `__len__` is the program's code, so it is not called.
        yield said("length", f"len({name})", f"is no longer {old}", old=str(old))


def keys_differences(name: str, new: Any, old: Any) -> Iterator[Difference]:
    new_keys = [show(key) for key in list(islice(dict.keys(new), _MOST_ITEMS_SEARCHED))]
    old_keys = [show(key) for key in islice(old, _MOST_ITEMS_SEARCHED)]
    if new_keys == old_keys and dict.__len__(new) == len(old):
        return
    before, now = set(old_keys), set(new_keys)
    added = [key for key in new_keys if key not in before][:_MOST_ITEMS_NAMED]
    lost = [key for key in old_keys if key not in now][:_MOST_ITEMS_NAMED]
    parts = [
        f"{verb} the key{'s' * (len(keys) > 1)} {', '.join(keys)}"
        for verb, keys in (("gained", added), ("lost", lost))
        if keys
    ]
    new_text, old_text = show(list(islice(dict.keys(new), 9))), show(list(islice(old, 9)))
    text = " and ".join(parts) or f"has the keys {new_text}, had {old_text}"
    yield said("keys", name, text, new_text, old_text)


def array_differences(
    name: str, new: object, old: Any, *, dtype_counts: bool
) -> Iterator[Difference]:
    view = try_view_of(new)
    if view is None:
        yield changed("value", name, show(new), show(old))
    elif view.shape != old.shape:
        yield changed("shape", f"{name}.shape", view.shape, old.shape)
    elif dtype_counts and view.dtype != old.dtype:
        yield changed("dtype", f"{name}.dtype", show(view.dtype), show(old.dtype))
    else:
        yield said("contents", name, "has other contents", show(new), show(old))


def value_differences(name: str, new: Any, old: Any) -> Iterator[Difference]:
    if id(type(new)) in _SCALARS:
        return iter([replaced("value", name, new, old)])
    new_text, old_text = show(new), show(old)
    is_short = max(len(new_text), len(old_text)) <= _SHOWN_WHOLE and "..." not in new_text
    if not is_short or new_text == old_text or is_saved_state(old) or try_view_of(old) is not None:
        inner = list(islice(_search(name, new, old), _MOST_ITEMS_NAMED))
        sure = [each for each in inner if each.kind != "contents"]
        # Elements are not compared, so an array is blamed only when nothing else can be.
        if sure or len(inner) == 1:
            return iter(sure or inner)
    return iter([replaced("value", name, new, old)])


def _search(name: str, new: Any, old: Any) -> Iterator[Difference]:
    """The parts of a value that differ from its snapshot. Arrays come last."""
    pending = [(name, new, old)]
    arrays: list[Difference] = []
    for name, new, old in pending:
        cls = type(new)
        if new is old:
            continue
        if (items := _paired_items(name, new, old)) is not None:
            pending += islice(items, _MOST_ITEMS_SEARCHED - len(pending))
            if cls is dict:
                yield from keys_differences(name, new, old)
            elif not is_saved_state(old) and _size(new) != len(old):
                yield from length_differences(name, new, len(old))
        elif cls is type(old) and try_view_of(old) is not None:
            arrays += array_differences(name, new, old, dtype_counts=True)
        elif cls is type(old) and id(cls) in _SCALARS:
            if (new != old and new == new) or show(new) != show(old):
                yield replaced("value", name, new, old)
        elif (cls is set or cls is frozenset) and type(old) is set:
            if len(new) != len(old):
                yield from length_differences(name, new, len(old))
        elif not (is_saved_state(old) and old.start is cls) and show(new) != show(old):
            yield replaced("value", name, new, old)
    yield from sorted(arrays, key=lambda each: each.kind == "contents")


def _size(sequence: Any) -> int:
    return list.__len__(sequence) if type(sequence) is list else tuple.__len__(sequence)


def _paired_items(name: str, new: Any, old: Any) -> Iterator[tuple[str, Any, Any]] | None:
    cls = type(new)
    if (cls is list and type(old) is list) or (type(old) is tuple and issubclass(cls, tuple)):
        items = new if type(old) is list else tuple.__iter__(new)
        pairs = zip(items, old, strict=False) if _size(new) == len(old) else ()
        return ((f"{name}[{index}]", *pair) for index, pair in enumerate(pairs))
    if cls is dict and type(old) is dict:
        # Items are paired by their keys' text, since hashing a key may run the program's code.
        kept = {show(key): item for key, item in islice(old.items(), _MOST_ITEMS_SEARCHED)}
        now = {show(key): item for key, item in list(islice(new.items(), _MOST_ITEMS_SEARCHED))}
        return ((f"{name}[{key}]", item, kept[key]) for key, item in now.items() if key in kept)
    if is_saved_state(old) and old.start is cls and (attributes := saved_attributes(old)):
        return (
            (f"{name}.{one_line(key, 80)}", found, item)
            for key, item in attributes.items()
            if type(key) is str and (found := own_attribute(new, key)) is not MISSING
        )
    return None
