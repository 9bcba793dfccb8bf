"""Translates what `re` has compiled into a program for src/native/regex_matcher.h.

Each node knows which characters may come next, so most alternatives are never tried. `re` itself
says which characters a set has.
"""

from __future__ import annotations

import _sre  # type: ignore[import-not-found]
import array
import dataclasses
import enum
import functools
import re
from collections.abc import Callable
from re import _constants as sre  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from .. import _runtime

_KNOWN_ENGINES = 20220615, 20221023, 20230612
_MOST_NODES, _DEEPEST = 5000, 30
_CHARACTERS = "".join(map(chr, range(256)))
_END = 1 << 256  # Sets have a bit for each character, and this one for the end of the text.
_ANYTHING, _NEWLINE = 2 * _END - 1, 1 << ord("\n")
_CASES = "", "_IGNORE", "_UNI_IGNORE"
_SET_SIZES = {sre.ANY: 1, sre.ANY_ALL: 1} | {
    getattr(sre, name + case): 2 for name in ("LITERAL", "NOT_LITERAL") for case in _CASES
}
_LISTED_SETS = {getattr(sre, "IN" + case) for case in _CASES}
_WIDE_ESCAPE = re.compile(r"\\([uUN]|x[^0-7]|[23][0-7]{2})")
_SCOPED_LOCALE = re.compile(rb"\(\?[a-z]*L")


class Kind(enum.IntEnum):
    """In the order that the matcher has."""

    CHARACTER = 0
    POSSESSIVE = enum.auto()
    GREEDY = enum.auto()
    LAZY = enum.auto()
    CHOICE = enum.auto()
    MARK = enum.auto()
    REFERENCE = enum.auto()
    ASSERTION = enum.auto()
    NEGATIVE_ASSERTION = enum.auto()
    AT_START = enum.auto()
    AT_LINE_START = enum.auto()
    AT_END = enum.auto()
    AT_LAST_LINE_END = enum.auto()
    AT_LINE_END = enum.auto()
    AT_BOUNDARY = enum.auto()
    OFF_BOUNDARY = enum.auto()
    UNSUPPORTED = enum.auto()
    ASSERTION_HOLDS = enum.auto()
    MATCHED = enum.auto()


_RUNS = {
    sre.POSSESSIVE_REPEAT_ONE: Kind.POSSESSIVE,
    sre.REPEAT_ONE: Kind.GREEDY,
    sre.MIN_REPEAT_ONE: Kind.LAZY,
}
_ASSERTIONS = {sre.ASSERT: Kind.ASSERTION, sre.ASSERT_NOT: Kind.NEGATIVE_ASSERTION}
# Each with the category of the characters in words, if it needs that.
_PLACES = {
    sre.AT_BEGINNING: (Kind.AT_START, None),
    sre.AT_BEGINNING_STRING: (Kind.AT_START, None),
    sre.AT_BEGINNING_LINE: (Kind.AT_LINE_START, None),
    sre.AT_END_STRING: (Kind.AT_END, None),
    sre.AT_END: (Kind.AT_LAST_LINE_END, None),
    sre.AT_END_LINE: (Kind.AT_LINE_END, None),
    sre.AT_BOUNDARY: (Kind.AT_BOUNDARY, sre.CATEGORY_WORD),
    sre.AT_NON_BOUNDARY: (Kind.OFF_BOUNDARY, sre.CATEGORY_WORD),
    sre.AT_UNI_BOUNDARY: (Kind.AT_BOUNDARY, sre.CATEGORY_UNI_WORD),
    sre.AT_UNI_NON_BOUNDARY: (Kind.OFF_BOUNDARY, sre.CATEGORY_UNI_WORD),
}
_ONLY_BEFORE = {
    Kind.AT_END: _END,
    Kind.AT_LAST_LINE_END: _END | _NEWLINE,
    Kind.AT_LINE_END: _END | _NEWLINE,
}


class Program(NamedTuple):
    nodes: bytes
    tables: bytes
    entry: int
    first: int  # the table of the characters at which a search tries it
    is_for_bytes: bool
    is_ascii: bool  # It names no other character.


class _TooLarge(Exception):
    pass


class _Unsupported(Exception):
    """A match that comes to this operation is left to `re`."""


