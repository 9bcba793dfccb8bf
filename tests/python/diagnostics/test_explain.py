"""`explain`, and the kinds under which everything is counted."""

import bdb
import contextlib
import dataclasses
import gc
import json
import pickle
import random
import sys
import time
import weakref

import pytest
from observe_checks import by_value, guarding, last_miss, totals

import pyhook
from pyhook import guards as g
from pyhook._dispatch.functions import AcceleratedFunction
from pyhook._dispatch.options import Options
from pyhook._dispatch.site import Site
from pyhook._errors import Refusal
from pyhook.compiler import FunctionCache, LineNote


class Thing:
    pass


def raising(error):
    def fail(*_):
        raise error

    return fail


def on_trial(function, target):
    site = Site(Options(trial=True), lambda _: pyhook.Entry(target, []))
    site.short_call = 60  # A call that a busy machine holds up is still compared.
    return AcceleratedFunction(function, function, site)


def test_entries_guards_and_counts():
    f = by_value()
    for x in (1, 1, 1, "two", "two"):
        f(x)
    found = pyhook.explain(f)
    assert found.stats == pyhook.stats(f)
    assert [(each.number, each.state, each.hits, each.guards) for each in found.entries] == [
        (1, "compiled", 2, ("x: ValueMatchGuard(1)",)),
        (2, "compiled", 1, ("x: ValueMatchGuard('two')",)),
    ]
    assert found.misses == {"no_entry": 1, "value": 1}
    assert found.compile_seconds == pytest.approx(sum(e.compile_seconds for e in found.entries))
    assert found.compile_seconds > 0
    assert found.saved_seconds is None
    text = str(found)
    assert text == repr(found)
    assert "saved" not in found
    assert "3 hits, 2 misses, 2 compiles, 0 fallbacks" in text
    assert "+ x: ValueMatchGuard('two')\n      -> entry 2" in text
    assert "missed: x is 'two', was 1" in text
    assert pickle.loads(pickle.dumps(found)) == found
    assert json.loads(json.dumps(dataclasses.asdict(found)))["misses"] == found.misses


def test_a_notebook_gets_values_as_text():
    f = by_value()
    f("<script>"), f("</pre>")
    page = pyhook.explain(f)._repr_html_()
    assert "<script>" not in page
    assert "x is &#x27;&lt;/pre&gt;&#x27;, was &#x27;&lt;script&gt;&#x27;" in page


@pytest.mark.parametrize(
    ("compiler", "kind", "reason"),
    [
        (lambda _: None, "declined", "the compiler answered None"),
        (lambda _: pyhook.SKIP, "skipped", "the compiler answered SKIP"),
        (raising(Refusal("no sets")), "refused", "no sets"),
        (raising(Refusal("not now", retry=True)), "refused", "not now"),
        (raising(pyhook.CannotGuard("uses eval")), "cannot_guard", "uses eval"),
        (raising(KeyError(3)), "compiler_error", "the compiler raised KeyError: 3"),
        (lambda _: pyhook.Entry(raising(pyhook.Fallback("too big")), []), "target", "too big"),
        (lambda frame: frame.record() and pyhook.SKIP, "skipped", "the compiler answered SKIP"),
    ],
)
def test_each_fallback_has_a_kind(compiler, kind, reason):
    f = pyhook.accelerate(lambda x: x, backend=compiler)
    assert [f(1) for _ in range(5)] == [1] * 5
    found = pyhook.explain(f)
    assert found.fallbacks == {kind: 5}
    assert f"fell back: {reason} [5 times]" in found


def test_a_compile_error_is_explained_though_nothing_fell_back():
    f = pyhook.accelerate(lambda: 0, backend=raising(Refusal("no")), fallback=False)
    with pytest.raises(pyhook.CompileError):
        f()
    found = pyhook.explain(f)
    assert (found.refusals, found.fallbacks) == ({"refused": 1}, {})
    assert "could not be compiled: no" in found


