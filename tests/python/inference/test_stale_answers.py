"""Warm, prove the hit, change something, and compare with the interpreter."""

import pytest
from inference_cases import CASES
from inference_checks import Memoize, freeze, hits, load, outcome

import pyhook


def rows(field):
    return [
        pytest.param(case, statement, way, id=f"{way}: {name}: {statement[:40]}")
        for name, case in CASES.items()
        for statement in getattr(case, field)
        for way in (["record", "infer"] if case.scans else ["record"])
    ]


def warm(case, way):
    program = load(case.source)
    compiler = Memoize() if way == "record" else freeze
    fast = pyhook.accelerate(program.f, backend=compiler, fallback=False, strict=True)
    before = outcome(program, case.call, program.f)
    assert not before.startswith("raises")
    assert outcome(program, case.call, fast) == before, pyhook.explain(fast)
    assert way == "infer" or compiler.effects == []
    assert outcome(program, case.call, fast) == before
    assert hits(fast) == 1, pyhook.explain(fast)
    return program, fast, before


@pytest.mark.parametrize(("case", "change", "way"), rows("changes"))
def test_a_change_to_what_was_read_misses(case, change, way):
    program, fast, before = warm(case, way)
    exec(change, vars(program))
    got = outcome(program, case.call, fast)
    expected = outcome(program, case.call, program.f)
    assert expected != before
    assert hits(fast) == 1
    # Without a fallback, the compiler's own failure on a call that now raises is reported.
    assert got == expected or (way == "infer" and got == "raises CompileError")


@pytest.mark.parametrize(("case", "change", "way"), rows("harmless"))
def test_a_change_to_what_was_not_read_hits(case, change, way):
    program, fast, before = warm(case, way)
    exec(change, vars(program))
    assert outcome(program, case.call, fast) == before
    assert hits(fast) == 2, pyhook.explain(fast)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.scans])
def test_infer_refuses_what_only_a_recording_can_guard(name):
    case = CASES[name]
    program = load(case.source)
    fast = pyhook.accelerate(program.f, backend=freeze, fallback=False)
    with pytest.raises(pyhook.CompileError) as caught:
        eval(case.call, vars(program), {"f": fast})
    assert isinstance(caught.value.__cause__, pyhook.CannotGuard)
    assert "cannot be scanned" not in str(caught.value)
