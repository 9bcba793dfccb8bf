"""What no guard can cover is listed as an effect, and happens exactly once per call."""

import pytest
from inference_checks import Memoize, hits, load, outcome

import pyhook

STATE = """
N = 0
LOG = []
TABLE = {"a": 1}
SEEN = set()
ARRAY = np.zeros(3)
BOX = Box(k=0)
ITERATOR = iter(range(9))
GENERATOR = (i for i in range(9))
QUEUE = collections.deque([1])
GROUPS = collections.defaultdict(list)
LOCAL = threading.local()
VARIABLE = contextvars.ContextVar("v")
MODULE = types.ModuleType("m")
class Slotted: __slots__ = ("k",)
SLOTTED = Slotted()
class Borrowed: __len__ = LOG.__len__
class Lazy:
    @functools.cached_property
    def k(self): return 1
LAZY = Lazy()
@functools.cache
def cached(): return 1
def counter():
    n = 0
    def count():
        nonlocal n
        n += 1
    return count
count = counter()
"""

EFFECTS = {
    "global N; N += 1": "writes global N",
    "global FRESH; FRESH = 1": "writes global FRESH",
    "global N; del N": "writes global N",
    "globals()['N'] = 1": "writes globals()",
    "count()": "writes nonlocal n",
    "LOG.append(1)": "writes LOG",
    "x = LOG; x += [1]": "writes LOG",
    "LOG[:] = [1]": "writes LOG",
    "list(map(LOG.append, [1]))": "writes LOG",
    "heapq.heappush(LOG, 1)": "writes LOG",
    "operator.iadd(LOG, [1])": "writes LOG",
    "TABLE['a'] = 2": "writes TABLE",
    "TABLE.update(b=1)": "writes TABLE",
    "TABLE.setdefault('b', 1)": "writes TABLE",
    "TABLE.pop('a')": "writes TABLE",
    "SEEN.add(1)": "writes SEEN",
    "GROUPS['a']": "writes GROUPS",
    "ARRAY[0] = 1": "ARRAY",
    "ARRAY[1:][0] = 1": "writes ARRAY",
    "np.add(ARRAY, 1, out=ARRAY)": "writes ARRAY",
    "ARRAY.fill(2)": "writes ARRAY",
    "ARRAY.real = 1": "writes ARRAY.real",
    "ARRAY[1:].base": "no snapshot covers",
    "BOX.k = 1": "writes BOX.k",
    "del BOX.k": "writes BOX.k",
    "setattr(BOX, 'j', 1)": "writes BOX.j",
    "object.__setattr__(BOX, 'k', 1)": "writes BOX.k",
    "vars(BOX)['k'] = 1": "writes BOX.__dict__",
    "Box().__dict__ = TABLE": "shares an outside dict",
    "Box.k = 1": "writes Box.k",
    "SLOTTED.k = 1": "writes SLOTTED.k",
    "MODULE.k = 1": "writes MODULE.k",
    "LOCAL.k = 1": "writes LOCAL",
    "LAZY.k": "writes LAZY.__dict__",
    "VARIABLE.set(1)": "writes VARIABLE",
    "cached()": "fills the cache of cached",
    "next(ITERATOR)": "state is hidden",
    "next(GENERATOR)": "state is hidden",
    "GENERATOR.send(None)": "state is hidden",
    "for _ in GENERATOR: break": "state is hidden",
    "QUEUE.append(1)": "state is hidden",
    "len(Borrowed())": "Borrowed.__len__",
    "QUEUE[0]": "state is hidden",
    "print(end='')": "writes output",
    "sys.stdout.flush()": "flush",
    "open(os.devnull).close()": "input or output",
    "time.time()": "reads the clock",
    "random.random()": "draws random numbers",
    "random.randint(0, 9)": "draws random numbers",
    "np.random.rand()": "draws random numbers",
    "np.random.default_rng().random()": "draws random numbers",
    "sorted([1], key=np.random.rand)": "calls it unseen",
    "os.getpid()": "operating system",
    "eval('N')": "made at run time",
    "locals()": "every local variable",
    "sys._getframe()": "reads the stack",
    "count.__globals__": "__globals__",
    "import zlib; zlib.crc32(b'')": "C code that pyhook does not know",
    "pyhook.reset()": "pyhook itself",
    "class C: pass": "defines a class",
    "return (n for n in LOG)": "returns a generator",
    "yield N": "generator",
}


