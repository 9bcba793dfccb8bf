"""Seeded random programs under random mutations.

Each program has a twin that notes every piece of state that it reads. The twin gives the right
answer, and says whether the call has to hit.
"""

import os
import random
import re

import pytest
from inference_checks import Memoize, freeze, hits, load, outcome

import pyhook

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "30"))

STATE = """
READ = set()
G0, G1 = 1, 2
XS = [1, 2, 3]
ROWS = [[1], [2, 3]]
D = {"a": 1, "b": 2}
S = {1, 2}
A = np.arange(3)
m = types.ModuleType("m"); m.k = 3
class Base:
    scale = 2
    def method(self, x): return x + «scale:self.scale»
    @property
    def size(self): return «v:self.v» * 2
    def __getattr__(self, name): return «extra:self.extra».get(name, 0)
    def __add__(self, x): return «v:self.v» - x
class Child(Base):
    def method(self, x): return «method:super().method(x)» + 1
o = Child(); o.v = 1; o.extra = {"late": 1}
class Slotted: __slots__ = ("k",)
s = Slotted(); s.k = 1
class Config: pass
cfg = Config(); cfg.depth = 2
def make(k):
    def get(): return «cell:k»
    def put(v):
        nonlocal k
        k = v
    return get, put
get, put = make(4)
class Made:
    def __init__(self, k): self.k = k
def with_default(x, k=1): return x * k
def numbers(n):
    yield from «XS:XS»[:n]
    yield «G1:G1»
"""

LEAVES = [
    "x", "1", "«G0:G0»", "«G1:G1»", "«XS:XS»[0]", "«XS:XS»[-1]", "«XS:XS»[x]", "len(«XS:XS»)",
    "sum(«XS:XS»)", "sum(map(len, «ROWS:ROWS»))", "max(r for r in «ROWS:ROWS»)[0]",
    "len(str(«ROWS:ROWS»))", "«D:D»['a']", "«D:D».get('c', 0)", "('c' in «D:D»)",
    "ord(next(iter(«D:D»)))", "sum(«D:D».values())", "(x in «S:S»)", "min(«S:S»)",
    "int(«A:A»[1])", "int(«A:A».sum())", "«m:m.k»", "«v:o.v»", "«scale:o.scale»", "o.size",
    "«extra:o.late»", "«slot:s.k»", "get()", "«depth:c.depth»", "«abs:abs»(-3)",
    "«flag:getattr(c, 'flag', 0)»",
]  # fmt: skip
FORMS = [
    "({} + {})", "({} * {} % 7)", "({} if {} % 2 else {})", "({} or {})", "max({}, {})",
    "«method:o.method»({})", "(o + {})", "«default:with_default»({})", "sum(numbers({} % 3))",
    "sum([{} + i for i in range(2)])", "(lambda y: y + {})({})", "{{'k': {}}}['k']",
    "len('%s' % ([{}],))", "Made({}).k", "sorted([{}, {}], key=lambda v: -v)[0]",
]  # fmt: skip
MUTATIONS = {
    "G0": ["G0 = {}", "G0 = float({})", "G0 = bool({})"],
    "G1": ["G1 = {}"],
    "XS": ["XS[0] = {}", "XS.append({})", "XS = [{}, 1, 0]", "XS.reverse()"],
    "ROWS": ["ROWS[0].append({})", "ROWS[1][0] = {}", "ROWS.reverse()"],
    "D": ["D['a'] = {}", "D['c'] = {}", "D.pop('c', 0)", "D['a'] = D.pop('a')"],
    "S": ["S.add({})", "S.discard(0)"],
    "A": ["A[1] = {}", "A = A + {}"],
    "m": ["m.k = {}"],
    "v": ["o.v = {}"],
    "scale": ["Base.scale = {}", "Child.scale = {}", "o.scale = {}", "vars(o).pop('scale', 0)"],
    "extra": ["o.extra['late'] = {}", "o.extra = dict()", "Base.late = {}"],
    "method": ["Base.method = lambda self, x: {}", "o.method = lambda x: {}"],
    "slot": ["s.k = {}"],
    "cell": ["put({})", "get, put = make({})"],
    "default": ["with_default.__defaults__ = ({},)"],
    "depth": ["cfg.depth = {}"],
    "flag": ["cfg.flag = {}", "Config.flag = {}"],
    "abs": ["abs = lambda x: {}"],
    "h0": ["h0 = lambda x, c: {}", "h0.__code__ = (lambda x, c: {}).__code__"],
    "nothing": ["OTHER = {}", "cfg.unread = {}", "o.unread = {}", "Base.unread = {}", "m.j = {}"],
}


