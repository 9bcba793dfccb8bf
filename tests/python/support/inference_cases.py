"""Programs, each with changes that alter its answer and changes that must not cost it its hit."""

from typing import NamedTuple


class Case(NamedTuple):
    source: str
    changes: list[str]
    harmless: list[str]
    call: str
    scans: bool  # False if `infer` has to refuse it


CASES: dict[str, Case] = {}


def case(name, source, *changes, harmless=(), call="f()", scans=True):
    assert name not in CASES
    CASES[name] = Case(source, list(changes), list(harmless), call, scans)


def expression(name, state, text, *changes, **options):
    case(name, f"{state}\ndef f(): return {text}", *changes, **options)


# Names
expression("global", "RATE = 2", "RATE", "RATE = 3", "del RATE", harmless=["OTHER = 1"])
expression("builtin", "", "abs(-2)", "abs = str")
case(
    "absent global",
    """
    def f():
        try: return LATE
        except NameError: return 0
    """,
    "LATE = 1",
)
expression("equal values", "V = 1", "repr(V)", "V = True", "V = 1.0")
expression("signed zero", "V = 0.0", "repr(V)", "V = -0.0")
expression("equal tuples", "V = (1,)", "repr(V)", "V = (True,)")
expression("nan", "V = math.nan", "repr(V)", "V = 1.0", harmless=["V = float('nan')"])
expression(
    "module attribute",
    "m = types.ModuleType('m'); m.scale = 2",
    "m.scale",
    "m.scale = 3",
    "del m.scale",
    harmless=["m.other = 1"],
)
expression(
    "module __getattr__",
    "m = types.ModuleType('m'); K = 1; m.__getattr__ = lambda name: K",
    "m.x",
    "K = 2",
    "m.x = 5",
    "m.__getattr__ = lambda name: 9",
)
case(
    "cell",
    """
    def make(k):
        def f(): return k
        def put(v):
            nonlocal k
            k = v
        return f, put
    f, put = make(2)
    """,
    "put(3)",
    "del f.__closure__[0].cell_contents",
    harmless=["make(9)[1](4)"],
)
case(
    "cell read by a closure of a helper",
    """
    def make(k):
        return lambda: [(lambda: k + i)() for i in range(2)]
    helper = make(2)
    def f(): return tuple(helper())
    """,
    "helper.__closure__[0].cell_contents = 3",
    "helper = make(5)",
)
case(
    "import in the function",
    """
    made = sys.modules["made_up"] = types.ModuleType("made_up"); made.k = 1
    def f():
        import made_up
        from made_up import k
        return made_up.k, k
    """,
    "made.k = 2",
    "sys.modules['made_up'] = Box(k=7)",
)
expression("globals()", "K = 1", "globals()['K']", "K = 2", harmless=["J = 1"], scans=False)
case(
    "extended arguments",
    "".join(f"G{i} = {i}\n" for i in range(300))
    + f"o = Box(a=1)\ndef f(): return sum([{', '.join(f'G{i}' for i in range(300))}]) + o.a",
    "G299 = 0",
    "o.a = 2",
)

