"""All that typed code assumes of a class or a function holds only until the program changes it."""

import threading

import pytest
from native_checks import assert_agrees, exits, generic_lines, profiled

PROGRAM = """
class Base:
    limit, hook = 10, None
    def __init__(self, x=1):
        self.x = x
    def get(self, extra=1, *, more=2): return self.x + extra + more
    def __add__(self, other): return self.x + other.x
    @property
    def double(self): return self.x * 2
    @double.setter
    def double(self, value): self.x = value // 2
    @staticmethod
    def static(): return 3
    @classmethod
    def named(cls): return cls.limit

class Thing(Base):
    def get(self): return super().get() * 2

class Other:
    limit = 20
    def __init__(self, x=5): self.y, self.x = 0, x * 3
    def get(self): return -1
    def __radd__(self, other): return -2
    double = 7
    static = named = staticmethod(lambda: 8)

class Slotted:
    __slots__ = ("x",)
    def __init__(self, x=1): self.x = x

class Unrelated(Other):
    def __init__(self): self.x = 1
    def __radd__(self, other): return -3

def fails(*_): raise AttributeError("x")
log, thing, slotted, unrelated = [], Thing(), Slotted(), Unrelated()

def work(n, when):
    seen = None
    for i in range(n):
        if i == when:
            change()
        {statement}
        log.append(seen)
    return seen
"""
READ = "seen = thing.x"
STORE = "thing.x = i; seen = thing.x"
CALL = "seen = thing.get()"
MAKE = "seen = Thing().x"
CASES = [
    (READ, "Thing.x = property(lambda self: 9)"),
    (READ, "Base.__getattribute__ = lambda self, name: 9"),
    (READ, "thing.__dict__ = {'x': 9}"),
    (READ, "vars(thing)['x'] = 9.5"),
    (READ, "del thing.x"),
    (READ, "del thing.x; Base.x = 9"),
    (READ, "del thing.x; Base.__getattr__ = lambda self, name: 9"),
    (READ, "thing.__class__ = type('New', (), {'x': property(lambda self: 9)})"),
    (READ, "[setattr(thing, f'a{k}', k) for k in range(40)]; thing.x = 9"),
    (STORE, "Base.__setattr__ = lambda self, name, value: log.append(name)"),
    (STORE, "Base.x = property(lambda self: 9, lambda self, value: log.append('set'))"),
    (STORE + " + thing.limit", "thing.__dict__ = {'limit': 9}"),
    ("slotted.x = i; seen = slotted.x", "Slotted.x = 9"),
    ("seen = slotted.x", "del slotted.x"),
    ("seen = Slotted(i).x", "Slotted.x = property(lambda self: 9, lambda self, value: None)"),
    (CALL, "Thing.get = lambda self: 9"),
    (CALL, "del Thing.get"),
    (CALL, "thing.get = lambda: 9"),
    (CALL, "vars(thing)['get'] = lambda: 9"),
    (CALL, "Thing.get = staticmethod(lambda: 9)"),
    (CALL, "thing.__class__ = Other"),
    (CALL, "Thing.__bases__ = (Other,)"),
    (CALL, "Base.get = lambda self: 9"),
    (CALL, "Base.get.__code__ = (lambda self, extra, *, more: 9).__code__"),
    (CALL, "Base.get.__defaults__ = (9,)"),
    (CALL, "Base.get.__defaults__ = None"),
    (CALL, "Base.get.__defaults__ = (9, 8)"),
    (CALL, "Base.get.__kwdefaults__['more'] = 9"),
    (CALL, "Base.get.__kwdefaults__ = None"),
    (CALL, "Thing.get.__closure__[0].cell_contents = Base"),
    (MAKE, "Base.__init__ = Other.__init__"),
    (MAKE, "Base.__init__ = lambda self: 9"),
    (MAKE, "Base.__init__.__defaults__ = (9,)"),
    (MAKE, "Base.__new__ = lambda cls: Other()"),
    (MAKE, "Base.__del__ = lambda self: log.append('freed')"),
    (MAKE, "Thing.__abstractmethods__ = frozenset('a')"),
    (MAKE, "Thing.__bases__ = (Other,)"),
    (MAKE, "Base.__setattr__ = lambda self, name, value: vars(self).update(x=9)"),
    (MAKE, "globals()['Thing'] = Other"),
    ("seen = Thing().limit", "Base.limit = 9"),
    ("seen = Thing().limit", "Thing.limit = property(lambda self: 9)"),
    ("seen = Thing().hook is Base.hook", "Base.hook = lambda self: 9"),
    ("seen = thing.limit", "Thing.limit = 9"),
    ("seen = thing.limit", "thing.limit = 9"),
    ("seen = Thing.limit", "Base.limit = classmethod(9); Base.limit = 9.5"),
    ("seen = thing.double", "Base.double = 9"),
    ("seen = thing.double", "Base.x = property(fails); Base.__getattr__ = lambda *_: 9"),
    ("thing.double = i; seen = thing.x", "Base.double = property(lambda self: 9)"),
    ("thing.double = i; seen = thing.x", "Thing.__setattr__ = lambda *_: None"),
    ("seen = thing.static() + Thing.static()", "vars(Base)['static'].__init__(lambda: 9)"),
    ("seen = thing.named() + Thing.named()", "Thing.named = classmethod(lambda cls: 9)"),
    ("seen = thing.named()", "thing.__class__ = type('New', (Base,), {'limit': 9})"),
    ("seen = thing + thing", "Thing.__add__ = lambda *_: 9"),
    ("seen = thing + thing", "del Base.__add__"),
    ("seen = thing; seen += thing", "Base.__iadd__ = lambda *_: 9"),
    ("seen = thing + unrelated", "Unrelated.__bases__ = (Thing,)"),
    ("seen = thing == unrelated", "Unrelated.__eq__ = lambda *_: 9"),
    ("seen = thing != thing", "Base.__eq__ = lambda *_: 0"),
    ("seen = 1 if thing else 2", "Base.__bool__ = lambda self: False"),
    ("seen = not Thing()", "Base.__len__ = lambda self: 0"),
    ("seen = isinstance(thing, Other)", "Thing.__bases__ = (Other,)"),
    ("seen = isinstance(Thing(), Other)", "Thing.__bases__ = (Other,)"),
    ("seen = isinstance(thing, Other)", "Thing.__getattribute__ = lambda *_: Other"),
    ("seen = thing.__class__ is Thing", "thing.__class__ = Base"),
    ("seen = type(thing) is Thing", "thing.__class__ = Base"),
]


