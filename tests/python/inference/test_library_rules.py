"""A library's function is impure until a rule says otherwise."""

import importlib
import inspect
import types

import numpy as np
import pytest
from inference_checks import Memoize, freeze, hits, load, outcome

import pyhook
from pyhook._inference.rule import RuleKind
from pyhook._libraries.rule_book import rule_book
from pyhook._state.objects import dotted_name

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # for numpy.matlib
both_ways = pytest.mark.parametrize("way", ["record", "infer"])
STATE = """
import numpy.matlib
A = np.arange(1.0, 5.0).reshape(2, 2)
DATES = np.array(["2020-01-01"], "M8[s]")
WORDS = np.array(["now"])
FOREIGN = np.frompyfunc(random.uniform.__self__.random, 0, 1)
CLOCK = functools.partial(time.time)
@np.errstate(all="ignore")
def quiet(): return time.time()
"""


def accelerated(way, expression, state=STATE):
    program = load(f"{state}\ndef f(): return {expression}")
    compiler = Memoize() if way == "record" else freeze
    return program, pyhook.accelerate(program.f, backend=compiler, strict=True)


def public_callables():
    parts = "linalg fft lib lib.format lib.npyio random matlib ma rec char strings ctypeslib"
    for module in (np, *(importlib.import_module(f"numpy.{part}") for part in parts.split())):
        for name, value in vars(module).items():
            if callable(value) and not name.startswith("_"):
                yield name, value
    yield from ((name, value) for name, value in vars(np.ndarray).items() if callable(value))


def is_trusted(function):
    return rule_book().find(function)[0].kind not in (RuleKind.EFFECT, RuleKind.FOLLOW)


def test_no_numpy_function_is_trusted_for_where_it_lives():
    table = importlib.import_module("pyhook._libraries.numpy.rules").RULES
    trusted = {name: value for name, value in public_callables() if is_trusted(value)}
    assert len(trusted) > 400
    for name, value in trusted.items():
        assert value in table.objects or dotted_name(value) in table.functions, name
    impure = "file load save txt dump memmap print config random randn seed shuffle seterr busday"
    assert not [name for name in trusted for word in impure.split() if word in name]
    assert not trusted.keys() & {"bmat", "shares_memory", "datetime_as_string", "info", "rand"}


@pytest.mark.parametrize("module", ["numpy", "numpy._core.numeric", "typing", "enum", "math"])
def test_a_function_that_a_library_adds_later_is_not_trusted(module):
    assert not is_trusted(types.FunctionType((lambda: 0).__code__, {"__name__": module}))
    assert not is_trusted(type("Added", (), {"__module__": module}))


def test_only_immutable_builtins_are_trusted_with_all_their_methods():
    trusted = {
        prefix
        for library in rule_book().libraries
        if library.name in ("builtins", "containers", "stdlib", "numpy", "torch")
        for prefix, rule in library.names.items()
        if not inspect.isfunction(rule) and rule.kind not in (RuleKind.EFFECT, RuleKind.FOLLOW)
    }
    immutable = {f"builtins.{cls.__name__}" for cls in (int, float, complex, range, str, bytes)}
    assert trusted == immutable


@both_ways
@pytest.mark.parametrize(
    "expression",
    [
        "np.fromfile(os.devnull)",
        "np.fromregex(os.devnull, '(x)', [('x', int)])",
        "np.matlib.rand(1)",
        "np.datetime64('now')",
        "np.datetime64('no'.upper() + 'w')",
        "np.array([b'Today'], 'M')",
        "np.array([('now',)], [('t', 'datetime64[s]')])",
        "WORDS.astype(DATES.dtype)",
        "np.fromiter((word for word in ['now']), 'M8[s]')",
        "list(map(np.datetime64, ['now']))",
        "operator.setitem(DATES.copy(), 0, 'now')",
        "np.busday_count('2020-01-01', 'today')",
        "np.shares_memory(A, A)",
        "np.r_['A']",
        "FOREIGN()",
        "quiet()",
        "CLOCK.__call__()",
    ],
)
def test_a_read_of_hidden_state_is_never_cached(way, expression):
    _, fast = accelerated(way, expression)
    fast(), fast(), fast()
    assert pyhook.stats(fast).compiles == 0


