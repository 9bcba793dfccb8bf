"""Watched state: a change is a miss, and anything else is a hit."""

import types
from unittest import mock

import pytest
from core_checks import counts

import pyhook
from pyhook import guards as g

SETUP = """
import collections
class Base:
    rate = 1
class Settings(Base):
    pass
class Other:
    rate = 2
class Slots:
    __slots__ = ("rate",)
def helper(*, k=1): pass
RATE, TABLE, NAMES, MEMBERS = 1, [1], {"a": 1, "b": 2}, {1}
ORDERED = collections.OrderedDict(a=1, b=2)
inherits, owns, slots = Settings(), Settings(), Slots()
owns.rate = slots.rate = module.rate = 1
def store(owner, value):
    owner.rate = value
"""
LESS_COMMON = """
Pair = collections.namedtuple("Pair", "first second")
class Swapped(Pair):
    __slots__ = ()
    def __getitem__(self, index):
        return [2]
class Veiled:
    __slots__ = ("slot", "__dict__")
    def __getattribute__(self, name):
        raise AttributeError(name)
def typed(k: 1): pass
pair, veiled = Pair([1], 0), Veiled()
veiled.rate = veiled.slot = 1
"""


def freeze(expression, names):
    def compiler(frame):
        text = repr(frame.function())
        return pyhook.Entry(lambda: text, {expression: g.ValueMatchGuard(frame.function())})

    return pyhook.accelerate(eval(f"lambda: {expression}", names), backend=compiler)


@pytest.fixture
def names():
    namespace = {"module": types.ModuleType("module")}
    exec(SETUP, namespace)
    return namespace


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("RATE", "RATE = 2"),
        ("RATE", "RATE = True"),
        ("RATE", "globals().update(RATE=2)"),
        ("abs", "abs = 1"),
        ("TABLE", "TABLE[0] = 9"),
        ("TABLE", "TABLE.append(9)"),
        ("TABLE[-1]", "TABLE += [2] * 100"),
        ("NAMES", "NAMES['a'] = NAMES.pop('a')"),
        ("NAMES['a']", "NAMES = {'a': 2}"),
        ("MEMBERS", "MEMBERS.add(2)"),
        ("ORDERED", "ORDERED.move_to_end('a')"),
        ("module.rate", "module.rate = 2"),
        ("Settings.rate", "Base.rate = 2"),
        ("Settings.rate", "Settings.rate = 2"),
        ("Settings.rate", "Settings.__bases__ = (Other,)"),
        ("Settings.rate", "for n in range(3000): Base.rate = n; Settings.rate"),
        ("Settings.__name__", "Settings.__name__ = 'New'"),
        ("Settings.__mro__", "Settings.__bases__ = (Other,)"),
        ("inherits.rate", "inherits.rate = 2"),
        ("inherits.rate", "inherits.__class__ = Other"),
        ("owns.rate", "owns.__dict__['rate'] = 2"),
        ("owns.rate", "owns.__dict__ = {'rate': 2}"),
        ("owns.rate", "store(owns, 2)"),
        ("owns.rate", "Base.rate = property(lambda self: 2)"),
        ("owns.rate", "Base.__getattribute__ = lambda self, name: 2"),
        ("slots.rate", "slots.rate = 2"),
        ("helper.__kwdefaults__", "helper.__kwdefaults__['k'] = 2"),
        ("helper.__code__", "helper.__code__ = store.__code__"),
    ],
)
@pytest.mark.parametrize("has_dict", [False, True])
def test_a_change_is_seen(names, expression, change, has_dict):
    if has_dict:
        vars(names["owns"]), vars(names["inherits"])
    exec("for _ in range(100): store(owns, 1)", names)  # specialises the store
    fast = freeze(expression, names)
    old = fast()
    exec("unrelated = Base.unrelated = module.unrelated = owns.unrelated = 1", names)
    assert [fast(), fast()] == [old, old]
    assert counts(fast) == (2, 1, 0)
    exec(change, names)
    new = repr(fast.__wrapped__())
    assert [fast(), fast()] == [new, new] != [old, old]
    assert counts(fast) == (3, 2, 0)


def test_a_class_that_has_run_out_of_version_tags_is_still_checked(names):
    exec("for n in range(3000): Base.rate = n; Base.rate", names)
    fast = freeze("Base.rate", names)
    assert [fast(), fast()] == ["2999"] * 2
    names["Base"].rate = 5
    assert (fast(), counts(fast)) == ("5", (1, 2, 0))


def test_a_deleted_global_is_a_miss_and_an_old_value_hits_again(names):
    fast = freeze("RATE", names)
    fast()
    del names["RATE"]
    with pytest.raises(NameError):
        fast()
    names["RATE"] = 1
    assert (fast(), counts(fast)[:2]) == ("1", (1, 2))


def test_a_thousand_globals_are_not_polled():
    namespace = {f"G{n}": n for n in range(1000)}
    guards = {name: g.ValueMatchGuard(value) for name, value in namespace.items()}
    fast = pyhook.accelerate(
        eval("lambda: 0", namespace), backend=lambda _: pyhook.Entry(int, guards)
    )
    fast(), fast()
    [entry] = pyhook.explain(fast).entries
    assert (entry.hits, entry.polled) == (1, 0)


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("declined_first", [0, 10])
def test_state_that_changes_during_a_compile_gives_no_stale_entry(names, explicit, declined_first):
    answers = [None] * declined_first

    def compiler(frame):
        if answers:
            return answers.pop()
        seen = names["RATE"]
        names["RATE"] = 2
        return pyhook.Entry(lambda: seen, pyhook.infer(frame) if explicit else None)

    fast = pyhook.accelerate(eval("lambda: RATE", names), backend=compiler)
    for _ in range(declined_first + 1):
        fast()
    assert [fast(), fast(), fast()] == [2, 2, 2]
    assert counts(fast)[0] >= 2