@pytest.mark.parametrize("statement", EFFECTS)
def test_an_effect_is_listed_with_its_line(statement):
    program = load(f"def f():\n    {statement}\n{STATE}")
    memoize = Memoize()
    pyhook.accelerate(program.f, backend=memoize, fallback=False)()
    assert any(EFFECTS[statement] in effect for effect in memoize.effects), memoize.effects
    assert all(effect.endswith(")") for effect in memoize.effects)


@pytest.mark.parametrize(
    "statement",
    [
        "xs = []; xs.append(1); xs[0] = 2; xs.sort()",
        "d = dict(TABLE); d['b'] = 1; d.pop('a')",
        "b = Box(k=1); b.k += 1; del b.k",
        "a = ARRAY.copy(); a[0] = 1; a += 1",
        "BOX.k = 0",
        "TABLE.setdefault('a', 5)",
        "TABLE['b'] = 1; del TABLE['b']",
        "LOCAL.k = 1; del LOCAL.k",
        "counter()()",
        "q = collections.deque([1]); q.append(2); q.popleft()",
        "with threading.Lock(): pass",
        "with contextlib.suppress(KeyError): TABLE['b']",
        "try: raise ValueError(TABLE)\n    except ValueError as error: str(error)",
        "typing.cast(typing.Any, 1)",
        "isinstance(TABLE, collections.abc.Mapping | int)",
        "copy.deepcopy([TABLE])",
        "re.sub('a', lambda match: 'b', 'aa')",
        "with np.errstate(all='ignore'): ARRAY / 0",
    ],
)
def test_work_on_the_calls_own_objects_is_no_effect(statement):
    program = load(f"def f():\n    {statement}\n{STATE}")
    memoize = Memoize()
    fast = pyhook.accelerate(program.f, backend=memoize, fallback=False, strict=True)
    fast()
    assert memoize.effects == []
    fast()
    assert hits(fast) == 1, pyhook.explain(fast)


def test_each_effect_happens_once_per_call():
    program = load("LOG = []\ndef f(x):\n LOG.append(x)\n return len(LOG)")
    fast = pyhook.accelerate(program.f, backend=Memoize())
    assert [fast(7), fast(7), fast(7)] == [1, 2, 3]
    assert program.LOG == [7, 7, 7]


def test_an_effect_names_the_line_that_has_it():
    program = load("def helper():\n print(end='')\ndef f():\n helper()")
    memoize = Memoize()
    pyhook.accelerate(program.f, backend=memoize)()
    assert memoize.effects == ["calls builtins.print, which writes output (program.py:2)"]


def test_a_write_of_the_same_value_lasts_once_the_place_has_changed():
    program = load("o = Box(k=1)\ndef f(): o.k = 1")
    fast = pyhook.accelerate(program.f, backend=Memoize())
    fast(), fast()
    assert hits(fast) == 1
    program.o.k = 2
    fast()
    assert program.o.k == 1


def test_a_first_use_that_fills_a_cache_is_an_effect_only_once():
    program = load("log = logging.Logger('quiet', logging.INFO)\ndef f(): log.debug('x')")
    memoize = Memoize()
    fast = pyhook.accelerate(program.f, backend=memoize)
    fast(), fast(), fast()
    assert [bool(run.effects) for run in memoize.runs] == [True, False]
    assert hits(fast) == 1


def test_guards_hold_the_values_on_entry_even_if_the_call_then_writes():
    program = load(
        """
        N = 0; LOG = [1]
        def f():
            global N
            LOG.append(2)
            N += 1
            return N, len(LOG)
        """
    )

    def keep_despite_effects(frame):
        run = frame.record()
        return pyhook.Entry(lambda: run.result, run.guards)

    fast = pyhook.accelerate(program.f, backend=keep_despite_effects)
    assert fast() == (1, 2)
    program.N, program.LOG[:] = 0, [1]
    assert (fast(), hits(fast)) == ((1, 2), 1)
    program.LOG.append(5)
    assert (fast(), hits(fast)) == ((1, 3), 1)


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        ("np.zeros(17 << 20, np.uint8)", "16 MiB"),
        ("np.array([Box()])", "cannot be snapshotted"),
        ("np.ma.array([1])", "cannot be snapshotted"),
    ],
)
def test_an_array_that_cannot_be_snapshotted_is_an_effect(array, reason):
    program = load(f"A = {array}\ndef f(): return A[0] is None")
    memoize = Memoize()
    fast = pyhook.accelerate(program.f, backend=memoize)
    assert outcome(program, "f()", fast) == "False"
    assert reason in memoize.effects[0]
