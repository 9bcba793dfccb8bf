"""Regular expressions run on pyhook's own matcher, and give what `re` gives."""

import os
import random
import re
import signal
import warnings

import pytest
from native_checks import (
    QUICK,
    assert_agrees,
    assert_typed,
    compiled,
    exits,
    generic_lines,
    profiled,
    with_settings,
)

from pyhook.backends.native.frontend.regexes import translate

SEEDS = range(int(os.environ.get("PYHOOK_TEST_SEEDS", "6")))
TOKEN = re.compile(r"\s*(?:(?P<number>\d+(?:\.\d*)?)|(?P<name>[a-z]\w*)|(?P<sign>[-+*/()]))", re.I)
LINE = "width * (Height_2 + 3.25) - 17 / x"


def tokens(text):
    found, at, match = [], 0, TOKEN.match
    while each := match(text, at):
        found.append((each.lastgroup, each.group(each.lastindex), each.span("name"), each[0]))
        at = each.end()
    return found


def pieces(text):
    word = TOKEN.search(text, pos=6)
    return TOKEN.findall(text), TOKEN.split(text, 3), TOKEN.sub("_", text), word.groupdict()


IS_NUMBER = re.compile(r"\d+$").match


def by_bound_method(text):
    return [IS_NUMBER(each) is None for each in text.split()]


def by_bound_listing(text, find=re.compile(r"[^ ]+").findall):
    return find(text), list(TOKEN.finditer(text))[-1].span()


def by_module(text):
    return [re.fullmatch(r"[a-z]+", each) is None for each in re.split(r"\s+", text)]


def scanned(text):
    found = []
    for match in TOKEN.finditer(text, 2):
        found.append((match.lastgroup, match.span(), match.pos))
    return found, [each.end() for each in re.finditer(r"\d*", text)]


def _doubled(match):
    return match["number"] and match[0] * 2


def replaced(text):
    return TOKEN.sub(_doubled, text), re.sub(r"\b", lambda match: str(match.start()), text)


class Count(int):
    pass


def replaced_with_count(text, count=Count()):  # noqa: B008
    return TOKEN.sub(_doubled, text, count=count)


def not_replaced(text):
    return re.sub("never", _doubled, text) is text


@pytest.mark.parametrize(
    "function",
    [tokens, pieces, by_bound_method, by_bound_listing, by_module, scanned, replaced, not_replaced],
)
def test_is_typed(function):
    assert_typed(function, LINE, tracked=(LINE,))


class Word(str):
    __slots__ = ()


@pytest.mark.parametrize("function", [tokens, pieces, not_replaced])
def test_a_subclass_of_str_gives_plain_strings(function):
    assert_typed(function, Word(LINE))
    assert_typed(function, Word("x" * 9))


def test_a_count_may_be_a_keyword_and_of_a_subclass():
    fast = assert_typed(replaced_with_count, LINE)
    assert_agrees(fast, LINE, Count(2))


def _seen(match):
    return match and (match.regs, match.groups(), match.lastindex, match.pos, match.endpos)


def all_methods(pattern, text, start, end, filler):
    return (
        _seen(pattern.match(text, start, end)),
        _seen(pattern.search(text, start, end)),
        _seen(pattern.fullmatch(text, start, end)),
        pattern.findall(text, start, end),
        pattern.split(text, abs(start)),
        pattern.sub(filler, text, abs(start)),
        [_seen(each) for each in pattern.finditer(text, start, end)],
    )


ATOMS = [
    "a", "b", "c", "A", ".", "é", "K", "ab", r"\n", r"\w", r"\W", r"\d", r"\s", "[ab]", "[^a]",
    "[a-cé]", r"[^\n]", r"\u2019",
]  # fmt: skip
PLACES = [r"^", r"$", r"\A", r"\Z", r"\b", r"\B"]
REPEATS = ["*", "+", "?", "{2}", "{1,3}", "{,2}", "{2,}", "{0}"]
GROUPS = ["(", "(", "(", "(?:", "(?:", "(?=", "(?!", "(?i:", "(?s:", "(?a:", "(?>"]