def test_a_call_during_its_own_compile():
    f = pyhook.accelerate(lambda x: x, backend=lambda _: f(2) and pyhook.SKIP)
    f(1)
    assert pyhook.explain(f).fallbacks == {"busy": 1, "skipped": 1}


def test_state_that_changes_during_a_compile():
    rate = 1

    def compiler(frame):
        nonlocal rate
        rate += 1
        return pyhook.Entry(frame.function)

    f = pyhook.accelerate(lambda: rate, backend=compiler)
    f()
    assert pyhook.explain(f).fallbacks == {"state_changed": 1}
    assert "state changed while compiling: rate is 2, was 1" in pyhook.explain(f)


def test_calls_under_a_debugger():
    f = by_value()
    f(1)
    debugger, tracer = bdb.Bdb(), sys.gettrace()
    try:
        debugger.runcall(lambda: (f(1), f(1)))
    finally:
        sys.settrace(tracer)
    assert pyhook.explain(f).fallbacks == {"debugger": 2}


def test_misses_that_were_not_compared_are_still_counted(caplog):
    caplog.set_level("WARNING", "pyhook")
    f = by_value(max_entries=1)
    for n in range(3000):
        f(n)
    found = pyhook.explain(f)
    assert found.fallbacks == {"entry_limit": 2999}
    assert set(found.misses) == {"no_entry", "value", "unexplained"}
    assert len(found.recent) <= 32


def test_a_won_trial_gives_the_time_saved():
    f = on_trial(lambda: time.sleep(0.02), lambda: None)
    for _ in range(30):
        f()
    found = pyhook.explain(f)
    assert found.fallbacks == {"trial": found.stats.fallbacks}
    assert found.saved_seconds > 0.01 * found.stats.hits > 0
    assert "hits have saved about" in found


def test_a_lost_trial():
    f = on_trial(lambda: None, lambda: time.sleep(0.002))
    for _ in range(30):
        f()
    found = pyhook.explain(f)
    assert set(found.fallbacks) == {"trial", "slower"}
    assert found.entries[0].state == "slower"
    assert "fell back: the compiled code is slower" in found


def test_a_dropped_entry_explains_the_next_miss():
    f = guarding(g.IdMatchGuard)
    f(Thing())
    assert pyhook.explain(f).drops == {"freed": 1}
    f(None)
    assert last_miss(f).reason == "its entry was dropped when the object in x was freed"


def test_reset_starts_afresh():
    f = by_value()
    f(1), f(1), f(2)
    pyhook.reset(f)
    assert "no call has reached pyhook" in pyhook.explain(f)
    f(3)
    found = pyhook.explain(f)
    assert (found.misses, [each.number for each in found.entries]) == ({"no_entry": 1}, [1])


def test_children_and_notes():
    def inner():
        return 1

    def compiler(frame):
        frame._site.notes["graph breaks"] = ["here", "there"]
        return pyhook.Entry(frame._site.child(inner, lambda _: pyhook.SKIP), [])

    f = pyhook.accelerate(lambda: 1, backend=compiler)
    f(), f()
    found = pyhook.explain(f)
    assert found.stats == pyhook.stats(f)
    assert found.fallbacks == found.children[0].fallbacks == {"skipped": 2}
    assert "graph breaks: here; there" in found
    assert "inner (test_explain.py" in found