@dataclasses.dataclass(slots=True)
class _Node:
    kind: Kind
    next: int = 0
    other: int = 0
    set: int = 0
    low: int = 0
    high: int = 0
    ahead: int = 0


@functools.lru_cache(1024)
def _members(*code: int) -> int:
    """The characters that this operation takes."""
    if code[0] == sre.LITERAL:
        return 1 << code[1] if code[1] < len(_CHARACTERS) else 0
    alone = _sre.compile(None, 0, [*code, sre.SUCCESS], 0, {}, ())
    return sum(1 << ord(each) for each in alone.findall(_CHARACTERS))


@functools.lru_cache(1024)
def _table(members: int) -> bytes:
    return bytes(members >> place & 1 for place in range(len(_CHARACTERS) + 1))


class _Part(NamedTuple):
    """Of the pattern. It makes its nodes anew for each use, from the node that follows it."""

    make: Callable[[int], int]
    may_be_empty: bool


class _Translator:
    def __init__(self, code: array.array[int]) -> None:
        self._code, self._assertions = code, 0
        self.nodes: list[_Node] = []

    def add(self, kind: Kind, after: int = 0, **fields: int) -> int:
        if len(self.nodes) == _MOST_NODES:
            raise _TooLarge
        self.nodes.append(_Node(kind, after, **fields))
        return len(self.nodes) - 1

    def _single(self, kind: Kind, may_be_empty: bool = True, **fields: int) -> _Part:
        return _Part(functools.partial(self.add, kind, **fields), may_be_empty)

    def sequence(self, start: int, end: int, depth: int = 0) -> _Part:
        if depth > _DEEPEST:
            raise _TooLarge
        parts = []
        while start < end:
            try:
                part, start = self._operation(start, depth + 1)
            except _Unsupported:
                if self._assertions:  # The look-ahead tables may skip what `re` would run there.
                    raise
                part, start = self._single(Kind.UNSUPPORTED, False), end
            parts.append(part)

        def make(after: int) -> int:
            for each in reversed(parts):
                after = each.make(after)
            return after

        return _Part(make, all(each.may_be_empty for each in parts))

    def _set(self, at: int) -> tuple[int, int]:
        """Its members, and where it ends."""
        op = self._code[at]
        if op not in _SET_SIZES and op not in _LISTED_SETS:
            raise _Unsupported
        end = at + _SET_SIZES.get(op, 1 + self._code[at + 1])
        return _members(*self._code[at:end]), end

    def _operation(self, at: int, depth: int) -> tuple[_Part, int]:
        """And where the next one starts."""
        code = self._code
        op, argument = code[at : at + 2]
        end = at + 1 + argument  # if the argument is a length
        if op in _RUNS:
            low, high = code[at + 2 : at + 4]
            members, high = self._set(at + 4)[0], 2**62 if high == sre.MAXREPEAT else high
            return self._single(_RUNS[op], not low, set=members, low=low, high=high), end
        if op == sre.BRANCH:
            return self._branch(at + 1, depth)
        if op == sre.REPEAT:
            body, is_greedy = self.sequence(at + 4, end, depth), code[end] == sre.MAX_UNTIL
            return self._repeat(body, code[at + 2], code[at + 3], is_greedy), end + 1
        if op in _ASSERTIONS:
            return self._assertion(at, end, depth), end
        if op == sre.AT and argument in _PLACES:
            kind, word = _PLACES[argument]
            members = 0 if word is None else _members(sre.IN, 4, sre.CATEGORY, word, sre.FAILURE)
            return self._single(kind, set=members), at + 2
        # What a failure does to the groups in an assertion has changed between releases.
        if op == sre.MARK and not self._assertions:
            return self._single(Kind.MARK, low=argument + 2), at + 2
        if op == sre.GROUPREF:
            return self._single(Kind.REFERENCE, low=2 * argument + 2), at + 2
        members, end = self._set(at)
        return self._single(Kind.CHARACTER, False, set=members), end

    def _branch(self, at: int, depth: int) -> tuple[_Part, int]:
        ways = []
        while size := self._code[at]:
            ways.append(self.sequence(at + 1, at + size - 2, depth))  # Each ends in a jump.
            at += size

        def make(after: int) -> int:
            rest = ways[-1].make(after)
            for each in reversed(ways[:-1]):
                rest = self.add(Kind.CHOICE, each.make(after), other=rest)
            return rest

        return _Part(make, any(each.may_be_empty for each in ways)), at + 1

    def _repeat(self, body: _Part, low: int, high: int, is_greedy: bool) -> _Part:
        if body.may_be_empty and high > 1:  # `re` has rules of its own for a turn that is empty.
            raise _Unsupported

        def link(choice: int, again: int, onward: int) -> int:
            node = self.nodes[choice]
            node.next, node.other = (again, onward) if is_greedy else (onward, again)
            return choice

        def make(after: int) -> int:
            start = after
            if high == sre.MAXREPEAT:
                start = self.add(Kind.CHOICE)
                link(start, body.make(start), after)
            for _ in range(0 if high == sre.MAXREPEAT else high - low):
                start = link(self.add(Kind.CHOICE), body.make(start), after)
            for _ in range(low):
                start = body.make(start)
            return start

        return _Part(make, not low or body.may_be_empty)

    def _assertion(self, at: int, end: int, depth: int) -> _Part:
        self._assertions += 1
        try:
            asserted = self.sequence(at + 3, end - 1, depth).make(self.add(Kind.ASSERTION_HOLDS))
        finally:
            self._assertions -= 1
        return self._single(_ASSERTIONS[self._code[at]], other=asserted, low=self._code[at + 2])


