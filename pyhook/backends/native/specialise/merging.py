"""Where paths meet. A template is a value whose operations are still to be filled in."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator

from pyhook.compiler import MISSING

from ..ir.emitter import Emitter
from ..ir.graph import Op
from .guesses import ITEMS, distinct
from .values import NULL, Boxed, Raw, Scalar, Union, Value, Virtual, options_of

Word = tuple[str, bool]  # a machine type, and whether it is a reference


def join(one: Value, other: Value) -> Value:
    if one is other:
        return one
    found = {option.family: option for option in options_of(one)}
    for option in options_of(other):
        earlier = found.get(option.family)
        found[option.family] = option if earlier is None else _join_relatives(earlier, option)
    options = tuple(found.values())
    return options[0] if len(options) == 1 else Union(Op("tag", "i64", []), options)


def _join_relatives(one: Value, other: Value) -> Value:
    if type(one) is Virtual and type(other) is Virtual:
        return Virtual(one.kind, *map(join, one.items, other.items), detail=one.detail)
    if type(one) is not Boxed or type(other) is not Boxed:
        return one
    guesses = distinct(one.guesses + other.guesses)
    for kept in guesses:
        for dropped in other.guesses:
            if kept.cls is list is dropped.cls and not kept.part(ITEMS):
                kept.parts[ITEMS] = dropped.part(ITEMS)
    checked = one.checked if one.checked is other.checked else None
    origins = tuple(dict.fromkeys(one.origins + other.origins))[:8]
    return Boxed(one.pointer, guesses, origins, checked, one.is_safe and other.is_safe)


def signature(template: Value) -> Hashable:
    """It changes when a join widens the template."""
    if type(template) is Boxed:
        return (
            tuple(each.key for each in template.guesses),
            template.checked is None,
            template.is_safe,
        )
    return template.family, tuple(map(signature, template.children()))


def layout(template: Value) -> list[Word]:
    """The options of a union share their words."""
    if type(template) is Scalar:
        return [(part.type, False) for part in template.parts]
    if type(template) is Raw:
        return [(template.part.type, False)]
    if type(template) is Boxed:
        return [("ptr", True)]
    if type(template) is not Union:
        return [word for child in template.children() for word in layout(child)]
    shared: list[Word] = []
    for words in map(layout, template.options):
        for word in dict.fromkeys(words):
            shared += [word] * (words.count(word) - shared.count(word))
    return [("i64", False), *shared]


def _places(option: Value, shared: list[Word]) -> Iterator[int]:
    taken = {0}
    for word in layout(option):
        place = next(i for i, each in enumerate(shared) if each == word and i not in taken)
        taken.add(place)
        yield place


def flatten(e: Emitter, value: Value, template: Value) -> list[Op]:
    if type(template) is not Union:
        if type(value) is Virtual and type(template) is Virtual:
            pairs = zip(value.items, template.items, strict=True)
            return [op for item, part in pairs for op in flatten(e, item, part)]
        if type(value) is Scalar:
            return list(value.parts)
        return (
            [value.pointer] if type(value) is Boxed else [value.part] if type(value) is Raw else []
        )
    shared, families = layout(template), [each.family for each in template.options]
    result: list[Op | None] = [None] * len(shared)
    keeps_tags = all(x.family == y for x, y in zip(options_of(value), families, strict=False))
    for tag, option in enumerate(options_of(value)):
        new_tag = families.index(option.family)
        wanted = template.options[new_tag]
        words = dict(zip(_places(wanted, shared), flatten(e, option, wanted), strict=True))
        words[0] = value.tag if type(value) is Union and keeps_tags else e.const(new_tag)
        for place, word in words.items():
            earlier = result[place]
            if earlier is not None and earlier is not word and type(value) is Union:
                word = e.select(e.binary("icmp eq", value.tag, tag), word, earlier)
            result[place] = word
    return [op or e.const(0, word[0]) for op, word in zip(result, shared, strict=True)]


def rebuild(template: Value, take: Callable[[], Op]) -> Value:
    if type(template) is Scalar:
        return Scalar(template.type, *(take() for _ in template.parts))
    if type(template) is Raw:
        return Raw(take())
    if type(template) is Boxed:
        boxed = Boxed(
            take(), template.guesses, template.origins, template.checked, template.is_safe
        )
        boxed.constant = None if template.checked is type(None) else MISSING
        return boxed
    if type(template) is Virtual:
        items = [rebuild(each, take) for each in template.items]
        return Virtual(template.kind, *items, detail=template.detail)
    if type(template) is not Union:
        return NULL
    shared = layout(template)
    words = [take() for _ in shared]
    options = [
        rebuild(each, iter([words[place] for place in _places(each, shared)]).__next__)
        for each in template.options
    ]
    return Union(words[0], tuple(options))
