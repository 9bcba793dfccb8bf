"""Words for one guard that failed."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pyhook import _core
from pyhook import guards as g
from pyhook._diagnostics.events import Difference
from pyhook._diagnostics.tensor_differences import tensor_differences
from pyhook._diagnostics.wording import changed, name_of, said
from pyhook._text import one_line
from pyhook.guards._combining import TruthGuard
from pyhook.guards._lookups import MISSING, KeysGuard, TypeExpr
from pyhook.guards._nodes import Check
from pyhook.guards._show import class_name, is_taken_apart, kept_attributes, show, view_of

_SHOWN_WHOLE = 40  # characters; a longer container is searched for the item that changed
_MOST_ITEMS_SEARCHED = 10_000
_MOST_ITEMS_NAMED = 8
_SCALARS = {id(cls) for cls in (int, float, complex, bool, str, bytes, type(None))}


def describe(check: Check, value: object) -> list[Difference]:
    guard, expr, where = check
    name = name_of(expr)
    found = list(_differences(guard, expr, name, value)) or [
        said("condition", name, f"is {show(value)}, which fails {one_line(repr(guard), 200)}")
    ]
    if where is None:
        return found
    return [each._replace(where=(str(where[0]), int(where[1]))) for each in found]


def _differences(
    guard: g.GuardBase, expr: g.ExprNodeBase, name: str, value: Any
) -> Iterator[Difference]:
    if isinstance(guard, g.ValueMatchGuard | g.IdMatchGuard):
        old = guard._expected()
        if value is MISSING or old is MISSING:
            yield changed("presence", name, show(value), show(old))
        elif isinstance(guard, g.IdMatchGuard):
            yield _identity(name, value, old, "type" if isinstance(expr, TypeExpr) else "identity")
        else:
            yield from _value(name, value, old)
    elif isinstance(guard, g.TypeMatchGuard) and guard._expected() is type(MISSING):
        yield changed("presence", name, show(value), "missing")
    elif value is MISSING:
        yield said("presence", name, "is missing, or cannot be read", "missing")
    elif isinstance(guard, g.TypeMatchGuard):
        yield _identity(f"type({name})", type(value), guard._expected(), "type")
    elif isinstance(guard, g.InstanceCheckGuard):
        new, old = class_name(type(value)), show(guard._expected())
        yield said("type", f"type({name})", f"is {new}, was a subclass of {old}", new, old)
    elif isinstance(guard, g.LengthMatchGuard):
        yield from _length(name, value, guard._expected())
    elif isinstance(guard, KeysGuard):
        if issubclass(type(value), dict):
            # An OrderedDict keeps its order apart from its dict's.
            reordered = said("keys", name, "has its keys in another order")
            found = list(_keys(name, value, guard._expected()))
            yield from found or [reordered] * (type(value) is OrderedDict)
    elif isinstance(guard, TruthGuard):
        yield changed("condition", name, show(value), "True" if value is False else "true")
    elif isinstance(guard, g.NumPyArrayValueMatchGuard):
        yield from _array(name, value, guard._expected(), dtype_counts=False)
    else:
        yield from tensor_differences(guard, name, value)


def _identity(name: str, new: object, old: object, kind: str) -> Difference:
    new_text, old_text = show(new), show(old)
    if new_text == old_text:
        return said(kind, name, f"is another object, though also {new_text}", new_text, old_text)
    return changed(kind, name, new_text, old_text)


def _length(name: str, value: Any, old: int) -> Iterator[Difference]:
    for base in (list, tuple, dict, set, frozenset, str, bytes, bytearray):
        if issubclass(type(value), base):
            if (size := base.__len__(value)) != old:
                yield changed("length", f"len({name})", str(size), str(old))
                return
            break
    if (view := view_of(value)) is not None and view[6]:
        yield changed("length", f"len({name})", str(view[6][0]), str(old))
    else:  # its `__len__` is the program's
        yield said("length", f"len({name})", f"is no longer {old}", old=str(old))


def _keys(name: str, new: Any, old: Any) -> Iterator[Difference]:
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


def _array(name: str, new: object, old: Any, *, dtype_counts: bool) -> Iterator[Difference]:
    view = view_of(new)
    if view is None:
        yield changed("value", name, show(new), show(old))
    elif view[6] != old.shape:
        yield changed("shape", f"{name}.shape", str(view[6]), str(old.shape))
    elif dtype_counts and view[5] != old.dtype:
        yield changed("dtype", f"{name}.dtype", show(view[5]), show(old.dtype))
    else:
        yield said("contents", name, "has other contents", show(new), show(old))


def _value(name: str, new: Any, old: Any) -> Iterator[Difference]:
    if id(type(new)) in _SCALARS:
        return iter([_replaced(name, new, old)])
    new_text, old_text = show(new), show(old)
    is_short = max(len(new_text), len(old_text)) <= _SHOWN_WHOLE and "..." not in new_text
    if not is_short or new_text == old_text or is_taken_apart(old) or view_of(old) is not None:
        inner = list(islice(_search(name, new, old), _MOST_ITEMS_NAMED))
        sure = [each for each in inner if each.kind != "contents"]
        # Elements are not compared, so an array is blamed only when nothing else can be.
        if sure or len(inner) == 1:
            return iter(sure or inner)
    return iter([_replaced(name, new, old)])


def _replaced(name: str, new: object, old: object) -> Difference:
    new_text, old_text = show(new), show(old)
    if new_text == old_text:
        return said("value", name, f"has changed, and is now {new_text}", new_text, old_text)
    return changed("value", name, new_text, old_text)


def _search(name: str, new: Any, old: Any) -> Iterator[Difference]:
    """The places inside a value that differ from its snapshot, and then its arrays."""
    pending = [(name, new, old)]
    arrays: list[Difference] = []
    for name, new, old in pending:
        cls = type(new)
        if new is old:
            continue
        if (items := _paired_items(name, new, old)) is not None:
            pending += islice(items, _MOST_ITEMS_SEARCHED - len(pending))
            if cls is dict:
                yield from _keys(name, new, old)
            elif not is_taken_apart(old) and _size(new) != len(old):
                yield from _length(name, new, len(old))
        elif cls is type(old) and view_of(old) is not None:
            arrays += _array(name, new, old, dtype_counts=True)
        elif cls is type(old) and id(cls) in _SCALARS:
            if (new != old and new == new) or show(new) != show(old):
                yield _replaced(name, new, old)
        elif (cls is set or cls is frozenset) and type(old) is set:
            if len(new) != len(old):
                yield from _length(name, new, len(old))
        elif not (is_taken_apart(old) and old.start is cls) and show(new) != show(old):
            yield _replaced(name, new, old)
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
        # Paired by text, since hashing a key may run the program's code.
        kept = {show(key): item for key, item in islice(old.items(), _MOST_ITEMS_SEARCHED)}
        now = {show(key): item for key, item in list(islice(new.items(), _MOST_ITEMS_SEARCHED))}
        return ((f"{name}[{key}]", item, kept[key]) for key, item in now.items() if key in kept)
    if is_taken_apart(old) and old.start is cls and (attributes := kept_attributes(old)):
        return (
            (f"{name}.{one_line(key, 80)}", found, item)
            for key, item in attributes.items()
            if type(key) is str and (found := _core.own_attribute(new, key)) is not MISSING
        )
    return None