def test_a_large_model_fits_on_a_screen():
    def layer(x):
        return x

    def by_many_guards(frame):
        cache = FunctionCache(frame)
        cache.notes.update({f"note {n}": id(frame) for n in range(30)})
        slow = [
            LineNote("m.py", n, "layer", "generic", 100 + n, "is slow", "hurry") for n in range(9)
        ]
        cache.notes["lines"] = slow
        guards = {f"x + {n}": g.ValueMatchGuard(frame.f_locals["x"] + n) for n in range(50)}
        return pyhook.Entry(layer, guards)

    def compiler(frame):
        cache = FunctionCache(frame)
        parts = [cache.accelerate(layer, by_many_guards, f"layers.{n}") for n in range(20)]
        return pyhook.Entry(lambda x: [part(x) for part in parts], [])

    model = pyhook.accelerate(lambda x: x, backend=compiler)
    model(1), model(2)
    found = pyhook.explain(model)
    screen = str(found).splitlines()
    assert len(screen) <= 25 and max(map(len, screen)) < 310
    assert [line.strip() for line in screen if line.startswith("    m.py")] == [
        "m.py:8",
        "m.py:7",
        "m.py:6",
    ]
    assert "compiled: 20 of its 20 parts" in str(found)
    assert "missed: x + 0 is 2, was 1" in str(found)
    assert screen[-1] == "  .details has it all: 41 entries, 2,000 guards"
    assert "ValueMatchGuard(51)" in found and "ValueMatchGuard(51)" not in str(found)
    assert len(found.details.splitlines()) > 2000
    assert repr(found.details) == found.details


def test_another_note_that_is_named_lines_is_shown():
    def compiler(frame):
        FunctionCache(frame).notes["lines"] = ["one", "two"]

    f = pyhook.accelerate(lambda: 1, backend=compiler)
    f()
    assert "lines: one; two" in str(pyhook.explain(f))


def test_under_enable_its_own_work_is_not_offered(no_collector):
    offered = []

    def plain():
        return 1

    assert "no call has reached pyhook" in pyhook.explain(plain)
    with pyhook.enable(lambda frame: offered.append(frame.f_code.co_name)):
        plain()
        found = pyhook.explain(plain)
    assert offered == ["plain"]
    assert found.fallbacks == {"declined": 1}


def test_a_function_that_was_explained_is_freed():
    f = by_value()
    f(1), f(2)
    found, reference = pyhook.explain(f), weakref.ref(f.__wrapped__)
    del f
    gc.collect()
    assert reference() is None
    assert found.stats.compiles == 2


def test_what_is_no_function():
    with pytest.raises(TypeError, match="f: expected a function or a callable object, got int"):
        pyhook.explain(3)


@pytest.mark.parametrize("seed", range(10))
def test_kinds_and_trace_add_up_to_the_counters(seed, tmp_path):
    chance = random.Random(seed)
    things = [Thing() for _ in range(8)]

    def target(x):
        if chance.random() < 0.2:
            raise pyhook.Fallback("unlucky")
        return x

    def compiler(frame):
        nodes = [g.GuardNode(g.IdMatchGuard(frame.f_locals["x"]), [g.LocalVarExprNode("x")])]
        if chance.random() < 0.3:
            frame.record()
        if chance.random() < 0.3:
            raise Refusal("unlucky", guards=nodes, retry=chance.random() < 0.5)
        return pyhook.Entry(target, nodes) if chance.random() < 0.7 else None

    f = pyhook.accelerate(lambda x: x, backend=compiler, max_entries=4)
    with contextlib.ExitStack() as stack:
        # Without the thread, which could count a hit just before its target takes it back.
        stack.enter_context(pytest.MonkeyPatch.context()).setattr(
            "pyhook._diagnostics.tracing._keep_collecting", lambda: None
        )
        stack.enter_context(pyhook.trace(tmp_path / "trace"))
        for _ in range(200):
            f(chance.choice(things))
            if chance.random() < 0.1:
                things[chance.randrange(8)] = Thing()
            if chance.random() < 0.02:
                pyhook.explain(f)
    found, stats = pyhook.explain(f), pyhook.stats(f)
    assert not {"other", "unexplained"} & {*found.misses, *found.fallbacks}
    assert sum(found.misses.values()) == stats.misses
    assert sum(found.fallbacks.values()) == stats.fallbacks
    assert tuple(totals(tmp_path / "trace").values()) == stats[:4]