# Functions
case(
    "own defaults",
    "def f(a=1, *, k=2): return a, k",
    "f.__defaults__ = (5,)",
    "f.__kwdefaults__['k'] = 5",
)
expression(
    "helper",
    "K = 1\ndef helper(a=1, *, k=2): return a, k, K",
    "helper()",
    "K = 2",
    "helper = lambda: 0",
    "helper.__code__ = (lambda a=1, *, k=2: 0).__code__",
    "helper.__defaults__ = (5,)",
    "helper.__kwdefaults__['k'] = 5",
    harmless=["helper.note = 1"],
)
expression("mutable default", "def h(xs=[1]): return sum(xs)", "h()", "h.__defaults__[0].append(2)")
case(
    "call that cannot bind",
    """
    def helper(a): return a
    def f():
        try: return helper()
        except TypeError: return 0
    """,
    "helper.__defaults__ = (4,)",
)
expression(
    "partial",
    "K = 1; XS = [1]\ndef h(xs, k): return sum(xs) + k + K\np = functools.partial(h, XS, k=2)",
    "p()",
    "K = 2",
    "XS.append(1)",
    "p.keywords['k'] = 3",
)
expression(
    "decorated helper",
    "K = 1\nh = pyhook.accelerate(lambda: K, backend=lambda frame: pyhook.Entry(frame.function))"
    "\nh()",
    "h()",
    "K = 2",
)
expression(
    "recursion",
    "K = 1\ndef fib(n): return K if n < 2 else fib(n - 1) + fib(n - 2)",
    "fib(6)",
    "K = 2",
)
expression(
    "generator",
    "K = 1; XS = [1, 2]\ndef inner():\n yield from XS\n yield K\ndef g():\n yield from inner()",
    "tuple(g())",
    "K = 2",
    "XS[1] = 5",
)
case(
    "coroutine",
    """
    K = 1
    async def inner(): return K
    async def outer(): return await inner()
    def f():
        try: outer().send(None)
        except StopIteration as stop: return stop.value
    """,
    "K = 2",
)
expression(
    "starred call", "A = [1, 2]; D = {'start': 3}", "sum(*[A], **D)", "A[0] = 5", "D.clear()"
)
expression("starred generator", "A = [[1], [2]]", "max(*(a for a in A))[0]", "A[1].insert(0, 7)")
expression(
    "signature",
    "def h(a, b=1): pass",
    "len(inspect.signature(h).parameters)",
    "h.__code__ = (lambda a: 0).__code__",
    scans=False,
)
expression(
    "lru_cache",
    "K = 1\n@functools.lru_cache\ndef h(a, b): return a + K\nh(1, b=2)\n"
    "@functools.cache\ndef g(a): return K\ng(1)",
    "h(1, b=2), g(1)",
    "K = 2; h.cache_clear()",
    "K = 2; g.cache_clear(); g(1)",
    "K = 2; h.cache_clear(); h(1, b=2)",
    harmless=["K = 5; g(2); h(3, 3)"],
    scans=False,
)

