"""`python -m pyhook report`."""

import json
import random
from html.parser import HTMLParser

import pytest
from observe_checks import by_value, events_in

import pyhook
from pyhook.__main__ import main
from pyhook._cli import summary
from pyhook._cli.reading import LONGEST_LINE, Reader
from pyhook._cli.timeline import MOST_BINS, Timeline

HOSTILE = '</title></code><script>alert(1)</script><img src=x onerror="1">\x1b[2J\n\ud800'


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "trace.jsonl"
    f = by_value(max_entries=3)
    with pyhook.trace(path):
        for x in (1, 1, 1, 2, 3, 4):
            f(x)  # the caller
    return path


@pytest.fixture
def report(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main(["report", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def rewrite(path, events):
    path.write_text("".join(f"{json.dumps(each)}\n" for each in events))


def test_the_table(trace, report):
    status, out, err = report(trace)
    heading, row, _, advice = out.splitlines()
    assert (status, err) == (0, "")
    assert heading.split()[:5] == ["function", "hits", "misses", "fallbacks", "compiles"]
    assert row.split()[2:6] == ["2", "4", "1", "3"]
    assert row.endswith("x is 2, was 1 [3 like it]")
    assert "reached max_entries=3" in advice


def test_the_page(trace, report):
    assert report(trace, "--html")[0] == 0
    page = Page(trace.with_suffix(".html"))
    assert not {"src", "href"} & page.attributes
    assert {"svg", "rect", "table"} <= set(page.tags)
    ranked = page.text.partition("Reasons")[2]
    assert ranked.index("3 misses") < ranked.index("1 fallback") < ranked.index("first call")
    assert "def f(x):" in ranked
    assert "f(x)  # the caller" in ranked


def test_the_chrome_trace(trace, report, tmp_path):
    assert report(trace, "--chrome", tmp_path / "out.json")[0] == 0
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    compiles = [each for each in events if each["ph"] == "X"]
    misses = [each for each in events if each.get("cat") == "miss"]
    assert (len(compiles), len(misses)) == (3, 4)
    for miss, compiled, following in zip(misses, compiles, misses[1:], strict=False):
        assert miss["ts"] <= compiled["ts"] + compiled["dur"] <= following["ts"]
    assert misses[1]["args"]["reason"] == "x is 2, was 1"
    assert [each["args"] for each in events if each["ph"] == "C"][-1] == {"hits": 2}


def test_the_programs_text_stays_text(trace, report, tmp_path):
    texts = "function", "file", "kind", "reason", "text", "program"
    events = [each | dict.fromkeys(texts, "/" + HOSTILE) for each in events_in(trace)]
    for each in events:
        each["caller"] = [each["file"], events[1]["line"]]
    rewrite(trace, events)
    status, out, _ = report(trace, "--html", "--chrome")
    assert status == 0
    assert all(line.isprintable() for line in out.split("\n"))
    page = Page(tmp_path / "trace.html")
    assert not {"script", "img"} & set(page.tags)
    assert "<script>alert(1)</script>" in page.text
    assert "<script>" in str(json.loads((tmp_path / "trace.chrome.json").read_text()))


def test_a_cut_last_line_is_reported_and_skipped(trace, report):
    whole = report(trace)[1]
    lines = trace.read_text().splitlines(keepends=True)
    trace.write_text("".join(lines) + lines[-1][:30])
    status, out, err = report(trace, "--html")
    assert (status, out) == (0, whole)
    assert f"the last line ({len(lines) + 1}) is cut short, and was skipped" in err
    assert "is cut short" in Page(trace.with_suffix(".html")).text


@pytest.mark.parametrize(
    "line", ["{", "[]", "null", "[" * 100_000, "x" * 2 * LONGEST_LINE], ids=len
)
def test_a_damaged_line_is_reported_and_skipped(trace, report, line):
    whole = report(trace)[1]
    first, rest = trace.read_text().split("\n", 1)
    trace.write_text(f"{first}\n{line}\n{rest}")
    status, out, err = report(trace)
    assert (status, out) == (0, whole)
    assert err.endswith("skipped the damaged line 2\n")


def test_a_trace_that_an_editor_has_saved(trace, report):
    whole = report(trace)
    trace.write_bytes(b"\xef\xbb\xbf\r\n" + trace.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert report(trace) == whole


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "is not a pyhook trace: it is empty"),
        (b"import this\n", "is not a pyhook trace: line 1"),
        (b'{"version": 7, "name": "something else"}\n', "is not a pyhook trace: line 1"),
        (bytes(range(255, 0, -1)), "is not a pyhook trace: line 1"),
        (b'{"format":"pyhook-trace","version":2}\n', "version 2, and this pyhook reads version 1"),
        (b'{"format":"pyhook-trace","version":"1"}\n', "none of its lines can be read"),
        (None, "cannot read"),
    ],
)
def test_a_file_that_cannot_be_reported(tmp_path, report, content, problem):
    path = tmp_path / "file"
    if content is not None:
        path.write_bytes(content)
    status, out, err = report(path, "--html", "--chrome")
    assert (status, out) == (2, "")
    assert problem in err
    assert set(tmp_path.iterdir()) <= {path}


def test_outputs_that_cannot_be_written(trace, report, tmp_path):
    before = trace.read_bytes()
    assert "is the trace itself" in report(trace, "--html", trace)[2]
    assert "No such file or directory" in report(trace, "--chrome", tmp_path / "a" / "b")[2]
    assert trace.read_bytes() == before


def test_a_trace_with_no_calls(tmp_path, report):
    with pyhook.trace(tmp_path / "trace"):
        pass
    status, out, _ = report(tmp_path / "trace", "--html")
    assert status == 0
    assert out.startswith("No call reached pyhook")


def test_no_field_of_any_value_crashes_it(trace, report):
    chance, events = random.Random(0), events_in(trace)
    odd = [None, True, -1, 0, 1e10, 2**62, 10**400, float("nan"), "", "miss", [], [{}], {"a": 1}]
    for _ in range(60):
        changed = [dict(each) for each in events]
        for each in chance.sample(changed[1:], 4):
            each[chance.choice([key for key in each if key != "version"])] = chance.choice(odd)
        rewrite(trace, changed)
        assert report(trace, "--html", "--chrome")[0] == 0


def test_totals_stay_exact_past_the_limits(trace, monkeypatch):
    monkeypatch.setattr(summary, "MOST_FUNCTIONS", 3)
    monkeypatch.setattr(summary, "MOST_REASONS", 3)
    fallback = next(each for each in events_in(trace) if each["event"] == "fallback")
    rewrite(trace, [fallback | {"line": n % 10, "reason": str(n)} for n in range(100)])
    found = summary.Summary(Reader(str(trace)))
    assert [each.fallbacks for each in found.functions()] == [70, 10, 10, 10]
    assert sum(each.count for each in found.reasons()) == 100
    assert len(found.reasons()) == 7


def test_bins_widen_and_lose_nothing():
    chance, timeline = random.Random(0), Timeline()
    times = [1.7e9 + chance.uniform(-1, 1) * 1.01**n for n in range(1000)]
    for time in times:
        timeline.add("lane", "hit", time, 1)
    bins = timeline.lanes["lane"]
    assert len(bins) <= MOST_BINS + 1
    assert sorted(bins.elements()) == sorted(("hit", int(t / timeline.width)) for t in times)
