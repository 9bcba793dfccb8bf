"""Binds the arguments of a call to the parameters of a function that is compiled in."""

from __future__ import annotations

import inspect

from ..ir.graph import FRAMES, STRUCTURE, TABLES
from ..specialise import boxing, references
from ..specialise.builder import Builder, Unsupported
from ..specialise.forms import DEFAULTS, FIELD_PARTS, KEYWORD_DEFAULTS
from ..specialise.guesses import ITEMS, Guess
from ..specialise.values import Boxed, Value, Virtual, guesses_for
from . import containers, keywords, sequences


def _first_items(b: Builder, items: Value, count: int) -> list[Value]:
    containers.exact_pointer_to(b, items, list, tuple)
    sequence = sequences.open_sequence(b, items)
    check = b.check(b.binary("icmp sge", sequence.size, count), "length")
    return [sequence.get(b.after(check, b.const(index))) for index in range(count)]


def _as_tuple(b: Builder, items: Value, start: int) -> Value:
    operands = b.run, containers.exact_pointer_to(b, items, list, tuple), start
    made = b.present(b.call("tuple_from", "ptr", *operands, writes=FRAMES), "memory")
    guess = Guess(tuple)
    guess.parts[ITEMS] = containers.items_of(items)
    return Boxed(references.adopt(b, made), (guess,), checked=tuple, is_safe=True)


def bind(b: Builder, function: Value, given: list[Value], named: dict[str, Value]) -> list[Value]:
    guess = guesses_for(function)[0]
    code = guess.detail
    count, has_rest = code.co_argcount, code.co_flags & inspect.CO_VARARGS
    rest = named.pop(keywords.REST, None)
    if (len(given) > count and not has_rest) or (rest and not (has_rest and len(given) <= count)):
        raise Unsupported
    taken = count - len(given) if rest else 0
    given = given + _first_items(b, rest, taken) if rest and taken else given

    def field(name: str, flag: int) -> Value:
        if type(function) is Boxed:
            pointer = b.present(b.load("ptr", function.pointer, f"function.{name}", STRUCTURE))
            return Boxed(pointer, guess.part(FIELD_PARTS[flag]))
        if type(function) is not Virtual or not (found := function.detail.field(function, flag)):
            raise Unsupported
        return found  # type: ignore[no-any-return]

    bound = given[:count]
    for index in range(len(bound), count + code.co_kwonlyargcount):
        name = code.co_varnames[index]
        if name in named and index >= code.co_posonlyargcount:
            bound.append(named.pop(name))
        elif index < count:
            defaults = field("defaults", DEFAULTS)
            size = next((each.detail for each in guesses_for(defaults)), None)
            bound += sequences.tuple_items(b, defaults, size or 0, index - count)
        else:
            defaults = field("keyword_defaults", KEYWORD_DEFAULTS)
            assert type(defaults) is Boxed
            guesses = defaults.guesses[0].part((name,)) if defaults.guesses else ()
            memory = STRUCTURE | TABLES
            found = b.call("find_item", "ptr", b.name_cache(name), defaults.pointer, reads=memory)
            bound.append(b.boxed(b.present(found), guesses, name, is_safe=True))
    if has_rest:
        bound.append(_as_tuple(b, rest, taken) if rest else Virtual("tuple", *given[count:]))
    if not code.co_flags & inspect.CO_VARKEYWORDS:
        if named:
            raise Unsupported
        return bound
    own_names = code.co_varnames[code.co_posonlyargcount : count + code.co_kwonlyargcount]
    if keywords.OTHERS in named:
        return [*bound, keywords.pass_on(b, named[keywords.OTHERS], own_names)]
    if any(name in own_names or boxing.identities_in(value) for name, value in named.items()):
        raise Unsupported
    parts = [each for name, value in named.items() for each in (b.constant(name), value)]
    operands = b.run, b.buffer(*boxing.lend(b, *parts)), len(parts)
    made = containers.make(b, dict, (), "new_dict", *operands)
    return [*bound, made.expecting((containers.with_keys(named),)) if named else made]