# Attributes
_CLASSES = """
class Base:
    scale = 2
    def method(self): return self.scale
class Child(Base):
    def method(self): return super().method() + 1
class Other(Base):
    def method(self): return 50
o = Child()
"""
expression(
    "method",
    _CLASSES,
    "o.method()",
    "Base.scale = 3",
    "Child.scale = 4",
    "o.scale = 5",
    "Base.method = lambda self: 0",
    "Child.method = lambda self: 0",
    "o.method = lambda: 0",
    "o.__class__ = Other",
    "Child.__bases__ = (Other,)",
    "o.__dict__ = {'scale': 9}",
    "Child.scale = property(lambda self: 7)",
    "Child.__getattribute__ = lambda self, name: lambda: 0",
    harmless=["o.unread = 1", "Base.unread = 1", "o = Child()"],
)
case(
    "argument object",
    "cfg = Box(depth=3, width=1)\ndef f(c): return c.depth",
    "cfg.depth = 4",
    "cfg = Box(depth=5)",
    "Box.depth = property(lambda self: 0)",
    harmless=["cfg.width = 2", "cfg = Box(depth=3)"],
    call="f(cfg)",
)
case(
    "argument handed on",
    "cfg = Box(inner=Box(depth=3), width=1)\ndef h(c): return c.inner.depth\ndef f(c): return h(c)",
    "cfg.inner.depth = 4",
    harmless=["cfg.width = 2"],
    call="f(cfg)",
)
case(
    "argument read by a closure",
    "cfg = Box(k=3)\ndef f(c): return tuple(c.k for _ in range(2))",
    "cfg.k = 4",
    call="f(cfg)",
)
case(
    "argument reassigned",
    "A = Box(k=1); B = Box(k=2)\ndef f(c):\n c = B if c.k else c\n return c.k",
    "B.k = 4",
    "A.k = 0",
    call="f(A)",
)
case(
    "starred arguments",
    "A = [1, Box(k=2)]; D = {'a': 1, 'b': 2}\n"
    "def f(*args, **kw): return args[0], args[1].k, tuple(kw), kw.pop('a')",
    "A[0] = True",
    "A[1].k = 3",
    "D = {'b': 2, 'a': 1}",
    "D['a'] = 7",
    call="f(*A, **D)",
)
case(
    "unread argument",
    "U = 1; X = 1\ndef f(x, u): return x",
    "X = 2",
    harmless=["U = []"],
    call="f(X, U)",
)
expression(
    "property",
    "K = 1\nclass C:\n p = property(lambda self: self.v + K)"
    "\n q = property(operator.attrgetter('w'))"
    "\no = C(); o.v = 1; o.w = 2",
    "o.p, o.q",
    "K = 2",
    "o.v = 2",
    "o.w = 3",
    "C.p = 0",
)
expression(
    "__getattr__",
    "class C:\n def __getattr__(self, name): return self.table[name]\no = C(); o.table = {'x': 1}",
    "o.x",
    "o.table['x'] = 2",
    "o.x = 3",
    "C.x = 4",
    "C.__getattr__ = lambda self, name: 5",
)
expression(
    "descriptor",
    "class D:\n def __get__(self, o, cls): return self.k\nd = D(); d.k = 1"
    "\nclass C: x = d\no = C()",
    "o.x",
    "d.k = 2",
    "D.__get__ = lambda *_: 3",
    "o.x = 4",
)
expression(
    "slots",
    "class C: __slots__ = ('a', 'b')\no = C(); o.a = 1",
    "o.a, hasattr(o, 'b')",
    "o.a = 2",
    "o.b = 1",
    "del o.a",
)
expression(
    "class and static methods",
    "K = 1\nclass C:\n k = 1\n a = classmethod(lambda cls: cls.k)\n b = staticmethod(lambda: K)"
    "\no = C()",
    "o.a(), C.b()",
    "C.k = 2",
    "K = 2",
)
expression("absent attribute", "o = Box()", "getattr(o, 'k', 0)", "o.k = 1", "Box.k = 2")
expression(
    "computed name",
    "o = Box(a=1, b=2); N = 'a'",
    "getattr(o, N)",
    "o.a = 3",
    "N = 'b'",
    scans=False,
)
expression("vars", "o = Box(a=1)", "tuple(vars(o))", "o.b = 3", harmless=["o.a = 2"], scans=False)
expression("__dict__", "o = Box(a=1)", "o.__dict__['a']", "o.a = 3", "o.__dict__ = {'a': 4}")
expression("class __dict__", "class C: a = 1", "C.__dict__.get('a')", "C.a = 3")
expression("class name", "class C: pass\no = C()", "type(o).__name__", "C.__name__ = 'Crate'")
expression(
    "constructor",
    "K = 1\nclass C:\n j = 1\n def __init__(self): self.k = K",
    "C().k + C().j",
    "K = 2",
    "C.j = 2",
    "C.__init__ = lambda self: setattr(self, 'k', 9)",
    "C.__new__ = lambda cls: Box(k=0, j=0)",
    "C.__setattr__ = lambda self, name, value: object.__setattr__(self, name, 5)",
)
expression(
    "metaclass",
    "class M(type):\n k = 1\n def __call__(cls): return cls.k\nclass C(metaclass=M): pass",
    "C()",
    "M.k = 2",
    "C.k = 3",
    "M.__call__ = lambda cls: 4",
)
expression(
    "dataclass",
    "@dataclasses.dataclass(frozen=True)\nclass P:\n x: int\n xs: list\np = P(1, [2])",
    "p == P(1, [2])",
    "p.xs.append(3)",
    "p = P(2, [2])",
)
expression(
    "namedtuple",
    "P = collections.namedtuple('P', 'x y'); p = P(1, [2])",
    "p.x + p.y[0]",
    "p = P(2, [2])",
    "p.y[0] = 5",
)
expression("namespace", "o = types.SimpleNamespace(a=1)", "repr(o)", "o.a = 2", "o.b = 1")
expression(
    "enum",
    "class E(enum.Enum):\n A = 1\n B = 2\ne = E.A; T = {E.A: 5, E.B: 6}",
    "e.value, e is E.A, T[e]",
    "e = E.B",
    "T[E.A] = 7",
)
expression(
    "subclass of int",
    "class I(int): pass\nv = I(1)",
    "v + 1",
    "v = I(2)",
    "I.__add__ = lambda *_: 0",
)
expression(
    "isinstance",
    "class A: pass\nclass B: pass\nclass C(A): pass\no = C(); KINDS = (B, int)",
    "isinstance(o, KINDS)",
    "C.__bases__ = (B,)",
    "KINDS = (A,)",
    "o = 1",
)
expression(
    "class that is only tested for",
    "class A: pass\nclass C(A): pass\no = C()",
    "isinstance(o, Box)",
    "C.__bases__ = (Box,)",
    "isinstance = lambda o, cls: cls(k=1).k",
)
expression(
    "abstract class", "class A(abc.ABC): pass\no = Box()", "isinstance(o, A)", "A.register(Box)"
)
expression("callable", "o = Box()", "callable(o)", "Box.__call__ = lambda self: 0")
expression("thread local", "t = threading.local(); t.k = 1", "t.k", "t.k = 2", harmless=["t.j = 1"])
expression(
    "context variable",
    "v = contextvars.ContextVar('v', default=[1])",
    "v.get()[0]",
    "v.set([2])",
    "v.get()[0] = 3",
    scans=False,
)
expression("weak reference", "o = Box(k=1); r = weakref.ref(o)", "r().k", "o.k = 2", scans=False)
expression(
    "environment",
    "env = os._Environ({b'A': b'1'}, str.encode, bytes.decode, str.encode, bytes.decode)",
    "env.get('A'), env.get('B')",
    "env._data[b'A'] = b'2'",
    "env._data[b'B'] = b'2'",
)
expression(
    "instance made without __init__",
    "class C:\n def __neg__(self): return 1",
    "-object.__new__(C)",
    "C.__neg__ = lambda self: 2",
)
expression(
    "inherited attribute",
    "class A: k = 1\nclass B(A):\n k = 0\n @property\n def p(self): return super().k\no = B()",
    "o.p",
    "A.k = 2",
)
expression(
    "dict with attributes",
    "class A(dict): __getattr__ = dict.__getitem__\no = A(k=1)",
    "o.k",
    "o['k'] = 2",
)
expression(
    "copied instance",
    "o = Box(xs=[1]); copy.copy(o)",
    "copy.deepcopy(o).xs[0]",
    "o.xs[0] = 2",
    "Box.__getstate__ = lambda self: {'xs': [3]}",
    scans=False,
)
expression(
    "bound method of a pattern",
    "m = re.compile('a').match",
    "bool(m('a'))",
    "m = re.compile('b').match",
)

