"""`pyhook.infer`: its options, its refusals, and what it promises of the scan itself."""

import gc
import sys
import types
import weakref

import numpy as np
import pytest
from inference_checks import freeze, hits, lines_of_reads, load

import pyhook
from pyhook._inference.scan import scanner
from pyhook._libraries.rule_book import rule_book


def loosened(**options):
    return lambda frame: pyhook.Entry(frame.function, pyhook.infer(frame, **options))


def reason_for_refusing(source, *args):
    fast = pyhook.accelerate(load(source).f, backend=loosened(), fallback=False)
    with pytest.raises(pyhook.CompileError) as caught:
        fast(*args)
    assert isinstance(caught.value.__cause__, pyhook.CannotGuard)
    return str(caught.value.__cause__)


def compiles_after(options, source, *arguments):
    fast = pyhook.accelerate(load(source).f, backend=loosened(**options), fallback=False)
    counts = []
    for argument in arguments:
        fast(argument)
        counts.append(pyhook.stats(fast).compiles)
    return counts


IDENTITY = "def f(x): return x"


def test_scalars_are_guarded_by_value_unless_loosened():
    assert compiles_after({}, IDENTITY, 1, 1, 2, 2.0) == [1, 1, 2, 3]
    assert compiles_after({"scalars": "type"}, IDENTITY, 1, 2, 2.0, 3.0, True) == [1, 1, 2, 2, 3]


@pytest.mark.parametrize("size", [2, 100])
@pytest.mark.parametrize("kind", [list, tuple, lambda items: dict(enumerate(items))])
def test_loosened_scalars_reach_into_containers(kind, size):
    ones, twos, mixed = kind([1] * size), kind([2] * size), kind([2] * (size - 1) + [2.0])
    assert compiles_after({}, IDENTITY, ones, twos) == [1, 2]
    assert compiles_after({"scalars": "type"}, IDENTITY, ones, twos, mixed) == [1, 1, 2]


def test_shapes_are_static_unless_loosened():
    arrays = np.ones(3), np.ones(4), np.ones(4, int), np.ones((4, 4))
    assert compiles_after({}, IDENTITY, *arrays) == [1, 2, 3, 4]
    assert compiles_after({"shapes": "dynamic"}, IDENTITY, *arrays) == [1, 1, 2, 3]


def test_loosening_leaves_state_exact():
    program = load("K = 1; T = [5, 6]\ndef f(i, o): return T[i] + K + o.k")
    fast = pyhook.accelerate(program.f, backend=loosened(scalars="type"), fallback=False)
    box = program.Box(k=1)
    fast(0, box), fast(1, box)
    assert hits(fast) == 1
    for change in ("K = 2", "T[1] = 0", "box.k = 2"):
        exec(change, vars(program), None if change[0] != "b" else {"box": box})
        fast(0, box)
        assert hits(fast) == 1


def test_an_argument_that_is_also_a_global_array_has_its_data_guarded():
    program = load("T = np.ones(2)\ndef f(x): return x.shape, T[0]")
    fast = pyhook.accelerate(program.f, backend=freeze, fallback=False)
    fast(program.T)
    program.T[0] = 5
    assert fast(program.T) == ((2,), 5)


@pytest.mark.parametrize("options", [{"scalars": "exact"}, {"shapes": None}])
def test_a_wrong_option_is_named(options):
    fast = pyhook.accelerate(lambda: 0, backend=loosened(**options), fallback=False)
    with pytest.raises(pyhook.CompileError, match=f"{next(iter(options))}: expected .* got"):
        fast()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return eval(x)", "run time"),
        ("return globals()[x]", "computed"),
        ("return getattr(math, x)", "computed"),
        ("return getattr(math, 'e' if x else 'pi')", "computed"),
        ("return locals()", "local variable"),
        ("return sys._getframe().f_back", "f_back"),
        ("return f.__globals__[x]", "__globals__"),
        ("return time.time()", "clock"),
        ("return np.random.rand()", "random"),
        ("return next(ITERATOR)", "hidden"),
        ("return BIG[0]", "16 MiB"),
        ("import not_there", "not loaded"),
        ("class C: pass", "defines a class"),
    ],
)
def test_what_cannot_be_guarded_is_refused_with_its_line(body, reason):
    state = "ITERATOR = iter([1]); BIG = np.empty(17 << 20, np.uint8)"
    text = reason_for_refusing(f"def f(x):\n    {body}\n{state}", "pi")
    assert reason in text
    assert text.endswith("(program.py:2)")