def random_pattern(draw, depth=0):
    def item():
        roll = draw.random()
        if roll < 0.1:
            return draw.choice(PLACES)
        if roll < 0.15:
            return draw.choice([r"(?<=a)", r"(?<![ab])", r"(?<=\w\w)", r"\1", r"\2"])
        is_group = roll < 0.5 and depth < 3
        text = draw.choice(ATOMS)
        text = f"{draw.choice(GROUPS)}{random_pattern(draw, depth + 1)})" if is_group else text
        repeat = draw.choice(REPEATS) + draw.choice(["", "", "", "?", "?", "+"][: 6 - is_group])
        return text + repeat * (draw.random() < 0.45)

    ways = draw.choice([1, 1, 2, 3])
    return "|".join("".join(item() for _ in range(draw.randint(ways < 2, 3))) for _ in range(ways))


def random_patterns(draw, count):
    while count:
        source, flags = random_pattern(draw), draw.choice([0, 0, re.I, re.M, re.S | re.A])
        try:
            with warnings.catch_warnings(action="error"):
                pattern = re.compile(source.encode("latin-1") if count % 5 == 0 else source, flags)
        except (re.error, Warning):
            continue
        yield pattern
        count -= 1


@pytest.fixture(scope="module")
def fast_methods():
    return compiled(all_methods)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_patterns(seed, fast_methods):
    draw, translated = random.Random(seed), 0
    for pattern in random_patterns(draw, 150):
        translated += translate(pattern) is not None
        for _ in range(14):
            letters = draw.choice(
                [
                    "ab",
                    "aabbc",
                    "abcA \n1é",
                    "ab\u2019",
                    "abK\u212a\U0001f600",
                    "aя\u2003\u2167\u0663",
                ]
            )
            text, filler = "".join(draw.choices(letters, k=draw.randint(0, 9))), "-"
            if type(pattern.pattern) is bytes:
                text, filler = text.encode(), b"-"
            ends = draw.choice([0, 0, 0, 1, 2, -1]), draw.choice([99, 99, 99, 4, 1])
            arguments = pattern, text, *ends, filler
            assert fast_methods(*arguments) == all_methods(*arguments), arguments
    assert translated > 75


def test_plain_patterns_never_reach_re():
    pattern = re.compile(r"(a|ab)(c|bcd)?(?:(d)|e)*?\b")
    fast = profiled(all_methods, pattern, "abcd abcde ad", 0, 99, "-")
    before = exits(fast)
    assert_agrees(fast, pattern, "a abcdde acd", 2, 11, "+")
    assert (generic_lines(fast), exits(fast)) == ("none", before)


def test_an_ascii_pattern_takes_other_characters_by_their_categories():
    fast = profiled(
        all_methods, re.compile(r"(\w+)\s|\W\b"), "мир, 世界\u2003\u2019 жил", 0, 99, "-"
    )
    assert generic_lines(fast) == "none"
    every = "".join(map(chr, range(0x100, 0x3100, 7))) + "\u0130\u0131\u017f\u212a"
    for source in r"\w", r"\s", r"\d", r"(?i)[a-z]", r"(?a)\W", r"[^a]\b", r"[\x00-\xff]", r"\351":
        pattern = re.compile(source)
        for each in every:
            assert fast(pattern, each, 0, 9, "") == all_methods(pattern, each, 0, 9, ""), each


def test_only_a_match_that_comes_to_an_unsupported_part_is_left_to_re():
    pattern = re.compile(r"\w+|<(?=(\d))\w+>| ")
    fast = profiled(all_methods, pattern, "ab cd", 0, 99, "-")
    before = exits(fast)
    assert_agrees(fast, pattern, "a > b", 0, 99, "-")
    assert (generic_lines(fast), exits(fast)) == ("none", before)
    assert_agrees(fast, pattern, "a <1b>", 0, 99, "-")
    assert exits(fast) != before


def test_an_iterator_goes_on_in_re_where_compiled_code_has_left_it():
    def first_two(matches):
        return next(matches).span(), next(matches).span()

    def started(text):
        matches = pattern.finditer(text)
        return first_two(matches), matches

    pattern = re.compile(r"a*")
    fast = with_settings(started, QUICK._replace(warm_up=200, profiles_first=True))
    for text in [*["baab", "aab", "b"] * 100, "a\u2019a", "aabb\u2019"]:
        ours, theirs = fast(text), started(text)
        assert ours[0] == theirs[0]
        assert list(map(_seen, ours[1])) == list(map(_seen, theirs[1]))
    assert generic_lines(fast) == "none"