def expression(rng, depth, helpers):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(LEAVES)
    if helpers and rng.random() < 0.25:
        name = rng.choice(helpers)
        return f"«{name}:{name}»({expression(rng, depth - 1, helpers)} % 2, c)"
    form = rng.choice(FORMS)
    return form.format(*(expression(rng, depth - 1, helpers) for _ in range(3)))


def function(rng, name, helpers):
    first, second, third = (expression(rng, 2, helpers) for _ in range(3))
    body = rng.choice(
        [
            "return {0}",
            "total = {0}\n for _ in range(2):\n  total += {1}\n return total",
            "try:\n  return 6 // ({0} % 2)\n except ZeroDivisionError:\n  return {1}",
            "if {0} % 2:\n  return {1}\n return {2}",
            "def inner(): return {0}\n return inner() + {1}",
        ]
    )
    return f"def {name}(x, c):\n {body.format(first, second, third)}\n"


def programs(rng):
    helpers = function(rng, "h0", []) + function(rng, "h1", ["h0"])
    return with_twin(STATE + helpers + function(rng, "f", ["h0", "h1"]))


def with_twin(text):
    read = re.compile(r"«(\w+):([^»]*)»")
    return load(read.sub(r"\2", text)), load(read.sub(r"(READ.add('\1') or \2)", text))


def steps(rng, program, twin):
    """Mutates both, and yields what was changed."""
    for _ in range(25):
        name = rng.choice(list(MUTATIONS))
        statement = rng.choice(MUTATIONS[name]).format(rng.randrange(4))
        exec(statement, vars(program))
        exec(statement, vars(twin))
        yield name, statement


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_recording_is_never_stale_and_hits_when_nothing_that_it_read_has_changed(seed):
    rng = random.Random(seed)
    program, twin = programs(rng)
    memoize = Memoize()
    fast = pyhook.accelerate(program.f, backend=memoize, strict=True)
    call, was_stored = f"f({seed % 2}, cfg)", False
    for name, statement in steps(rng, program, twin):
        must_hit, before = was_stored and name not in twin.READ, hits(fast)
        twin.READ.clear()
        expected = outcome(twin, call, twin.f)
        assert outcome(program, call, fast) == expected, statement
        assert not must_hit or hits(fast) == before + 1, (statement, pyhook.explain(fast))
        was_stored = not expected.startswith("raises")
    assert all(run.effects == [] for run in memoize.runs)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_scan_is_never_stale(seed):
    rng = random.Random(seed)
    program, twin = programs(rng)
    fast = pyhook.accelerate(program.f, backend=freeze, strict=True)
    call = f"f({seed % 2}, cfg)"
    for _, statement in steps(rng, program, twin):
        expected = outcome(twin, call, twin.f)
        assert outcome(program, call, fast) == expected, statement
        before = hits(fast)
        assert outcome(program, call, fast) == expected
        assert expected.startswith("raises") or hits(fast) == before + 1, pyhook.explain(fast)


WRITES = [
    "G0 = {}", "o.v = {}", "s.k = {}", "m.k = {}", "XS[0] = {}", "D['a'] = {}", "put({})",
    "A[1] = {}", "c.depth = {}", "vars(o)['v'] = {}", "ROWS[1][0] = {}", "S.add({})",
    "globals()['G1'] = {}", "D.update(a={})", "A[1:][0] = {}", "Child.scale = {}",
]  # fmt: skip
UNDONE = [
    "old, G0 = G0, {0}\n total += {1}\n G0 = old",
    "old, o.v = o.v, {0}\n total += {1}\n o.v = old",
    "old = get()\n put({0})\n total += {1}\n put(old)",
    "XS.append({0})\n total += {1}\n XS.pop()",
    "D['z'] = {0}\n total += {1}\n del D['z']",
    "c.flag = {0}\n total += {1}\n del c.flag",
]
EVERYTHING = "G0, G1, XS, ROWS, D, S, A, m.k, vars(o).get('v'), o.scale, s.k, get(), vars(cfg)"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_recording_skips_no_write_that_would_have_lasted(seed):
    rng = random.Random(seed)
    values = (expression(rng, 1, []) for _ in range(4))
    statements = [
        rng.choice(WRITES).format(f"int({next(values)}) % 2"),
        rng.choice(UNDONE).format(next(values), next(values)),
        f"total += {next(values)}",
    ]
    rng.shuffle(statements)
    body = "\n ".join(["global G0", "total = 0", *statements, "return total"])
    program, twin = with_twin(f"{STATE}def h0(): pass\ndef f(x, c):\n {body}")
    fast = pyhook.accelerate(program.f, backend=Memoize(), strict=True, max_entries=200)
    for _, statement in steps(rng, program, twin):
        for _ in range(2):
            assert outcome(program, "f(1, cfg)", fast) == outcome(twin, "f(1, cfg)", twin.f)
            assert outcome(program, EVERYTHING, None) == outcome(twin, EVERYTHING, None), statement
