"""What `explain` and the report say about each source line."""

import json
import linecache
import runpy
from decimal import Decimal

import pytest

import pyhook
from pyhook._cli.page import page
from pyhook._cli.reading import Reader
from pyhook._cli.summary import Summary
from pyhook.backends.native.backend import NativeBackend
from pyhook.backends.native.unit import Settings

SOURCE = """\
def total(n):
    result = 0
    # é is <not> marked
    for i in range(n):
        result += i & len("é<b>")
    return result
"""


def run(function, *arguments):
    fast = pyhook.accelerate(function, backend="native", fallback=False)
    for _ in range(3):
        assert fast(*arguments) == function(*arguments)
    return fast


def notes(fast):
    return {each.text.strip(): each for each in pyhook.explain(fast).lines}


def square(x):
    return x * x


def test_a_native_function_and_its_helper():
    def total(n):
        result = 0.0
        for i in range(n):
            result += square(i * 0.5)
        return result

    fast = run(total, 1000)
    found = notes(fast)
    assert {each.kind for each in found.values()} == {"native"}
    assert found["return x * x"].function == "square"
    assert found["result += square(i * 0.5)"].weight > found["return result"].weight
    assert "holding" not in pyhook.explain(fast)


def test_calls_exceptions_and_objects_are_blamed():
    def tally(words):
        counts, matches, money = {}, 0, Decimal(0)
        for word in words:
            if json.loads(word[1:]):
                matches += 1
            money **= 1
            try:
                counts[word] += 1
            except KeyError as error:
                counts[word] = error.__traceback__.tb_lineno
            try:
                matches += counts[word, 0]
            except KeyError:
                matches -= 1
        return len(counts), matches, money

    fast = run(tally, [f"w{n % 20_000}" for n in range(40_000)])
    found = notes(fast)
    call = found["if json.loads(word[1:]):"]
    assert call.reason == "calls json.loads, which stays a Python call"
    assert found["matches += counts[word, 0]"].kind == "native"
    assert found["counts[word] += 1"].reason == "raises and catches KeyError often"
    assert found["counts[word] += 1"].kind == "exit"
    assert "Decimal" in found["money **= 1"].reason
    assert found["matches += 1"].kind == "native"
    assert "calls json.loads" in str(pyhook.explain(fast))


def test_a_line_of_a_package_is_blamed_on_the_line_that_leads_there():
    def encode(n):
        size = 0
        for i in range(n):
            text = json.dumps([i])
            size += len(text)
        return size

    fast = run(encode, 10_000)
    found = pyhook.explain(fast)
    assert "encoder.py" in found.notes["generic operations"]
    assert {each.file for each in found.lines} == {__file__}
    worst = max(found.lines, key=lambda each: each.weight)
    assert worst.reason == "calls json.dumps, which stays a Python call"


def test_a_line_that_a_later_compile_has_typed_is_not_blamed():
    def tally(words):
        counts = {}
        for word in words:
            counts[word] = counts.get(word, 0) + 1
        return counts

    fast = run(tally, [f"w{n % 1000}" for n in range(100_000)])
    assert "holding" not in pyhook.explain(fast)


def test_what_has_only_been_profiled_is_not_called_native():
    def total(n):
        result = 0
        for i in range(n):
            result += i
        return result

    backend = NativeBackend()
    backend.settings = Settings(profiles_first=True)
    fast = pyhook.accelerate(total, backend=lambda frame: backend(frame))
    fast(100)
    assert notes(fast)["result += i"].reason == "is not compiled, or not yet"
    fast(1_000_000)
    assert notes(fast)["result += i"].kind == "native"


def report_on(path, meanwhile=lambda: None):
    total = runpy.run_path(str(path))["total"]
    meanwhile()
    linecache.checkcache(str(path))
    with pyhook.trace(trace := path.with_suffix(".jsonl")):
        fast = run(total, 100)
    assert len(pyhook.explain(fast).lines) == 4
    path.unlink(missing_ok=True)
    return page(Summary(Reader(str(trace))), "trace", []).partition("<h2>Source")[2]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode(),
        ("# coding: latin-1\n" + SOURCE.replace("    ", "\t")).encode("latin-1"),
    ],
    ids=["bom and crlf", "latin-1 and tabs"],
)
def test_the_page_marks_the_source(tmp_path, content):
    (path := tmp_path / "program.py").write_bytes(content)
    shown = report_on(path)
    assert "<b></b><code>def total(n):</code>" in shown
    assert "<b></b><code>    # é is &lt;not&gt; marked</code>" in shown
    assert (
        "<b>native</b><code>        result += i &amp; len(&quot;é&lt;b&gt;&quot;)</code>" in shown
    )


@pytest.mark.parametrize("content", [None, b"# moved\n" * 2 + SOURCE.encode(), b"\xff\xfe\x00"])
def test_source_that_is_gone_or_has_changed_is_not_quoted(tmp_path, content):
    (path := tmp_path / "program.py").write_text(SOURCE, "utf-8")
    shown = report_on(path, lambda: path.write_bytes(content) if content else path.unlink())
    listing = shown.partition("<h2>")[0]
    assert listing.count("its file is missing, or has changed") == 4
    assert "result" not in listing and "moved" not in listing