@both_ways
@pytest.mark.parametrize(
    "expression",
    [
        "np.concatenate([A, np.ones((1, 2))]).sum(axis=0) + A.mean(), A.std(), A.clip(1, 2).max()",
        "np.linalg.solve(A, np.fft.fft(A).real) @ np.einsum('ij->ji', A)",
        "np.add.reduce(np.where(A > 1, np.sqrt(A), 0), None), np.percentile(A, 50)",
        "np.block([[A, A]]), np.stack([A, A]), np.unique(A), np.pad(A, 1), np.shape(A)",
        "np.finfo(A.dtype).eps, np.finfo(float).max, np.iinfo(np.int8).min, A.dtype.name",
        "isinstance(A, (np.ndarray, np.integer)), np.issubdtype(A.dtype, np.floating)",
        "np.r_[1, 2], np.mgrid[:2], A[np.s_[1:]], list(np.ndindex(2)), np.empty_like(A).shape",
        "np.float32(2).item(), A.astype('f4').tolist(), repr(A), str(A.dtype), f'{A[0, 0]:.1f}'",
    ],
)
def test_numeric_code_is_cached(way, expression):
    program, fast = accelerated(way, expression)
    expected = repr(program.f())
    assert [repr(fast()), repr(fast())] == [expected] * 2
    assert hits(fast) == 1, pyhook.explain(fast)


def test_a_recording_caches_dates_that_are_spelled_out():
    _, fast = accelerated("record", "DATES - np.datetime64('2019-12-31')")
    assert fast() == fast() == np.timedelta64(1, "D")
    assert hits(fast) == 1


HAS_RUN = """
@typing.runtime_checkable
class HasRun(typing.Protocol):
    def run(self): ...
o = Box()
"""
PROXY = """
K = list
class Proxy:
    __class__ = property(lambda self: K)
o = Proxy()
"""
METACLASS = """
K = True
class Meta(abc.ABCMeta):
    def __subclasscheck__(cls, other): return K
class Abstract(metaclass=Meta): pass
"""
GENERIC = """
K = 1
class Of(typing.Generic[typing.TypeVar("T")]):
    J = 1
    def __init__(self): self.k = K
Alias = Of[int]
"""
ENUM = """
K = 1
class E(enum.Enum):
    A = 1
    B = 2
    L = [1]
    @classmethod
    def _missing_(cls, value): return cls(K)
    @enum.property
    def scaled(self): return K
"""


@both_ways
@pytest.mark.parametrize(
    ("state", "expression", "change", "is_cached"),
    [
        (HAS_RUN, "isinstance(o, HasRun)", "o.run = print", False),
        (PROXY, "isinstance(o, collections.abc.Sequence)", "K = int", False),
        (METACLASS, "isinstance(1, Abstract)", "K = False", False),
        (GENERIC, "Alias().k", "K = 2", False),
        (GENERIC, "Alias.J", "Of.J = 2", True),
        (GENERIC + "o = Of()", "[o][0].k, type(o).J", "o.k = 2", True),
        ("o = []", "isinstance(o, typing.Sequence)", "o = 1", True),
        (ENUM, "E(9).name", "K = 2", True),
        (ENUM, "E.A.scaled", "K = 2", True),
        (ENUM, "len(E['L'].value)", "E.L.value.append(2)", True),
        ("L = []; e = KeyError(L)", "KeyError(L).__str__()", "L.append(1)", True),
    ],
    ids=lambda value: value if type(value) is str and "\n" not in value else "",
)
def test_what_the_standard_library_reads_is_guarded(way, state, expression, change, is_cached):
    program, fast = accelerated(way, expression, state)
    before = program.f()
    assert fast() == fast() == before
    assert hits(fast) == 1 or not is_cached, pyhook.explain(fast)
    exec(change, vars(program))
    assert fast() == program.f() != before


@both_ways
@pytest.mark.parametrize(
    ("expression", "setting"),
    [
        ("A * 1e-308 * 1e-308", lambda: np.errstate(under="raise")),
        ("TINY[0] * TINY[0]", lambda: np.errstate(under="raise")),
        ("str(A / 3)", lambda: np.printoptions(precision=2)),
        ("repr(TINY)", lambda: np.printoptions(legacy="1.25")),
    ],
)
def test_numpys_settings_are_guarded(way, expression, setting):
    program, fast = accelerated(way, expression, STATE + "TINY = [np.float64(1e-308)]")
    before = outcome(program, "f()", program.f)
    assert outcome(program, "f()", fast) == outcome(program, "f()", fast) == before
    assert hits(fast) == 1, pyhook.explain(fast)
    with setting():
        assert outcome(program, "f()", fast) == outcome(program, "f()", program.f) != before
    assert outcome(program, "f()", fast) == before
    assert hits(fast) == 2


def test_an_error_state_that_outlasts_the_call_is_an_effect():
    _, fast = accelerated("record", "np.errstate(under='raise').__enter__()")
    with np.errstate():
        fast()
    assert pyhook.stats(fast).compiles == 0


@both_ways
def test_equal_error_states_share_an_entry(way):
    _, fast = accelerated(way, "A / 0")
    for _ in range(3):
        with np.errstate(all="ignore"):
            assert np.isinf(fast()).all()
    assert hits(fast) == 2