def define(statement, change):
    namespace = {"__name__": __name__}
    source = PROGRAM.replace("{statement}", statement)
    exec(f"{source}\ndef change():\n    {change}", namespace)
    return namespace


def observe(function, namespace, *arguments):
    namespace["log"].clear()
    try:
        function(*arguments)
    except (AttributeError, TypeError) as error:
        namespace["log"].append(error)
    return repr(namespace["log"])


@pytest.mark.costly
@pytest.mark.parametrize(("statement", "change"), CASES)
def test_a_change_between_calls_or_in_mid_call_is_seen(statement, change):
    plain = define(statement, change)
    before = observe(plain["work"], plain, 4, -1)
    plain["change"]()
    after = observe(plain["work"], plain, 4, -1)
    assert before != after
    plain = define(statement, change)
    during = observe(plain["work"], plain, 4, 2)

    ours = define(statement, change)
    fast = profiled(ours["work"], 4, -1)
    counts = exits(fast)
    assert observe(fast, ours, 4, -1) == before
    assert (generic_lines(fast), exits(fast)) == ("none", counts)
    ours["change"]()
    assert observe(fast, ours, 4, -1) == after

    # Here the loop has a call that compiled code knows nothing about, and that ends in the change.
    ours = define(statement, change)
    real, pending = ours["change"], []
    ours["change"] = eval("lambda: [each() for each in pending]", {"pending": pending})
    fast = profiled(ours["work"], 4, 2)
    pending.append(real)
    assert observe(fast, ours, 4, 2) == during


def test_a_change_that_touches_no_fact_takes_no_exit():
    ours = define("seen = Thing(i).get() + thing.double", "Base.unused = Thing.other = 1")
    fast = profiled(ours["work"], 4, -1)
    counts = exits(fast)
    ours["change"]()
    assert_agrees(fast, 4, -1)
    assert exits(fast) == counts


def test_a_class_that_keeps_changing_ends_in_code_that_assumes_nothing():
    ours = define(CALL, "Thing.get = lambda self, k=len(log): k")
    fast = profiled(ours["work"], 4, -1)
    for _ in range(200):
        ours["change"]()
        assert_agrees(fast, 4, -1)
    counts = exits(fast)
    ours["change"]()
    assert_agrees(fast, 4, -1)
    assert exits(fast) == counts


@pytest.mark.parametrize("hook", ["__getattr__", "__setattr__"])
def test_a_property_that_many_classes_share_leaves_each_its_own_hooks(hook):
    class Base(tuple):
        @property
        def value(self):
            return self.inner

        @value.setter
        def value(self, value):
            self.inner = value

    def work():
        each = items[0]
        if is_stored:
            each.value = 2
        return each.value

    items, is_stored = [Base()], hook == "__setattr__"
    items[0].inner = 1
    fast = profiled(work)
    items[0] = type("Hooked", (Base,), {hook: lambda *_: 9} | ({"inner": 5} if is_stored else {}))()
    assert fast() == (5 if is_stored else 9)


def test_a_loop_sees_a_method_that_another_thread_replaces():
    class Flag:
        def is_set(self):
            return False

    def wait(n):
        while n and not Flag().is_set():
            n -= 1
        return n

    fast = profiled(wait, 50)
    assert generic_lines(fast) == "none"
    timer = threading.Timer(0.05, setattr, [Flag, "is_set", lambda self: True])
    timer.start()
    assert fast(-1) < 0
    timer.join()