# Special methods
_SPECIAL = "K = 1\nclass C:\n def {}: return {}\no = C()"
for _method, _body, _use in [
    ("__add__(self, other)", "K", "o + 1"),
    ("__radd__(self, other)", "K", "sum([o])"),
    ("__neg__(self)", "K", "-o"),
    ("__lt__(self, other)", "K == 1", "o < 1"),
    ("__eq__(self, other)", "K == 1", "1 in [o]"),
    ("__bool__(self)", "K == 1", "1 if o else 0"),
    ("__len__(self)", "K", "len(o)"),
    ("__index__(self)", "K", "'abc'[o]"),
    ("__float__(self)", "float(K)", "math.sqrt(o)"),
    ("__getitem__(self, key)", "K", "o[0]"),
    ("__contains__(self, key)", "K == 1", "0 in o"),
    ("__iter__(self)", "iter([K])", "tuple(o)"),
    ("__call__(self, *args)", "K", "tuple(map(o, [0]))"),
    ("__format__(self, spec)", "str(K)", "f'{o}'"),
    ("__repr__(self)", "str(K)", "'%r' % ([o],)"),
]:
    _name = _method.partition("(")[0]
    _patch = f"C.{_name} = lambda *_: 1 / 0"
    expression(_name, _SPECIAL.format(_method, _body), _use, "K = 2", _patch, harmless=["o.k = 1"])