@pytest.mark.parametrize("name", ["len", "max", "abs"])
def test_a_replaced_builtin_misleads_neither_the_call_nor_pyhook(names, name):
    def compiler(frame):
        result = frame.function(*frame.arguments)
        return pyhook.Entry(lambda x: result)

    fast = pyhook.accelerate(eval(f"lambda x: {name}(x)", names), backend=compiler)
    argument = 1 if name == "abs" else (1,)
    assert [fast(argument), fast(argument)] == [1, 1]
    with mock.patch(f"builtins.{name}", lambda x: 7):
        replaced = [fast(argument), fast(argument)]
    assert (replaced, fast(argument)) == ([7, 7], 1)
    assert counts(fast) == ((3, 2, 0) if name == "abs" else (2, 3, 2))


def memoized(source, names):
    def compiler(frame):
        run = frame.record()
        return pyhook.Entry(lambda *_: run.result, run.guards)

    return pyhook.accelerate(eval(source, names), backend=compiler)


def test_a_registry_of_classes_is_not_polled(names):
    exec("REGISTRY = {Base: 1}", names)
    fast, registry = (
        memoized("lambda: (REGISTRY[Base], Other in REGISTRY)", names),
        names["REGISTRY"],
    )
    assert [fast(), fast()] == [(1, False)] * 2
    assert pyhook.explain(fast).entries[0].polled == 0
    registry[names["Slots"]] = 3
    assert (fast(), counts(fast)) == ((1, False), (2, 1, 0))
    registry[names["Base"]] = 2
    assert fast() == (2, False)
    registry[names["Other"]] = registry.pop(names["Slots"])
    assert fast() == (2, True)


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("pair[0][0]", "pair[0][0] = 2"),
        ("pair[0][0]", "pair = Pair([2], 0)"),
        ("pair[0][0]", "Pair.__getitem__ = lambda self, index: [2]"),
        ("pair[0][0]", "pair.__class__ = Swapped"),
        ("getattr(typed, 'rate', 1)", "typed.rate = 2"),
        ("'k' in typed.__code__.co_varnames", "typed.__code__ = store.__code__"),
        ("object.__getattribute__(veiled, '__dict__')['rate']", "veiled.rate = 2"),
        ("object.__getattribute__(veiled, '__dict__')['rate']", "veiled.__dict__ = {'rate': 2}"),
        ("object.__getattribute__(veiled, 'slot')", "veiled.slot = 2"),
    ],
)
def test_less_common_state_is_watched_and_not_polled(names, expression, change):
    exec(LESS_COMMON, names)
    fast = memoized(f"lambda: {expression}", names)
    assert ([fast(), fast()], counts(fast)) == ([1, 1], (1, 1, 0))
    assert pyhook.explain(fast).entries[0].polled == 0
    exec(change, names)
    assert fast() == fast.__wrapped__() != 1


@pytest.mark.parametrize("operator", ["is", "is not"])
def test_whether_two_objects_in_state_are_one_is_not_polled(names, operator):
    names["A"], names["B"] = [], []
    expression = f"A {operator} B"
    fast = freeze(expression, names)
    old = fast()
    assert (fast(), counts(fast), pyhook.explain(fast).entries[0].polled) == (old, (1, 1, 0), 0)
    names["B"] = names["A"]
    assert fast() == repr(eval(expression, names)) != old


@pytest.mark.skipif(hasattr(types.FunctionType, "__annotate__"), reason="they are computed lazily")
def test_annotations_are_watched(names):
    exec(LESS_COMMON, names)
    fast = freeze("typed.__annotations__", names)
    assert [fast(), fast()] == ["{'k': 1}"] * 2
    assert (counts(fast), pyhook.explain(fast).entries[0].polled) == ((1, 1, 0), 0)
    names["typed"].__annotations__["k"] = 2
    assert fast() == "{'k': 2}"
    names["typed"].__annotations__ = {}
    assert fast() == "{}"


@pytest.mark.parametrize(
    "change", ["Base.rate = 2", "Settings.rate = 2", "Settings.__bases__ = (Other,)"]
)
def test_a_class_attribute_is_followed_while_another_keeps_changing(names, change):
    fast = memoized("lambda: Settings.rate", names)
    for count in range(10):
        names["Base"].count = count
        assert fast() == 1
    assert (counts(fast), pyhook.explain(fast).entries[0].polled) == ((9, 1, 0), 0)
    exec(change, names)
    assert ([fast(), fast()], counts(fast)) == ([2, 2], (10, 2, 0))


def test_only_the_registration_that_matters_is_a_miss(names):
    exec("import abc\nclass Abstract(abc.ABC): pass", names)
    fast = memoized("lambda: issubclass(Other, Abstract)", names)
    assert [fast(), fast(), fast()] == [False] * 3
    names["Abstract"].register(names["Slots"])
    assert (fast(), counts(fast)) == (False, (3, 1, 0))
    names["Abstract"].register(names["Other"])
    assert [fast(), fast()] == [True, True]


def test_an_argument_is_kept_apart_from_many_objects_in_state(names):
    exec("A, B, C, D = ({} for _ in range(4))", names)
    fast = memoized("lambda x: (x is A, x is B, x is C, x is D).count(True)", names)
    assert ([fast({}), fast({})], counts(fast)) == ([0, 0], (1, 1, 0))
    assert fast(names["C"]) == 1
    for _ in range(8):
        names["D"] = {}
        assert [fast({}), fast(names["D"])] == [0, 1]
    assert counts(fast)[0] >= 9
