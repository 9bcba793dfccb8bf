"""The tests of a `match` statement, and unpacking with a star."""

from __future__ import annotations

from typing import Any

from pyhook.compiler import MISSING

from ..ir.graph import STRUCTURE
from ..specialise import boxing, classes
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import ITEMS, MAX_TUPLE, Guess
from ..specialise.profiles import as_seen
from ..specialise.registry import instruction
from ..specialise.values import Boxed, Scalar, Value, Virtual, is_virtual
from . import attributes, containers, instance_checks, sequences

_FLAGS = {"MATCH_SEQUENCE": 1 << 5, "MATCH_MAPPING": 1 << 6}
_MOST_BETWEEN = 8  # steps, from a match to the one that unpacks its result
_MATCHES_ITSELF = 1 << 22


@instruction(*_FLAGS)
def _has_flag(b: Builder, subject: Value) -> list[Value] | None:
    flag = _FLAGS[b.step.kind]
    if type(subject) is Scalar or is_virtual(subject, "tuple", "character"):
        return [subject, b.boolean(bool(class_guess(subject).__flags__ & flag))]
    if type(subject) is not Boxed:
        return None
    flags = b.load("i64", b.type_of(subject.pointer, True), "type.flags", STRUCTURE)
    return [subject, b.boolean(b.binary("icmp ne", b.binary("and", flags, flag), 0))]


@instruction("GET_LEN")
def _length(b: Builder, subject: Value) -> list[Value]:
    subject = as_seen(b, subject)
    size = b.attempt(containers.length, b, subject)
    return [subject, size or b.integer(sequences.open_sequence(b, subject).size)]


def _unpacking(b: Builder) -> int:
    """The step that takes a match's tuple apart, whose profile has the types of its items."""
    script, index = b.site
    kinds = [each.kind for each in script.steps[index : index + _MOST_BETWEEN]]
    if "UNPACK_SEQUENCE" not in kinds:
        raise Unsupported
    return int(index + kinds.index("UNPACK_SEQUENCE"))


@instruction("MATCH_KEYS")
def _match_keys(b: Builder, subject: Value, keys: Value) -> list[Value] | None:
    names = getattr(keys, "constant", None)
    if type(names) is not tuple or not all(type(each) in (str, int) for each in names):
        return None
    table = containers.exact_pointer_to(b, as_seen(b, subject), dict)
    found, unpack = [containers.find(b, table, b.constant(x)) for x in names], _unpacking(b)

    def values() -> Value:
        parts = []
        for place, (_, value) in enumerate(found):
            b.profiled = b.frame.script.profile.get((unpack, len(names) - 1 - place), ())
            parts.append(b.boxed(b.here(value), (), place))
        return Virtual("tuple", *parts)

    has_all = b.all(*(is_there for is_there, _ in found))
    matched = b.choose(has_all, values, lambda: b.constant(None))
    return [subject, keys, matched] if len(set(names)) == len(names) else None


def _positional_names(b: Builder, cls: type, count: int) -> tuple[Any, ...]:
    """MISSING stands for the subject itself."""
    names = classes.lookup(b, cls, "__match_args__") if count else ()
    if names is MISSING and cls.__flags__ & _MATCHES_ITSELF:
        names = (MISSING,)
    elif type(names) is not tuple or not all(type(each) is str for each in names):
        raise Unsupported
    if count > len(names) or (
        count and classes.lookup(b, type(cls), "__match_args__") is not MISSING
    ):
        raise Unsupported
    return names[:count]


@instruction("MATCH_CLASS")
def _match_class(b: Builder, subject: Value, wanted: Value, keywords: Any) -> Value | None:
    cls = b.identify(wanted) if type(wanted) is Boxed else None
    if not issubclass(type(cls), type) or not classes.inherits(
        b, type(cls), type, "__getattribute__", "__getattr__"
    ):
        return None
    assert isinstance(cls, type)
    names = _positional_names(b, cls, b.step.argument) + keywords.constant
    is_instance = instance_checks.is_an_instance(b, subject, wanted)
    if is_instance is None or len(set(names)) < len(names):
        return None
    script, unpack = b.frame.script, _unpacking(b)

    def take_apart() -> Value:
        owner = subject
        if type(owner) is Boxed:
            guesses = tuple(each for each in owner.guesses if classes.derives(each.cls, cls))
            owner = Boxed(b.here(owner.pointer), guesses, owner.origins, owner.checked)
        parts = []
        for place, name in enumerate(names):
            b.profiled = script.profile.get((unpack, len(names) - 1 - place), ())
            part = owner if name is MISSING else attributes.stored_in(b, owner, name)
            if part is None or boxing.identities_in(part):
                raise Unsupported
            parts.append(part)
        return Virtual("tuple", *parts)

    if [each.cls for each in b.profile()] == [type(None)]:  # It has never matched.
        b.check(b.negate(is_instance.part), "unseen")
        return b.constant(None)
    return b.choose(is_instance.part, take_apart, lambda: b.constant(None))


@instruction("UNPACK_EX")
def _unpack_with_star(b: Builder, source: Value) -> list[Value] | None:
    before, after = b.step.argument & 255, b.step.argument >> 8
    if b.step.pushes > MAX_TUPLE or not containers.is_exactly(source, list, tuple):
        return None
    (source,) = boxing.storable(b, source)
    sequence = sequences.open_sequence(b, source)
    count = b.binary("sub", sequence.size, before + after)
    enough = b.check(b.binary("icmp sge", count, 0), "length")
    items = []
    for place in range(b.step.pushes):
        if place != before:
            b.profiled = b.profile(b.step.pushes - 1 - place)
            index = b.const(place) if place < before else b.binary("add", count, place - 1)
            items.append(sequence.get(b.after(enough, index)))
    guess = Guess(list)
    guess.parts[ITEMS] = containers.items_of(source)
    words = [*boxing.lend(b, source), b.const(before), b.const(1), b.after(enough, count)]
    items.insert(before, sequences.ListCopy(b, words, guess).force(b))
    return items[::-1]