expression("special method added", "o = Box()", "bool(o)", "Box.__len__ = lambda self: 0")
case(
    "with",
    """
    K = 1
    class C:
        def __enter__(self): return K
        def __exit__(self, *error): pass
    o = C()
    def f():
        with o as k: return k
    """,
    "K = 2",
    "C.__enter__ = lambda self: 3",
    "C.__exit__ = lambda *_: 1 / 0",
)
case(
    "contextmanager",
    """
    K = 1
    @contextlib.contextmanager
    def scale(): yield K
    def f():
        with scale() as k: return k
    """,
    "K = 2",
    scans=False,
)
case(
    "match",
    """
    class C: k = 1
    o = C(); D = {"a": [1, 2]}
    def f():
        match o, D:
            case C(k=k), {"a": [first, *_]}: return k, first
    """,
    "o.k = 2",
    "D['a'][0] = 5",
    "del D['a']",
)
case(
    "except",
    """
    class A(Exception): pass
    class B(Exception): pass
    class C(A): pass
    def f():
        try: raise C
        except B: return 1
        except A: return 2
    """,
    "C.__bases__ = (B,)",
    "C.__init__ = lambda self: 1 / 0",
)

# Containers
expression(
    "list item", "T = [1, 2]", "T[0]", "T[0] = 9", "T.clear()", harmless=["T[1] = 5", "T.append(1)"]
)
expression("last item", "T = [1, 2]", "T[-1]", "T.append(3)", harmless=["T[0] = 5"])
expression("slice", "T = [1, 2, 3]", "tuple(T[1:])", "T[2] = 0", "T.append(4)")
expression(
    "dict item",
    "D = {'a': 1, 'b': 2}",
    "D['a']",
    "D['a'] = 9",
    "del D['a']",
    harmless=["D['b'] = 5", "D['c'] = 1"],
)
expression("absent key", "D = {}", "D.get('a')", "D['a'] = 9")
expression("length", "T = [1]", "len(T)", "T.append(1)")
expression("truth", "T = []", "1 if T else 0", "T.append(1)")
expression(
    "membership",
    "D = {'a': 1}; S = {1}; T = [1]",
    "'b' in D, 2 in S, 2 in T",
    "D['b'] = 1",
    "S.add(2)",
    "T.append(2)",
)
expression(
    "dict order", "D = {'a': 1, 'b': 2}", "tuple(D)", "D = {'b': 2, 'a': 1}", "D['a'] = D.pop('a')"
)
expression(
    "ordered dict",
    "D = collections.OrderedDict(a=1, b=2)",
    "tuple(D.values())",
    "D.move_to_end('a')",
    "D['a'] = 3",
)
expression("defaultdict", "D = collections.defaultdict(int, a=1)", "D['a']", "D['a'] = 3")
expression(
    "__missing__",
    "K = 1\nclass M(dict):\n def __missing__(self, key): return K\nD = M()",
    "D['a']",
    "K = 2",
    "D['a'] = 3",
)
expression(
    "counter",
    "T = [1, 1, 2]",
    "collections.Counter(T)[1]",
    "T.append(1)",
)
expression("set", "S = {1, 2}", "tuple(sorted(S | {5}))", "S.add(3)")
expression(
    "object keys", "a, b = Box(), Box(); D = {a: 1, b: 2}; k = a", "D[k]", "k = b", "D[a] = 5"
)
expression("tuple keys", "D = {(int, 1): 1}", "D[int, 1]", "D[int, 1] = 5")
expression("sum", "T = [1, 2]", "sum(T)", "T[1] = 5", "T.append(1)")
expression("sorted", "D = {2: 0, 1: 0}", "tuple(sorted(D))", "D[0] = 0")
expression("nested comparison", "A = [[1], [2]]; B = [[1], [2]]", "A == B", "B[1][0] = 3")
expression("nested text", "A = {'k': [1]}", "f'{A}'", "A['k'].append(1)")
expression("format string", "o = Box(k=1)", "'{0.k}'.format(o)", "o.k = 2")
expression(
    "computed format string", "o = Box(k=1); T = '{0.k}'", "T.format(o)", "o.k = 2", scans=False
)
expression("join", "T = ['a']", "'-'.join(T)", "T.append('b')")
expression("unpacking", "T = [1]; D = {'a': 1}", "(*T, *{**D}.values())", "T[0] = 2", "D['a'] = 2")
expression("dict of pairs", "T = [['a', 1]]", "dict(T)['a']", "T[0][1] = 2")
expression("concatenation", "T = [Box(k=1)]", "(T + [0])[0].k", "T[0].k = 2", "T[0] = Box(k=3)")
expression("copy", "T = [[1]]", "copy.copy(T)[0][0]", "T[0][0] = 2", scans=False)
expression("map of a builtin", "T = [[1], [2]]", "tuple(map(sum, T))", "T[1].append(1)")
expression("map of a bound method", "D = {1: 2}", "tuple(map(D.get, [1]))", "D[1] = 3")
expression(
    "map over a generator",
    "T = [[1]]",
    "[n for n in map(len, (t for t in T))][0]",
    "T[0].append(1)",
)
expression(
    "callback's result",
    "T = [Box(v=[2]), Box(v=[1])]",
    "min(range(2), key=lambda i: T[i].v)",
    "T[0].v[0] = 0",
)
expression("filter", "T = [Box(v=[])]", "len(list(filter(lambda o: o.v, T)))", "T[0].v.append(1)")
expression("zip", "A = [[1]]; B = [2]", "str(list(zip(A, B)))", "A[0][0] = 5", "B[0] = 5")
expression("view", "D = {'a': [1]}", "str(D.values())", "D['a'][0] = 5")
expression(
    "attrgetter",
    "T = [Box(k=1), Box(k=2)]; key = operator.attrgetter('k')",
    "max(T, key=key).k + key(T[0])",
    "T[0].k = 5",
)
expression("itemgetter", "T = [[1], [2]]", "max(T, key=operator.itemgetter(0))[0]", "T[0][0] = 5")
expression("itertools", "T = [[1], [2]]", "tuple(itertools.chain.from_iterable(T))", "T[1][0] = 5")
expression("reduce", "T = [[1], [2]]", "len(functools.reduce(operator.add, T))", "T[1].append(5)")
expression("bisect", "T = [1, 3]", "bisect.bisect(T, 2)", "T[1] = 2")
expression(
    "regular expression", "P = re.compile('a+')", "P.match('aab').group()", "P = re.compile('a')"
)
expression(
    "mapping proxy",
    "D = {'a': 1}; P = types.MappingProxyType(D)",
    "P['a'], tuple(P.items())",
    "D['a'] = 2",
    "D['b'] = 2",
)
case(
    "list that holds itself",
    "T = [1]; T.append(T)\ndef f(): return repr(T)",
    "T[0] = 2",
)