def _ahead(node: _Node, nodes: list[_Node]) -> int:
    kind, onward = node.kind, nodes[node.next].ahead
    if kind in (Kind.REFERENCE, Kind.UNSUPPORTED, Kind.ASSERTION_HOLDS, Kind.MATCHED):
        return _ANYTHING
    if kind is Kind.CHARACTER:
        return node.set
    if kind <= Kind.LAZY:
        return node.set if node.low else node.set | onward
    if kind is Kind.CHOICE:
        return onward | nodes[node.other].ahead
    if kind is Kind.ASSERTION and not node.low:
        return onward & nodes[node.other].ahead
    return onward & _ONLY_BEFORE.get(kind, _ANYTHING)


def _look_ahead(nodes: list[_Node]) -> None:
    has_grown = True
    while has_grown:
        has_grown = False
        for node in nodes:
            earlier, node.ahead = node.ahead, _ahead(node, nodes)
            has_grown |= node.ahead != earlier
    for node in nodes:
        if node.kind is Kind.GREEDY and not node.set & nodes[node.next].ahead:
            node.kind = Kind.POSSESSIVE  # What it gave back could start nothing.


def _is_supported(pattern: re.Pattern[Any]) -> bool:
    source = pattern.pattern
    if type(source) is bytes and (pattern.flags & re.LOCALE or _SCOPED_LOCALE.search(source)):
        return False
    has_room = 2 * pattern.groups + 2 <= _runtime.OFFSETS["regex.most_marks"]
    return type(source) in (str, bytes) and has_room and _sre.MAGIC in _KNOWN_ENGINES


def translate(pattern: re.Pattern[Any]) -> Program | None:
    """None if it is left to `re`."""
    if not _is_supported(pattern):
        return None
    code = array.array("I", _runtime.pattern_code(pattern))
    if not code or code[0] != sre.INFO:
        return None
    translator, start = _Translator(code), 1 + code[1]
    try:
        entry = translator.sequence(start, len(code) - 1).make(translator.add(Kind.MATCHED))
    except _TooLarge:
        return None
    nodes = translator.nodes
    _look_ahead(nodes)
    first = nodes[entry].ahead
    if code[2] & sre.SRE_INFO_CHARSET:  # Under a group's own flags, this may leave out too much.
        first &= _members(sre.IN, start - 4, *code[5:start])
    sets = dict.fromkeys([first, *(x for each in nodes for x in (each.set, each.ahead))])
    index = {members: place for place, members in enumerate(sets)}
    rows = ((x.kind, x.next, x.other, index[x.set], index[x.ahead], x.low, x.high) for x in nodes)
    words = array.array("q", (word for row in rows for word in row))
    tables = b"".join(map(_table, sets))
    is_for_bytes = type(source := pattern.pattern) is bytes
    is_ascii = not is_for_bytes and source.isascii() and not _WIDE_ESCAPE.search(source)
    return Program(words.tobytes(), tables, entry, index[first], is_for_bytes, is_ascii)