def test_a_module_that_is_not_loaded_is_refused_only_until_it_is(tmp_path, monkeypatch):
    (tmp_path / "loaded_late.py").write_text("K = 1")
    monkeypatch.syspath_prepend(tmp_path)
    program = load("def f():\n import loaded_late\n return loaded_late.K")
    fast = pyhook.accelerate(program.f, backend=loosened())
    try:
        assert [fast(), fast(), fast()] == [1, 1, 1]
    finally:
        del sys.modules["loaded_late"]
    assert (hits(fast), pyhook.stats(fast).fallbacks) == (1, 1)


def test_too_much_state_is_refused(monkeypatch):
    monkeypatch.setattr(scanner, "MAX_READS", 1000)
    source = "T = [Box() for _ in range(1000)]\ndef f(): return T"
    assert "more than 1,000" in reason_for_refusing(source)


def test_output_and_appending_do_not_cost_the_hit():
    program = load(
        """
        LOG = []; log = logging.getLogger("program")
        def f(x):
            LOG.append(x)
            log.debug("%s", x)
            print(end="")
        """
    )
    fast = pyhook.accelerate(program.f, backend=loosened(), fallback=False)
    fast(1), fast(1)
    assert (hits(fast), program.LOG) == (1, [1, 1])


def test_each_node_carries_the_line_of_its_read():
    program = load("A = 1; B = 2\ndef helper():\n return B\ndef f(x):\n y = x\n return A, helper()")
    nodes = []
    pyhook.accelerate(program.f, backend=lambda frame: nodes.extend(pyhook.infer(frame)))(1)
    lines = lines_of_reads(nodes)
    assert [lines[name] for name in ("B", "x", "A")] == [("program.py", n) for n in (3, 5, 6)]


def test_state_that_changes_while_the_compiler_runs_gives_no_stale_entry():
    program = load("K = 1\ndef f(): return K")

    def compiler(frame):
        seen = program.K
        program.K = 2
        return pyhook.Entry(lambda: seen)

    fast = pyhook.accelerate(program.f, backend=compiler)
    fast()
    assert fast() == 2


def test_closures_that_share_entries_get_their_own_answers():
    program = load("def make(k): return lambda: k")
    two, three = program.make(2), program.make(3)
    with pyhook.enable(freeze):
        answers = [two(), three(), two(), three()]
    assert answers == [2, 3, 2, 3]
    assert hits(two) == 2


def test_a_reused_address_is_not_mistaken_for_the_old_object():
    program = load("def f(c): return c.method()")
    fast = pyhook.accelerate(program.f, backend=freeze, fallback=False)
    for index in range(20):
        config = type("Config", (), {"method": lambda self, index=index: index})()
        assert fast(config) == index


def test_a_scan_runs_none_of_the_programs_code():
    program = load(
        """
        def spy(*args): return 0
        names = "getattr getitem len iter bool eq hash repr get instancecheck index".split()
        Meta = type("Meta", (type,), {f"__{name}__": spy for name in [*names, "getattribute"]})
        body = {f"__{name}__": spy for name in names} | {"p": property(spy)}
        Spy, SpyList, SpyDict = (Meta("Spy", (base,), dict(body)) for base in (object, list, dict))
        o, xs, d = Spy(), SpyList([1]), SpyDict(a=1)
        def f(x): return x.p, o.q, Spy.r, xs[0], d["a"], len(xs), [*d], {x: o}, isinstance(x, Spy)
        """
    )
    frames = []
    with pytest.raises(TypeError):
        pyhook.accelerate(program.f, backend=frames.append)(program.o)
    ran = []
    sys.setprofile(lambda frame, event, _: ran.append(frame.f_code) if event == "call" else None)
    try:
        nodes = scanner.scan(frames[0]._call, rule_book()).nodes()
    finally:
        sys.setprofile(None)
    assert nodes
    assert scanner.scan.__code__ in ran
    assert program.spy.__code__ not in ran


@pytest.mark.parametrize("body", ["return c.k.method()", "return c.k, time.time()"])
def test_a_scan_keeps_nothing_alive_even_without_a_collection(body):
    program = load(f"class C:\n def method(self): return 1\ndef f(c): {body}")
    fast = pyhook.accelerate(program.f, backend=lambda frame: pyhook.Entry(lambda c: None))
    argument = program.Box(k=program.C())
    references = weakref.ref(argument), weakref.ref(argument.k)
    gc.disable()
    try:
        fast(argument)
        del argument
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_a_long_linked_list_is_refused_by_its_depth():
    source = """
        def f(node):
            while node.next:
                node = node.next
    """
    node = types.SimpleNamespace(next=None)
    for _ in range(6000):
        node = types.SimpleNamespace(next=node)
    assert "a chain of more than 5,000 references" in reason_for_refusing(source, node)