# Identity
case(
    "same object",
    "a = b = Box()\ndef f(x, y): return x is y",
    "b = Box()",
    harmless=["a = b = Box()"],
    call="f(a, b)",
)
case(
    "distinct objects",
    "a, b = Box(), Box()\ndef f(x, y): return x is y",
    "b = a",
    harmless=["a = Box()"],
    call="f(a, b)",
)
case(
    "distinct arrays",
    "a, b = np.ones(2), np.ones(2)\ndef f(x, y): return x is y",
    "b = a",
    call="f(a, b)",
)
case("argument is a global", "a, G = Box(), Box()\ndef f(x): return x == G", "a = G", call="f(a)")
expression("globals become one", "a, b = Box(), Box()", "a in [b]", "a = b")
expression("one object under two names", "a = b = Box(k=1)", "a.k, b.k", "b = Box(k=2)")
expression("operator.is_", "a, b = [], []", "operator.is_(a, b)", "a = b")
expression("operator.eq", "a, b = Box(), Box()", "operator.eq(a, b)", "a = b")

# Arrays
expression("frompyfunc", "K = 1; u = np.frompyfunc(lambda x: x + K, 1, 1)", "u(1)", "K = 2")
expression(
    "global array",
    "T = np.arange(3.0)",
    "T[0] + 1",
    "T[0] = 9",
    "T = np.arange(3)",
    harmless=["T = T.copy()"],
)
expression(
    "array's shape", "T = np.arange(3.0)", "T.shape[0]", "T = np.arange(4.0)", harmless=["T[0] = 9"]
)
expression("array method", "T = np.arange(3.0)", "T.T.sum()", "T[1] = 9")
expression("array in an attribute", "o = Box(w=np.ones(2))", "np.dot(o.w, [1, 2])", "o.w[0] = 9")
expression("list handed to NumPy", "T = [[1, 2]]", "np.array(T) * 2", "T[0][1] = 9")
expression(
    "vectorize", "K = 1\nv = np.vectorize(lambda x: x + K, otypes=[int]); v([0])", "v([1])", "K = 2"
)
expression("NumPy scalar", "V = np.float32(1)", "repr(V)", "V = np.float64(1)", "V = np.float32(2)")
case(
    "layout",
    "X = np.ones((4, 4))\ndef f(x): return x.strides, x.dtype.str, type(x).__name__, x.shape",
    "X = X.T",
    "X = np.ones((8, 4))[::2]",
    "X = X.astype('>f8')",
    "X = np.ma.array(X)",
    "X = X[:0]",
    harmless=["X = np.zeros((4, 4))"],
    call="f(X)",
)

