"""Strings, bytes, files in memory and wide integers are worked on without frames."""

import codecs
import io
import operator
import random
import re
import signal
import struct
import subprocess
import sys
import textwrap
import time
import tracemalloc
import unicodedata

import pytest
from native_checks import (
    assert_agrees,
    assert_typed,
    compiled,
    exits,
    generic_lines,
    profiled,
)

RECORD = struct.Struct("<hd")
WIDE = 7**200


def function_of(parameters, *expressions):
    namespace = {"operator": operator, "struct": struct, "RECORD": RECORD}
    namespace |= {"time": time, "unicodedata": unicodedata}
    exec(f"def f({parameters}): return [{', '.join(expressions)}]", namespace)
    return namespace["f"]


def fresh(text):
    """An object that nothing else refers to, so that its count means something."""
    return text[:1] + text[1:]


TYPED = {
    "methods": (
        "s, t", (" Né, b,c ", ","),
        "s.strip().upper()", "s.split(t)[1]", "s.find(t, 4)", "s.replace(t, '--')", "s.isdigit()",
        "t.join(s.split())", "s.partition(t)", "s.split(sep=t, maxsplit=1)", "s.endswith((t, ' '))",
        "s.startswith(t, 3)", "s.encode()", "s.encode('ascii', errors='replace')",
    ),
    "operators": (
        "s, t", ("kettle\U0001f600", "tt"),
        "s + t + s[0]", "t * 3", "'%s:%03d' % (t, len(s))", "s[2:-1]", "s[::-2]", "t in s",
        "s < t", "s[0] >= t", "s != t", "s[2] == t", "t in ('a', 'tt')", "s[1] in (t, s)",
    ),
    "conversions": (
        "s, n, x", ("0042", -255, 2.675),
        "f'{s}{n}{x:>8.2f}{s!r}{n:#x}{s!a:6}'", "str(n)", "str(x)", "repr((s, n))", "int(s)",
        "int(s, 16)", "float(s)", "chr(-n)", "hex(n)", "bin(n)", "format(n, s)", "round(x, 2)",
        "hash((s, n))", "'{}{k}'.format(x, k=s)", "operator.index(n)", "callable(s)",
        "id(s) == id(s)", "issubclass(bool, (str, int))", "unicodedata.category(s[0])",
        "time.monotonic() <= time.monotonic()",
    ),
    "bytes": (
        "b, n", (b"\x01\x02caf\xc3\xa9 xyz", 513),
        "b[2:7].decode()", "b + b'!'", "b == b'x'", "b'caf' in b", "2 in b", "ord(b[:1])",
        "int.from_bytes(b[:2], 'big')", "n.to_bytes(2, byteorder='little')", "bytes([1, b[1]])",
        "b''.join([b, b])", "bytearray(b).find(b'x')", "struct.pack('<hd', n, 0.5)", "b.hex()",
        "RECORD.unpack_from(b, 1)", "str(b, 'latin-1')", "b'%d' % n",
    ),
    "ASCII": (
        "s, b", ("a,b,c", b"12,-345"),
        "s.rfind(',', 0, -2)", "s.count(',')", "s.encode('ascii')", "b.decode('utf-8')",
        "b.index(b',', 1)", "int(b[3:])",
    ),
    "characters": (
        "s", ("7aZ²é",),
        "int(s[0])", "s[1].upper()", "s[2].lower()", "s[3].isdigit()", "s[4].isalpha()",
        "s[1] in 'abcé'", "s[2] not in {'Z', 'up'}", "s[4] == 'ab'", "s[0].isspace()",
    ),
    "wide": (
        "a, b", (WIDE, -(3**150)),
        "a + b", "a * b", "a // b", "a % 10", "a >> 500", "-a", "~b", "not a", "a < b", "b**2",
        "abs(b)", "divmod(a, b)", "pow(b, 5, a)", "a.bit_length()", "str(a)", "1 if a else 2",
        "a / b", "max(a, b)", "[a][0] & b",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", TYPED)
def test_each_form_is_typed(name):
    parameters, arguments, *expressions = TYPED[name]
    arguments = [fresh(x) if type(x) in (str, bytes) else x for x in arguments]
    tracked = [x for x in arguments if sys.getsizeof(x) > 32]
    assert_typed(function_of(parameters, *expressions), *arguments, tracked=tracked)


def test_random_operands_agree():
    rng = random.Random(1)
    expressions = (
        "s[i:j]", "s[i]", "s == t", "s <= t", "t in s", "s[i] == t", "s[i] in t", "s + t",
        "s.endswith(t, i)", "s in ('a', 'é', 'ab', '')", "s[i] in 'a1 _\\x7f?@é'", "int(s[i])",
        "s.startswith(t, i)", "s.startswith(('a', 'b1', 'é'))", "s.endswith(('', 'Z'), j)",
        "t.join([s, t, s[i:]])", "s.join((t, t))", "''.join([s[:1], t[:1]])", "t.join([])",
        "t.join([s, i])", "f'{s}{t}{s}'", "(s + t) * 2 == (t + s) * 2", "{s + t: 1}.get(t + s)",
        "s[i].upper() + s[j].lower()", "ord(t)", "int(s + t)",
        "int(f'{i}{t}')", "s.translate({97: t, 98: None, 49: 50})",
        "str(i * 10**18 // 5)", "s.index(t)", "s.find(t, i)", "s.rfind(t, i, j)", "s.rindex(t, j)",
        "s.count(t, i, j)", "s.count(s[i])", "s.encode('latin-1').decode()", "int(s.encode())",
        "s.encode().find(t.encode(), i, j)", "s.encode('utf-8').index(t.encode('ascii'), j)",
        "[s[i].isalnum(), s[i].isalpha(), s[i].isdecimal(), s[i].isdigit()]",
        "[s[i].islower(), s[i].isnumeric(), s[i].isspace(), s[i].isupper()]",
    )  # fmt: skip
    cases = "".join(f"    if case == {i}: return {x}\n" for i, x in enumerate(expressions))
    namespace = {}
    exec(f"def f(case, s, t, i, j):\n{cases}", namespace)
    fast = compiled(namespace["f"])
    for _ in range(4000):
        alphabet = "ab1 _AZz@[`{?\x7f\0\x1c" + "ßéÉ²½٣\u2003ǅ\ud800\U0001d7d8" * rng.randrange(2)
        letters = rng.sample(alphabet, 3)
        s, t = ("".join(rng.choices(letters, k=rng.randrange(most))) for most in (6, 3))
        numbers = rng.randrange(-3, 4), rng.randrange(-3, 4)
        assert_agrees(fast, rng.randrange(len(expressions)), s, t, *numbers, is_exact=True)


class Loud(str):
    """Its methods tell which function called them."""

    def __str__(self):
        return sys._getframe(1).f_code.co_name

    __repr__ = __str__

    def __format__(self, _):
        return sys._getframe(1).f_code.co_name

    def __radd__(self, _):
        return sys._getframe(1).f_code.co_name


@pytest.mark.parametrize(
    "expression", ["str(s)", "f'{s}'", "'%s' % (s,)", "repr([[s]])", "'a' + s", "'{}'.format(s)"]
)
def test_a_subclass_runs_its_methods_under_the_callers_frame(expression):
    fast = profiled(function_of("s", expression), "plain")
    assert generic_lines(fast) == "none"
    assert "f" in assert_agrees(fast, Loud("x"))[0]


def test_errors_are_the_interpreters():
    fast = profiled(function_of("s, n", "int(s)", "chr(n % 2**21)", "str(n**9)"), "1", 2**200)
    for arguments in ("x", 2**200), ("9" * 5000, 2**200), ("1", 2**200 - 1), ("1", 2**1800):
        assert type(assert_agrees(fast, *arguments)) is ValueError


def test_a_codec_or_a_handler_in_python_has_its_frames():
    def caller(*_):
        return sys._getframe(1).f_code.co_name, 1

    def search(name):
        return codecs.CodecInfo(None, caller) if name == "told" else None

    fast = profiled(function_of("b, name", "b.decode(name)"), b"a", "utf-8")
    assert generic_lines(fast) == "none"
    codecs.register(search)
    try:
        assert assert_agrees(fast, b"\xff", "told") == ["f"]
        codecs.register_error("strict", caller)
        assert ord(*assert_agrees(fast, b"\xff", "utf-8")) == ord("f")
    finally:
        codecs.unregister(search)
        codecs.register_error("strict", codecs.strict_errors)


def test_bytes_warnings_and_audit_hooks_see_the_caller():
    program = """
        import sys, warnings, pyhook

        @pyhook.accelerate(fallback=False)
        def f(b, s):
            return str(b), b == s

        @pyhook.accelerate(fallback=False)
        def g(s):
            return id(s)

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            f(b"a", "a"), g("a")
        assert [each.lineno for each in caught] == [6, 6], caught
        seen = []
        sys.addaudithook(lambda event, given: event == "builtins.id" and seen.append(given))
        assert (g("a"),) in seen
    """
    subprocess.run([sys.executable, "-b", "-c", textwrap.dedent(program)], check=True)


def test_a_signal_handler_runs_under_the_callers_frame():
    def square(x, turns):
        for _ in range(turns):
            y = x * x
        return y

    callers = []

    def handler(_, frame):
        callers.append(frame.f_code.co_name)
        if len(callers) == 20:
            raise KeyboardInterrupt

    fast, previous = profiled(square, 7**1500, 5), signal.signal(signal.SIGVTALRM, handler)
    assert generic_lines(fast) == "none"
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.005, 0.005)
            fast(7**1500, 10**6)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert sys._getframe().f_code.co_name not in callers


def test_long_arithmetic_is_left_to_the_interpreter():
    fast = profiled(function_of("a, b", "a * b", "a // (b + 1)"), WIDE, WIDE)
    before = exits(fast)
    assert fast(WIDE**50, WIDE**20) == [WIDE**70, WIDE**50 // (WIDE**20 + 1)]
    assert exits(fast) != before


def _grow(text, pieces):
    kept = [text]
    for i, piece in enumerate(pieces):
        old = text if i % 3 == 0 else ""
        text += piece
        text += text[0]
        if i == 4:
            kept.append(text)
            text += text
        kept.append(old)
    return text, kept


def test_appending_changes_no_other_reference():
    start, pieces = fresh("ab"), ["c", "", "de", "é", "f", "\U0001f600", "g", "h"]
    assert_typed(_grow, start, pieces, tracked=[start])


def test_appending_to_an_argument_leaves_the_callers_string():
    def exclaim(text):
        text += "!"
        return text

    text = fresh("word")
    fast, count = compiled(exclaim), sys.getrefcount(text)
    spare = [text] * 9
    assert [fast(text), fast(text), fast(fresh("word"))] == ["word!"] * 3
    after = sys.getrefcount(text) - len(spare)
    assert after == count and text == "word"


@pytest.mark.parametrize("more", ["'x'", "other()"], ids=["typed", "generic"])
def test_appending_does_not_copy(more):
    namespace = {"other": iter(lambda: "x", None).__next__}
    exec(f"def f(n):\n s = 'x' * n\n for _ in range(9): s += {more}\n return s", namespace)
    fast = profiled(namespace["f"], 10)
    tracemalloc.start()
    try:
        assert len(fast(10**6)) == 10**6 + 9
        assert tracemalloc.get_traced_memory()[1] < 1.5e6
    finally:
        tracemalloc.stop()


def _distance(one, other):
    row = [j + 0 for j in range(len(other) + 1)]
    for i, letter in enumerate(one):
        corner, row[0] = row[0], i + 1
        for j in range(len(other)):
            best = min(corner + (letter != other[j]), row[j] + 1, row[j + 1] + 1)
            corner, row[j + 1] = row[j + 1], best
    return row[-1]


def test_a_table_over_strings_of_any_width():
    fast = assert_typed(_distance, "kitten", "sitting")
    for other in "sittiñg", "s\u0101tten", "kitt\U0001f600n", "":
        assert_agrees(fast, "k\u0101tten", other)


def _unpack(out, data):
    for byte in data:
        out.append(byte)
        out += out[-2:]
        out[-1] = out[0] ^ len(out) & 255
    out.extend([1, 2])
    out[1:3] = data
    del out[:2]
    return out.pop(), out[0], bytes(out) if out else None


def test_a_bytearray_is_read_again_after_it_grows():
    data = fresh(b"abcdefg")
    fast = assert_typed(_unpack, bytearray(b"x"), data, tracked=[data])
    assert_agrees(fast, bytearray(), bytes(range(256)) * 9)
    assert type(assert_agrees(fast, bytearray(), [1, 256])) is ValueError
    out = bytearray(b"spare room")
    del out[-1]
    with memoryview(out), pytest.raises(BufferError):
        fast(out, data)
    assert out == b"spare roo"


def test_files_in_memory():
    class Files:
        def __init__(self):
            self.source, self.sink = io.BytesIO(b"\x02ab\x01c\0"), io.StringIO()

        def __eq__(self, other):
            return self.source.tell() == other.source.tell()

    def copy(files):
        source, write = files.source, files.sink.write
        while size := ord(source.read(1)):
            write(source.read(size).decode())
        return files.sink.getvalue(), source.tell()

    fast, closed = assert_typed(copy, Files()), Files()
    closed.sink.close()
    with pytest.raises(ValueError, match="closed"):
        fast(closed)
    assert closed.source.tell() == 3


def test_a_buffered_file_is_read_in_place(tmp_path):
    def total(file):
        result = 0
        while data := file.read(3):
            result = (result * 31 + int.from_bytes(data, "big")) % 1009
        return result

    path, fast = tmp_path / "data", compiled(total)
    path.write_bytes(random.Random(1).randbytes(100_000))
    with path.open("rb", buffering=1000) as file:
        expected = total(file)
        for _ in range(3):
            file.seek(0)
            assert fast(file) == expected
        assert generic_lines(fast) == "none"
        file.seek(0), file.peek(), file.raw.close()
        with pytest.raises(ValueError, match="closed"):
            fast(file)


def test_the_parts_of_a_match():
    match = re.match(r"(?P<word>\w+)( )?", fresh("abc"))
    parts = function_of("m", "m.group('word')", "m.group(2)", "m.groups()", "m.end()", "m.span(1)")
    assert_typed(parts, match, tracked=[match, match.string])


def test_a_patterns_method_can_be_bound():
    def find(pattern, text):
        search = pattern.search
        return search(text).span()

    assert_agrees(compiled(find), re.compile("b+"), "abbc")