def test_a_pattern_that_one_long_loop_uses_is_typed():
    def total(text):
        count = 0
        for match in re.finditer(r"only[0-9]here", text):
            count += match.end()
        return count

    fast = with_settings(total, QUICK._replace(warm_up=200, profiles_first=True))
    assert_agrees(fast, "only1here " * 3000)
    assert generic_lines(fast) == "none" and "iterator" not in exits(fast)


@pytest.mark.parametrize("result", [None, "", 1, b"", Word("x")])
@pytest.mark.parametrize("count", [0, 1])
def test_odd_results_of_a_replacing_function(result, count):
    def replace(text, result, count):
        return TOKEN.sub(lambda _: result, text, count)

    fast = profiled(replace, LINE, "-", 0)
    assert generic_lines(fast) == "none"
    for text in LINE, "? x", "x", "", Word("x y"), "\u2019 x":
        assert_agrees(fast, text, result, count, is_exact=True)


@pytest.mark.parametrize(
    "arguments",
    [
        (TOKEN, "a \u0663 b", 0, 99, "-"),
        (TOKEN, b"a b", 0, 99, b"-"),
        (TOKEN, None, 0, 99, "-"),
        (TOKEN, LINE, 5, 2, "-"),
        (TOKEN, LINE, 0, 2**70, "-"),
        (TOKEN, LINE, 0, 99, r"<\g<name>>"),
        (TOKEN, LINE, 0, 99, re.Match.group),
        (re.compile(rb"\w+"), bytearray(b"ab cd"), 0, 99, b"-"),
        (re.compile(r"(a*)*b|(?=(c))"), "aabc", 0, 99, "-"),
        (re.compile(r"(?:a|ab)*"), "a" * 70_000, 0, 10**6, "-"),
        (re.compile(r"(<)?a(?(1)>|b)"), "<a> ab", 0, 99, "-"),
    ],
    ids=range(11),
)
def test_the_rest_is_left_to_re(arguments):
    fast = profiled(all_methods, TOKEN, LINE, 0, 99, "-")
    before = exits(fast)
    assert_agrees(fast, *arguments)
    assert exits(fast) != before


@pytest.mark.parametrize("key", [-1, 4, "other", None, 1.0, True, 2**70])
def test_odd_groups(key):
    def read(text, key):
        match = TOKEN.match(text)
        return match.group(key), match.start(key)

    assert_agrees(profiled(read, LINE, 2), LINE, key)


def test_endless_backtracking_can_be_interrupted():
    pattern = re.compile(r"(?:a|aa)+b")

    def matches(text):
        return pattern.match(text) is not None

    def interrupt(*_):
        raise TimeoutError

    fast, previous = profiled(matches, "aaab"), signal.signal(signal.SIGALRM, interrupt)
    assert generic_lines(fast) == "none"
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(TimeoutError):
            fast("a" * 200)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_the_text_of_a_match_is_finalised_on_time():
    log = []

    class Noted(str):
        def __del__(self):
            log.append("freed")

    def ends(texts):
        log.clear()
        while texts:
            match = TOKEN.search(texts.pop())
            log.append(match.end())
            match = None
            log.append("after")
        return list(log)

    fast = with_settings(ends, QUICK._replace(warm_up=200, profiles_first=True))
    for _ in range(30):
        assert fast([Noted("ab") for _ in range(5)]) == [2, "freed", "after"] * 5


TEMPLATE_PARTS = [r"\1", r"\2", r"\g<0>", r"\g<2>", r"\\", r"\n", r"\t", "ab", "0", "é"]
RARE_TEMPLATE_PARTS = [r"\3", r"\0", r"\g<name>", r"\g<", r"\q", r"\-", "\\", r"\12"]


def test_templates_are_filled_in_or_refused_as_re_does():
    pattern, chance = re.compile(r"(a)|(?P<name>b+)|$"), random.Random(5)
    never = re.compile("(x)(y)")

    def run(template, text):
        return pattern.sub(template, text), never.sub(template, text)

    fast = assert_typed(run, r"<\1\\\2>", "a-bb é")
    for _ in range(300):
        parts = TEMPLATE_PARTS + RARE_TEMPLATE_PARTS * (chance.random() < 0.3)
        template = "".join(chance.choices(parts, k=chance.randrange(5)))
        assert_agrees(fast, template, chance.choice(["a-bb é", "", "ab\U0001f600"]), is_exact=True)