# Writes that the call undoes
case(
    "attribute set and restored",
    """
    o = Box(mode=1, k=2)
    def f():
        old, o.mode = o.mode, 5
        try: return old + o.mode + o.k
        finally: o.mode = old
    """,
    "o.mode = 3",
    "o.k = 3",
)
case(
    "global rebound and restored",
    """
    G = Box(k=1); H = Box(k=2)
    def f():
        global G
        old, G = G, H
        try: return G.k
        finally: G = old
    """,
    "H.k = 3",
)
case(
    "stack pushed and popped",
    """
    STACK = [1]; H = Box(k=2)
    def f():
        STACK.append(H)
        try: return len(STACK), STACK[-1].k
        finally: STACK.pop()
    """,
    "STACK.append(0)",
    "H.k = 3",
)
case(
    "write seen through another name",
    """
    a, b = Box(k=1), Box(k=1)
    def f(x, y):
        x.k += 1
        try: return y.k
        finally: x.k -= 1
    """,
    "b = a",
    call="f(a, b)",
)
case(
    "context variable set and reset",
    """
    v = contextvars.ContextVar("v"); v.set(1)
    def f():
        token = v.set(5)
        try: return v.get(), token.old_value
        finally: v.reset(token)
    """,
    "v.set(2)",
    scans=False,
)
